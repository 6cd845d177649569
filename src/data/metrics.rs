//! Forecast errors, summed in `f64`.

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

/// Mean errors over observed targets; all 0 if there are none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// Mean absolute error.
    pub mae: f64,
    /// Root mean squared error.
    pub rmse: f64,
    /// Mean absolute error in per cent of the target, leaving out targets of zero.
    pub mape: f64,
}

/// The errors of a set of forecasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Over all steps at once.
    #[serde(flatten)]
    pub pooled: Metrics,
    /// The forecasts' total over the targets' total, unless that is zero.
    pub total_ratio: Option<f64>,
    /// How many targets were scored.
    pub observed: u64,
    /// For each step of the horizon.
    pub per_step: Vec<Metrics>,
}

/// Sums errors window by window, in constant memory. A target that is NaN is masked out.
#[derive(Clone, Debug, Default)]
pub struct Scorer {
    pooled: ErrorSums,
    per_step: Vec<ErrorSums>,
}

impl Scorer {
    /// Adds one window. Both arrays are `(horizon, sensors)`.
    pub fn add(&mut self, forecast: ArrayView2<f32>, truth: ArrayView2<f32>) {
        assert_eq!(forecast.dim(), truth.dim(), "a forecast must have the shape of its targets");
        self.per_step.resize(self.per_step.len().max(truth.nrows()), ErrorSums::default());
        for ((forecast, truth), step) in forecast.outer_iter().zip(truth.outer_iter()).zip(&mut self.per_step) {
            for (&forecast, &truth) in forecast.iter().zip(&truth) {
                step.add(forecast, truth);
                self.pooled.add(forecast, truth);
            }
        }
    }

    /// The scores so far.
    pub fn scores(&self) -> Scores {
        let ErrorSums { count, forecast, truth, .. } = self.pooled;
        Scores {
            pooled: self.pooled.metrics(),
            total_ratio: (truth != 0.0).then(|| forecast / truth),
            observed: count,
            per_step: self.per_step.iter().map(ErrorSums::metrics).collect(),
        }
    }
}

/// The sums behind one [`Metrics`], for any grouping of targets: a sensor, an hour of the day.
#[derive(Clone, Copy, Debug, Default)]
pub struct ErrorSums {
    count: u64,
    non_zero: u64,
    absolute: f64,
    squared: f64,
    relative: f64,
    forecast: f64,
    truth: f64,
}

impl ErrorSums {
    /// Adds one target, unless it is NaN.
    pub fn add(&mut self, forecast: f32, truth: f32) {
        if truth.is_nan() {
            return;
        }
        let (forecast, truth) = (f64::from(forecast), f64::from(truth));
        let error = (forecast - truth).abs();
        self.count += 1;
        self.absolute += error;
        self.squared += error * error;
        self.forecast += forecast;
        self.truth += truth;
        if truth != 0.0 {
            self.non_zero += 1;
            self.relative += error / truth.abs();
        }
    }

    /// How many targets were added.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The means.
    pub fn metrics(&self) -> Metrics {
        let mean = |sum: f64, count: u64| sum / count.max(1) as f64;
        Metrics {
            mae: mean(self.absolute, self.count),
            rmse: mean(self.squared, self.count).sqrt(),
            mape: 100.0 * mean(self.relative, self.non_zero),
        }
    }
}
