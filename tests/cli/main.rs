//! The `greenwave` command, run as a user runs it, on tiny models and the CPU device.

mod config;
mod faults;
mod import;
mod inspect;
mod later;
mod library;
mod machine;
#[cfg(target_os = "linux")]
mod planted;
mod predict;
mod report;
mod resume;
#[cfg(target_os = "linux")]
mod soak;
mod support;
mod train;
