//! A model and its training, with nothing left open.

use serde::{Deserialize, Serialize};

use super::{Echo, Model, Recipe, Schedule};
use crate::models::{AstgcnSettings, GmanSettings};
use crate::ops::Loss;

/// What a [`Recipe`], the [`Options`](super::Options) over it and the data come to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The recipe.
    pub recipe: Recipe,
    /// The network.
    pub architecture: Architecture,
    /// The input channels that follow those of the readings.
    pub echoes: Vec<Echo>,
    /// What training minimises.
    pub loss: Loss,
    /// How training proceeds.
    pub schedule: Schedule,
    /// The highest learning rate.
    pub learning_rate: f64,
    /// The most epochs.
    pub epochs: usize,
    /// How many epochs without a better validation loss end training, if any do.
    pub patience: Option<usize>,
    /// Windows in each update.
    pub batch_size: usize,
    /// The seed of all that is random.
    pub seed: u64,
    /// Whether training ends on the whole series.
    pub refit: bool,
}

/// A network's form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// ASTGCN or MSTGCN.
    Astgcn(AstgcnSettings),
    /// GMAN.
    Gman(GmanSettings),
}

impl Architecture {
    /// Which model it is.
    pub fn model(&self) -> Model {
        match self {
            Self::Astgcn(settings) if settings.attention => Model::Astgcn,
            Self::Astgcn(_) => Model::Mstgcn,
            Self::Gman(_) => Model::Gman,
        }
    }
}
