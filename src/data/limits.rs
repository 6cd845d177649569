//! The largest inputs accepted. Anything past these is refused before memory is set aside for it.

/// Sensors in a series, and nodes in a graph.
pub const MAX_SENSORS: usize = 1_000_000;
/// Values in one array: 4 GiB of `f32`, which is a year of five-minute readings from 10,000 sensors.
pub const MAX_VALUES: usize = 1 << 30;
/// Chebyshev terms.
pub const MAX_TERMS: usize = 64;
