//! What training would take, found without touching the readings.

use serde::Serialize;

use super::settings::Form;
use super::{Model, Options};
use crate::Result;
use crate::data::{Graph, Notes, Parts, Series};
use crate::device::Device;
use crate::kernel::Precision;
use crate::models::{Memory, Objective, Recorder};
use crate::plan::Plan;

/// The size of a training run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Needs {
    /// The network.
    pub model: Model,
    /// The numbers that it learns.
    pub parameters: usize,
    /// The windows of each part, counting any that have no reading to score.
    pub windows: Parts<usize>,
    /// Windows in each update.
    pub batch_size: usize,
    /// The device memory of an update in f32, if it saves none.
    pub peak_bytes: u64,
}

impl Needs {
    /// For a model of `series`. Without a graph, one of the usual density stands in.
    pub fn new(series: &Series, graph: Option<&Graph>, options: &Options) -> Result<Self> {
        options.check()?;
        let protocol = options.protocol(series)?;
        let windows = protocol.windows(series)?.map(Vec::len);
        let settings = options.settings(series, &protocol, false, &mut Notes::new())?;
        let form = Form {
            sensors: series.sensors(),
            channels: if options.reads_only_the_target() { 1 } else { series.channels() },
            shape: &protocol.shape,
            interval: series.interval(),
            has_times: series.timeline().is_some(),
        };
        let network = settings.network(form, Some(graph.unwrap_or(&Graph::road_like(form.sensors, 0))))?;
        let (parameters, batch_size) = (network.layout().trained_count(), settings.batch_size.min(windows.train));
        let recorder = Recorder::new(network, series.steps() + 1, Objective::default(), Precision::F32);
        let update = recorder.step(true, batch_size, Memory { micro_batch: batch_size, recomputes: false });
        let peak_bytes = Plan::new(&update, &Device::cpu().target())?.peak_bytes();
        Ok(Self { model: settings.architecture.model(), parameters, windows, batch_size, peak_bytes })
    }
}
