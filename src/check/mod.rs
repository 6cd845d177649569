//! Checking and timing kernels: the case table, verification, the profiler and the autotuner.
//!
//! A [`Case`] describes one use of an operation. The same cases feed the tests, `greenwave verify` and the kernel
//! benchmarks, and another crate can hand in its own.

mod case;
pub mod cases;
mod peaks;
mod profile;
mod tune;
mod verify;

pub use case::{Case, Draw};
pub use peaks::Peaks;
pub use profile::{Bound, Counts, KernelTime, Trace};
pub(crate) use profile::{median, samples};
pub use tune::{Attempt, Cache, tune};
pub use verify::{Outcome, Trial, gradient_error, relative_error, verify};
