//! Parameters, and the layers that models share.
//!
//! A model declares its tensors in a [`Layout`]. [`Parameters`] puts them on a device, and gives each forward pass a
//! [`Pass`], from which layers take their tensors.

mod layers;
mod layout;
mod parameters;

pub use layers::{Linear, Mlp, Norm};
pub use layout::{Init, Layout, Parameter, View, Weights};
pub use parameters::{OptimiserState, Parameters, Pass, Training};
