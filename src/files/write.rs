//! Writers for the two plainest formats.

use std::io::{self, Write};

use crate::data::{Graph, Series};

/// Writes the target channel with a column for each sensor, after a `time` column if the series has times.
pub fn write_wide_csv(series: &Series, output: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(output);
    writer
        .write_record(series.timeline().map(|_| "time").into_iter().chain(series.ids().iter().map(String::as_str)))?;
    for (step, readings) in series.target().outer_iter().enumerate() {
        let cells = readings.iter().map(|reading| if reading.is_nan() { String::new() } else { reading.to_string() });
        writer.write_record(series.time(step).map(|time| time.to_string()).into_iter().chain(cells))?;
    }
    writer.flush()
}

/// Writes `from,to,weight` rows. `ids` names each node.
pub fn write_edge_list(graph: &Graph, ids: &[String], output: impl Write) -> io::Result<()> {
    assert_eq!(ids.len(), graph.nodes(), "each node needs an id");
    let mut writer = csv::Writer::from_writer(output);
    writer.write_record(["from", "to", "weight"])?;
    for edge in graph.edges() {
        writer.write_record([&ids[edge.from as usize], &ids[edge.to as usize], &edge.weight.to_string()])?;
    }
    writer.flush()
}
