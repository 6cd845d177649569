//! The tapes of a training step and of a forecast, and the numbers that the host feeds them.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Dimensions, Inputs, Network, Probes, WEEKDAYS};
use crate::data::{CalendarStep, Windows};
use crate::error::ensure;
use crate::kernel::Precision;
use crate::nn::{Parameters, Pass, Training};
use crate::ops::Loss;
use crate::tape::{Tape, Tensor, Variable};
use crate::{Error, Result};

/// Some windows, as rows of the tables that stay on the device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// The number of windows.
    pub size: usize,
    /// `[size, history]`: rows of the inputs.
    pub history_rows: Vec<u32>,
    /// `[size, horizon]`: rows of the targets.
    pub target_rows: Vec<u32>,
    /// `[size, history + horizon]`, or nothing if the times are unknown.
    pub calendar: Vec<CalendarStep>,
}

impl Batch {
    /// The batch of the `chosen` windows.
    pub fn new(windows: Windows, chosen: &[usize]) -> Self {
        Self {
            size: chosen.len(),
            history_rows: chosen.iter().flat_map(|&window| windows.history_rows(window)).collect(),
            target_rows: chosen.iter().flat_map(|&window| windows.target_rows(window)).collect(),
            calendar: chosen.iter().filter_map(|&window| windows.calendar(window)).flatten().collect(),
        }
    }
}

/// What training minimises, and how the network's output becomes a forecast: `output * scale + shift`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    /// The loss.
    pub loss: Loss,
    /// The factor of the output.
    pub scale: f64,
    /// What is then added.
    pub shift: f64,
    /// Gradients are those of errors in this unit. The targets' spread makes training the same in any units.
    pub unit: f64,
}

impl Default for Objective {
    fn default() -> Self {
        Self { loss: Loss::Mae, scale: 1.0, shift: 0.0, unit: 1.0 }
    }
}

/// How a step saves memory. Neither way changes its result beyond rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// The most samples that are computed at once.
    pub micro_batch: usize,
    /// Whether blocks are computed again for the gradient, instead of kept.
    pub recomputes: bool,
}

impl Memory {
    fn pieces(self, size: usize) -> impl Iterator<Item = Range<usize>> {
        (0..size).step_by(self.micro_batch).map(move |first| first..size.min(first + self.micro_batch))
    }
}

/// Records a network's steps. It needs no device, so a step can be planned without one.
#[derive(Clone)]
pub struct Recorder {
    pub(super) network: Arc<dyn Network>,
    pub(super) parameters: Parameters,
    pub(super) objective: Objective,
    pub(super) inputs: Variable,
    pub(super) targets: Variable,
    precision: Precision,
}

impl Recorder {
    /// A recorder for tables of `rows` inputs and as many targets.
    pub fn new(network: Arc<dyn Network>, rows: usize, objective: Objective, precision: Precision) -> Self {
        let Dimensions { nodes, channels, .. } = network.dimensions();
        let (inputs, targets) = (Variable::new([rows, nodes, channels]), Variable::new([rows, nodes, 1]));
        Self { parameters: Parameters::new(network.layout().clone()), network, objective, inputs, targets, precision }
    }

    /// Tries the ways to lay out a step on `size` samples, from the fastest to the smallest, until one is not too large.
    pub fn fit<T>(
        &self,
        size: usize,
        trains: bool,
        mut attempt: impl FnMut(Memory) -> Result<T>,
    ) -> Result<(Memory, T)> {
        ensure!(size > 0, "a batch needs at least one window");
        let mut memory = Memory { micro_batch: size, recomputes: false };
        loop {
            let splits = memory.micro_batch > 1 && !(trains && self.network.couples_samples());
            memory = match attempt(memory) {
                Err(Error::TooLarge(_)) if splits => Memory { micro_batch: memory.micro_batch.div_ceil(2), ..memory },
                Err(Error::TooLarge(_)) if trains && !memory.recomputes => Memory { recomputes: true, ..memory },
                result => return Ok((memory, result?)),
            };
        }
    }

    /// An update or a forecast.
    pub fn step(&self, trains: bool, size: usize, memory: Memory) -> Tape {
        if trains { self.training(size, memory) } else { self.forecast(size, memory) }
    }

    /// A whole update on `size` samples. Its outputs are the [sums of errors](Tape::errors) of each micro-batch.
    fn training(&self, size: usize, memory: Memory) -> Tape {
        let mut tape = Tape::new(self.precision);
        tape.recompute_blocks(memory.recomputes);
        let numbers = tape.input([10]);
        let [weights, settings, seed, decay] = [0..4, 4..7, 7..9, 9..10].map(|part| numbers.narrow(part));
        let pass = self.parameters.pass(&mut tape, Some(Training { decay, seed }));
        let weights = self.parameters.scaled(&mut tape, weights);
        for piece in memory.pieces(size) {
            let output = self.forward(&mut tape, &pass, piece.len(), &mut Probes::default());
            let (table, rows) =
                (tape.variable(&self.targets), tape.input([piece.len(), self.network.dimensions().horizon]));
            let targets = tape.gather(table, rows, self.network.order());
            let errors = tape.errors(output, targets, self.objective.scale, self.objective.shift);
            tape.output(errors);
            tape.backward_from(errors, weights);
        }
        self.parameters.update(&mut tape, settings);
        tape
    }

    /// A forecast of `size` samples. Its outputs are the network's, for each micro-batch.
    fn forecast(&self, size: usize, memory: Memory) -> Tape {
        let mut tape = Tape::new(self.precision);
        let pass = self.parameters.pass(&mut tape, None);
        for piece in memory.pieces(size) {
            let output = self.forward(&mut tape, &pass, piece.len(), &mut Probes::default());
            tape.output(output);
        }
        tape
    }

    /// A tape whose outputs are the tensors of the probes, for one sample.
    pub(super) fn probing(&self) -> (Tape, Probes) {
        let (mut tape, mut probes) = (Tape::new(self.precision), Probes::default());
        let pass = self.parameters.pass(&mut tape, None);
        self.forward(&mut tape, &pass, 1, &mut probes);
        probes.tensors().for_each(|tensor| tape.output(tensor));
        (tape, probes)
    }

    /// The inputs of a tape, for a batch. `numbers` are the loss weights, Adam's settings, the seed and the decay.
    pub(super) fn feed(&self, batch: &Batch, memory: Memory, numbers: Option<Vec<f32>>) -> Result<Vec<Vec<f32>>> {
        let (Dimensions { history, horizon, steps_per_day, .. }, trains) =
            (self.network.dimensions(), numbers.is_some());
        ensure!(batch.history_rows.len() == batch.size * history, "the model reads {history} steps of each window");
        ensure!(
            !trains || batch.target_rows.len() == batch.size * horizon,
            "the model forecasts {horizon} steps of each window"
        );
        if self.network.reads_calendar() {
            ensure!(
                batch.calendar.len() == batch.size * (history + horizon),
                "this model needs the time of each step: give --start and --interval"
            );
            let is_known =
                |step: &CalendarStep| (step.weekday as usize) < WEEKDAYS && (step.step_of_day as usize) < steps_per_day;
            ensure!(batch.calendar.iter().all(is_known), "the model's day has only {steps_per_day} steps");
        }
        let mut inputs = Vec::from_iter(numbers);
        for piece in memory.pieces(batch.size) {
            let each = |length: usize, steps: Range<usize>| {
                piece.clone().flat_map(move |sample| steps.clone().map(move |step| sample * length + step))
            };
            inputs.extend(
                self.network
                    .parts()
                    .into_iter()
                    .map(|steps| each(history, steps).map(|at| batch.history_rows[at] as f32).collect()),
            );
            if self.network.reads_calendar() {
                let steps = [0..history, history..history + horizon]
                    .into_iter()
                    .flat_map(|steps| each(history + horizon, steps));
                inputs.push(
                    steps
                        .map(|at| batch.calendar[at])
                        .flat_map(|step| [step.weekday, WEEKDAYS as u32 + step.step_of_day])
                        .map(|code| code as f32)
                        .collect(),
                );
            }
            inputs.extend(trains.then(|| each(horizon, 0..horizon).map(|at| batch.target_rows[at] as f32).collect()));
        }
        Ok(inputs)
    }

    fn forward(&self, tape: &mut Tape, pass: &Pass, size: usize, probes: &mut Probes) -> Tensor {
        let (Dimensions { history, horizon, .. }, table) = (self.network.dimensions(), tape.variable(&self.inputs));
        let gather = |steps: Range<usize>| {
            let rows = tape.input([size, steps.len()]);
            tape.gather(table, rows, self.network.order())
        };
        let readings = self.network.parts().into_iter().map(gather).collect();
        let calendar = self.network.reads_calendar().then(|| tape.input([size * (history + horizon), 2]));
        self.network.forward(tape, pass, &Inputs { readings, calendar }, probes)
    }
}
