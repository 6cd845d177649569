//! Losses that give one number for each row. Weights in [`Tape::backward_from`] mask them and take their mean.

use std::f64::consts::TAU;

use ndarray::{Array1, ArrayView1, Ix1, Ix2, Zip, array};
use serde::Serialize;

use super::host::elements;
use crate::kernel::{Footprint, Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "likelihood.wgsl", source: include_str!("../../shaders/likelihood.wgsl") };

/// `-log(1e-20)`. A Gaussian's loss stops here, and so has no gradient for a target that is far off.
const WORST_SURPRISE: f64 = 20.0 * std::f64::consts::LN_10;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Likelihood {
    CrossEntropy,
    Gaussian,
}

impl Tape {
    /// `-log(softmax(logits)[label])` for each row. A label past the last class stands for the last.
    #[track_caller]
    pub fn cross_entropy(&mut self, logits: Tensor, labels: Tensor) -> Tensor {
        self.likelihood(Likelihood::CrossEntropy, logits, labels.reshape([logits.shape().rows(), 1]))
    }

    /// `-log(max(density, 1e-20))` of each row of `points`, which has two coordinates, under a Gaussian. A row of
    /// `gaussians` holds the two means, the logarithms of the two deviations, and the `atanh` of the correlation.
    #[track_caller]
    pub fn gaussian_loss(&mut self, gaussians: Tensor, points: Tensor) -> Tensor {
        assert_eq!(gaussians.shape().width(), 5, "a Gaussian in the plane has five numbers");
        self.likelihood(Likelihood::Gaussian, gaussians, points.reshape([gaussians.shape().rows(), 2]))
    }

    fn likelihood(&mut self, op: Likelihood, x: Tensor, truth: Tensor) -> Tensor {
        self.record(op, Call::new().input("x", x).fixed("truth", truth).output("losses", [x.shape().rows()]))[0]
    }
}

impl Likelihood {
    /// A row's loss and its gradient.
    fn evaluate<F: Real>(self, x: ArrayView1<F>, truth: ArrayView1<F>) -> (F, Array1<F>) {
        let one = F::one();
        if let Self::CrossEntropy = self {
            let (label, highest) =
                (truth[0].index().min(x.len() - 1), x.fold(x[0], |highest, &logit| highest.max(logit)));
            let mut shares = x.to_owned();
            F::softmax(elements(&mut shares));
            shares[label] -= one;
            return (x.mapv(|logit| (logit - highest).exp()).sum().ln() + highest - x[label], shares);
        }
        let (deviations, rho) = ([x[2].exp(), x[3].exp()], x[4].tanh());
        let (a, b, rest) = ((truth[0] - x[0]) / deviations[0], (truth[1] - x[1]) / deviations[1], x[4].cosh().powi(-2));
        let distance = (a * a + b * b - (rho + rho) * a * b) / rest;
        let loss = (distance + rest.ln()) * F::of(0.5) + x[2] + x[3] + F::of(TAU.ln());
        if loss > F::of(WORST_SURPRISE) {
            return (F::of(WORST_SURPRISE), Array1::zeros(5));
        }
        let (by_a, by_b) = ((a - rho * b) / rest, (b - rho * a) / rest);
        (
            loss,
            array![
                -by_a / deviations[0],
                -by_b / deviations[1],
                one - by_a * a,
                one - by_b * b,
                rho * (distance - one) - a * b
            ],
        )
    }

    fn launch(self, name: &str, more: impl IntoIterator<Item = Operand>, gpu: &mut Launcher) {
        let (x, truth) = (gpu.tensor("x"), gpu.tensor("truth"));
        let by_rows = |operand: Operand| {
            let width = operand.slice.shape.size() / x.shape.rows();
            operand.within(Footprint::each(1, Launch::ITEMS_PER_GROUP * width))
        };
        let launch = Launch::per_item(name, SHADER, x.shape.rows())
            .constants([("WIDTH", x.shape.width())])
            .option("kind", self)
            .real("worst", WORST_SURPRISE)
            .with([Operand::read("x", x), Operand::read("truth", truth)].into_iter().chain(more).map(by_rows));
        gpu.launch(launch.flops(8 * x.shape.size()));
    }
}

impl Op for Likelihood {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (x, truth) = (host.input::<Ix2>("x"), host.input::<Ix2>("truth"));
        Zip::from(host.output::<Ix1>("losses"))
            .and(x.rows())
            .and(truth.rows())
            .for_each(|loss, x, truth| *loss = self.evaluate(x, truth).0);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (x, truth, mut sums) = (host.input::<Ix2>("x"), host.input::<Ix2>("truth"), host.gradient_of::<Ix2>("x"));
        let rows = Zip::from(sums.rows_mut()).and(x.rows()).and(truth.rows()).and(host.gradient::<Ix1>("losses"));
        rows.for_each(|mut sum, x, truth, &weight| sum.scaled_add(weight, &self.evaluate(x, truth).1));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        self.launch("likelihood", Operand::write("losses", gpu.tensor("losses")), gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let operands =
            [Operand::read("weights", gpu.gradient("losses")), Operand::write("gradient", gpu.gradient_of("x"))];
        self.launch("likelihood.gradient", operands, gpu);
    }
}
