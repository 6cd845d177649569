//! The launches of graph attention. Each node's edges are cut into chunks, so that a hub keeps many threads busy.

use std::sync::Arc;

use super::{Attend, SLOPE};
use crate::kernel::{Launch, Operand, Shader};
use crate::tape::Launcher;

const SHADER: Shader =
    Shader { name: "graph_attention.wgsl", source: include_str!("../../../shaders/graph_attention.wgsl") };

/// The most edges that one thread walks.
const CHUNK: usize = 64;

const ENTERING: usize = 0;
const LEAVING: usize = 1;

/// For nodes with so many edges each: every node's first chunk and the end of the last, then every chunk's node.
pub(super) fn chunks(counts: impl Iterator<Item = usize>) -> Arc<[u32]> {
    let (mut firsts, mut owners) = (vec![0], Vec::new());
    for (node, count) in (0..).zip(counts) {
        owners.extend(std::iter::repeat_n(node, count.div_ceil(CHUNK)));
        firsts.push(owners.len() as u32);
    }
    [firsts, owners].concat().into()
}

impl Attend {
    fn chunk_count(&self, direction: usize) -> usize {
        self.graph.chunks[direction].len() - self.graph.pattern.nodes() - 1
    }

    fn table(&self, direction: usize, gpu: &mut Launcher) -> Operand {
        Operand::read(["entering", "leaving"][direction], gpu.indices(&self.graph.chunks[direction]))
    }

    fn launch(&self, stage: &str, items: usize, gpu: &Launcher) -> Launch {
        let [nodes, heads, size] = gpu.tensor("values").shape.axes();
        Launch::per_item(format!("graph_attention.{stage}"), SHADER, items)
            .constants([("NODES", nodes), ("HEADS", heads), ("SIZE", size), ("CHUNK", CHUNK)])
            .option("stage", stage)
    }

    /// A launch that walks the edges which enter each chunk's node.
    fn over_entering(&self, stage: &str, per_chunk: usize, gpu: &mut Launcher) -> Launch {
        let launch = self
            .launch(stage, self.chunk_count(ENTERING) * per_chunk, gpu)
            .with([self.table(ENTERING, gpu), self.graph.pattern.by_column(gpu)])
            .with(
                [("sources", "source"), ("targets", "target")]
                    .map(|(name, port)| Operand::read(name, gpu.tensor(port))),
            )
            .with(Operand::read("values", gpu.tensor("values")).by_quads())
            .real("slope", SLOPE)
            .flops(self.flops(gpu));
        self.dropout
            .zip(gpu.try_tensor("seed"))
            .into_iter()
            .fold(launch, |launch, (dropout, seed)| dropout.describe(launch, seed))
    }

    fn flops(&self, gpu: &Launcher) -> usize {
        2 * self.graph.pattern.size() * gpu.tensor("values").shape.size() / self.graph.pattern.nodes()
    }
}

pub(super) fn forward(op: &Attend, gpu: &mut Launcher) {
    let ([nodes, heads, size], chunks) = (gpu.tensor("values").shape.axes(), op.chunk_count(ENTERING));
    let (sums, parts, quads) =
        (gpu.scratch([chunks, heads, size]), gpu.scratch([chunks, heads, 2]), heads * size.div_ceil(4));
    let launch = op.over_entering("collect", quads, gpu);
    gpu.launch(launch.with([Operand::write("sums", sums).by_quads(), Operand::write("parts", parts)]));
    let operands = [
        op.table(ENTERING, gpu),
        Operand::read("sums", sums).by_quads(),
        Operand::read("parts", parts),
        Operand::write("y", gpu.tensor("y")).by_quads(),
        Operand::write("softmax", gpu.saved_scratch("softmax", [nodes, heads, 2])),
    ];
    gpu.launch(op.launch("merge", nodes * quads, gpu).with(operands));
}

pub(super) fn backward(op: &Attend, gpu: &mut Launcher) {
    let ([nodes, heads, size], gradient) =
        (gpu.tensor("values").shape.axes(), Operand::read("gradient", gpu.gradient("y")).by_quads());
    let (leaving, quads) = (op.chunk_count(LEAVING), heads * size.div_ceil(4));
    let (edges, target_parts) =
        (gpu.scratch([op.graph.pattern.size(), heads, 2]), gpu.scratch([op.chunk_count(ENTERING), heads]));
    let (sums, source_parts) = (gpu.scratch([leaving, heads, size]), gpu.scratch([leaving, heads]));

    let launch = op.over_entering("score_gradient", heads, gpu).with([
        gradient.clone(),
        Operand::read("y", gpu.tensor("y")).by_quads(),
        Operand::read("softmax", gpu.saved("softmax")),
        Operand::write("edges", edges),
        Operand::write("target_parts", target_parts),
    ]);
    gpu.launch(launch);
    let operands = [
        op.table(LEAVING, gpu),
        op.graph.pattern.by_row(gpu),
        gradient,
        Operand::read("edges", edges),
        Operand::write("sums", sums).by_quads(),
        Operand::write("source_parts", source_parts),
    ];
    gpu.launch(op.launch("spread", leaving * quads, gpu).with(operands).flops(op.flops(gpu)));
    let operands = [
        op.table(ENTERING, gpu),
        op.table(LEAVING, gpu),
        Operand::read("sums", sums).by_quads(),
        Operand::read("source_parts", source_parts),
        Operand::read("target_parts", target_parts),
        Operand::write("of_values", gpu.gradient_of("values")).by_quads(),
        Operand::write("of_sources", gpu.gradient_of("source")),
        Operand::write("of_targets", gpu.gradient_of("target")),
    ];
    gpu.launch(op.launch("merge_gradient", nodes * quads, gpu).with(operands));
}
