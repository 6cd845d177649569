//! The kernels against the CPU reference, and the models against their authors' results.
//!
//! These tests need an adapter, and fail without one.

mod learners;
mod numerics;
mod plans;
mod properties;
mod references;
mod structural;
mod table;
mod translation;
mod tuning;

use greenwave::device::{Device, Selector};

/// A device of a test's own: a software driver compiles shaders on one thread for each device, and that takes longest.
fn gpu() -> Device {
    Device::open(Selector::Gpu).expect("the kernel tests need an adapter")
}
