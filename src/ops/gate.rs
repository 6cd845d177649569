//! GMAN's gated fusion.

use ndarray::{Array2, ArrayView2, Axis, Ix1, Ix2, Zip, s};
use rayon::prelude::*;

use super::host::{add_product, elements, task_rows, total};
use super::product::{Finish, Product, Side};
use super::sums::Sums;
use crate::kernel::{Footprint, Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "gate.wgsl", source: include_str!("../../shaders/gate.wgsl") };

impl Tape {
    /// `z * left + (1 - z) * right`, where `z = sigmoid([left ; right] @ weight + bias)`.
    #[track_caller]
    pub fn gate(&mut self, left: Tensor, right: Tensor, weight: Tensor, bias: Tensor) -> Tensor {
        let width = left.shape().width();
        assert_eq!(left.shape(), right.shape(), "a gate blends two tensors of one shape");
        assert!(
            *weight.shape() == [2 * width, width] && *bias.shape() == [width],
            "the gate's parameters do not fit a width of {width}"
        );
        let call = Call::new().input("left", left).input("right", right).input("weight", weight).input("bias", bias);
        self.record(Gate, call.activation("y", left.shape()))[0]
    }
}

struct Gate;

/// The rows of the weight that multiply the left side and the right.
fn halves<'a, F: Real>(host: &Host<'a, F>) -> (ArrayView2<'a, F>, ArrayView2<'a, F>) {
    let weight = host.input::<Ix2>("weight");
    weight.split_at(Axis(0), weight.ncols())
}

impl Op for Gate {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (left, right, mut y) = (host.input::<Ix2>("left"), host.input::<Ix2>("right"), host.output::<Ix2>("y"));
        let (mut shares, task, weights) = (host.scratch(y.dim()), task_rows(y.nrows()), halves(host));
        let tasks =
            y.axis_chunks_iter_mut(Axis(0), task).into_par_iter().zip(shares.axis_chunks_iter_mut(Axis(0), task));
        tasks.enumerate().for_each(|(index, (y, mut z))| {
            let rows = s![index * task..index * task + y.nrows(), ..];
            z.assign(&host.input::<Ix1>("bias"));
            add_product(left.slice(rows), weights.0, z.view_mut());
            add_product(right.slice(rows), weights.1, z.view_mut());
            F::sigmoid(elements(&mut z));
            let blend = Zip::from(y).and(&z).and(left.slice(rows)).and(right.slice(rows));
            blend.for_each(|y, &z, &left, &right| *y = z * left + (F::one() - z) * right);
        });
        host.save("shares", shares);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (left, right, gradient) =
            (host.input::<Ix2>("left"), host.input::<Ix2>("right"), host.gradient::<Ix2>("y"));
        let (mut of_left, mut of_right) = (host.gradient_of::<Ix2>("left"), host.gradient_of::<Ix2>("right"));
        let (shares, task, weights) = (host.saved::<Ix2>("shares"), task_rows(left.nrows()), halves(host));
        let tasks = of_left
            .axis_chunks_iter_mut(Axis(0), task)
            .into_par_iter()
            .zip(of_right.axis_chunks_iter_mut(Axis(0), task));
        let results = tasks.enumerate().map(|(index, (mut of_left, mut of_right))| {
            let rows = s![index * task..index * task + of_left.nrows(), ..];
            let [left, right, z, gradient] = [left, right, shares, gradient].map(|array| array.slice_move(rows));
            let of_sum: Array2<F> = Zip::from(gradient)
                .and(z)
                .and(left)
                .and(right)
                .map_collect(|&gradient, &z, &left, &right| gradient * (left - right) * z * (F::one() - z));
            Zip::from(&mut of_left).and(&mut of_right).and(gradient).and(z).for_each(
                |of_left, of_right, &gradient, &z| {
                    *of_left += gradient * z;
                    *of_right += gradient * (F::one() - z);
                },
            );
            add_product(of_sum.view(), weights.0.t(), of_left);
            add_product(of_sum.view(), weights.1.t(), of_right);
            (ndarray::concatenate![Axis(0), left.t().dot(&of_sum), right.t().dot(&of_sum)], of_sum.sum_axis(Axis(0)))
        });
        let results: Vec<_> = results.collect();
        host.add_gradient("weight", &total(&results, |result| &result.0));
        host.add_gradient("bias", &total(&results, |result| &result.1));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (y, shares) = (gpu.tensor("y"), gpu.activation(gpu.tensor("y").shape));
        let kept = gpu.trains().then(|| gpu.save("shares", shares));
        Product::new("gate", Side::joined(gpu.tensor("left"), gpu.tensor("right")), Side::of(gpu.tensor("weight")))
            .bias(gpu.tensor("bias"))
            .finish(Finish::Blend { kept })
            .store(y, gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let (left, right, gradient, gate) =
            (gpu.tensor("left"), gpu.tensor("right"), gpu.gradient("y"), gpu.saved("shares"));
        let (of_sum, mut sums, width) = (gpu.activation(left.shape), Sums::default(), left.shape.width());
        let read = [("left", left), ("right", right), ("gradient", gradient), ("gate", gate)]
            .map(|(name, slice)| Operand::read(name, slice));
        let operands = read.into_iter().chain(Operand::write("of_sum", of_sum));
        let launch = Launch::per_item("gate.gradient", SHADER, left.shape.size().div_ceil(4))
            .size("elements", left.shape.size())
            .with(operands.map(|operand| operand.by_quads().within(Footprint::each(1, 4 * Launch::ITEMS_PER_GROUP))));
        gpu.launch(launch.flops(5 * left.shape.size()));
        Product::new("gate.weight_gradient", Side::joined(left, right).transposed(), Side::of(of_sum)).reduce(
            gpu.gradient_of("weight"),
            Some(gpu.gradient_of("bias")),
            &mut sums,
            gpu,
        );
        for (half, name) in ["left", "right"].into_iter().enumerate() {
            let weight = Side::of(gpu.tensor("weight").narrow(half * width..(half + 1) * width));
            Product::new("gate.input_gradient", Side::of(of_sum), weight.transposed())
                .finish(Finish::BlendGradient { gradient, gate, complement: half == 1 })
                .store(gpu.gradient_of(name), gpu);
        }
        sums.launch("gate", gpu);
    }
}
