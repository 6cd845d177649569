//! The `greenwave` command, run as a user runs it, on tiny models and the CPU device.

mod config;
mod faults;
mod import;
mod inspect;
mod later;
mod library;
mod machine;
mod predict;
mod report;
mod resume;
mod support;
mod train;
