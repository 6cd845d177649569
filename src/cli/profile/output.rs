//! A profile as text, as JSON and as a page.

use std::fmt;

use greenwave::check::{Bound, Counts, KernelTime, Peaks, Trace};
use greenwave::models::{Memory, StepTimes};
use greenwave::{Error, Result};
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::json;

use crate::cli::console::{bytes, figure};
use crate::cli::table::Table;

#[derive(Serialize)]
pub struct Profile {
    title: String,
    adapter: String,
    #[serde(flatten)]
    counts: Counts,
    #[serde(flatten)]
    memory: Memory,
    #[serde(flatten)]
    measured: Option<Measured>,
}

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    times: StepTimes,
    peaks: Option<Peaks>,
    kernels: Vec<Row>,
}

/// A kernel beside the adapter's peaks.
#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    time: KernelTime,
    bound: Bound,
    share_of_peak: f64,
}

impl Row {
    pub fn all(trace: &Trace, peaks: Option<Peaks>) -> Vec<Self> {
        let row = |time: KernelTime| {
            peaks.map(|peaks| time.against(&peaks)).map(|(bound, share_of_peak)| Self { time, bound, share_of_peak })
        };
        trace.kernels().into_iter().filter_map(row).collect()
    }
}

pub fn table(heading: &str, rows: &[Row]) -> Table {
    let (mut table, percent) = (Table::new(1), |share: f64| format!("{:.1}%", 100.0 * share));
    table.row([heading, "Count", "ms", "Share", "GFLOP/s", "GB/s", "Bound by", "Of peak"]);
    for Row { time, bound, share_of_peak } in rows {
        let [gflops, gbytes] = [time.gflops, time.gbytes_per_second].map(|rate| format!("{rate:.1}"));
        let (count, ms, bound) =
            (time.dispatches.to_string(), format!("{:.3}", time.ms), format!("{bound:?}").to_lowercase());
        table.row([time.name.clone(), count, ms, percent(time.share), gflops, gbytes, bound, percent(*share_of_peak)]);
    }
    table
}

pub fn peaks_line(Peaks { gflops, gbytes_per_second }: Peaks) -> String {
    format!("Measured peaks: {} GFLOP/s in f32, {} GB/s", figure(gflops), figure(gbytes_per_second))
}

impl Profile {
    pub fn planned(title: String, adapter: String, memory: Memory, counts: Counts) -> Self {
        Self { title, adapter, counts, memory, measured: None }
    }

    pub fn measured(self, times: StepTimes, peaks: Option<Peaks>) -> Self {
        Self { measured: Some(Measured { kernels: Row::all(&times.trace, peaks), times, peaks }), ..self }
    }

    /// The trace file.
    pub fn events(&self) -> String {
        self.measured.as_ref().map(|measured| measured.times.trace.events()).unwrap_or_default().to_string()
    }

    /// The page with the roofline plot. Its axes are logarithms, which templates cannot take.
    pub fn page(&self) -> Result<String> {
        let (kernels, peaks) =
            self.measured.as_ref().map_or((&[][..], None), |measured| (&measured.kernels, measured.peaks));
        let point = |Row { time, .. }: &Row| {
            json!([(time.gflops / time.gbytes_per_second).max(1e-9).log10(), time.gflops.max(1e-9).log10()])
        };
        let context = json!({
            "profile": self, "summary": self.summary(), "points": kernels.iter().map(point).collect::<Vec<_>>(),
            "roofs": peaks.map(|peaks| [peaks.gbytes_per_second.log10(), peaks.gflops.log10()]),
        });
        let page = minijinja::Environment::new().render_named_str(
            "roofline.html",
            include_str!("roofline.html"),
            Serde(context),
        );
        page.map_err(|cause| Error::Invalid(format!("the page cannot be drawn: {cause}")))
    }

    fn summary(&self) -> Vec<String> {
        let (Counts { dispatches, flops, bytes_moved, peak_bytes }, Memory { micro_batch, recomputes }) =
            (self.counts, self.memory);
        let blocks = if recomputes { ", recomputing blocks" } else { "" };
        let mut lines = vec![
            format!("{}, on {}", self.title, self.adapter),
            format!("{dispatches} dispatches, {} GFLOP, {} moved", figure(flops as f64 / 1e9), bytes(bytes_moved)),
            format!("{} of memory, for {micro_batch} windows at once{blocks}", bytes(peak_bytes)),
        ];
        if let Some(Measured { times, peaks, .. }) = &self.measured {
            let [step, first, host, idle] =
                [times.step_ms, times.first_step_ms, times.host_ms, times.idle_ms].map(figure);
            let parts =
                if peaks.is_some() { format!(" (host {host} ms, device idle {idle} ms)") } else { String::new() };
            lines.push(format!("A step takes {step} ms{parts}; the first, with set-up, {first} ms"));
            lines.extend(peaks.map(peaks_line));
        }
        lines
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(measured) = self.measured.as_ref().filter(|measured| !measured.kernels.is_empty()) {
            write!(formatter, "{}\n\n", table("Kernel", &measured.kernels))?;
        }
        formatter.write_str(&self.summary().join("\n"))
    }
}
