//! Trains and runs the traffic forecasters ASTGCN and GMAN on any GPU.

pub mod check;
pub mod data;
pub mod device;
mod error;
#[cfg(feature = "cli")]
pub mod files;
pub mod forecast;
pub mod kernel;
pub mod models;
pub mod nn;
pub mod ops;
pub mod plan;
pub mod tape;

pub use error::{Error, Result};
