//! A series made ready for a model.

use ndarray::{Array1, Array3, ArrayView2, ArrayView3, Axis, s};
use serde::Serialize;

use super::{Convention, Parts, Preparation, Series, Windows};
use crate::Result;
use crate::error::ensure;

/// The search for a sensor's latest reading goes back no further than this, however long it has been silent.
const LANDMARK_STEPS: usize = 64;

/// Tables of inputs and targets, whose rows [`Windows`] picks. [`Preparation`] makes it.
///
/// ```
/// use greenwave::data::{Preparation, Protocol, simulate};
///
/// let (series, _graph) = simulate(0);
/// let dataset = Preparation::fit(series, &Protocol::default(), &mut Vec::new())?;
/// let window = dataset.parts()?.train[0];
/// assert!(dataset.windows().history_rows(window).eq(0..12));
/// assert!(dataset.windows().target_rows(window).eq(12..24));
/// # Ok::<(), greenwave::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dataset {
    preparation: Preparation,
    series: Series,
    inputs: Array3<f32>,
    /// Each sensor's latest reading before every [`LANDMARK_STEPS`]th step, or NaN.
    landmarks: Vec<Array1<f32>>,
}

/// How much a sensor's forecast has to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SensorStatus {
    /// It has a reading in the window.
    Ok,
    /// It has none in the window.
    Stale,
    /// It has none in the window, before it or in training.
    NoData,
}

impl Dataset {
    pub(super) fn new(preparation: Preparation, series: Series, inputs: Array3<f32>) -> Self {
        let mut landmarks = vec![Array1::from_elem(series.sensors(), f32::NAN)];
        for stretch in series.target().axis_chunks_iter(Axis(0), LANDMARK_STEPS) {
            landmarks.push(latest(stretch, &landmarks[landmarks.len() - 1]));
        }
        Self { preparation, series, inputs, landmarks }
    }

    /// How it was made.
    pub fn preparation(&self) -> &Preparation {
        &self.preparation
    }

    /// The readings in the model's sensor order, with markers and outages made missing.
    pub fn series(&self) -> &Series {
        &self.series
    }

    /// Filled and standardised readings, as contiguous `(steps + 1, sensors, channels)`. The last row is the padding.
    pub fn inputs(&self) -> ArrayView3<'_, f32> {
        self.inputs.view()
    }

    /// Targets in the readings' units, as `(steps, sensors)`, with NaN for those that are not scored.
    pub fn targets(&self) -> ArrayView2<'_, f32> {
        self.series.target()
    }

    /// The targets of one window, as `(horizon, sensors)`.
    pub fn truth(&self, window: usize) -> ArrayView2<'_, f32> {
        self.targets().slice_move(s![window..window + self.preparation.protocol.shape.horizon(), ..])
    }

    /// The rows and calendar of each window.
    pub fn windows(&self) -> Windows<'_> {
        let Preparation { protocol, workdays_only, .. } = &self.preparation;
        Windows { series: &self.series, shape: &protocol.shape, workdays_only: *workdays_only }
    }

    /// Each part's windows. Outside the authors' conventions, training and validation skip any with nothing to score.
    pub fn parts(&self) -> Result<Parts<Vec<usize>>> {
        let mut parts = self.preparation.protocol.windows(&self.series)?;
        if self.preparation.protocol.convention == Convention::Default {
            for (name, windows) in [("training", &mut parts.train), ("validation", &mut parts.validation)] {
                let unused = windows.is_empty();
                windows.retain(|&window| self.truth(window).iter().any(|target| !target.is_nan()));
                ensure!(unused || !windows.is_empty(), "every {name} target is missing; choose another --split");
            }
        }
        Ok(parts)
    }

    /// Each sensor's latest reading before a window's targets.
    pub fn last_readings(&self, window: usize) -> Vec<Option<f32>> {
        let landmark = window / LANDMARK_STEPS;
        let since = self.targets().slice_move(s![landmark * LANDMARK_STEPS..window, ..]);
        latest(since, &self.landmarks[landmark]).into_iter().map(|value| (!value.is_nan()).then_some(value)).collect()
    }

    /// How much each sensor's forecast in a window has to go on.
    pub fn statuses(&self, window: usize) -> Vec<SensorStatus> {
        let (windows, targets) = (self.windows(), self.targets());
        let rows: Vec<u32> = windows.history_rows(window).filter(|&row| row != windows.padding_row()).collect();
        let status = |(sensor, last): (usize, Option<f32>)| {
            if last.or(self.preparation.sensor_means[sensor][0]).is_none() {
                SensorStatus::NoData
            } else if rows.is_empty() || rows.iter().any(|&row| !targets[(row as usize, sensor)].is_nan()) {
                // At opening time the whole history is closed, and no reading is lacking.
                SensorStatus::Ok
            } else {
                SensorStatus::Stale
            }
        };
        self.last_readings(window).into_iter().enumerate().map(status).collect()
    }
}

/// Each sensor's last reading in a stretch, or else the one from `before` it.
fn latest(stretch: ArrayView2<f32>, before: &Array1<f32>) -> Array1<f32> {
    let sensors = stretch.columns().into_iter().zip(before);
    sensors
        .map(|(readings, &before)| readings.iter().copied().rfind(|value| !value.is_nan()).unwrap_or(before))
        .collect()
}
