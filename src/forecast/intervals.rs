//! Prediction intervals, from the errors on the validation part.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

/// The shares of errors below the two ends.
const QUANTILES: [f64; 2] = [0.05, 0.95];
/// The shares of forecasts at which one class of size ends. Errors change fastest among the least and the greatest.
const BORDERS: [f64; 12] = [0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 0.99];
/// Fewer errors than this do not show where their last twentieth begins.
const SMALLEST_CLASS: usize = 200;
/// A step or a sensor is taken to have had this many ordinary errors besides its own.
const PRIOR_ERRORS: f64 = 30.0;
const SWEEPS: usize = 3;

/// 90% intervals. An error is modelled as the product of a factor for its step, one for its sensor, and a draw from
/// the errors of forecasts of that size, which may be skewed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    /// By step, and by sensor.
    factors: [Vec<f32>; 2],
    /// The least forecast of each class but the first.
    borders: Vec<f32>,
    /// For each class, the two ends as errors before the factors.
    ends: Vec<[f32; 2]>,
    non_negative: bool,
}

/// One forecast, and its error.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// Its step, its sensor and its class.
    groups: [u32; 3],
    forecast: f32,
    error: f32,
}

impl Sample {
    pub fn new([step, sensor]: [usize; 2], forecast: f32, truth: f32) -> Self {
        Self { groups: [step as u32, sensor as u32, 0], forecast, error: truth - forecast }
    }
}

impl Intervals {
    /// The share of readings that the intervals are meant to hold.
    pub const COVERAGE: f64 = 0.9;

    pub(super) fn fit(mut samples: Vec<Sample>, [steps, sensors]: [usize; 2], non_negative: bool) -> Option<Self> {
        if samples.is_empty() {
            return None;
        }
        let borders = borders(samples.iter().map(|sample| sample.forecast).collect());
        samples.iter_mut().for_each(|sample| sample.groups[2] = class(&borders, sample.forecast) as u32);

        let mut factors = [steps, sensors, borders.len() + 1].map(|count| vec![1.0; count]);
        for kind in [2, 1, 0].repeat(SWEEPS) {
            factors[kind].fill(1.0);
            let mut sums = vec![(0.0, 0.0); factors[kind].len()];
            for sample in &samples {
                let (sum, count) = &mut sums[sample.groups[kind] as usize];
                *sum += f64::from(sample.error.abs() / product(&factors, sample));
                *count += 1.0;
            }
            let ordinary = sums.iter().map(|(sum, _)| sum).sum::<f64>() / samples.len() as f64;
            let factor = |(sum, count): (f64, f64)| (sum / ordinary + PRIOR_ERRORS) / (count + PRIOR_ERRORS);
            if ordinary > 0.0 {
                factors[kind] = sums.into_iter().map(|sums| factor(sums) as f32).collect();
            }
        }

        let mut errors = vec![Vec::new(); borders.len() + 1];
        for sample in &samples {
            errors[sample.groups[2] as usize].push(sample.error / product(&factors[..2], sample));
        }
        let ends = errors.iter_mut().map(|errors| QUANTILES.map(|share| quantile(errors, share))).collect();
        let [by_step, by_sensor, _] = factors;
        Some(Self { factors: [by_step, by_sensor], borders, ends, non_negative })
    }

    /// The lower and upper ends for a forecast of `(horizon, sensors)`. They always hold the forecast itself.
    pub fn around(&self, forecast: ArrayView2<f32>) -> [Array2<f32>; 2] {
        let mut bounds = [forecast.to_owned(), forecast.to_owned()];
        for (at @ (step, sensor), &value) in forecast.indexed_iter().filter(|(_, value)| !value.is_nan()) {
            let factor = self.factors[0][step] * self.factors[1][sensor];
            let [below, above] = self.ends[class(&self.borders, value)];
            let lower = value + factor * below.min(0.0);
            bounds[0][at] = if self.non_negative { lower.max(0.0) } else { lower };
            bounds[1][at] = value + factor * above.max(0.0);
        }
        bounds
    }
}

/// Borders that leave no class too small, even where many forecasts are equal.
fn borders(mut forecasts: Vec<f32>) -> Vec<f32> {
    forecasts.sort_unstable_by(f32::total_cmp);
    let (mut borders, mut first) = (Vec::new(), 0);
    for share in BORDERS {
        let border = forecasts[(share * forecasts.len() as f64) as usize];
        let below = forecasts.partition_point(|&forecast| forecast < border);
        if (below - first).min(forecasts.len() - below) >= SMALLEST_CLASS {
            borders.push(border);
            first = below;
        }
    }
    borders
}

fn class(borders: &[f32], forecast: f32) -> usize {
    borders.partition_point(|&border| border <= forecast)
}

fn product(factors: &[Vec<f32>], sample: &Sample) -> f32 {
    factors.iter().zip(sample.groups).map(|(factors, group)| factors[group as usize]).product()
}

fn quantile(values: &mut [f32], share: f64) -> f32 {
    *values.select_nth_unstable_by((share * values.len() as f64) as usize, f32::total_cmp).1
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Zip};
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_pcg::Pcg64;

    use super::{Intervals, Sample};

    #[test]
    fn cover_nine_tenths_at_every_step_and_sensor() {
        let mut random = Pcg64::seed_from_u64(0);
        let mut window = || {
            let forecast = Array2::from_shape_simple_fn((3, 4), || random.random_range(50.0..500.0_f32));
            let truth = Array2::from_shape_fn((3, 4), |(step, sensor)| {
                let spread = forecast[(step, sensor)].sqrt() * (1 + step) as f32 * (1 + sensor) as f32;
                forecast[(step, sensor)] + spread * random.sample::<f32, _>(StandardNormal)
            });
            (forecast, truth)
        };
        let mut samples = Vec::new();
        for (forecast, truth) in std::iter::repeat_with(&mut window).take(3000) {
            samples.extend(forecast.indexed_iter().map(|(at, &value)| Sample::new(at.into(), value, truth[at])));
        }
        let intervals = Intervals::fit(samples, [3, 4], false).unwrap();

        let mut covered = Array2::<f64>::zeros((3, 4));
        for (forecast, truth) in std::iter::repeat_with(window).take(3000) {
            let [lower, upper] = intervals.around(forecast.view());
            Zip::from(&mut covered).and(&lower).and(&upper).and(&truth).for_each(|share, lower, upper, truth| {
                *share += f64::from((lower..=upper).contains(&truth)) / 3000.0;
            });
        }
        assert!(covered.iter().all(|share| (0.87..0.93).contains(share)), "{covered}");
    }
}
