//! All that is decided before training.

use std::sync::Arc;

use ndarray::{ArrayView2, ArrayView3};
use serde::{Deserialize, Serialize, Serializer};

use super::settings::Form;
use super::{Layered, Options, Recipe, Settings};
use crate::Result;
use crate::data::{Convention, Graph, Preparation, Time};
use crate::device::Device;
use crate::kernel::{Choices, Precision};
use crate::models::{Learner, Network, Objective, Setup};
use crate::nn::Weights;

/// A forecaster without its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    /// What the user chose.
    #[serde(serialize_with = "only_stated")]
    pub options: Options,
    /// What that came to.
    pub settings: Settings,
    /// The first and last times that the weights had been trained on before this training, by earlier runs.
    pub inherited: Vec<(Time, Time)>,
    /// How readings become inputs.
    pub preparation: Preparation,
    /// The roads, as given. Only GMAN can do without.
    pub graph: Option<Graph>,
}

fn only_stated<S: Serializer>(options: &Options, serializer: S) -> Result<S::Ok, S::Error> {
    options.stated().serialize(serializer)
}

/// Where and how to compute.
#[derive(Clone)]
pub struct Compute {
    /// The device.
    pub device: Device,
    /// How activations are stored.
    pub precision: Precision,
    /// The most device memory to use, in bytes.
    pub memory: Option<u64>,
}

impl From<Device> for Compute {
    fn from(device: Device) -> Self {
        Self { device, precision: Precision::F32, memory: None }
    }
}

impl Blueprint {
    /// The network.
    pub fn network(&self) -> Result<Arc<dyn Network>> {
        self.settings.network(self.form(), self.graph.as_ref())
    }

    pub(super) fn form(&self) -> Form<'_> {
        let Preparation { ids, channel_names, protocol, interval, training_span, .. } = &self.preparation;
        let (sensors, channels) = (ids.len(), channel_names.len());
        Form { sensors, channels, shape: &protocol.shape, interval: *interval, has_times: training_span.is_some() }
    }

    /// The least that may be forecast.
    pub(super) fn floor(&self) -> f32 {
        let is_bounded = self.settings.recipe != Recipe::Authors && self.preparation.cleaning.non_negative();
        if is_bounded { 0.0 } else { f32::NEG_INFINITY }
    }

    pub(super) fn learner(
        &self,
        weights: &Weights,
        tables: (ArrayView3<f32>, ArrayView2<f32>),
        compute: &Compute,
        choices: Choices,
    ) -> Result<Learner> {
        let (mean, std) = (self.preparation.scaler.mean[0], self.preparation.scaler.std[0]);
        let (scale, shift, unit) = match self.preparation.protocol.convention {
            Convention::Default => (std, mean, std),
            Convention::GmanAuthors => (std, mean, 1.0),
            Convention::AstgcnAuthors => (1.0, 0.0, 1.0),
        };
        let setup = Setup {
            objective: Objective { loss: self.settings.loss, scale, shift, unit },
            adam: self.settings.schedule.adam(),
            weight_decay: self.settings.weight_decay,
            precision: compute.precision,
            memory: compute.memory,
            choices,
        };
        Learner::new(&compute.device, self.network()?, weights, tables, setup)
    }
}
