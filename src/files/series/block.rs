//! Readings as one file holds them.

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
        let in_order = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
        Ok(Self {
            ids: numbered(sensors).into_iter().collect(),
            channels: numbered(channels),
            rows: (0..steps as u32).map(|step| (step, 0)).collect(),
            values: in_order.into_raw_vec_and_offset().0,
            ..Self::default()
        })
    }

    /// Starts a row, whose readings the caller then adds to `values`.
    pub fn start_row(&mut self, line: usize, stamp: Option<&str>, sensor: Option<&str>) {
        let step = stamp.map_or(self.rows.len(), |stamp| {
            self.stamps.get_index_of(stamp).unwrap_or_else(|| self.stamps.insert_full(stamp.into(), line).0)
        });
        let sensor =
            sensor.map_or(0, |id| self.ids.get_index_of(id).unwrap_or_else(|| self.ids.insert_full(id.into()).0));
        self.rows.push((step as u32, sensor as u32));
    }

    /// Starts the rows of a block that was read from further down the same table.
    pub fn append_labels(&mut self, later: Self) {
        let place = |(stamp, line)| {
            let entry = self.stamps.entry(stamp);
            let place = entry.index() as u32;
            entry.or_insert(line);
            place
        };
        let stamps: Vec<u32> = later.stamps.into_iter().map(place).collect();
        let sensors: Vec<u32> = later.ids.into_iter().map(|id| self.ids.insert_full(id).0 as u32).collect();
        let earlier_rows = self.rows.len() as u32;
        let renumber = |(stamp, sensor): (u32, u32)| {
            (stamps.get(stamp as usize).copied().unwrap_or(earlier_rows + stamp), sensors[sensor as usize])
        };
        self.rows.extend(later.rows.into_iter().map(renumber));
    }

    pub fn has_times(&self) -> bool {
        !self.stamps.is_empty()
    }
}
