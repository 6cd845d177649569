//! An operation with a kernel of its own, from outside the crate: checked against its reference, then profiled.

use greenwave::check::{Case, Trace, Trial, gradient_error, verify};
use greenwave::device::{Device, Selector};
use greenwave::kernel::{Choices, Footprint, Launch, Operand, Precision, Shader};
use greenwave::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};
use ndarray::{Ix1, Zip};

// Each operand gets accessors of its name, which hide its buffer, its precision and whether a write adds.
const SHADER: Shader = Shader {
    name: "softsign.wgsl",
    source: "
fn run(group: u32, thread: u32) {
    let at = group * THREADS + thread;
    if at < args.items {
        let inverse = 1.0 / (1.0 + abs(x(at)));
#if has.y
        set_y(at, x(at) * inverse);
#else
        set_of_x(at, of_y(at) * inverse * inverse);
#endif
    }
}",
};

/// `x / (1 + |x|)`.
struct Softsign;

fn softsign(tape: &mut Tape, x: Tensor) -> Tensor {
    tape.record(Softsign, Call::new().input("x", x).activation("y", x.shape()))[0]
}

fn launch(name: &str, operands: impl IntoIterator<Item = Operand>, gpu: &mut Launcher) {
    let (x, footprint) = (gpu.tensor("x"), Footprint::each(1, Launch::ITEMS_PER_GROUP));
    let operands = operands.into_iter().chain(Operand::read("x", x)).map(|operand| operand.within(footprint));
    gpu.launch(Launch::per_item(name, SHADER, x.shape.size()).with(operands).flops(4 * x.shape.size()));
}

impl Op for Softsign {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        Zip::from(host.output::<Ix1>("y")).and(host.input::<Ix1>("x")).for_each(|y, &x| *y = x / (F::one() + x.abs()));
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let elements =
            Zip::from(host.gradient_of::<Ix1>("x")).and(host.gradient::<Ix1>("y")).and(host.input::<Ix1>("x"));
        elements.for_each(|sum, &gradient, &x| *sum += gradient / (F::one() + x.abs()).powi(2));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        launch("softsign", Operand::write("y", gpu.tensor("y")), gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        launch(
            "softsign.gradient",
            [Operand::read("of_y", gpu.gradient("y")), Operand::write("of_x", gpu.gradient_of("x"))],
            gpu,
        );
    }
}

fn case(size: usize) -> Case {
    Case::new(format!("softsign {size}"), move |draw| {
        let x = draw.input("x", [size]);
        vec![softsign(draw, x)]
    })
}

fn main() -> greenwave::Result<()> {
    let device = Device::open(Selector::Gpu)?;
    assert!(gradient_error(&case(1001))? < 1e-5, "the reference's gradient differs from finite differences");
    for trial in Trial::all(&device) {
        let outcome = verify(&device, &case(1001), trial);
        assert!(outcome.failure.is_none(), "{outcome}");
        println!("{outcome}");
    }
    for kernel in Trace::of_case(&device, &case(1 << 21), Precision::F32, &Choices::default())?.kernels() {
        println!("{}: {:.3} ms, {:.1} GB/s", kernel.name, kernel.ms, kernel.gbytes_per_second);
    }
    Ok(())
}
