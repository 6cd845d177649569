//! Parameters, and the layers that models share.
//!
//! A model declares its tensors in a [`Layout`]. [`Parameters`] puts them on a device, and gives each forward pass a
//! [`Pass`], from which layers take their tensors.

mod attention;
mod layers;
mod layout;
mod lstm;
mod parameters;

pub use attention::MultiHeadAttention;
pub use layers::{Linear, Mlp, Norm};
pub use layout::{Init, Layout, Parameter, View, Weights};
pub use lstm::Lstm;
pub use parameters::{OptimiserState, Parameters, Pass, Restraints, Training};
