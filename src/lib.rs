//! Trains and runs the traffic forecasters ASTGCN and GMAN on any GPU.

pub mod data;
mod error;
pub mod files;

pub use error::{Error, Result};
