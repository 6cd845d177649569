//! Ordinary element-wise operations, for building new models.

use ndarray::{Ix1, Ix2, Zip};
use serde::Serialize;

use super::sums::Sums;
use crate::kernel::{Footprint, Launch, Operand, Shader, Shape};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "elementwise.wgsl", source: include_str!("../../shaders/elementwise.wgsl") };

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Function {
    /// `max(x, 0)`.
    Relu,
    /// `x` if it is positive, else `exp(x) - 1`.
    Elu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// The exponential.
    Exp,
    /// `1 / sqrt(x)`, of a positive number.
    InverseSqrt,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Elementwise {
    Add,
    Subtract,
    Multiply,
    Maximum,
    #[serde(untagged)]
    Apply(Function),
}

impl Tape {
    /// A function of each element.
    pub fn apply(&mut self, function: Function, x: Tensor) -> Tensor {
        self.elementwise(Elementwise::Apply(function), x, None)
    }

    /// `x + other`. Here and below, `other` has the shape of the last axes of `x`, or is one number, and is repeated.
    #[track_caller]
    pub fn add(&mut self, x: Tensor, other: Tensor) -> Tensor {
        self.elementwise(Elementwise::Add, x, Some(other))
    }

    /// `x - other`.
    #[track_caller]
    pub fn subtract(&mut self, x: Tensor, other: Tensor) -> Tensor {
        self.elementwise(Elementwise::Subtract, x, Some(other))
    }

    /// `x * other`.
    #[track_caller]
    pub fn multiply(&mut self, x: Tensor, other: Tensor) -> Tensor {
        self.elementwise(Elementwise::Multiply, x, Some(other))
    }

    /// The larger of `x` and `other`.
    #[track_caller]
    pub fn maximum(&mut self, x: Tensor, other: Tensor) -> Tensor {
        self.elementwise(Elementwise::Maximum, x, Some(other))
    }

    #[track_caller]
    fn elementwise(&mut self, op: Elementwise, x: Tensor, other: Option<Tensor>) -> Tensor {
        if let Some(other) = other.map(|other| other.shape()) {
            assert!(
                x.shape().ends_with(&other) || other.size() == 1,
                "{other:?} cannot be repeated to fill {:?}",
                x.shape()
            );
        }
        self.record(op, self.with_output_like(x, Call::new().input("x", x).input("other", other), x.shape()))[0]
    }

    /// Adds an output `y` that is stored as `x` is.
    pub(super) fn with_output_like(&self, x: Tensor, call: Call, shape: Shape) -> Call {
        if self.is_exact(x) { call.output("y", shape) } else { call.activation("y", shape) }
    }
}

impl Elementwise {
    /// The value, and its derivatives by `x` and by `other`.
    fn evaluate<F: Real>(self, x: F, other: F) -> [F; 3] {
        let (zero, one) = (F::zero(), F::one());
        match self {
            Self::Add => [x + other, one, one],
            Self::Subtract => [x - other, one, -one],
            Self::Multiply => [x * other, other, x],
            Self::Maximum if x > other => [x, one, zero],
            Self::Maximum => [other, zero, one],
            Self::Apply(Function::InverseSqrt) => [x.sqrt().recip(), F::of(-0.5) / (x * x.sqrt()), zero],
            Self::Apply(Function::Relu | Function::Elu) if x > zero => [x, one, zero],
            Self::Apply(Function::Relu) => [zero; 3],
            Self::Apply(Function::Elu) => [x.exp_m1(), x.exp(), zero],
            Self::Apply(Function::Exp) => [x.exp(), x.exp(), zero],
            Self::Apply(Function::Tanh) => [x.tanh(), one - x.tanh().powi(2), zero],
            Self::Apply(Function::Sigmoid) => {
                let y = (one + (-x).exp()).recip();
                [y, y * (one - y), zero]
            }
        }
    }

    fn launch(self, name: &str, gpu: &Launcher) -> (Launch, Footprint) {
        let (x, other, footprint) =
            (gpu.tensor("x"), gpu.try_tensor("other"), Footprint::each(1, Launch::ITEMS_PER_GROUP));
        let launch = Launch::per_item(name, SHADER, x.shape.size())
            .option("function", self)
            .size("period", other.map_or(1, |other| other.shape.size()))
            .with(Operand::read("x", x).within(footprint))
            .with(
                other.map(|other| Operand::read("other", other).within((other.shape == x.shape).then_some(footprint))),
            );
        (launch.flops(x.shape.size()), footprint)
    }
}

/// `other`, or a zero, for each element of `x`.
fn others<'a, F: Real>(host: &Host<'a, F>) -> impl Iterator<Item = F> + use<'a, F> {
    let other = host.try_input::<Ix1>("other").and_then(|other| other.to_slice()).unwrap_or_default();
    other.iter().copied().cycle().chain(std::iter::repeat(F::zero()))
}

impl Op for Elementwise {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (x, mut y) = (host.input::<Ix1>("x"), host.output::<Ix1>("y"));
        y.iter_mut().zip(x).zip(others(host)).for_each(|((y, &x), other)| *y = self.evaluate(x, other)[0]);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (x, gradient) = (host.input::<Ix1>("x"), host.gradient::<Ix1>("y"));
        let mut of_other = host.scratch(x.len());
        let mut others = others(host);
        Zip::from(host.gradient_of::<Ix1>("x")).and(&mut of_other).and(x).and(gradient).for_each(
            |sum, of_other, &x, &gradient| {
                let [_, by_x, by_other] = self.evaluate(x, others.next().unwrap_or_default());
                *sum += gradient * by_x;
                *of_other = gradient * by_other;
            },
        );
        if let Some(mut sum) = host.try_output::<Ix1>("other") {
            let repeats: ndarray::ArrayView<F, Ix2> = super::host::as_rows(of_other.view(), x.len() / sum.len());
            sum += &repeats.sum_axis(ndarray::Axis(0));
        }
        host.recycle(of_other);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (launch, footprint) = self.launch("elementwise", gpu);
        gpu.launch(launch.with(Operand::write("y", gpu.tensor("y")).within(footprint)));
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let ((launch, footprint), mut sums) = (self.launch("elementwise.gradient", gpu), Sums::default());
        let size = gpu.tensor("x").shape.size();
        let of_other = gpu.try_gradient_of("other").map(|total| {
            if total.shape.size() == size {
                return total;
            }
            let repeats = gpu.scratch([size / total.shape.size(), total.shape.size()]);
            sums.add(repeats, total);
            repeats
        });
        let operands = [Operand::read("gradient", gpu.gradient("y")), Operand::write("of_x", gpu.gradient_of("x"))];
        let operands = operands.into_iter().chain(of_other.map(|slice| Operand::write("of_other", slice)));
        gpu.launch(launch.with(operands.map(|operand| operand.within(footprint))));
        sums.launch("elementwise", gpu);
    }
}
