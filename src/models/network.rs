//! What a forecasting model is to the code that trains it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Probes;
use crate::Result;
use crate::error::ensure;
use crate::nn::{Layout, Pass};
use crate::ops::Order;
use crate::tape::{Tape, Tensor};

/// The calendar's codes count the weekdays first, and then the steps of a day.
pub const WEEKDAYS: usize = 7;

/// The sizes that the data gives a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimensions {
    /// Sensors.
    pub nodes: usize,
    /// Input channels.
    pub channels: usize,
    /// Steps read.
    pub history: usize,
    /// Steps forecast.
    pub horizon: usize,
    /// Steps in a day, for a model that reads the calendar.
    pub steps_per_day: usize,
}

impl Dimensions {
    /// Twelve steps of five minutes in and twelve out, of one channel.
    pub fn usual(nodes: usize) -> Self {
        Self { nodes, channels: 1, history: 12, horizon: 12, steps_per_day: 288 }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { nodes, channels, history, horizon, steps_per_day } = *self;
        ensure!(
            ![nodes, channels, history, horizon, steps_per_day].contains(&0),
            "a model cannot have the sizes {self:?}"
        );
        Ok(())
    }
}

/// A batch as a model reads it.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// The standardised readings, one tensor for each of [`Network::parts`], in the [`Network::order`].
    pub readings: Vec<Tensor>,
    /// `[batch * (history + horizon), 2]`: the history steps of all samples, then their target steps. Each row is the
    /// weekday, and [`WEEKDAYS`] plus the step of the day. It is there if the model [reads it](Network::reads_calendar).
    pub calendar: Option<Tensor>,
}

/// A model that forecasts every sensor from a window of readings.
pub trait Network: Send + Sync {
    /// Its sizes.
    fn dimensions(&self) -> Dimensions;

    /// Its tensors.
    fn layout(&self) -> &Layout;

    /// The order of its inputs' axes, and of its output's: `[batch, nodes, horizon]` or `[batch, horizon, nodes]`.
    fn order(&self) -> Order;

    /// Records the forecast, as f32. It notes its attention in `probes`, which costs nothing unless that is asked for.
    fn forward(&self, tape: &mut Tape, pass: &Pass, inputs: &Inputs, probes: &mut Probes) -> Tensor;

    /// The runs of history steps that it takes as separate tensors.
    fn parts(&self) -> Vec<Range<usize>> {
        Vec::from_iter(Some(0..self.dimensions().history))
    }

    /// Whether it needs to know the time.
    fn reads_calendar(&self) -> bool {
        false
    }

    /// Whether in training one sample's forecast depends on the others, so that a batch cannot be split.
    fn couples_samples(&self) -> bool {
        false
    }
}
