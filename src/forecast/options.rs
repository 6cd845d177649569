//! What a user can choose about a model and its training.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::data::{Recursion, Segments, Split, Zeros};
use crate::models::AstgcnInit;
use crate::ops::Loss;

/// Choices that override a [`Recipe`]. Each is the flag and the config key of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default)]
pub struct Options {
    /// The network (default: astgcn).
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Model"))]
    pub model: Option<Model>,
    /// The settings that the other choices override.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Model"))]
    pub recipe: Option<Recipe>,
    /// Steps that the model reads (default: 12).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Model"))]
    pub history: Option<usize>,
    /// Steps that it forecasts (default: 12).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Model"))]
    pub horizon: Option<usize>,
    /// Blocks in ASTGCN (default: 2), or on each side of GMAN (default: 1).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Model"))]
    pub layers: Option<usize>,
    /// Also read the readings of a day and a week before the targets.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Model"))]
    #[cfg_attr(feature = "cli", arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL"))]
    pub periodic: Option<bool>,
    /// Add the forecast of an MLP of so many channels on each sensor's own window (default: 0, which is none).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Model"))]
    pub bypass: Option<usize>,

    /// How the Chebyshev terms are formed.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORM", help_heading = "ASTGCN and MSTGCN"))]
    pub chebyshev: Option<Recursion>,
    /// Fuse networks over so many recent, daily and weekly stretches, each as long as the horizon.
    #[cfg_attr(feature = "cli", arg(long, value_name = "RECENT,DAYS,WEEKS", help_heading = "ASTGCN and MSTGCN"))]
    pub segments: Option<Segments>,
    /// Add learned embeddings of sensor, time of day and weekday to the input.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "ASTGCN and MSTGCN"))]
    #[cfg_attr(feature = "cli", arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL"))]
    pub embeddings: Option<bool>,
    /// Chebyshev terms, K (default: 3).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "ASTGCN and MSTGCN"))]
    pub terms: Option<usize>,
    /// Channels of the graph convolution (default: 64).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "ASTGCN and MSTGCN"))]
    pub graph_filters: Option<usize>,
    /// Channels of the time convolution (default: 64).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "ASTGCN and MSTGCN"))]
    pub time_filters: Option<usize>,
    /// The first block's stride over the history (default: 1).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "ASTGCN and MSTGCN"))]
    pub stride: Option<usize>,
    /// Steps between the recent stretches of the authors' recipe (default: those of an hour).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "ASTGCN and MSTGCN"))]
    pub points_per_hour: Option<usize>,
    /// How the parameters start. Under the authors' recipe, `mxnet` also reads every channel, as that code does.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "ASTGCN and MSTGCN"))]
    pub init: Option<AstgcnInit>,

    /// Attention heads (default: 8).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "GMAN"))]
    pub heads: Option<usize>,
    /// Channels of each head (default: 8).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "GMAN"))]
    pub head_size: Option<usize>,
    /// Hide later steps from temporal attention.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "GMAN"))]
    #[cfg_attr(feature = "cli", arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL"))]
    pub causal: Option<bool>,
    /// The share of the last two layers' inputs that training drops (default: 0).
    #[cfg_attr(feature = "cli", arg(long, value_name = "P", help_heading = "GMAN"))]
    pub dropout: Option<f64>,

    /// The most passes over the training part (default: 30).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Training"))]
    pub epochs: Option<usize>,
    /// Stop after so many epochs without a better validation loss; 0 never stops (default: 10).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Training"))]
    pub patience: Option<usize>,
    /// Windows in each update (default: 32).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Training"))]
    pub batch_size: Option<usize>,
    /// The highest learning rate (default: 0.003).
    #[cfg_attr(feature = "cli", arg(long, value_name = "RATE", help_heading = "Training"))]
    pub learning_rate: Option<f64>,
    /// AdamW's decay of the weights (default: 0).
    #[cfg_attr(feature = "cli", arg(long, value_name = "RATE", help_heading = "Training"))]
    pub weight_decay: Option<f64>,
    /// What to minimise (default: mae, but mse for counts that are mostly zero).
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Training"))]
    pub loss: Option<Loss>,
    /// Shares of the training, validation and test parts (default: 0.6,0.2,0.2).
    #[cfg_attr(feature = "cli", arg(long, value_name = "SHARES", help_heading = "Training"))]
    pub split: Option<Split>,
    /// What a reading of zero means (default: auto).
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Training"))]
    pub zeros: Option<ZeroRule>,
    /// Decides the first weights and the order of the windows (default: 0).
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", help_heading = "Training"))]
    pub seed: Option<u64>,
    /// End by training on the validation and test parts too. The scores stay those from before.
    #[cfg_attr(feature = "cli", arg(long, help_heading = "Training"))]
    #[cfg_attr(feature = "cli", arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL"))]
    pub refit: Option<bool>,
}

impl Options {
    /// These choices over those of an earlier run. A refit is asked for each time.
    pub fn after(&self, earlier: &Self) -> Self {
        self.or(&Self { refit: None, ..earlier.clone() })
    }

    /// The flags of the choices that are made here, but not alike in `other`.
    pub fn flags_unlike(&self, other: &Self) -> Vec<String> {
        let other = other.stated();
        let unlike = self.stated().into_iter().filter(|(key, value)| other.get(key) != Some(value));
        unlike.map(|(key, _)| format!("--{}", key.replace('_', "-"))).collect()
    }
}

/// The networks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// Graph and time convolutions, with attention.
    #[default]
    Astgcn,
    /// ASTGCN without its attention.
    Mstgcn,
    /// An encoder and a decoder of attention over sensors and over time.
    Gman,
}

impl std::fmt::Display for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_uppercase())
    }
}

/// Whole sets of settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Recipe {
    /// The published network, with a sound split, scaler and schedule.
    #[default]
    Default,
    /// The authors' released code, quirks included.
    Authors,
    /// The most accurate set-up that the data allows.
    Best,
}

/// How to decide what a reading of zero means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum ZeroRule {
    /// Judge by the training readings.
    Auto,
    /// An outage, as in loop-detector data.
    Missing,
    /// A true count, as in passenger data.
    Real,
}

impl ZeroRule {
    /// The meaning, unless the readings are to decide.
    pub fn meaning(self) -> Option<Zeros> {
        match self {
            Self::Auto => None,
            Self::Missing => Some(Zeros::Missing),
            Self::Real => Some(Zeros::Real),
        }
    }
}

/// A set of choices in which anything may be left open.
pub trait Layered: Serialize + DeserializeOwned {
    /// The choices that are not open, by their keys.
    fn stated(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut choices)) = serde_json::to_value(self) else { return Map::new() };
        choices.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
        choices
    }

    /// These choices, with those of `fallback` wherever they are open.
    fn or(&self, fallback: &Self) -> Self {
        let mut choices = fallback.stated();
        choices.append(&mut self.stated());
        Self::deserialize(choices).expect("each choice comes from a value of this type")
    }
}

impl Layered for Options {}
