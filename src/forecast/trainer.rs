//! The training loop, an epoch at a time.

use std::cell::Cell;
use std::time::Instant;

use ndarray::Axis;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::progress::{PartialEpoch, Phase, WeightedMean};
use super::schedule::Position;
use super::{Checkpoint, Compute, Epoch, Findings, Forecaster, Predictor, Progress, Schedule};
use crate::Result;
use crate::data::{ErrorSums, Notes, Parts, Series};
use crate::error::ensure;
use crate::kernel::Precision;
use crate::models::{Batch, Fit, Update};
use crate::nn::Weights;
use crate::ops::Loss;

/// Errors of so many times the size of the readings never recover.
const DIVERGED: f64 = 1e3;
/// A refit starts from good weights, which the full rate would undo.
const REFIT_RATE: f64 = 1.0 / 3.0;

/// Trains a [`Forecaster`]. It can stop after any update, and go on from a [`Checkpoint`] to the same weights.
pub struct Trainer {
    predictor: Predictor,
    parts: Parts<Vec<usize>>,
    best: Option<Weights>,
    progress: Progress,
}

/// Where training is, for a progress bar.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The epoch, counted from 1.
    pub epoch: usize,
    /// The last epoch of the present schedule.
    pub epochs: usize,
    /// The updates made under that schedule.
    pub done: usize,
    /// Those that it has in all.
    pub total: usize,
    /// The epoch's mean training loss so far.
    pub loss: f64,
    /// Whether the epoch's updates are over, and it is being validated.
    pub validating: bool,
}

/// What training comes to.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The model to forecast with.
    pub forecaster: Forecaster,
    /// The weights that were scored, if a refit has changed them since.
    pub before_refit: Option<Weights>,
    /// How it did on the test part.
    pub findings: Findings,
}

impl Trainer {
    /// Starts from a forecaster's weights. `series` is the one that it was [made for](Forecaster::untrained).
    pub fn new(forecaster: Forecaster, series: Series, compute: &Compute) -> Result<Self> {
        let precision = if compute.device.adapter().is_some() { compute.precision } else { Precision::F32 };
        let progress = Progress { precision, ..Progress::default() };
        let checkpoint = Checkpoint { weights: forecaster.weights.clone(), best: None, optimiser: None, progress };
        Self::resume(forecaster, series, checkpoint, compute)
    }

    /// Goes on from a checkpoint, at its precision.
    pub fn resume(forecaster: Forecaster, series: Series, checkpoint: Checkpoint, compute: &Compute) -> Result<Self> {
        let Checkpoint { weights, best, optimiser, progress } = checkpoint;
        let compute = Compute { precision: progress.precision, ..compute.clone() };
        let dataset = forecaster.blueprint.preparation.apply(series, &mut Notes::new())?;
        let parts = dataset.parts()?;
        let mut predictor =
            Predictor::on(Forecaster { weights, ..forecaster }, dataset, None, &compute, progress.choices.clone())?;
        optimiser.map_or(Ok(()), |state| predictor.learner.set_optimiser(&state))?;
        Ok(Self { predictor, parts, best, progress })
    }

    /// The model, as it was when this trainer was made.
    pub fn forecaster(&self) -> &Forecaster {
        &self.predictor.forecaster
    }

    /// The windows of each part.
    pub fn parts(&self) -> &Parts<Vec<usize>> {
        &self.parts
    }

    /// How far it has come.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Whether no epoch is left.
    pub fn is_finished(&self) -> bool {
        self.progress.is_finished(&self.forecaster().blueprint.settings)
    }

    /// Fits an update to the device, as before if that is possible. The first epoch does so if this was not called.
    pub fn prepare(&mut self) -> Result<Fit> {
        let size = self.forecaster().blueprint.settings.batch_size.min(self.parts.train.len());
        let updates = self.forecaster().blueprint.settings.epochs * self.parts.train.len().div_ceil(size);
        let learner = &mut self.predictor.learner;
        match self.progress.memory {
            Some(memory) => learner.prefer(memory),
            None => self.progress.choices = learner.calibrate(size, updates)?,
        }
        let fit = learner.prepare(true, size)?;
        learner.prefer(fit.memory);
        self.progress.memory = Some(fit.memory);
        Ok(fit)
    }

    /// Trains to the end of the present epoch and returns it, unless `go_on` asks to stop before that.
    pub fn advance(&mut self, mut go_on: impl FnMut(Step) -> bool) -> Result<Option<Epoch>> {
        let settings = self.forecaster().blueprint.settings.clone();
        let Some(phase) = self.progress.phase(&settings) else { return Ok(None) };
        self.prepare()?;
        self.progress.device = Some(self.predictor.learner.session().device().to_string());
        let started = Instant::now();
        let losses = self.update(phase, &mut go_on).and_then(|end| match end {
            Some((step, rate)) if phase.refit || self.parts.validation.is_empty() => Ok(Some((step, rate, None))),
            Some((step, rate)) => {
                let loss = self.validate(|| go_on(Step { validating: true, ..step }))?;
                Ok(loss.map(|loss| (step, rate, Some(loss))))
            }
            None => Ok(None),
        });
        self.progress.partial.seconds += started.elapsed().as_secs_f64();
        let Some((Step { epoch: number, loss: train_loss, .. }, learning_rate, validation_loss)) = losses? else {
            return Ok(None);
        };

        let to_beat = self.progress.best().and_then(|best| best.validation_loss);
        let prefers = |(loss, best)| settings.schedule.prefers(loss, best, number == settings.epochs);
        let best = !phase.refit && validation_loss.zip(to_beat).is_none_or(prefers);
        if best {
            self.best = Some(self.predictor.learner.weights()?);
        }
        let PartialEpoch { seconds, .. } = std::mem::take(&mut self.progress.partial);
        let epoch = Epoch { number, refit: phase.refit, train_loss, validation_loss, best, learning_rate, seconds };
        self.progress.epochs.push(epoch.clone());
        let refit_is_next = !phase.refit && self.progress.phase(&settings).is_some_and(|next| next.refit);
        if let Some(best) = self.best.as_ref().filter(|_| refit_is_next) {
            self.predictor.learner.set_weights(best)?;
        }
        Ok(Some(epoch))
    }

    /// Reads the state back from the device.
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let learner = &mut self.predictor.learner;
        let optimiser = (self.progress.updates > 0).then(|| learner.optimiser()).transpose()?;
        Ok(Checkpoint {
            weights: learner.weights()?,
            best: self.best.clone(),
            optimiser,
            progress: self.progress.clone(),
        })
    }

    /// Calibrates the best weights on the validation part, and scores them on the test part.
    pub fn conclude(mut self) -> Result<Outcome> {
        let latest = self.predictor.learner.weights()?;
        let was_refitted = self.progress.epochs.last().is_some_and(|epoch| epoch.refit);
        let best = self.best.unwrap_or_else(|| latest.clone());
        self.predictor.learner.set_weights(&best)?;
        self.predictor.calibrate(&self.parts.validation)?;
        let findings = Findings::new(&mut self.predictor)?;

        let series = self.predictor.dataset().series();
        let refitted_until = series.time(series.steps() - 1).filter(|_| was_refitted);
        let (weights, before_refit) = if was_refitted { (latest, Some(best)) } else { (best, None) };
        Ok(Outcome {
            forecaster: Forecaster { weights, refitted_until, ..self.predictor.forecaster },
            before_refit,
            findings,
        })
    }

    /// Makes the epoch's remaining updates. If none is left then, it gives the last step and its rate.
    fn update(&mut self, phase: Phase, go_on: &mut impl FnMut(Step) -> bool) -> Result<Option<(Step, f64)>> {
        let (Predictor { forecaster, dataset, learner, .. }, progress) = (&mut self.predictor, &mut self.progress);
        let (settings, epoch) = (&forecaster.blueprint.settings, progress.epochs.len() + 1);
        let (mut windows, schedule, highest) = match phase.refit {
            true => (
                dataset.windows().within(0..dataset.series().steps()),
                Schedule::Cosine,
                settings.learning_rate * REFIT_RATE,
            ),
            false => (self.parts.train.clone(), settings.schedule, settings.learning_rate),
        };
        let mut random = Pcg64::seed_from_u64(settings.seed ^ (epoch as u64).rotate_right(20));
        windows.shuffle(&mut random);
        let (batches, dropout_seed) = (windows.len().div_ceil(settings.batch_size), random.random::<u64>());
        let at = |batch: usize| Position {
            done: phase.done * batches + batch,
            total: phase.epochs * batches,
            per_epoch: windows.len() as f64 / settings.batch_size as f64,
        };
        let step = |partial: &PartialEpoch| {
            let (Position { done, total, .. }, epochs) = (at(partial.batches), epoch - 1 - phase.done + phase.epochs);
            Step { epoch, epochs, done, total, loss: partial.loss.get(), validating: false }
        };

        let (going, first) = (Cell::new(true), progress.partial.batches);
        let updates = windows.chunks(settings.batch_size).enumerate().skip(first).zip(progress.updates + 1..);
        let updates = updates.take_while(|_| going.get()).map(|((batch, chosen), number)| Update {
            batch: Batch::new(dataset.windows(), chosen),
            number,
            rate: schedule.rate(highest, at(batch)),
            decay: schedule.decay(at(batch)),
            seed: dropout_seed.wrapping_add(number),
        });
        learner.train(updates, |loss, observed| {
            progress.updates += 1;
            progress.partial.batches += 1;
            progress.partial.loss.add(loss, observed as f64);
            going.set(loss.is_finite() && go_on(step(&progress.partial)) && going.get());
        })?;

        let (scaler, last) = (&dataset.preparation().scaler, step(&progress.partial));
        let is_whole = progress.partial.batches == batches;
        let error = if settings.loss == Loss::Mse { last.loss.sqrt() } else { last.loss };
        let is_sound = error.is_finite() && !(is_whole && error > DIVERGED * (scaler.mean[0].abs() + scaler.std[0]));
        let remedy = if progress.precision == Precision::F16 { ", or use --precision f32" } else { "" };
        ensure!(
            is_sound,
            "training diverged in epoch {epoch}, with a loss of {:.3e}; lower --learning-rate from {}{remedy}",
            last.loss,
            settings.learning_rate
        );
        Ok(is_whole.then(|| (last, schedule.rate(highest, at(batches - 1)))))
    }

    fn validate(&mut self, mut go_on: impl FnMut() -> bool) -> Result<Option<f64>> {
        let settings = self.forecaster().blueprint.settings.clone();
        let (mut mean, mut scored) = (WeightedMean::default(), 0);
        let batches = self.parts.validation.chunks(settings.batch_size).take_while(|_| go_on());
        let result = self.predictor.each_batch(batches, |view, windows, forecasts| {
            let mut sums = ErrorSums::default();
            for (&window, forecast) in windows.iter().zip(forecasts.axis_iter(Axis(0))) {
                forecast
                    .iter()
                    .zip(view.dataset.truth(window))
                    .for_each(|(&forecast, &truth)| sums.add(forecast, truth));
            }
            let loss = if settings.loss == Loss::Mse { sums.metrics().rmse.powi(2) } else { sums.metrics().mae };
            mean.add(loss, settings.schedule.batch_weight(windows.len(), sums.count()));
            scored += windows.len();
            Ok(())
        });
        result.map(|()| (scored == self.parts.validation.len()).then(|| mean.get()))
    }
}
