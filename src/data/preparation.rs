//! What is learnt about the data before any model sees it.

use std::collections::BTreeSet;

use ndarray::{Array3, Axis, s};
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use super::series::is_numbered;
use super::{Cleaning, ClosedHours, Convention, Dataset, Interval, Notes, Protocol, Scaler, Series, Time, Windows};
use crate::Result;
use crate::error::ensure;

/// How many steps a reading stands in for missing ones after it. Past that, the sensor's mean is the better guess.
const CARRY_STEPS: usize = 12;

/// Everything needed to turn a series into a model's inputs, fitted to the training part alone. A run stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preparation {
    /// The choices that it was fitted under.
    pub protocol: Protocol,
    /// The sensors, in the model's order.
    pub ids: Vec<String>,
    /// The input channels; the first is the target.
    pub channel_names: Vec<String>,
    /// The time between steps.
    pub interval: Option<Interval>,
    /// The closed hours, if the series had times.
    pub closed: Option<ClosedHours>,
    /// The times of the first and last training steps.
    pub training_span: Option<(Time, Time)>,
    /// Whether training missed some weekday, so that the calendar tells only workdays from weekends.
    pub workdays_only: bool,
    /// Which numbers are not readings.
    pub cleaning: Cleaning,
    /// The standardisation of the inputs.
    pub scaler: Scaler,
    /// Each sensor's training mean in each channel; `None` where it had no reading.
    pub sensor_means: Vec<Vec<Option<f32>>>,
}

impl Preparation {
    /// Fits to the training part of `series`, and prepares the whole of it.
    pub fn fit(mut series: Series, protocol: &Protocol, notes: &mut Notes) -> Result<Dataset> {
        let training_windows = protocol.windows(&series)?.train;
        let steps = protocol.steps(&series).train.end;
        let by_default = protocol.convention == Convention::Default;

        let cleaning = Cleaning::fit(&series, steps, protocol.zeros, notes);
        cleaning.remove_markers(&mut series, notes);
        if by_default {
            cleaning.remove_outages(&mut series);
        }
        let values = series.values();
        let training = values.slice(s![..steps, .., ..]);
        let mean = |readings: ndarray::ArrayView1<f32>| Moments::of(readings.iter().copied()).mean().map(|m| m as f32);
        let sensor_means: Vec<Vec<Option<f32>>> =
            training.axis_iter(Axis(1)).map(|sensor| sensor.columns().into_iter().map(mean).collect()).collect();
        let silent: Vec<_> = series.ids().iter().zip(&sensor_means).filter(|(_, means)| means[0].is_none()).collect();
        ensure!(
            silent.len() < series.sensors(),
            "the training part has no readings; if its zeros are true, use --zeros real"
        );
        if !silent.is_empty() {
            let ids: Vec<&String> = silent.iter().map(|(id, _)| *id).collect();
            notes.push(format!("{} sensors have no training readings: {}.", ids.len(), super::listed(&ids)));
        }
        let weights = if by_default {
            vec![1.0; steps]
        } else {
            appearances(Windows::new(&series, &protocol.shape), &training_windows)
        };

        let preparation = Self {
            protocol: protocol.clone(),
            ids: series.ids().to_vec(),
            channel_names: series.channel_names().to_vec(),
            interval: series.interval(),
            closed: series.timeline().map(|timeline| timeline.closed().clone()),
            training_span: series.time(0).zip(series.time(steps - 1)),
            workdays_only: by_default && misses_a_weekday(&series, steps),
            cleaning,
            scaler: Scaler::fit(training, &weights),
            sensor_means,
        };
        Ok(preparation.finish(series))
    }

    /// Prepares another series as the training one was, matching its sensors by id.
    pub fn apply(&self, series: Series, notes: &mut Notes) -> Result<Dataset> {
        Ok(self.finish(self.conform(series, notes)?))
    }

    /// Prepares the steps after the end of `series`, and gives the window that forecasts them.
    pub fn apply_for_forecast(&self, series: Series, notes: &mut Notes) -> Result<(Dataset, usize)> {
        self.apply_to_end(series, usize::MAX, notes)
    }

    /// The same, but it may drop steps that neither the window nor `further` steps before it depend on.
    pub(crate) fn apply_to_end(&self, series: Series, further: usize, notes: &mut Notes) -> Result<(Dataset, usize)> {
        let mut series = self.conform(series, notes)?;
        let first = series.steps().saturating_sub(further.saturating_add(self.protocol.shape.reach() + CARRY_STEPS));
        // Any reading, however old, decides the status of a sensor that had none in training.
        if first > 0 && self.sensor_means.iter().all(|means| means[0].is_some()) {
            series = series.slice(first..series.steps())?;
        }
        let (window, shape) = (series.steps(), &self.protocol.shape);
        let dataset = self.finish(series.extended(shape.horizon())?);
        ensure!(
            dataset.windows().fits(window),
            "the model reads {} steps back, but there are only {window}",
            shape.reach()
        );
        Ok((dataset, window))
    }

    /// What stands in for a sensor's reading when there is no recent one.
    pub(super) fn usual(&self, sensor: usize, channel: usize) -> f32 {
        self.sensor_means[sensor][channel].unwrap_or(self.scaler.mean[channel] as f32)
    }

    /// The same channels as in training, at the same interval.
    pub(crate) fn conform_steps(&self, mut series: Series) -> Result<Series> {
        if let Some((trained, given)) = self.interval.zip(series.interval()) {
            ensure!(
                trained == given,
                "the model was trained on steps of {trained}, not {given}; resample the readings"
            );
        }
        // A wide table or an array does not name its channels, so there is nothing to match them by.
        let is_unmatched = self.channel_names.iter().any(|name| !series.channel_names().contains(name));
        let is_nameless = is_numbered(series.channel_names()) || is_numbered(&self.channel_names);
        if series.channels() == self.channel_names.len() && is_unmatched && is_nameless {
            series = series.with_channel_names(&self.channel_names)?;
        }
        series.select_channels(&self.channel_names)
    }

    fn conform(&self, mut series: Series, notes: &mut Notes) -> Result<Series> {
        let (sensors, channels) = (self.ids.len(), self.channel_names.len());
        let per_channel = self.sensor_means.iter().map(Vec::len).chain([self.scaler.mean.len(), self.scaler.std.len()]);
        ensure!(
            self.sensor_means.len() == sensors && per_channel.into_iter().all(|length| length == channels),
            "the stored statistics do not fit {sensors} sensors of {channels} channels"
        );
        series = self.conform_steps(series)?.select_sensors(&self.ids, notes)?;
        if let Some(closed) = &self.closed {
            series = series.with_closed_hours(closed, notes)?;
        }
        self.cleaning.remove_markers(&mut series, notes);
        Ok(series)
    }

    fn finish(&self, mut series: Series) -> Dataset {
        if self.protocol.convention == Convention::Default {
            self.cleaning.remove_outages(&mut series);
        }
        let mut inputs = self.filled(&series);
        self.scaler.scale(inputs.view_mut());
        // The authors feed zeros to the network, but do not score them.
        self.cleaning.remove_outages(&mut series);
        Dataset::new(self.clone(), series, inputs)
    }

    /// The readings with gaps filled from the past, and then a row of zeros: nothing moves while closed.
    fn filled(&self, series: &Series) -> Array3<f32> {
        let (steps, sensors, channels) = series.values().dim();
        let mut filled = Array3::zeros((steps + 1, sensors, channels));
        let mut latest = vec![None; sensors * channels];
        for (step, (readings, mut inputs)) in series.values().outer_iter().zip(filled.outer_iter_mut()).enumerate() {
            for (cell, ((&reading, input), latest)) in readings.iter().zip(&mut inputs).zip(&mut latest).enumerate() {
                if !reading.is_nan() {
                    *latest = Some((step, reading));
                }
                *input = match *latest {
                    Some((seen, reading)) if step - seen <= CARRY_STEPS => reading,
                    _ => self.usual(cell / channels, cell % channels),
                };
            }
        }
        filled
    }
}

/// How often each row is in the history of one of `chosen`.
fn appearances(windows: Windows, chosen: &[usize]) -> Vec<f64> {
    let mut counts = vec![0.0; windows.padding_row() as usize + 1];
    chosen.iter().flat_map(|&window| windows.history_rows(window)).for_each(|row| counts[row as usize] += 1.0);
    counts
}

fn misses_a_weekday(series: &Series, training_steps: usize) -> bool {
    series.timeline().is_some_and(|timeline| {
        let seen: BTreeSet<u8> = timeline.times()[..training_steps].iter().map(|time| time.weekday()).collect();
        seen.len() + timeline.closed().weekdays.len() < 7
    })
}
