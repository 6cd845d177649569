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

use std::sync::LazyLock;

use greenwave::device::{Device, Selector};

static GPU: LazyLock<Device> = LazyLock::new(|| Device::open(Selector::Gpu).expect("the kernel tests need an adapter"));
