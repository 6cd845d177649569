//! The largest inputs accepted. Anything past these is refused before memory is set aside for it.

use crate::Result;
use crate::error::invalid;

/// Sensors in a series, and nodes in a graph.
pub const MAX_SENSORS: usize = 1_000_000;
/// Sensors whose graph is built by comparing every pair.
pub const MAX_COMPARED_SENSORS: usize = 50_000;
/// Steps in a series, absent and closed ones included: 38 years of minutes.
pub const MAX_STEPS: usize = 20_000_000;
/// Steps for each distinct time in a file. More absent rows than that mean a mistyped time.
pub const MAX_STEPS_PER_ROW: usize = 1000;
/// Values in one array: 4 GiB of `f32`, which is a year of five-minute readings from 10,000 sensors.
pub const MAX_VALUES: usize = 1 << 30;
/// Bytes in one file, after unpacking.
pub const MAX_BYTES: u64 = 16 << 30;
/// Bytes that any file may unpack to, however small it is.
pub const HARMLESS_BYTES: u64 = 256 << 20;
/// Past those, how many times its own size a header may claim that a file holds.
pub const MAX_EXPANSION: u64 = 2000;
/// The same for gzip, which states no size and so can only be stopped on the way. Tables of readings reach 20.
pub const MAX_GZIP_EXPANSION: u64 = 100;
/// Steps in a window's history, and in its horizon.
pub const MAX_WINDOW: usize = 10_000;
/// Operations in a pickle. An array takes a few dozen, whatever its size.
pub const MAX_PICKLE_OPERATIONS: usize = 1_000_000;
/// Bytes in a name or id in a pickle.
pub const MAX_NAME_BYTES: usize = 500;
/// Levels of modules and dicts in a checkpoint, and axes of a pickled array.
pub const MAX_NESTING: usize = 64;
/// Chebyshev terms.
pub const MAX_TERMS: usize = 64;

/// The number of values in an array of `shape`, if neither it nor any one axis passes [`MAX_VALUES`].
pub(crate) fn count_values(shape: &[usize]) -> Result<usize> {
    let grow = |count: usize, &length: &usize| count.checked_mul(length.max(1)).filter(|&count| count <= MAX_VALUES);
    let fits = shape.iter().try_fold(1, grow).map(|_| shape.iter().product());
    fits.ok_or_else(|| invalid!("an array of shape {shape:?} passes the limit of {MAX_VALUES} values; use a part"))
}
