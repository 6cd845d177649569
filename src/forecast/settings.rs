//! A model and its training, with nothing left open.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Echo, Model, Recipe, Schedule};
use crate::Result;
use crate::data::{Graph, Interval, WindowShape};
use crate::error::{ensure, invalid};
use crate::models::{Astgcn, AstgcnSettings, Bypass, BypassSettings, Dimensions, Gman, GmanSettings, Network};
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
    /// The channels of the [`Bypass`], or zero for none.
    #[serde(default)]
    pub bypass: usize,
    /// What training minimises.
    pub loss: Loss,
    /// How training proceeds.
    pub schedule: Schedule,
    /// The highest learning rate.
    pub learning_rate: f64,
    /// AdamW's decay of the weights.
    #[serde(default)]
    pub weight_decay: f64,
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

/// What a network takes from the readings.
#[derive(Clone, Copy)]
pub(super) struct Form<'a> {
    pub sensors: usize,
    pub channels: usize,
    pub shape: &'a WindowShape,
    pub interval: Option<Interval>,
    pub has_times: bool,
}

impl Settings {
    pub(super) fn network(&self, form: Form, graph: Option<&Graph>) -> Result<Arc<dyn Network>> {
        let dimensions = Dimensions {
            nodes: form.sensors,
            channels: form.channels + self.echoes.len(),
            history: form.shape.history(),
            horizon: form.shape.horizon(),
            steps_per_day: form.interval.map_or(1, Interval::steps_per_day),
        };
        let network = match (&self.architecture, graph) {
            (Architecture::Gman(gman), _) => self.with_bypass(Gman::new(gman, dimensions)?, form),
            (Architecture::Astgcn(_), None) => return Err(invalid!("ASTGCN needs a graph; give it with --graph")),
            (Architecture::Astgcn(astgcn), Some(graph)) => {
                let graph = if self.recipe == Recipe::Authors { graph } else { &graph.symmetrised() };
                self.with_bypass(Astgcn::new(astgcn, dimensions, graph)?, form)
            }
        };
        ensure!(
            form.has_times || !network.reads_calendar(),
            "this model needs the time of each step, and the readings have none; give --start and --interval"
        );
        Ok(network)
    }

    fn with_bypass(&self, network: impl Network + 'static, form: Form) -> Arc<dyn Network> {
        let settings = BypassSettings { width: self.bypass, echoes: self.echoes.len(), reads_calendar: form.has_times };
        if self.bypass == 0 { Arc::new(network) } else { Arc::new(Bypass::new(network, settings)) }
    }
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
