//! The profiler: where a step's time goes, and how close each kernel comes to what the adapter can do.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::Case;
use super::peaks::Peaks;
use super::verify::NO_INPUTS;
use crate::Result;
use crate::device::{Device, Program, Session, Timing};
use crate::kernel::{Choices, Precision};
use crate::plan::Plan;

/// What a step costs by its plan, which is the same on any machine.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Counts {
    /// Dispatches.
    pub dispatches: usize,
    /// Arithmetic.
    pub flops: u64,
    /// The bytes that must be read and written.
    pub bytes_moved: u64,
    /// Device memory.
    pub peak_bytes: u64,
}

impl From<&Plan> for Counts {
    fn from(plan: &Plan) -> Self {
        Self {
            dispatches: plan.dispatches.len(),
            flops: plan.flops(),
            bytes_moved: plan.bytes_moved(),
            peak_bytes: plan.peak_bytes(),
        }
    }
}

/// Which of an adapter's peaks a kernel would meet first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// Arithmetic.
    Compute,
    /// Memory traffic.
    Memory,
}

/// All dispatches of one kernel at one site.
#[derive(Clone, Debug, Serialize)]
pub struct KernelTime {
    /// Its name, with the sizes that it is tuned for.
    pub name: String,
    /// How often it is dispatched.
    pub dispatches: usize,
    /// Their time together.
    pub ms: f64,
    /// Their share of all kernels' time.
    pub share: f64,
    /// The rate of arithmetic.
    pub gflops: f64,
    /// The rate of memory traffic.
    pub gbytes_per_second: f64,
}

impl KernelTime {
    /// What bounds it, and what share of that peak it reaches.
    pub fn against(&self, peaks: &Peaks) -> (Bound, f64) {
        let (compute, memory) = (self.gflops / peaks.gflops, self.gbytes_per_second / peaks.gbytes_per_second);
        if compute > memory { (Bound::Compute, compute) } else { (Bound::Memory, memory) }
    }
}

/// The time of each dispatch of a program.
#[derive(Clone, Debug, Default)]
pub struct Trace(Vec<Span>);

#[derive(Clone, Debug)]
struct Span {
    name: String,
    timing: Timing,
    flops: u64,
    bytes_moved: u64,
}

/// Calls `measure` at least `fewest` times, and on until half a second has passed or it has 50 results.
pub(crate) fn samples<T>(fewest: usize, mut measure: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut results) = (Instant::now(), Vec::new());
    while results.len() < fewest || (results.len() < 50 && start.elapsed() < Duration::from_millis(500)) {
        results.push(measure()?);
    }
    Ok(results)
}

pub(crate) fn median(numbers: impl IntoIterator<Item = f64>) -> f64 {
    let mut numbers: Vec<f64> = numbers.into_iter().collect();
    let middle = numbers.len() / 2;
    *numbers.select_nth_unstable_by(middle, f64::total_cmp).1
}

impl Trace {
    /// Repeats a program that has run before, and takes each dispatch's median time. It is empty on the CPU.
    pub fn measure(session: &mut Session, program: Program) -> Result<Self> {
        let runs = samples(3, || session.time(program))?;
        let span = |(index, dispatch): (usize, &crate::plan::Dispatch)| {
            let of = |part: fn(&Timing) -> f64| median(runs.iter().map(|run| part(&run[index])));
            let timing = Timing { start_ms: of(|timing| timing.start_ms), ms: of(|timing| timing.ms) };
            Span {
                name: dispatch.site.as_ref().unwrap_or(&dispatch.name).clone(),
                timing,
                flops: dispatch.flops,
                bytes_moved: dispatch.bytes_moved,
            }
        };
        Ok(Self(session.plan(program).iter().flat_map(|plan| &plan.dispatches).enumerate().map(span).collect()))
    }

    /// Times the kernels of a case and of its gradients, leaving out the copies that set it up.
    pub fn of_case(device: &Device, case: &Case, precision: Precision, choices: &Choices) -> Result<Self> {
        let (mut session, program) = case.draw(precision, false).compile(device, choices)?;
        session.run::<f32>(program, NO_INPUTS)?;
        let mut trace = Self::measure(&mut session, program)?;
        trace.0.retain(|span| span.name != "transfer");
        Ok(trace)
    }

    /// The time of all dispatches.
    pub fn ms(&self) -> f64 {
        self.0.iter().map(|span| span.timing.ms).sum()
    }

    /// The kernels, slowest first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut groups: IndexMap<&str, Vec<&Span>> = IndexMap::new();
        self.0.iter().for_each(|span| groups.entry(&span.name).or_default().push(span));
        let whole = self.ms().max(f64::MIN_POSITIVE);
        let kernel = |(name, spans): (&str, Vec<&Span>)| {
            let ms: f64 = spans.iter().map(|span| span.timing.ms).sum();
            // A dispatch can be shorter than a tick of the GPU's clock.
            let rate =
                |count: fn(&Span) -> u64| spans.iter().map(|span| count(span)).sum::<u64>() as f64 / ms.max(1e-4) / 1e6;
            let (gflops, gbytes_per_second) = (rate(|span| span.flops), rate(|span| span.bytes_moved));
            KernelTime {
                name: name.to_owned(),
                dispatches: spans.len(),
                ms,
                share: ms / whole,
                gflops,
                gbytes_per_second,
            }
        };
        let mut kernels: Vec<_> = groups.into_iter().map(kernel).collect();
        kernels.sort_by(|left, right| right.ms.total_cmp(&left.ms));
        kernels
    }

    /// The dispatches in Chrome's trace event format, which Perfetto opens.
    pub fn events(&self) -> serde_json::Value {
        let mut end: f64 = 0.0;
        let event = |Span { name, timing, flops, bytes_moved }: &Span| {
            // Medians of separate dispatches may overlap a little, which the format does not allow on one track.
            let start = end.max(timing.start_ms * 1e3);
            end = start + timing.ms * 1e3;
            json!({"name": name, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": timing.ms * 1e3, "args": {"flops": flops, "bytes_moved": bytes_moved}})
        };
        json!({"traceEvents": self.0.iter().map(event).collect::<Vec<_>>(), "displayTimeUnit": "ms"})
    }
}
