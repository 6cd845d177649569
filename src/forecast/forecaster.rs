//! A model with all that it needs to forecast.

use super::{Blueprint, Compute, Forecast, Intervals, Options, Predictor, Priors, Trainer};
use crate::Result;
use crate::data::{Graph, Notes, SeasonalMean, Series, Time};
use crate::nn::Weights;

/// A model, its weights, and how it prepares readings.
#[derive(Clone, Debug)]
pub struct Forecaster {
    /// All that was decided before training.
    pub blueprint: Blueprint,
    /// The weights, under the names of the authors' checkpoints.
    pub weights: Weights,
    /// How far off forecasts tend to be, once that has been measured on a validation part.
    pub intervals: Option<Intervals>,
    /// The baseline that was fitted to the same training part.
    pub seasonal_mean: SeasonalMean,
    /// The last time that it was trained on, if it was refitted to the whole series.
    pub refitted_until: Option<Time>,
}

impl Forecaster {
    /// Trains a model from start to end. [`Trainer`] does the same in steps that can be watched and saved.
    pub fn train(
        series: &Series,
        graph: Option<Graph>,
        options: &Options,
        compute: &Compute,
        notes: &mut Notes,
    ) -> Result<Self> {
        let untrained = Self::untrained(series, Priors { graph, ..Priors::default() }, options, notes)?;
        let mut trainer = Trainer::new(untrained, series.clone(), compute)?;
        while !trainer.is_finished() {
            trainer.advance(|_| true)?;
        }
        Ok(trainer.conclude()?.forecaster)
    }

    /// Forecasts the steps after the end of `series`.
    pub fn predict(&self, series: &Series, compute: &Compute, notes: &mut Notes) -> Result<Forecast> {
        let (mut predictor, window) = Predictor::after(self, series.clone(), compute, notes)?;
        predictor.forecast(window)
    }

    /// The first and last times of each stretch that the weights were trained on, as far as times are known.
    pub fn trained_spans(&self) -> Vec<(Time, Time)> {
        let own =
            self.blueprint.preparation.training_span.map(|(first, last)| (first, self.refitted_until.unwrap_or(last)));
        self.blueprint.inherited.iter().copied().chain(own).collect()
    }
}
