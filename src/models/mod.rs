//! The forecasters, each written as its equations read, and the [`Learner`] that trains and runs any of them.

mod astgcn;
mod bypass;
mod gat;
mod gman;
mod learner;
mod network;
mod probe;
pub mod srnn;
mod step;
mod workload;

pub use astgcn::{Astgcn, AstgcnInit, AstgcnSettings};
pub use bypass::{Bypass, BypassSettings};
pub use gat::{GatLayer, GatSettings};
pub use gman::{Gman, GmanSettings};
pub use learner::{Fit, Learner, Setup, Update};
pub use network::{Dimensions, Inputs, Network, WEEKDAYS};
pub use probe::{AttentionMap, Over, Probes};
pub use step::{Batch, Memory, Objective, Recorder};
pub use workload::{StepTimes, Workload};
