//! Layer norm over the last axis, alone or as the end of a time convolution.

use ndarray::{Array1, ArrayView1, ArrayView2, ArrayViewMut2, Axis, Ix1, Ix2, Zip, s};
use rayon::prelude::*;

use super::host::{task_rows, total};
use super::sums::Sums;
use crate::kernel::{Footprint, Launch, Operand, Shader, Slice, Variant};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "layer_norm.wgsl", source: include_str!("../../shaders/layer_norm.wgsl") };

pub(super) const EPSILON: f64 = 1e-5;

/// `(x - mean) / sqrt(variance + 1e-5) * gain + offset` on the last axis.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm {
    /// The gain of each channel.
    pub gain: Tensor,
    /// The offset of each channel.
    pub offset: Tensor,
}

impl LayerNorm {
    /// Records the layer.
    #[track_caller]
    pub fn record(self, tape: &mut Tape, x: Tensor) -> Tensor {
        tape.record(LayerNormOp, self.declare(Call::new().input("x", x), x.shape().width()).activation("y", x.shape()))
            [0]
    }

    #[track_caller]
    pub(super) fn declare(self, call: Call, width: usize) -> Call {
        assert!(
            *self.gain.shape() == [width] && *self.offset.shape() == [width],
            "layer norm needs {width} gains and offsets"
        );
        call.input("gain", self.gain).input("offset", self.offset)
    }
}

/// Centres a row, and returns its inverse spread.
fn centre<F: Real>(row: ArrayView1<F>, centred: &mut Array1<F>) -> F {
    let count = F::of(row.len() as f64);
    let mean = row.sum() / count;
    Zip::from(&mut *centred).and(row).for_each(|centred, &x| *centred = x - mean);
    (centred.dot(&*centred) / count + F::of(EPSILON)).sqrt().recip()
}

/// Normalises some rows.
pub(super) fn normalise<F: Real>(x: ArrayView2<F>, mut y: ArrayViewMut2<F>, host: &Host<F>) {
    let (gain, offset) = (host.input::<Ix1>("gain"), host.input::<Ix1>("offset"));
    let mut centred = Array1::zeros(x.ncols());
    for (x, y) in x.rows().into_iter().zip(y.rows_mut()) {
        let inverse = centre(x, &mut centred);
        Zip::from(y)
            .and(&centred)
            .and(gain)
            .and(offset)
            .for_each(|y, &x, &gain, &offset| *y = x * inverse * gain + offset);
    }
}

/// Adds to the gradient of some rows of `x`. Returns their shares of those of the gain and the offset.
pub(super) fn pass_back<F: Real>(
    x: ArrayView2<F>,
    gradient: ArrayView2<F>,
    mut x_gradient: ArrayViewMut2<F>,
    host: &Host<F>,
) -> [Array1<F>; 2] {
    let (gain, count) = (host.input::<Ix1>("gain"), F::of(x.ncols() as f64));
    let [mut normal, mut scaled, mut of_gain] = [(); 3].map(|()| Array1::zeros(x.ncols()));
    Zip::from(x.rows()).and(gradient.rows()).and(x_gradient.rows_mut()).for_each(|x, gradient, sum| {
        let inverse = centre(x, &mut normal);
        normal *= inverse;
        Zip::from(&mut scaled).and(gradient).and(gain).for_each(|scaled, &gradient, &gain| *scaled = gradient * gain);
        let (mean, along) = (scaled.sum() / count, scaled.dot(&normal) / count);
        Zip::from(sum)
            .and(&scaled)
            .and(&normal)
            .for_each(|sum, &scaled, &normal| *sum += inverse * (scaled - mean - normal * along));
        Zip::from(&mut of_gain)
            .and(gradient)
            .and(&normal)
            .for_each(|sum, &gradient, &normal| *sum += gradient * normal);
    });
    [of_gain, gradient.sum_axis(Axis(0))]
}

/// A launch over the rows of `x`, of which each workgroup takes the number returned.
fn launch(name: &str, x: Slice, gpu: &mut Launcher) -> (Launch, usize) {
    let (rows, width) = (x.shape.rows(), x.shape.width());
    let variant = gpu.variant(name, &[width]);
    let (held, threads, turns) = match variant {
        Variant::Wide => (16, 8, 64),
        Variant::Plain | Variant::Fine => (1, 256, 4),
        _ => (2, 128, 8),
    };
    let across = width.div_ceil(4 * held).next_power_of_two().min(256);
    let threads = threads.max(across);
    let fits = |(fewest, most): (usize, usize)| across <= fewest && threads.is_multiple_of(most);
    let shuffles = variant == Variant::Subgroup && gpu.limits().subgroup.is_some_and(fits);
    let group_rows = threads / across * turns;
    let launch = Launch::new(name, SHADER, rows.div_ceil(group_rows), threads)
        .constants([("WIDTH", width), ("ROW_THREADS", across), ("HELD", width.div_ceil(4 * across))])
        .constants([("TURNS", turns), ("SCRATCH", threads)])
        .size("rows", rows)
        .option("shuffles", shuffles)
        .option("subgroups", shuffles)
        .with(Operand::read("x", x).by_quads().within(Footprint::each(1, group_rows * width)))
        .with(Operand::read("gain", gpu.tensor("gain")).by_quads());
    (launch, group_rows)
}

pub(super) fn launch_forward(x: Slice, gpu: &mut Launcher) {
    let moments = gpu.saved_scratch("moments", [x.shape.rows(), 2]);
    let (launch, rows) = launch("layer_norm", x, gpu);
    let operands = [
        Operand::read("offset", gpu.tensor("offset")).by_quads(),
        Operand::write("y", gpu.tensor("y")).by_quads().within(Footprint::each(1, rows * x.shape.width())),
        Operand::write("moments", moments).within(Footprint::each(1, rows * 2)),
    ];
    gpu.launch(launch.with(operands).real("epsilon", EPSILON).flops(7 * x.shape.size()));
}

/// If `rectified`, `x` came out of a ReLU, and the gradient is passed back through that too.
pub(super) fn launch_backward(x: Slice, x_gradient: Slice, rectified: bool, sums: &mut Sums, gpu: &mut Launcher) {
    let (launch, rows) = launch("layer_norm.gradient", x, gpu);
    let (width, footprint) = (x.shape.width(), Footprint::each(1, rows * x.shape.width()));
    let partials = gpu.scratch([launch.groups, 2, width]);
    let operands = [
        Operand::read("gradient", gpu.gradient("y")).by_quads().within(footprint),
        Operand::read("moments", gpu.saved("moments")).within(Footprint::each(1, rows * 2)),
        Operand::write("x_gradient", x_gradient).by_quads().within(footprint),
        Operand::write("partials", partials).by_quads(),
    ];
    gpu.launch(launch.with(operands).option("rectified", rectified).flops(12 * x.shape.size()));
    sums.add_part(partials, 0, gpu.gradient_of("gain"));
    sums.add_part(partials, width, gpu.gradient_of("offset"));
}

struct LayerNormOp;

impl Op for LayerNormOp {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (x, mut y) = (host.input::<Ix2>("x"), host.output::<Ix2>("y"));
        let task = task_rows(x.nrows());
        let tasks = x.axis_chunks_iter(Axis(0), task).into_par_iter().zip(y.axis_chunks_iter_mut(Axis(0), task));
        tasks.for_each(|(x, y)| normalise(x, y, host));
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (x, gradient, mut sums) = (host.input::<Ix2>("x"), host.gradient::<Ix2>("y"), host.gradient_of::<Ix2>("x"));
        let task = task_rows(x.nrows());
        let tasks = sums.axis_chunks_iter_mut(Axis(0), task).into_par_iter().enumerate().map(|(index, sums)| {
            let rows = s![index * task..index * task + sums.nrows(), ..];
            pass_back(x.slice(rows), gradient.slice(rows), sums, host)
        });
        let shares: Vec<_> = tasks.collect();
        host.add_gradient("gain", &total(&shares, |share| &share[0]));
        host.add_gradient("offset", &total(&shares, |share| &share[1]));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        launch_forward(gpu.tensor("x"), gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let mut sums = Sums::default();
        launch_backward(gpu.tensor("x"), gpu.gradient_of("x"), false, &mut sums, gpu);
        sums.launch("layer_norm", gpu);
    }
}
