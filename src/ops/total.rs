//! Summing over an axis.

use ndarray::{Axis, Ix1};

use super::host::as_rows;
use super::sums::Sums;
use crate::kernel::{Footprint, Launch, Operand};
use crate::tape::{Call, Host, Launcher, Op, Real, TRANSFER, Tape, Tensor};

impl Tape {
    /// The sum over the first axis, in f32. [`swap_axes`](Self::swap_axes) brings another axis there.
    pub fn sum(&mut self, x: Tensor) -> Tensor {
        let shape = if x.shape().len() == 1 { x.shape().with_width(1) } else { x.at(0).shape() };
        self.record(Total, Call::new().input("x", x).output("y", shape))[0]
    }
}

struct Total;

impl Op for Total {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (x, mut y) = (host.input::<Ix1>("x"), host.output::<Ix1>("y"));
        let parts = as_rows(x, x.len() / y.len());
        y.assign(&parts.sum_axis(Axis(0)));
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (gradient, sum) = (host.gradient::<Ix1>("y"), host.gradient_of::<Ix1>("x"));
        let parts = sum.len() / gradient.len();
        as_rows(sum, parts).scaled_add(F::one(), &gradient);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let mut sums = Sums::default();
        sums.add(gpu.tensor("x"), gpu.tensor("y"));
        sums.launch("total", gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let (gradient, target) = (gpu.gradient("y"), gpu.gradient_of("x"));
        let launch = Launch::per_item("total.gradient", TRANSFER, target.shape.size())
            .size("period", gradient.shape.size())
            .with(Operand::read("source", gradient))
            .with(Operand::write("destination", target).within(Footprint::each(1, Launch::ITEMS_PER_GROUP)));
        gpu.launch(launch);
    }
}
