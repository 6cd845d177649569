//! The launches of attention: one kernel forward, and one that makes both passes of the gradient.

use serde_json::json;

use super::geometry::Geometry;
use super::{Attend, Attention, OUTPUTS, SOURCES};
use crate::kernel::{Footprint, Launch, Operand, Shader, Slice};
use crate::ops::sums::Sums;
use crate::tape::Launcher;

const SHADER: Shader = Shader { name: "attention.wgsl", source: include_str!("../../../shaders/attention.wgsl") };

impl Attention {
    fn has_whole_quads(&self) -> bool {
        self.width.is_multiple_of(4 * self.heads)
    }
}

/// A launch that has its sizes and reads its sources.
struct Prepared<'a> {
    launch: Launch,
    op: &'a Attention,
    attend: &'a Attend,
    geometry: Geometry,
    /// Pairs of a query and a key, times the channels.
    products: usize,
}

impl<'a> Prepared<'a> {
    fn new(op: &'a Attention, attend: &'a Attend, backward: bool, gpu: &mut Launcher) -> Self {
        let sources = attend.parts.map(|(source, _)| gpu.tensor(SOURCES[source].0));
        let ([outer, queries, inner, _], keys) =
            (attend.along.fold(sources[0].shape), sources[1].shape[attend.along.axis]);
        let name = format!("attention.axis{}{}", attend.along.axis, if backward { ".gradient" } else { "" });
        let sizes = [queries, keys, op.heads, op.width / op.heads];
        let geometry = Geometry::new(gpu.variant(&name, &sizes), gpu.limits(), sizes, backward);

        let parts = attend.parts.iter().zip(sources).zip(["query", "key", "value"]).map(|((&(source, column), slice), name)| {
            let length = if name == "query" { "QUERIES" } else { "KEYS" };
            json!({"name": name, "source": source, "column": column, "stride": slice.shape.width(), "length": length})
        });
        let groups = (outer * inner).div_ceil(geometry.sequences) * geometry.groups();
        let launch = geometry
            .describe(Launch::new(name, SHADER, groups, geometry.threads()))
            .constants([("QUERIES", queries), ("KEYS", keys), ("INNER", inner)])
            .size("sequences", outer * inner)
            .option("causal", attend.along.causal)
            .option("parts", parts.collect::<Vec<_>>());
        let mut prepared = Self { launch, op, attend, geometry, products: outer * inner * queries * keys * op.width };
        for (source, affine) in prepared.sources() {
            prepared = prepared.with_columns(Operand::read(format!("{source}_"), gpu.tensor(source)), source);
            let affine = gpu
                .try_tensor(affine)
                .map(|slice| Operand::read(format!("{affine}_"), slice).by_quads_if(op.has_whole_quads()));
            prepared.launch = prepared.launch.with(affine);
        }
        prepared
    }

    fn sources(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<'a> {
        let attend = self.attend;
        (0..3).filter(move |&source| attend.parts.iter().any(|part| part.0 == source)).map(|source| SOURCES[source])
    }

    /// Adds an operand that has a row for each position of each sequence.
    fn with(mut self, operand: Operand) -> Self {
        let [_, length, inner, width] = self.attend.along.fold(operand.slice.shape);
        let footprint = Footprint::each(self.geometry.groups(), self.geometry.sequences * length * width);
        let footprint = footprint.in_whole(length * inner * width);
        let by_quads = self.op.has_whole_quads() && operand.name != "softmax";
        self.launch = self.launch.with(operand.by_quads_if(by_quads).within(footprint));
        self
    }

    /// As [`with`](Self::with), for a source or its gradient, of which only some columns may be used.
    fn with_columns(self, operand: Operand, source: &str) -> Self {
        let parts = self.attend.parts.iter().filter(|part| SOURCES[part.0].0 == source).count();
        let touched = operand.slice.shape.rows() * parts * self.op.width;
        self.with(operand.touching(touched))
    }
}

pub(super) fn forward(op: &Attention, gpu: &mut Launcher) {
    for (attend, (name, softmax)) in op.attends.iter().zip(OUTPUTS) {
        let output: Slice = gpu.tensor(name);
        let mut prepared = Prepared::new(op, attend, false, gpu).with(Operand::write("output", output));
        if gpu.trains() {
            prepared = prepared
                .with(Operand::write("softmax", gpu.saved_scratch(softmax, output.shape.with_width(2 * op.heads))));
        }
        gpu.launch(prepared.launch.flops(4 * prepared.products));
    }
}

pub(super) fn backward(op: &Attention, gpu: &mut Launcher) {
    let mut sums = Sums::default();
    for (attend, (name, softmax)) in op.attends.iter().zip(OUTPUTS) {
        let mut prepared = Prepared::new(op, attend, true, gpu)
            .with(Operand::read("output", gpu.tensor(name)))
            .with(Operand::read("gradient", gpu.gradient(name)))
            .with(Operand::read("softmax", gpu.saved(softmax)));
        for (source, _) in prepared.sources() {
            prepared = prepared.with_columns(Operand::write(format!("of_{source}_"), gpu.gradient_of(source)), source);
        }
        let mut launch = prepared.launch;
        let totals =
            attend.parts.map(|(source, column)| gpu.try_gradient_of(SOURCES[source].1).map(|total| (total, column)));
        if totals.iter().any(Option::is_some) {
            let partials =
                gpu.scratch([launch.groups / prepared.geometry.groups() * prepared.geometry.blocks, 3, 3, op.width]);
            for (part, (total, column)) in
                totals.into_iter().enumerate().filter_map(|(part, total)| Some((part, total?)))
            {
                sums.add_columns(partials, part * 3 * op.width, total, column..column + op.width);
            }
            launch = launch.with(Operand::write("partials", partials).by_quads_if(op.has_whole_quads()));
        }
        gpu.launch(launch.flops(14 * prepared.products));
    }
    sums.launch("attention", gpu);
}
