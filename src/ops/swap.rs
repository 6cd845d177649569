//! Swapping two neighbouring axes.

use ndarray::{ArrayView4, ArrayViewMut4, Ix1, Zip};

use crate::kernel::{Footprint, Launch, Operand, Shader, Slice};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "swap.wgsl", source: include_str!("../../shaders/swap.wgsl") };

impl Tape {
    /// A copy of `x` with `axis` and the one after it swapped.
    #[track_caller]
    pub fn swap_axes(&mut self, x: Tensor, axis: usize) -> Tensor {
        let shape = x.shape();
        assert!(axis + 1 < shape.len(), "{shape:?} has no axis after axis {axis}");
        let swap =
            Swap([shape[..axis].iter().product(), shape[axis], shape[axis + 1], shape[axis + 2..].iter().product()]);
        let swapped = shape.with(axis, shape[axis + 1]).with(axis + 1, shape[axis]);
        self.record(swap, self.with_output_like(x, Call::new().input("x", x), swapped))[0]
    }
}

/// The input as four axes, of which the middle two are swapped.
#[derive(Clone, Copy)]
struct Swap([usize; 4]);

impl Swap {
    fn reversed(self) -> Self {
        let [outer, first, second, inner] = self.0;
        Self([outer, second, first, inner])
    }

    fn pairs<F: Real>(
        self,
        from: ndarray::ArrayView1<F>,
        to: ndarray::ArrayViewMut1<F>,
        visit: impl Fn(&mut F, F) + Sync + Send,
    ) {
        let from: ArrayView4<F> = from.into_shape_with_order(self.0).expect("the sizes agree");
        let to: ArrayViewMut4<F> = to.into_shape_with_order(self.reversed().0).expect("the sizes agree");
        Zip::from(to).and(from.permuted_axes([0, 2, 1, 3])).par_for_each(|to, &from| visit(to, from));
    }

    fn launch(self, from: Slice, to: Slice, gpu: &mut Launcher) {
        let [outer, first, second, inner] = self.0;
        let (quads, slab) = (first * second * inner.div_ceil(4), first * second * inner);
        let footprint = Footprint::of_items(quads, slab);
        let operands = [Operand::read("source", from), Operand::write("destination", to)];
        let launch = Launch::per_item("swap_axes", SHADER, outer * quads)
            .constants([("FIRST", first), ("SECOND", second), ("INNER", inner)])
            .with(operands.map(|operand| operand.by_quads_if(inner.is_multiple_of(4)).within(footprint)));
        gpu.launch(launch);
    }
}

impl Op for Swap {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        self.pairs(host.input::<Ix1>("x"), host.output("y"), |y, x| *y = x);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        self.reversed().pairs(host.gradient::<Ix1>("y"), host.gradient_of("x"), |sum, gradient| *sum += gradient);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        self.launch(gpu.tensor("x"), gpu.tensor("y"), gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        self.reversed().launch(gpu.gradient("y"), gpu.gradient_of("x"), gpu);
    }
}
