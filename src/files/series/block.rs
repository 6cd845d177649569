//! Readings as one file, or one stretch of a file, holds them.

use indexmap::{IndexMap, IndexSet};
use ndarray::{ArrayD, Axis, Ix3};

use crate::Result;
use crate::data::Series;
use crate::data::series::{distinct_names, numbered};
use crate::error::{ensure, invalid};
use crate::files::DateOrder;

/// Rows of readings, not yet placed on a time axis. Wide and long tables and arrays all take this form.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The distinct times as written, each with the line or row where it first appears. Empty if there are none.
    pub stamps: IndexMap<String, usize>,
    /// The order of day and month, if the format fixes it.
    pub date_order: Option<DateOrder>,
    pub ids: IndexSet<String>,
    pub channels: Vec<String>,
    /// For each row, its place in `stamps` (without any, in the block) and its first sensor's place in `ids`.
    pub rows: Vec<(u32, u32)>,
    /// Row by row, then sensor by sensor, then channel by channel.
    pub values: Vec<f32>,
}

impl Block {
    /// An empty block whose rows will each hold one channel of all of `ids`.
    pub fn wide(ids: &[String]) -> Result<Self> {
        let ids = distinct_names(ids, ids.len(), "sensor")?.into_iter().collect();
        Ok(Self { ids, channels: numbered(1), ..Self::default() })
    }

    /// An empty block whose rows will each hold all `channels` of one sensor.
    pub fn long(channels: &[String]) -> Result<Self> {
        Ok(Self { channels: distinct_names(channels, channels.len(), "channel")?, ..Self::default() })
    }

    /// From `(steps)`, `(steps, sensors)` or `(steps, sensors, channels)`.
    pub fn from_array(mut array: ArrayD<f32>) -> Result<Self> {
        let shape = array.shape().to_vec();
        ensure!(!array.is_empty() && !shape.is_empty(), "the array of shape {shape:?} holds no series");
        while array.ndim() < 3 {
            array.insert_axis_inplace(Axis(array.ndim()));
        }
        let array = array.into_dimensionality::<Ix3>().map_err(|_| {
            invalid!("the shape {shape:?} is that of prepared windows; give the raw (steps, sensors, channels) series")
        })?;
        let (steps, sensors, channels) = array.dim();
        Series::check_size(steps, sensors.max(channels))?;
        Ok(Self {
            ids: numbered(sensors).into_iter().collect(),
            channels: numbered(channels),
            rows: (0..steps as u32).map(|step| (step, 0)).collect(),
            values: array.as_slice().map_or_else(|| array.iter().copied().collect(), <[f32]>::to_vec),
            ..Self::default()
        })
    }

    /// Starts a row, whose readings the caller then appends to `values`.
    pub fn start_row(&mut self, line: usize, stamp: Option<&str>, sensor: Option<&str>) {
        let step = stamp.map_or(self.rows.len(), |stamp| {
            self.stamps.get_index_of(stamp).unwrap_or_else(|| self.stamps.insert_full(stamp.into(), line).0)
        });
        let sensor =
            sensor.map_or(0, |id| self.ids.get_index_of(id).unwrap_or_else(|| self.ids.insert_full(id.into()).0));
        self.rows.push((step as u32, sensor as u32));
    }

    pub fn has_times(&self) -> bool {
        !self.stamps.is_empty()
    }
}
