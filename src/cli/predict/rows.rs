//! Forecasts and attention as CSV that a spreadsheet opens safely.

use std::fmt;
use std::io::{self, Write};

use greenwave::data::{Dataset, SensorStatus};
use greenwave::forecast::Forecast;
use greenwave::models::{AttentionMap, Over};

/// Writes a row for each step and sensor.
pub struct ForecastRows<'a> {
    output: &'a mut dyn Write,
    sensors: Vec<String>,
    with_truth: bool,
}

impl<'a> ForecastRows<'a> {
    pub fn new(output: &'a mut dyn Write, ids: &[String], with_truth: bool) -> io::Result<Self> {
        writeln!(output, "time,sensor,step,forecast,lower,upper,status{}", if with_truth { ",actual" } else { "" })?;
        Ok(Self { output, sensors: ids.iter().map(|id| text_cell(id)).collect(), with_truth })
    }

    pub fn write(&mut self, Forecast { times, values, bounds, statuses, truth }: &Forecast) -> io::Result<()> {
        let mut rows = Vec::new();
        for step in 0..values.nrows() {
            let time = times.as_ref().map(|times| times[step].to_string()).unwrap_or_default();
            for (index, (sensor, status)) in self.sensors.iter().zip(statuses).enumerate() {
                let at = (step, index);
                let [lower, upper] = [0, 1].map(|end| Number(bounds.as_ref().map_or(f32::NAN, |ends| ends[end][at])));
                let status = match status {
                    SensorStatus::Ok => "ok",
                    SensorStatus::Stale => "stale",
                    SensorStatus::NoData => "no_data",
                };
                write!(rows, "{time},{sensor},{},{},{lower},{upper},{status}", step + 1, Number(values[at]))?;
                if self.with_truth { writeln!(rows, ",{}", Number(truth[at])) } else { writeln!(rows) }?;
            }
        }
        self.output.write_all(&rows)
    }
}

/// Writes how much each query attends to each key. Both are sensors, or times; without those, steps, of which the
/// first target is 1.
pub fn write_attention(
    output: &mut dyn Write,
    maps: &[AttentionMap],
    dataset: &Dataset,
    window: usize,
) -> io::Result<()> {
    let (preparation, windows) = (dataset.preparation(), dataset.windows());
    let sensors: Vec<String> = preparation.ids.iter().map(|id| text_cell(id)).collect();
    let shape = &preparation.protocol.shape;
    let steps: Vec<String> = match windows.times(window) {
        Some(times) => times.map(|time| time.to_string()).collect(),
        None => {
            (0..shape.history() + shape.horizon()).map(|position| (shape.offset(position) + 1).to_string()).collect()
        }
    };
    writeln!(output, "layer,over,query,key,weight")?;
    for AttentionMap { layer, over, weights } in maps {
        let (kind, labels, first, stride) = match *over {
            Over::Sensors => ("sensors", &sensors, [0, 0], 1),
            Over::Steps { first, stride } => ("time", &steps, first, stride),
        };
        for &(query, key, weight) in weights {
            let [query, key] =
                [(first[0], query), (first[1], key)].map(|(first, at)| &labels[first + at as usize * stride]);
            writeln!(output, "{layer},{kind},{query},{key},{weight}")?;
        }
    }
    Ok(())
}

/// A number, or an empty cell for NaN.
struct Number(f32);

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_nan() { Ok(()) } else { self.0.fmt(formatter) }
    }
}

/// A cell that stays text: quoted if need be, and behind an apostrophe if it could start a formula.
fn text_cell(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let text = if is_formula { format!("'{text}") } else { text.into() };
    // Semicolons and tabs too, on which some spreadsheets split a line.
    if text.contains([',', ';', '\t', '"', '\r', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
