//! How far training has come: all that it needs to go on exactly as it would have.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::kernel::{Choices, Precision};
use crate::models::Memory;
use crate::nn::{OptimiserState, Weights};

/// One finished pass over the windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// Which it is, counted from 1.
    pub number: usize,
    /// Whether it was over the whole series.
    pub refit: bool,
    /// The mean loss of its updates.
    pub train_loss: f64,
    /// The loss on the validation part after it, if there is one.
    pub validation_loss: Option<f64>,
    /// Whether its weights were the best up to then.
    pub best: bool,
    /// The rate of its last update.
    pub learning_rate: f64,
    /// How long it took, validation included.
    pub seconds: f64,
}

/// Training, paused between two updates.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The latest weights.
    pub weights: Weights,
    /// Those of the best epoch, once there is one.
    pub best: Option<Weights>,
    /// The optimiser's state, once it has any.
    pub optimiser: Option<OptimiserState>,
    /// The rest.
    pub progress: Progress,
}

/// The counters of a [`Checkpoint`]. The order of the windows and dropout follow from them and the seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    /// The updates of those and of the present one.
    pub updates: u64,
    /// The precision.
    pub precision: Precision,
    /// The kernel variants, which decide the order of sums.
    pub choices: Choices,
    /// How an update saves memory, which does too.
    pub memory: Option<Memory>,
    /// The device of the latest update.
    pub device: Option<String>,
    pub(super) partial: PartialEpoch,
}

/// The epoch that is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PartialEpoch {
    pub batches: usize,
    pub loss: WeightedMean,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct WeightedMean {
    sum: f64,
    weight: f64,
}

impl WeightedMean {
    pub fn add(&mut self, value: f64, weight: f64) {
        self.sum += value * weight;
        self.weight += weight;
    }

    pub fn get(self) -> f64 {
        self.sum / self.weight.max(1.0)
    }
}

/// A run of epochs under one schedule.
#[derive(Clone, Copy, Debug)]
pub(super) struct Phase {
    pub refit: bool,
    pub done: usize,
    pub epochs: usize,
}

impl Progress {
    /// The epoch whose weights are kept.
    pub fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().rfind(|epoch| epoch.best)
    }

    /// Whether no epoch is left.
    pub fn is_finished(&self, settings: &Settings) -> bool {
        self.phase(settings).is_none()
    }

    /// The phase of the next epoch.
    pub(super) fn phase(&self, settings: &Settings) -> Option<Phase> {
        let learned = self.epochs.iter().filter(|epoch| !epoch.refit).count();
        let best = self.best().map_or(0, |epoch| epoch.number);
        if learned < settings.epochs && settings.patience.is_none_or(|patience| learned - best < patience) {
            return Some(Phase { refit: false, done: learned, epochs: settings.epochs });
        }
        // Nothing is left to validate a refit on, so its length comes from how long learning went on paying.
        let refit = Phase { refit: true, done: self.epochs.len() - learned, epochs: best.div_ceil(4) };
        (settings.refit && refit.done < refit.epochs).then_some(refit)
    }
}
