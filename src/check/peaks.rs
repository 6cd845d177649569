//! The most arithmetic and memory traffic that an adapter manages, as measured.

use ndarray::Ix1;
use serde::Serialize;

use super::verify::NO_INPUTS;
use super::{KernelTime, Trace};
use crate::Result;
use crate::device::{Device, Session};
use crate::kernel::{Choices, Launch, Operand, Precision, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Variable};

const SHADER: Shader = Shader { name: "peak.wgsl", source: include_str!("../../shaders/peak.wgsl") };

/// The quads that a thread holds, so that its multiply-adds do not wait for each other.
const CHAINS: usize = 3;

/// The two roofs of a roofline plot.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Peaks {
    /// Multiply-adds in f32 on registers.
    pub gflops: f64,
    /// A copy that is too large for any cache.
    pub gbytes_per_second: f64,
}

impl Peaks {
    /// Measures them. The CPU device has none.
    pub fn measure(device: &Device) -> Result<Option<Self>> {
        let Some(limits) = device.limits() else { return Ok(None) };
        let run = |size: usize, rounds: usize| -> Result<KernelTime> {
            let (mut tape, mut session) = (Tape::new(Precision::F32), Session::new(device));
            let [x, y] = [(); 2].map(|()| tape.variable(&Variable::new([size])));
            tape.record(Spin { rounds }, Call::new().fixed("x", x).state("y", y));
            let program = session.compile(tape, &Choices::default())?;
            session.run::<f32>(program, NO_INPUTS)?;
            Ok(Trace::measure(&mut session, program)?.kernels().remove(0))
        };
        let (busy, large) =
            if limits.software { (1 << 18, 1 << 24) } else { (1 << 23, (limits.binding_bytes / 4).min(1 << 26)) };
        Ok(Some(Self { gflops: run(busy, 64)?.gflops, gbytes_per_second: run(large, 0)?.gbytes_per_second }))
    }
}

/// `y = x`, after rounds of arithmetic that come to nothing.
struct Spin {
    rounds: usize,
}

impl Op for Spin {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        host.output::<Ix1>("y").assign(&host.input::<Ix1>("x"));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        const UNROLLED: usize = 8;
        let (x, y) = (gpu.tensor("x"), gpu.tensor("y"));
        let launch = Launch::per_item("peak", SHADER, x.shape.size() / 4)
            .constants([("CHAINS", CHAINS), ("UNROLLED", UNROLLED), ("ROUNDS", self.rounds)])
            .real("half", 0.5)
            .with([Operand::read("x", x), Operand::write("y", y)].map(Operand::by_quads));
        gpu.launch(launch.flops(2 * CHAINS * UNROLLED * self.rounds * x.shape.size()));
    }
}
