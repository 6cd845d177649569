//! A dense layer, with all that the models do before and after it folded into one product.

use ndarray::{Array1, Array2, ArrayView2, Axis, CowArray, Ix1, Ix2, s};
use rayon::prelude::*;

use super::batch_norm::{self, Activation, BatchNorm, activated, activated_gradient};
use super::dropout::Dropout;
use super::host::{add_product, is_wide, product, set_product, task_rows, total};
use super::product::{Finish, Product, Side};
use super::sums::Sums;
use crate::kernel::{Footprint, Launch, Operand, Shader, Shape, Slice};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const TABLE_GRADIENT: Shader =
    Shader { name: "table_gradient.wgsl", source: include_str!("../../shaders/table_gradient.wgsl") };

/// `dropout(x) @ weight + bias + nodes[n] + steps[b, t] + residual` on the last axis, of which any term may be absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dense {
    product: Option<(Activation, Tensor)>,
    bias: Option<Tensor>,
    tables: Option<(Tensor, Tensor)>,
    residual: Option<Tensor>,
    dropout: Option<(Dropout, Tensor)>,
    exact: bool,
}

impl Dense {
    /// `x @ weight`, with a weight of `[inputs, outputs]`. [`default`](Self::default) is the layer without it.
    pub fn new(x: impl Into<Activation>, weight: Tensor) -> Self {
        Self { product: Some((x.into(), weight)), ..Self::default() }
    }

    /// Records `[inputs side by side] @ weight + bias`, without joining them in memory.
    #[track_caller]
    pub fn joined(tape: &mut Tape, inputs: &[Tensor], weight: Tensor, bias: Tensor) -> Tensor {
        let (first, rest) = inputs.split_first().expect("there is an input");
        let width = first.shape().width();
        let sum = Self::new(*first, weight.narrow(0..width)).bias(bias).record(tape);
        if rest.is_empty() && width == weight.shape()[0] {
            return sum;
        }
        Self::add_joined(tape, sum, rest, weight.narrow(width..weight.shape()[0]))
    }

    /// Records `sum + [inputs side by side] @ weight`, which is stored as `sum` is.
    #[track_caller]
    pub fn add_joined(tape: &mut Tape, mut sum: Tensor, inputs: &[Tensor], weight: Tensor) -> Tensor {
        let mut first = 0;
        for &x in inputs {
            let dense = Self::new(x, weight.narrow(first..first + x.shape().width())).residual(sum);
            sum = Self { exact: tape.is_exact(sum), ..dense }.record(tape);
            first += x.shape().width();
        }
        assert_eq!(first, weight.shape()[0], "the inputs together are as wide as the weight is high");
        sum
    }

    /// Adds a bias to every row.
    pub fn bias(self, bias: impl Into<Option<Tensor>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Adds `nodes[n] + steps[b, t]` to the row `[b, t, n]`: the projection of an embedding that is never stored.
    pub fn tables(self, nodes: Tensor, steps: Tensor) -> Self {
        Self { tables: Some((nodes, steps)), ..self }
    }

    /// Adds a tensor of the output's shape.
    pub fn residual(self, residual: Tensor) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// Drops some of `x`, by a tensor that holds a [`Dropout::seed`].
    pub fn dropout(self, dropout_and_seed: Option<(Dropout, Tensor)>) -> Self {
        Self { dropout: dropout_and_seed, ..self }
    }

    /// Stores the output as f32 at any precision, as forecasts and small tables should be.
    pub fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// Records the layer.
    #[track_caller]
    pub fn record(self, tape: &mut Tape) -> Tensor {
        tape.record(self.op(), self.call().0)[0]
    }

    /// Records the layer, followed by batch norm and a ReLU.
    #[track_caller]
    pub fn record_normalised(self, tape: &mut Tape, norm: BatchNorm) -> Activation {
        assert!(self.residual.is_none(), "a dense layer takes a residual or batch norm, not both");
        let (call, shape) = self.call();
        let outputs = tape.record(self.op(), norm.declare(call, shape.width()));
        Activation { raw: outputs[0], affine: Some(outputs[1]) }
    }

    fn op(&self) -> DenseOp {
        DenseOp { dropout: self.dropout.map(|(dropout, _)| dropout) }
    }

    #[track_caller]
    fn call(&self) -> (Call, Shape) {
        let of_product = self.product.map(|(x, weight)| {
            let ([inputs, outputs], shape) = (weight.shape().axes(), x.raw.shape());
            assert_eq!(shape.width(), inputs, "a weight of {:?} does not fit an input of {shape:?}", weight.shape());
            assert!(
                x.affine.is_none_or(|affine| *affine.shape() == [3, inputs]),
                "an activation's affine has three rows"
            );
            shape.with_width(outputs)
        });
        let of_tables = self.tables.map(|(nodes, steps)| {
            let ([count, width], [samples, length, step_width]) = (nodes.shape().axes(), steps.shape().axes());
            assert_eq!(width, step_width, "the tables of a dense layer differ in width");
            Shape::from([samples, length, count, width])
        });
        let shapes: Vec<Shape> =
            [of_product, of_tables, self.residual.map(|residual| residual.shape())].into_iter().flatten().collect();
        assert!(
            !shapes.is_empty() && shapes.iter().all(|shape| *shape == shapes[0]),
            "a dense layer cannot add up terms of {shapes:?}"
        );
        assert!(
            self.bias.is_none_or(|bias| *bias.shape() == [shapes[0].width()]),
            "the bias does not fit {:?}",
            shapes[0]
        );
        assert!(
            self.bias.is_none() || self.product.is_some(),
            "without a product, a bias belongs in one of the tables"
        );
        assert!(self.dropout.is_none_or(|(_, seed)| *seed.shape() == [2]), "a dropout seed is two numbers");

        let call = Call::new()
            .input("x", self.product.map(|(x, _)| x.raw))
            .input("x_affine", self.product.and_then(|(x, _)| x.affine))
            .input("weight", self.product.map(|(_, weight)| weight))
            .input("bias", self.bias)
            .input("nodes", self.tables.map(|(nodes, _)| nodes))
            .input("steps", self.tables.map(|(_, steps)| steps))
            .addend("residual", self.residual)
            .fixed("seed", self.dropout.map(|(_, seed)| seed));
        (if self.exact { call.output("y", shapes[0]) } else { call.activation("y", shapes[0]) }, shapes[0])
    }
}

struct DenseOp {
    dropout: Option<Dropout>,
}

impl DenseOp {
    /// The rows of `x` from `first` on, as the product reads them.
    fn loaded<'a, F: Real>(&self, x: ArrayView2<'a, F>, first: usize, host: &Host<F>) -> CowArray<'a, F, Ix2> {
        let mut loaded = activated(x, host.try_input("x_affine"));
        if let Some(dropout) = self.dropout {
            dropout.apply(host.input("seed"), first, loaded.view_mut());
        }
        loaded
    }

    fn product_backward<F: Real>(&self, x: ArrayView2<F>, gradient: ArrayView2<F>, host: &mut Host<F>) {
        let (weight, affine, task) =
            (host.input::<Ix2>("weight"), host.try_input::<Ix2>("x_affine"), task_rows(x.nrows()));
        let mut x_gradient = (affine.is_some() || host.needs_gradient_of("x")).then(|| host.gradient_of::<Ix2>("x"));
        let mut of_weight = host.gradient_of::<Ix2>("weight");
        let mut tasks: Vec<_> =
            x_gradient.iter_mut().flat_map(|all| all.axis_chunks_iter_mut(Axis(0), task)).map(Some).collect();
        tasks.resize_with(x.nrows().div_ceil(task), || None);
        let shares = tasks.into_par_iter().enumerate().map(|(index, x_gradient)| {
            let rows = s![index * task..x.nrows().min((index + 1) * task), ..];
            let (x, gradient) = (x.slice(rows), gradient.slice(rows));
            let of_affine = x_gradient.map(|x_gradient| {
                let mut of_loaded = product(gradient, weight.t());
                if let Some(dropout) = self.dropout {
                    dropout.apply(host.input("seed"), index * task, of_loaded.view_mut());
                }
                activated_gradient(x, affine, of_loaded, x_gradient)
            });
            let of_weight = (!is_wide(weight)).then(|| product(self.loaded(x, index * task, host).t(), gradient));
            (of_weight.unwrap_or_default(), gradient.sum_axis(Axis(0)), of_affine.unwrap_or_default())
        });
        // A share of a wide weight's gradient for each task would cost more than the arithmetic.
        let (shares, ()) = rayon::join(
            || shares.collect::<Vec<(Array2<F>, Array1<F>, Array2<F>)>>(),
            || {
                if is_wide(weight) {
                    add_product(self.loaded(x, 0, host).t(), gradient, of_weight.view_mut())
                }
            },
        );
        if !is_wide(weight) {
            of_weight += &total(&shares, |share| &share.0);
        }
        host.add_gradient("bias", &total(&shares, |share| &share.1));
        host.add_gradient("x_affine", &total(&shares, |share| &share.2));
    }

    fn side(&self, x: Slice, gpu: &Launcher) -> Side {
        Side::of(x).normalised(gpu.try_tensor("x_affine")).dropping(self.dropout.is_some())
    }

    fn mask(&self, gpu: &Launcher) -> Option<(Dropout, Slice)> {
        self.dropout.zip(gpu.try_tensor("seed"))
    }
}

impl Op for DenseOp {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let mut y = host.output::<Ix2>("y");
        let task = task_rows(y.nrows());
        y.axis_chunks_iter_mut(Axis(0), task).into_par_iter().enumerate().for_each(|(index, mut y)| {
            let rows = index * task..index * task + y.nrows();
            match host.try_input::<Ix2>("x") {
                Some(x) => set_product(
                    self.loaded(x.slice(s![rows.clone(), ..]), rows.start, host).view(),
                    host.input("weight"),
                    y.view_mut(),
                ),
                None => y.fill(F::zero()),
            }
            if let Some(bias) = host.try_input::<Ix1>("bias") {
                y += &bias;
            }
            if let Some(residual) = host.try_input::<Ix2>("residual") {
                y += &residual.slice(s![rows.clone(), ..]);
            }
            if let Some((nodes, steps)) = host.try_input::<Ix2>("nodes").zip(host.try_input::<Ix2>("steps")) {
                for (row, mut y) in rows.zip(y.rows_mut()) {
                    y += &nodes.row(row % nodes.nrows());
                    y += &steps.row(row / nodes.nrows());
                }
            }
        });
        if host.try_input::<Ix1>("gamma").is_some() {
            batch_norm::forward(y.view(), host);
        }
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (y, gradient) = (host.input::<Ix2>("y"), host.gradient::<Ix2>("y"));
        let task = task_rows(y.nrows());
        let corrected = host.try_input::<Ix1>("gamma").map(|_| {
            let (correction, mut corrected) = (batch_norm::backward(y.nrows(), host), host.scratch(y.dim()));
            corrected.axis_chunks_iter_mut(Axis(0), task).into_par_iter().enumerate().for_each(
                |(index, mut corrected)| {
                    let rows = s![index * task..index * task + corrected.nrows(), ..];
                    corrected
                        .assign(&(batch_norm::mapped(y.slice(rows), correction.view(), |x| x) + gradient.slice(rows)));
                },
            );
            corrected
        });
        let gradient = corrected.as_ref().map_or(gradient.view(), |corrected| corrected.view());

        if let Some(x) = host.try_input::<Ix2>("x") {
            self.product_backward(x, gradient, host);
        }
        if let Some(mut nodes) = host.try_output::<Ix2>("nodes") {
            let (mut steps, count) = (host.gradient_of::<Ix2>("steps"), nodes.nrows());
            let by_step = || gradient.axis_chunks_iter(Axis(0), count);
            rayon::join(
                || by_step().for_each(|rows| nodes += &rows),
                || by_step().zip(steps.rows_mut()).for_each(|(rows, mut step)| step += &rows.sum_axis(Axis(0))),
            );
        }
        corrected.into_iter().for_each(|corrected| host.recycle(corrected));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let y = gpu.tensor("y");
        let product = match gpu.try_tensor("x") {
            Some(x) => Product::new("dense", self.side(x, gpu), Side::of(gpu.tensor("weight"))),
            None => Product::empty("dense"),
        };
        let moments = product
            .dropout(self.mask(gpu), false)
            .bias(gpu.try_tensor("bias"))
            .tables(gpu.try_tensor("nodes").zip(gpu.try_tensor("steps")))
            .addend(gpu.try_tensor("residual"))
            .finish(if gpu.try_tensor("decay").is_some() { Finish::Moments } else { Finish::Store })
            .store(y, gpu);
        if gpu.try_tensor("gamma").is_some() {
            batch_norm::launch_forward(y.shape.rows(), moments, gpu);
        }
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let (y, gradient, mut sums) = (gpu.tensor("y"), gpu.gradient("y"), Sums::default());
        let correction = gpu.try_tensor("gamma").map(|_| batch_norm::launch_backward(y.shape.rows(), gpu));
        if let Some(x) = gpu.try_tensor("x") {
            let gradient =
                correction.map_or(Side::of(gradient), |correction| Side::of(gradient).corrected(y, correction));
            Product::new("dense.weight_gradient", self.side(x, gpu).transposed(), gradient)
                .dropout(self.mask(gpu), false)
                .reduce(gpu.gradient_of("weight"), gpu.try_gradient_of("bias"), &mut sums, gpu);
            let finish =
                gpu.try_tensor("x_affine").map_or(Finish::Store, |affine| Finish::BatchNormGradient { raw: x, affine });
            let shares = Product::new("dense.input_gradient", gradient, Side::of(gpu.tensor("weight")).transposed())
                .dropout(self.mask(gpu), true)
                .finish(finish)
                .store(gpu.gradient_of("x"), gpu);
            shares.into_iter().for_each(|shares| sums.add(shares.partials, gpu.gradient_of("x_affine")));
        }
        if gpu.try_tensor("nodes").is_some() {
            launch_table_gradients(correction, &mut sums, gpu);
        }
        sums.launch("dense", gpu);
    }
}

fn launch_table_gradients(correction: Option<Slice>, sums: &mut Sums, gpu: &mut Launcher) {
    const PATCH_NODES: usize = 32;
    let y = gpu.tensor("y");
    let [samples, steps, nodes, width] = y.shape.axes();
    let (step_patches, node_patches) = (steps.div_ceil(12), nodes.div_ceil(PATCH_NODES));
    let node_partials = gpu.scratch([samples * step_patches, nodes, width]);
    let step_partials = gpu.scratch([node_patches, samples * steps, width]);
    let items_per_sample = step_patches * node_patches * width.div_ceil(4);
    let along =
        |operand: Operand, sample: usize| operand.by_quads().within(Footprint::of_items(items_per_sample, sample));
    let sample = steps * nodes * width;
    let launch = Launch::per_item("dense.table_gradient", TABLE_GRADIENT, samples * items_per_sample)
        .constants([("STEPS", steps), ("NODES", nodes), ("WIDTH", width)])
        .constants([("PATCH_STEPS", steps.div_ceil(step_patches)), ("PATCH_NODES", PATCH_NODES)])
        .size("step_rows", samples * steps)
        .with(along(Operand::read("gradient", gpu.gradient("y")), sample))
        .with(correction.map(|_| along(Operand::read("raw", y), sample)))
        .with(correction.map(|correction| Operand::read("correction", correction).by_quads()))
        .with(along(Operand::write("node_partials", node_partials), step_patches * nodes * width))
        .with(Operand::write("step_partials", step_partials).by_quads())
        .flops(2 * y.shape.size());
    gpu.launch(launch);
    sums.add(node_partials, gpu.gradient_of("nodes"));
    sums.add(step_partials, gpu.gradient_of("steps"));
}
