//! Batch norm, which is no operation of its own: a producer finds the statistics, and consumers apply them as they load.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, Ix1, Ix2, Zip, stack};
use rayon::prelude::*;

use super::host::{relu, task_rows, total};
use super::product::TileResults;
use crate::kernel::{Launch, Operand, Shader, Slice};
use crate::tape::{Call, Host, Launcher, Real, Tensor};

const SHADER: Shader = Shader { name: "batch_norm.wgsl", source: include_str!("../../shaders/batch_norm.wgsl") };

const EPSILON: f64 = 1e-3;

/// A tensor that may stand for `relu((raw - mean) * scale + shift)`, which is then never stored.
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    /// The tensor, before any normalisation.
    pub raw: Tensor,
    /// The rows `mean`, `scale` and `shift`, if it is to be normalised and rectified. Gradients flow through them.
    pub affine: Option<Tensor>,
}

impl From<Tensor> for Activation {
    fn from(raw: Tensor) -> Self {
        Self { raw, affine: None }
    }
}

/// The parameters of batch norm over all axes but the last, with an epsilon of 1e-3.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    /// The gain of each channel.
    pub gamma: Tensor,
    /// The offset of each channel.
    pub beta: Tensor,
    /// The rows `moving_mean` and `moving_var`.
    pub moving: Tensor,
    /// In training, one number: how much of the moving statistics each step keeps. Without it, they are used as they are.
    pub decay: Option<Tensor>,
}

impl BatchNorm {
    #[track_caller]
    pub(super) fn declare(&self, call: Call, width: usize) -> Call {
        assert!(
            *self.gamma.shape() == [width] && *self.beta.shape() == [width],
            "batch norm needs {width} gains and offsets"
        );
        assert_eq!(*self.moving.shape(), [2, width], "batch norm needs two rows of moving statistics");
        let call = call.input("gamma", self.gamma).input("beta", self.beta).fixed("decay", self.decay);
        let call =
            if self.decay.is_some() { call.state("moving", self.moving) } else { call.fixed("moving", self.moving) };
        call.output("affine", [3, width])
    }
}

/// Writes `affine` for `raw`, and in training updates the moving statistics.
pub(super) fn forward<F: Real>(raw: ArrayView2<F>, host: &mut Host<F>) {
    let statistics = match host.try_input::<Ix1>("decay") {
        Some(decay) => {
            let column_mean = |term: &(dyn Fn(ArrayView2<F>) -> Array1<F> + Sync)| {
                let sums: Vec<_> =
                    raw.axis_chunks_iter(Axis(0), task_rows(raw.nrows())).into_par_iter().map(term).collect();
                total(&sums, |sum| sum) / F::of(raw.nrows() as f64)
            };
            let rough = column_mean(&|rows| rows.sum_axis(Axis(0)));
            // A second pass takes out the rounding error of a sum that is large beside the spread.
            let mean = column_mean(&|rows| (&rows - &rough).sum_axis(Axis(0))) + &rough;
            let variance = column_mean(&|rows| (&rows - &mean).mapv_into(|gap| gap * gap).sum_axis(Axis(0)));
            let statistics = stack![Axis(0), mean, variance];
            if let Some(mut moving) = host.try_output::<Ix2>("moving") {
                moving.zip_mut_with(&statistics, |old, &new| *old = decay[0] * *old + (F::one() - decay[0]) * new);
            }
            statistics
        }
        None => host.input::<Ix2>("moving").to_owned(),
    };
    let inverse_spread = statistics.row(1).mapv(|variance| (variance + F::of(EPSILON)).sqrt().recip());
    let scale = &inverse_spread * &host.input::<Ix1>("gamma");
    host.output::<Ix2>("affine").assign(&stack![Axis(0), statistics.row(0), scale, host.input::<Ix1>("beta")]);
    let mut saved = host.scratch(inverse_spread.len());
    saved.assign(&inverse_spread);
    host.save("inverse_spread", saved);
}

/// Adds to the gradients of `gamma` and `beta`. Returns the affine map of `raw` that reaches it through the statistics.
pub(super) fn backward<F: Real>(rows: usize, host: &mut Host<F>) -> Array2<F> {
    let (affine, gradient) = (host.input::<Ix2>("affine"), host.gradient::<Ix2>("affine"));
    let inverse_spread = host.saved::<Ix1>("inverse_spread");
    host.add_gradient("gamma", &(&gradient.row(1) * &inverse_spread));
    host.add_gradient("beta", &gradient.row(2).to_owned());
    let share = F::of(if host.try_input::<Ix1>("decay").is_some() { 1.0 / rows as f64 } else { 0.0 });
    let of_variance = &gradient.row(1) * &affine.row(1) * inverse_spread * inverse_spread * F::of(-0.5);
    stack![Axis(0), affine.row(0), of_variance * F::of(2.0) * share, &gradient.row(0) * share]
}

/// `(raw - mean) * scale + shift`, passed through `finish`.
pub(super) fn mapped<F: Real>(raw: ArrayView2<F>, affine: ArrayView2<F>, finish: impl Fn(F) -> F) -> Array2<F> {
    let mut mapped = raw.to_owned();
    let [mean, scale, shift] = [0, 1, 2].map(|row| affine.row(row));
    for row in mapped.rows_mut() {
        Zip::from(row)
            .and(mean)
            .and(scale)
            .and(shift)
            .for_each(|x, &mean, &scale, &shift| *x = finish((*x - mean) * scale + shift));
    }
    mapped
}

/// What some rows of an [`Activation`] stand for.
pub(super) fn activated<'a, F: Real>(
    raw: ArrayView2<'a, F>,
    affine: Option<ArrayView2<F>>,
) -> ndarray::CowArray<'a, F, Ix2> {
    affine.map_or(raw.into(), |affine| mapped(raw, affine, relu).into())
}

/// From the gradient of some activated rows, adds to that of their raw values. Returns their share of that of `affine`.
pub(super) fn activated_gradient<F: Real>(
    raw: ArrayView2<F>,
    affine: Option<ArrayView2<F>>,
    mut gradient: Array2<F>,
    mut raw_gradient: ArrayViewMut2<F>,
) -> Array2<F> {
    let Some(affine) = affine else {
        raw_gradient += &gradient;
        return Array2::zeros((3, raw.ncols()));
    };
    let [mean, scale, shift] = [0, 1, 2].map(|row| affine.row(row));
    let (mut of_scale, mut of_shift) = (Array1::zeros(raw.ncols()), Array1::zeros(raw.ncols()));
    Zip::from(gradient.rows_mut()).and(raw.rows()).and(raw_gradient.rows_mut()).for_each(
        |mut passed, raw, raw_gradient| {
            Zip::from(&mut passed).and(raw).and(mean).and(scale).and(shift).for_each(
                |passed, &raw, &mean, &scale, &shift| {
                    *passed = if (raw - mean) * scale + shift > F::zero() { *passed } else { F::zero() };
                },
            );
            Zip::from(raw_gradient).and(&passed).and(scale).for_each(|sum, &passed, &scale| *sum += passed * scale);
            Zip::from(&mut of_scale)
                .and(&passed)
                .and(raw)
                .and(mean)
                .for_each(|sum, &passed, &raw, &mean| *sum += passed * (raw - mean));
            of_shift += &passed;
        },
    );
    stack![Axis(0), -(&of_shift * &scale), of_scale, of_shift]
}

/// Launches what [`forward`] computes, from each tile's `moments` in training.
pub(super) fn launch_forward(rows: usize, moments: Option<TileResults>, gpu: &mut Launcher) {
    let (affine, width) = (gpu.tensor("affine"), gpu.tensor("affine").shape.width());
    let inverse_spread = gpu.saved_scratch("inverse_spread", [width]);
    let threads = if moments.is_none() {
        1
    } else if gpu.limits().software {
        32
    } else {
        256
    };
    let moving = gpu.try_tensor("moving").map(|moving| {
        if moments.is_some() { Operand::update("moving", moving) } else { Operand::read("moving", moving) }
    });
    let launch = Launch::new("batch_norm", SHADER, width.div_ceil(4), threads)
        .constants([("WIDTH", width), ("ROW_THREADS", 1), ("SCRATCH", threads)])
        .size("rows", rows)
        .size("tile_rows", moments.as_ref().map_or(1, |moments| moments.rows))
        .real("epsilon", EPSILON)
        .with(moments.map(|moments| Operand::read("partials", moments.partials).by_quads()))
        .with(moving.map(Operand::by_quads))
        .with(gpu.try_tensor("decay").map(|decay| Operand::read("decay", decay)))
        .with(["gamma", "beta"].map(|name| Operand::read(name, gpu.tensor(name)).by_quads()))
        .with(
            [Operand::write("affine", affine), Operand::write("inverse_spread", inverse_spread)].map(Operand::by_quads),
        );
    gpu.launch(launch);
}

/// Launches what [`backward`] computes.
pub(super) fn launch_backward(rows: usize, gpu: &mut Launcher) -> Slice {
    let affine = gpu.tensor("affine");
    let (correction, width) = (gpu.scratch(affine.shape), affine.shape.width());
    let operands = [
        Operand::read("affine", affine),
        Operand::read("affine_gradient", gpu.gradient("affine")),
        Operand::read("inverse_spread", gpu.saved("inverse_spread")),
        Operand::write("gamma_gradient", gpu.gradient_of("gamma")),
        Operand::write("beta_gradient", gpu.gradient_of("beta")),
        Operand::write("correction", correction),
    ];
    let share = if gpu.try_tensor("decay").is_some() { 1.0 / rows as f64 } else { 0.0 };
    let launch =
        Launch::per_item("batch_norm.gradient", SHADER, width).constants([("WIDTH", width)]).real("share", share);
    gpu.launch(launch.with(operands));
    correction
}
