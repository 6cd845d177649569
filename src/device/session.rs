//! The one interface to every device: variables that stay on it, and programs that are replayed.

use super::{Device, Kind, Timing, cpu, gpu};
use crate::error::ensure;
use crate::kernel::Choices;
use crate::plan::{Plan, Target};
use crate::tape::{Real, Tape, Variable};
use crate::{Error, Result};

/// Variables on a device, and the programs that use them. Programs run one after another, so they share their memory.
pub struct Session {
    device: Device,
    backend: Backend,
    /// For each program, the sizes of its inputs.
    inputs: Vec<Vec<usize>>,
    budget: Option<u64>,
}

enum Backend {
    Gpu(Box<gpu::Replayer>),
    Cpu(cpu::Walker<f32>),
    Oracle(cpu::Walker<f64>),
}

/// A tape that its session is ready to replay.
#[derive(Clone, Copy, Debug)]
pub struct Program(usize);

macro_rules! on_backend {
    ($session:expr, $backend:ident => $call:expr) => {
        match &mut $session.backend {
            Backend::Gpu($backend) => $call,
            Backend::Cpu($backend) => $call,
            Backend::Oracle($backend) => $call,
        }
    };
}

impl Session {
    /// A session with no variables yet.
    pub fn new(device: &Device) -> Self {
        let backend = match (&device.kind, device.limits) {
            (Kind::Gpu(gpu), Some(limits)) => {
                Backend::Gpu(gpu::Replayer::new(gpu.clone(), limits, device.guarded).into())
            }
            (Kind::Oracle, _) => Backend::Oracle(cpu::Walker::default()),
            _ => Backend::Cpu(cpu::Walker::default()),
        };
        Self { device: device.clone(), backend, inputs: Vec::new(), budget: None }
    }

    /// Makes [`compile`](Self::compile) refuse a program that needs more memory than this.
    pub fn set_budget(&mut self, bytes: Option<u64>) {
        self.budget = bytes;
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Sets a variable, after the steps submitted so far.
    pub fn write<T: Real>(&mut self, variable: &Variable, numbers: &[T]) -> Result<()> {
        let shape = variable.shape();
        ensure!(numbers.len() == shape.size(), "{} numbers do not fill a variable of shape {shape:?}", numbers.len());
        on_backend!(self, backend => backend.write(variable, numbers))
    }

    /// Reads a variable, waiting for the steps submitted so far.
    pub fn read<T: Real>(&mut self, variable: &Variable) -> Result<Vec<T>> {
        on_backend!(self, backend => backend.read(variable))
    }

    /// Plans a tape, and builds all that replaying it needs. Compile the largest first: the others reuse its memory.
    pub fn compile(&mut self, tape: Tape, choices: &Choices) -> Result<Program> {
        let inputs = tape.inputs.iter().map(|input| input.shape().size()).collect();
        let target = Target { choices: choices.clone(), guarded: self.device.guarded, ..self.device.target() };
        match &mut self.backend {
            Backend::Gpu(gpu) => gpu.compile(Plan::new(&tape, &target)?.within(self.budget)?, self.budget)?,
            Backend::Cpu(cpu) => {
                if self.budget.is_some() {
                    Plan::new(&tape, &target)?.within(self.budget)?;
                }
                cpu.compile(tape);
            }
            Backend::Oracle(cpu) => cpu.compile(tape),
        }
        self.inputs.push(inputs);
        Ok(Program(self.inputs.len() - 1))
    }

    /// The plan of a program, unless it runs on the CPU.
    pub fn plan(&self, program: Program) -> Option<&Plan> {
        if let Backend::Gpu(gpu) = &self.backend { Some(gpu.plan(program.0)) } else { None }
    }

    /// Starts a step, without waiting for it or for those before. Its outputs queue up for [`receive`](Self::receive).
    pub fn submit(&mut self, program: Program, inputs: &[impl AsRef<[f32]>]) -> Result<()> {
        let inputs: Vec<&[f32]> = inputs.iter().map(AsRef::as_ref).collect();
        let (sizes, expected) = (inputs.iter().map(|input| input.len()).collect::<Vec<_>>(), &self.inputs[program.0]);
        ensure!(sizes == *expected, "the program takes inputs of sizes {expected:?}, not {sizes:?}");
        on_backend!(self, backend => backend.submit(program.0, &inputs))
    }

    /// Waits for the oldest step that has not been received, and returns its outputs.
    pub fn receive<T: Real>(&mut self) -> Result<Vec<Vec<T>>> {
        on_backend!(self, backend => backend.receive())?
            .ok_or_else(|| Error::Invalid("no step has been submitted".into()))
    }

    /// Runs one step to its end, when no other is waiting to be received.
    pub fn run<T: Real>(&mut self, program: Program, inputs: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<T>>> {
        self.submit(program, inputs)?;
        self.receive()
    }

    /// Repeats a program on its last inputs, timing each dispatch of its plan. The CPU has none to time.
    pub fn time(&mut self, program: Program) -> Result<Vec<Timing>> {
        if let Backend::Gpu(gpu) = &mut self.backend { gpu.time(program.0) } else { Ok(Vec::new()) }
    }
}

pub(super) fn converted<From: Real, To: Real>(numbers: &[From]) -> Vec<To> {
    numbers.iter().map(|number| To::of(number.get())).collect()
}
