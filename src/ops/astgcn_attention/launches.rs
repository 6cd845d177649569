//! The kernels of both attentions. They never form the reweighted input `Z`, nor the temporal attention's `a`.
//!
//! One product `readings = X @ [W2 ; W3 ; U3]` takes out the channels. The temporal scores are `pooled @ probes^T`, with
//! `pooled = U1 . X` and `probes = (X . U3)^T @ U2^T`. `shaders/reweight.wgsl` has the factors of the spatial ones.

use super::scores::Scores;
use super::{Attention, SPATIAL, TEMPORAL};
use crate::kernel::{Footprint, Launch, Operand, Shader, Slice, padded};
use crate::ops::product::{Finish, Product, Side, Strides};
use crate::ops::sums::Sums;
use crate::tape::Launcher;

const SHADER: Shader = Shader { name: "reweight.wgsl", source: include_str!("../../../shaders/reweight.wgsl") };

impl Attention {
    fn temporal(&self, gpu: &Launcher) -> Scores<'_> {
        Scores { names: &TEMPORAL, pattern: &self.steps, left: gpu.saved("pooled"), right: gpu.saved("probes") }
    }

    fn spatial(&self, gpu: &Launcher) -> Scores<'_> {
        Scores { names: &SPATIAL, pattern: &self.nodes, left: gpu.saved("left"), right: gpu.saved("right") }
    }
}

/// `x` as `[batch, nodes, steps * channels]`.
fn by_node(x: Slice) -> Slice {
    x.reshape([x.shape[0], x.shape[1], x.shape[2] * x.shape[3]])
}

/// `X . U3`, a column of the readings, as a matrix of `[nodes, steps]` for each sample.
fn u3_column(readings: Slice) -> Strides {
    let [_, nodes, steps, width] = readings.shape.axes();
    Strides { start: steps + 1, batch_stride: nodes * steps * width, step: width, ..Strides::rows_of(steps * width) }
}

/// A launch with `groups` workgroups for each sample. Each operand has one part for each sample.
fn reweight(name: &str, groups: usize, threads: usize, operands: Vec<Operand>, gpu: &Launcher) -> Launch {
    let [batch, nodes, steps, channels] = gpu.tensor("x").shape.axes();
    let by_sample = |operand: Operand| {
        let part = operand.slice.shape.size() / batch;
        operand.within(Footprint::each(groups, part))
    };
    Launch::new(name, SHADER, batch * groups, threads)
        .constants([("NODES", nodes), ("STEPS", steps), ("CHANNELS", channels), ("GROUPS", groups)])
        .constants([("ROW_THREADS", 1), ("SCRATCH", threads)])
        .with(operands.into_iter().chain(Operand::read("temporal", gpu.tensor(TEMPORAL.weights))).map(by_sample))
        .with(Operand::read("step_pool", gpu.tensor("w1")))
        .flops(4 * batch * nodes * steps * steps)
}

fn read(name: &str, slice: Slice) -> Operand {
    Operand::read(name, slice).by_quads()
}

pub(super) fn forward(attention: &Attention, gpu: &mut Launcher) {
    let (x, mut sums) = (gpu.tensor("x"), Sums::default());
    let [batch, nodes, steps, channels] = x.shape.axes();
    let readings = gpu.activation(x.shape.with_width(padded(steps + 2)));
    let [pooled, probes] = ["pooled", "probes"].map(|name| gpu.saved_scratch(name, [batch, steps, channels]));
    let [left, right] = ["left", "right"].map(|name| gpu.saved_scratch(name, [batch, nodes, padded(steps)]));
    let step_weights = gpu.saved_scratch("step_weights", [batch, steps]);

    Product::new("attention.readout", Side::of(x), Side::of(gpu.tensor("readout")))
        .store(gpu.save("readings", readings), gpu);
    let pool = Product::new("attention.pool", Side::of(gpu.tensor("u1")), Side::batched(by_node(x)));
    pool.batches(batch).reduce(pooled.reshape([batch, steps * channels]), None, &mut sums, gpu);
    let u3_readings = Side::strided(readings, [nodes, steps], u3_column(readings));
    let probe = Product::new("attention.probes", u3_readings.transposed(), Side::of(gpu.tensor("u2")));
    probe.batches(batch).reduce(probes, None, &mut sums, gpu);
    sums.launch("attention", gpu);
    attention.temporal(gpu).forward(gpu);

    let factors = [("left", left), ("right", right)].map(|(name, slice)| Operand::write(name, slice).by_quads());
    let operands =
        [read("readings", readings), Operand::write("step_weights", step_weights)].into_iter().chain(factors);
    let groups = (nodes * steps.div_ceil(4)).div_ceil(Launch::ITEMS_PER_GROUP);
    gpu.launch(reweight("attention.reweight", groups, Launch::ITEMS_PER_GROUP, operands.collect(), gpu));
    attention.spatial(gpu).forward(gpu);
}

pub(super) fn backward(attention: &Attention, gpu: &mut Launcher) {
    let (x, readings, mut sums) = (gpu.tensor("x"), gpu.saved("readings"), Sums::default());
    let [batch, nodes, steps, channels] = x.shape.axes();
    let [of_left, of_right] = attention.spatial(gpu).backward(gpu.gradient(SPATIAL.weights), &mut sums, gpu);
    let of_factors = || [read("of_left", of_left), read("of_right", of_right)].into_iter();

    let (of_temporal, w1_partials) = (gpu.scratch([batch, steps, steps]), gpu.scratch([batch * steps, steps]));
    let operands = [
        read("readings", readings),
        Operand::write("of_temporal", of_temporal),
        Operand::write("w1_partials", w1_partials),
    ];
    let threads = if gpu.limits().software { 8 * nodes.div_ceil(4096).min(16) } else { 128 };
    gpu.launch(reweight("attention.reweight.gradient", steps, threads, of_factors().chain(operands).collect(), gpu));
    sums.add(w1_partials, gpu.gradient_of("w1"));
    let [of_pooled, of_probes] = attention.temporal(gpu).backward(of_temporal, &mut sums, gpu);

    let of_readings = gpu.activation(readings.shape);
    let operands = [
        read("of_probes", of_probes),
        Operand::read("step_weights", gpu.saved("step_weights")),
        Operand::write("of_readings", of_readings).by_quads(),
    ];
    let groups = (nodes * steps).div_ceil(Launch::ITEMS_PER_GROUP);
    let launch = reweight(
        "attention.readings_gradient",
        groups,
        Launch::ITEMS_PER_GROUP,
        of_factors().chain(operands).collect(),
        gpu,
    );
    gpu.launch(launch.with(read("node_keys", gpu.tensor("u2"))));

    let column = u3_column(readings);
    let abreast = Strides { batch_stride: 0, segment: steps, segment_stride: column.batch_stride, ..column };
    Product::new(
        "attention.u2_gradient",
        Side::strided(readings, [nodes, batch * steps], abreast),
        Side::of(of_probes),
    )
    .reduce(gpu.gradient_of("u2"), None, &mut sums, gpu);
    let of_all_pooled = Side::of(of_pooled.reshape([batch * steps * channels]));
    Product::new("attention.u1_gradient", of_all_pooled, Side::abreast(by_node(x)).transposed()).reduce(
        gpu.gradient_of("u1"),
        None,
        &mut sums,
        gpu,
    );
    Product::new("attention.readout_gradient", Side::of(x).transposed(), Side::of(of_readings)).reduce(
        gpu.gradient_of("readout"),
        None,
        &mut sums,
        gpu,
    );
    Product::new("attention.input_gradient", Side::of(of_readings), Side::of(gpu.tensor("readout")).transposed())
        .finish(Finish::PoolGradient { weights: gpu.tensor("u1"), gradient: of_pooled })
        .store(gpu.gradient_of("x"), gpu);
    sums.launch("attention", gpu);
}
