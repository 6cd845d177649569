//! Lists of sensor ids.

use std::path::Path;

use super::source::{decode, read_with};
use super::text::{Table, find_column};
use crate::Result;
use crate::data::series::distinct_names;

/// What a column of sensor ids is called, the likeliest first.
pub const SENSOR_NAMES: &[&str] = &[
    "sensorid",
    "sensor",
    "entityid",
    "geoid",
    "stationid",
    "station",
    "detectorid",
    "detector",
    "detid",
    "nodeid",
    "node",
    "siteid",
    "site",
    "stopid",
    "stop",
    "linkid",
    "segmentid",
    "locationid",
    "uniqueid",
    "variable",
    "id",
];

/// Reads ids from one line, from one column, or from the id column of a table.
pub fn read_ids(path: &Path) -> Result<Vec<String>> {
    read_with(path, |bytes| {
        let table = Table::new(decode(&bytes)?)?;
        let rows = table.rows();
        let column = find_column(&rows[0].cells, SENSOR_NAMES);
        let ids: Vec<String> = match &rows[..] {
            [only] => only.cells.iter().filter(|id| !id.is_empty()).cloned().collect(),
            _ => rows[usize::from(column.is_some())..].iter().map(|row| row.cell(column.unwrap_or(0)).into()).collect(),
        };
        distinct_names(&ids, ids.len(), "sensor")
    })
}
