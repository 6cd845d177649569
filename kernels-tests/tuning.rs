//! The autotuner and the verifier, on an operation with a variant that is wrong on purpose.

use std::time::Duration;

use greenwave::check::{Attempt, Case, Trace, Trial, tune, verify};
use greenwave::device::Session;
use greenwave::kernel::{Choices, Launch, Operand, Precision, Shader, Variant};
use greenwave::tape::{Call, Host, Launcher, Op, Real, Tape};
use ndarray::Ix1;

use crate::gpu;

const SOURCE: &str =
    "fn run(group: u32, thread: u32) { if thread < args.items + args.overrun { set_y(thread, x(0u) * args.factor); } }";

/// Doubles a number, but for the variants that it gets wrong.
#[derive(Clone, Copy)]
struct Double {
    triples_unless: Variant,
    overrun: usize,
}

impl Op for Double {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        host.output::<Ix1>("y")[0] = host.input::<Ix1>("x")[0] * F::of(2.0);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let factor = if gpu.variant("double", &[]) == self.triples_unless { 2.0 } else { 3.0 };
        let launch = Launch::per_item("double", Shader { name: "double", source: SOURCE }, 1)
            .real("factor", factor)
            .size("overrun", self.overrun);
        gpu.launch(launch.with([Operand::read("x", gpu.tensor("x")), Operand::write("y", gpu.tensor("y"))]));
    }
}

fn outcome(op: Double, variant: Variant) -> Option<String> {
    let case = Case::new("doubling", move |draw| {
        let x = draw.fixed([1], |_, _| 1.0);
        draw.record(op, Call::new().fixed("x", x).output("y", [1]))
    });
    verify(&gpu(), &case, Trial { variant: Some(variant), ..Trial::USUAL }).failure
}

#[test]
fn verification_names_a_kernel_that_is_wrong_or_writes_past_its_buffer() {
    let op = Double { triples_unless: Variant::Plain, overrun: 0 };
    assert_eq!(outcome(op, Variant::Plain), None);
    assert!(outcome(op, Variant::Fine).unwrap().contains("kernels: double"));
    assert!(outcome(Double { overrun: 1, ..op }, Variant::Plain).unwrap().contains("past the end"));
}

#[test]
fn the_tuner_rejects_variants_that_differ_from_the_plain_one() {
    let device = gpu();
    let attempt = |choices: &Choices| {
        let (mut tape, mut session) = (Tape::new(Precision::F32), Session::new(&device));
        let x = tape.input([1]);
        let y = tape
            .record(Double { triples_unless: Variant::Plain, overrun: 0 }, Call::new().fixed("x", x).output("y", [1]))
            [0];
        tape.output(y);
        let program = session.compile(tape, choices)?;
        Ok(Attempt { results: session.run(program, &[[1.0]])?, trace: Trace::measure(&mut session, program)? })
    };
    assert_eq!(tune(&device, Precision::F32, Duration::MAX, attempt).unwrap(), Choices::everywhere(Variant::Plain));
}
