//! Standardising the inputs.

use ndarray::{ArrayView3, ArrayViewMut3, Axis};
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use crate::Result;
use crate::error::ensure;

/// One mean and one standard deviation for each channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaler {
    /// The means.
    pub mean: Vec<f64>,
    /// The deviations; 1 for a channel that never varies.
    pub std: Vec<f64>,
}

impl Scaler {
    /// Fits to the observed readings of `(steps, sensors, channels)`. A step counts as often as its weight says,
    /// and steps past the end of `weights` not at all.
    pub fn fit(values: ArrayView3<f32>, weights: &[f64]) -> Self {
        let fit_channel = |channel: ndarray::ArrayView2<f32>| {
            let mut moments = Moments::default();
            for (step, &weight) in channel.rows().into_iter().zip(weights) {
                step.for_each(|&value| moments.add(value, weight));
            }
            (moments.mean().unwrap_or(0.0), moments.spread().unwrap_or(1.0))
        };
        let (mean, std) = values.axis_iter(Axis(2)).map(fit_channel).unzip();
        Self { mean, std }
    }

    /// Refuses a scaler that cannot standardise so many channels.
    pub(crate) fn check(&self, channels: usize) -> Result<()> {
        ensure!(
            [self.mean.len(), self.std.len()] == [channels; 2],
            "the model reads {channels} channels; give --mean and --std for each"
        );
        let is_usable = |(mean, std): (&f64, &f64)| mean.is_finite() && std.is_finite() && *std > 0.0;
        ensure!(self.mean.iter().zip(&self.std).all(is_usable), "--mean must be finite, and --std above 0");
        Ok(())
    }

    /// Standardises `(steps, sensors, channels)` in place.
    pub fn scale(&self, mut values: ArrayViewMut3<f32>) {
        for ((mut channel, mean), std) in values.axis_iter_mut(Axis(2)).zip(&self.mean).zip(&self.std) {
            channel.mapv_inplace(|value| ((f64::from(value) - mean) / std) as f32);
        }
    }
}
