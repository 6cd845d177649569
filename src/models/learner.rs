//! A network and its data on a device.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ndarray::{Array3, ArrayView2, ArrayView3};

use super::{AttentionMap, Batch, Dimensions, Memory, Network, Objective, Recorder, Workload};
use crate::Result;
use crate::device::{Device, Program, Session};
use crate::error::ensure;
use crate::kernel::{Choices, Precision};
use crate::nn::{OptimiserState, Weights};
use crate::ops::{Adam, Dropout, MISSING, Order};
use crate::plan::Plan;

/// The host encodes the next steps while the device runs this many.
const IN_FLIGHT: usize = 3;

/// The arithmetic of a job that takes an ordinary GPU about half a minute.
const WORTH_TUNING: u64 = 50_000_000_000_000;

/// Rows are passed to the device as f32, which counts no further.
const MOST_ROWS: usize = 1 << 24;

/// How a [`Learner`] computes.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// The loss, and how outputs become forecasts.
    pub objective: Objective,
    /// The form of the optimiser.
    pub adam: Adam,
    /// Each update first shrinks the weights by this share of its rate, as AdamW does.
    pub weight_decay: f64,
    /// How activations are stored. The CPU device always uses f32.
    pub precision: Precision,
    /// The most device memory to use. Without it, what the device has.
    pub memory: Option<u64>,
    /// The kernel variants.
    pub choices: Choices,
}

/// One update of the weights.
#[derive(Clone, Debug)]
pub struct Update {
    /// The windows.
    pub batch: Batch,
    /// Which update this is, counted from 1.
    pub number: u64,
    /// The learning rate.
    pub rate: f64,
    /// How much of its moving statistics batch norm keeps.
    pub decay: f64,
    /// Chooses what dropout drops.
    pub seed: u64,
}

/// How a step was fitted to the device.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// How it saves memory.
    pub memory: Memory,
    /// The device memory that it needs; on the CPU, an estimate.
    pub peak_bytes: u64,
    /// Its program.
    pub program: Program,
}

/// Trains and runs a network. The series stays on the device, and each batch is a few indices.
pub struct Learner {
    recorder: Recorder,
    session: Session,
    setup: Setup,
    /// For each row of the targets, how many are observed.
    observed: Vec<usize>,
    /// By whether it trains, and the size of its batch.
    fits: HashMap<(bool, usize), Fit>,
    preferred: Option<Memory>,
    encoding_time: Duration,
}

impl Learner {
    /// Puts `weights`, `inputs` of `(rows, nodes, channels)` and `targets` of `(rows, nodes)` on a device. A target that
    /// is NaN is not scored. Forecasting needs no targets: they may have any number of rows up to that of the inputs.
    pub fn new(
        device: &Device,
        network: Arc<dyn Network>,
        weights: &Weights,
        (inputs, targets): (ArrayView3<f32>, ArrayView2<f32>),
        mut setup: Setup,
    ) -> Result<Self> {
        let (Dimensions { nodes, channels, .. }, rows) = (network.dimensions(), inputs.dim().0);
        ensure!(
            inputs.dim() == (rows, nodes, channels),
            "the model reads {nodes} sensors of {channels} channels, not {:?}",
            inputs.dim()
        );
        ensure!((1..=MOST_ROWS).contains(&rows), "a series has 1 to {MOST_ROWS} steps on a device, not {rows}");
        ensure!(
            targets.nrows() <= rows && targets.ncols() == nodes,
            "targets of {:?} do not fit inputs of {:?}",
            targets.dim(),
            inputs.dim()
        );
        match device.limits() {
            Some(limits) => {
                ensure!(limits.half || setup.precision == Precision::F32, "{device} has no f16: use --precision f32")
            }
            None => setup.precision = Precision::F32,
        }

        let (recorder, mut session) =
            (Recorder::new(network, rows, setup.objective, setup.precision), Session::new(device));
        session.set_budget(setup.memory.or_else(|| device.free_bytes()));
        recorder.parameters.write(&mut session, weights)?;
        session.write(&recorder.inputs, inputs.as_standard_layout().as_slice().expect("the layout is standard"))?;
        let marked = targets.iter().map(|&target| if target.is_nan() { MISSING } else { target });
        session.write(
            &recorder.targets,
            &marked.chain(std::iter::repeat(MISSING)).take(rows * nodes).collect::<Vec<_>>(),
        )?;
        let observed = targets.outer_iter().map(|row| row.iter().filter(|target| !target.is_nan()).count()).collect();
        Ok(Self {
            recorder,
            session,
            setup,
            observed,
            fits: HashMap::new(),
            preferred: None,
            encoding_time: Duration::ZERO,
        })
    }

    /// Before training for so many `updates` on batches of `size`: checks a new adapter's kernels, and takes the fastest
    /// variants, which it times now if the job is long enough to gain. Returns them, for a later run to resume with.
    pub fn calibrate(&mut self, size: usize, updates: usize) -> Result<Choices> {
        let device = self.session.device().clone();
        let Some(limits) = device.limits() else { return Ok(Choices::default()) };
        let setup = Setup { memory: self.setup.memory.or_else(|| device.free_bytes()), ..self.setup.clone() };
        let workload = Workload { network: self.recorder.network.clone(), batch_size: size, trains: true, setup };
        let is_long = workload.plan(limits)?.1.flops().saturating_mul(updates as u64) > WORTH_TUNING;
        workload.check(&device)?;
        self.setup.choices = workload.choices(&device, is_long && !limits.software)?;
        Ok(self.setup.choices.clone())
    }

    /// Has updates that are prepared from now on save memory in this way, unless the device needs them to save more.
    /// The way decides the order of sums, so a run must keep to one if it is to be repeated bit for bit.
    pub fn prefer(&mut self, memory: Memory) {
        self.preferred = Some(memory);
    }

    /// Plans and compiles an update, or a forecast, on batches of `size`. Others do so when they first need to; call it
    /// to learn the memory needed, and for the largest step first, whose memory the others reuse.
    pub fn prepare(&mut self, trains: bool, size: usize) -> Result<Fit> {
        if let Some(fit) = self.fits.get(&(trains, size)) {
            return Ok(*fit);
        }
        let record = |memory| self.recorder.step(trains, size, memory);
        let mut compile = |memory| self.session.compile(record(memory), &self.setup.choices);
        let preferred = self.preferred.filter(|_| trains).map(|memory| match self.recorder.network.couples_samples() {
            true => Memory { micro_batch: size, ..memory },
            false => memory,
        });
        let (memory, program) = match preferred.map(|memory| (memory, compile(memory))) {
            None | Some((_, Err(crate::Error::TooLarge(_)))) => self.recorder.fit(size, trains, compile)?,
            Some((memory, program)) => (memory, program?),
        };
        let peak_bytes = match self.session.plan(program) {
            Some(plan) => plan.peak_bytes(),
            None => Plan::new(&record(memory), &self.session.device().target())?.peak_bytes(),
        };
        Ok(*self.fits.entry((trains, size)).or_insert(Fit { memory, peak_bytes, program }))
    }

    /// Makes each update, and tells `report` its loss and how many targets that is over. The device runs a few updates
    /// ahead of the reports, and all that are taken from `updates` are finished: to stop early, end the iterator.
    pub fn train(
        &mut self,
        updates: impl IntoIterator<Item = Update>,
        mut report: impl FnMut(f64, usize),
    ) -> Result<()> {
        let loss = self.setup.objective.loss;
        let jobs = updates.into_iter().map(|update| (update.batch.clone(), Some(update)));
        self.pipeline(jobs, |_, pieces: Vec<Vec<f32>>| {
            let sums: Vec<f64> = (0..4).map(|sum| pieces.iter().map(|piece| f64::from(piece[sum])).sum()).collect();
            report(loss.of(&sums), sums[3] as usize);
            Ok(())
        })
    }

    /// Forecasts each batch, and hands `receive` the results in order, as `(windows, horizon, nodes)` in the targets' units.
    pub fn forecast(
        &mut self,
        batches: impl IntoIterator<Item = Batch>,
        mut receive: impl FnMut(Array3<f32>) -> Result<()>,
    ) -> Result<()> {
        let (Dimensions { nodes, horizon, .. }, order) =
            (self.recorder.network.dimensions(), self.recorder.network.order());
        let Objective { scale, shift, .. } = self.setup.objective;
        self.pipeline(batches.into_iter().map(|batch| (batch, None)), |size, pieces| {
            let outputs = pieces.concat();
            receive(Array3::from_shape_fn((size, horizon, nodes), |(sample, step, node)| {
                let at = if order == Order::NodesFirst { node * horizon + step } else { step * nodes + node };
                (f64::from(outputs[sample * horizon * nodes + at]) * scale + shift) as f32
            }))
        })
    }

    /// The attention of each layer, for a batch of one window.
    pub fn attention(&mut self, batch: &Batch) -> Result<Vec<AttentionMap>> {
        ensure!(batch.size == 1, "attention is shown for one window at a time");
        let (tape, probes) = self.recorder.probing();
        if probes.tensors().next().is_none() {
            return Ok(Vec::new());
        }
        let program = self.session.compile(tape, &self.setup.choices)?;
        let inputs = self.recorder.feed(batch, Memory { micro_batch: 1, recomputes: false }, None)?;
        Ok(probes.maps(&self.session.run(program, &inputs)?))
    }

    /// The weights.
    pub fn weights(&mut self) -> Result<Weights> {
        self.recorder.parameters.read(&mut self.session)
    }

    /// Replaces the weights.
    pub fn set_weights(&mut self, weights: &Weights) -> Result<()> {
        self.recorder.parameters.write(&mut self.session, weights)
    }

    /// The gradients of the last update, in f16 times the loss scale.
    pub fn gradients(&mut self) -> Result<Weights> {
        self.recorder.parameters.read_gradients(&mut self.session)
    }

    /// The optimiser's state.
    pub fn optimiser(&mut self) -> Result<OptimiserState> {
        self.recorder.parameters.read_optimiser(&mut self.session)
    }

    /// Replaces the optimiser's state. Call it after [`set_weights`](Self::set_weights).
    pub fn set_optimiser(&mut self, state: &OptimiserState) -> Result<()> {
        self.recorder.parameters.write_optimiser(&mut self.session, state)
    }

    /// The session, for profiling a prepared step.
    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    /// How long the host has spent handing steps to the device.
    pub(super) fn encoding_time(&self) -> Duration {
        self.encoding_time
    }

    /// Keeps a few steps in flight, and hands the size and outputs of each to `finish`. None is left in flight.
    fn pipeline(
        &mut self,
        jobs: impl Iterator<Item = (Batch, Option<Update>)>,
        mut finish: impl FnMut(usize, Vec<Vec<f32>>) -> Result<()>,
    ) -> Result<()> {
        let (mut jobs, mut running) = (jobs.fuse(), VecDeque::new());
        // The CPU device has finished a step by the time that it is submitted.
        let depth = if self.session.device().adapter().is_some() { IN_FLIGHT } else { 1 };
        let mut advance = || -> Result<bool> {
            while running.len() < depth
                && let Some((batch, update)) = jobs.next()
            {
                self.submit(&batch, update.as_ref())?;
                running.push_back(batch.size);
            }
            let Some(size) = running.pop_front() else { return Ok(false) };
            finish(size, self.session.receive()?).map(|()| true)
        };
        let result = std::iter::repeat_with(&mut advance).find(|more| !matches!(more, Ok(true)));
        running.iter().for_each(|_| _ = self.session.receive::<f32>());
        result.transpose().map(drop)
    }

    fn submit(&mut self, batch: &Batch, update: Option<&Update>) -> Result<()> {
        let Fit { memory, program, .. } = self.prepare(update.is_some(), batch.size)?;
        let start = Instant::now();
        let numbers = update.map(|&Update { number, rate, decay, seed, .. }| {
            let observed = batch.target_rows.iter().filter_map(|&row| self.observed.get(row as usize)).sum();
            let weights = self.setup.objective.loss.weights(observed, self.setup.objective.unit);
            let (adam, kept) = (self.setup.adam.settings(rate, number), (-rate * self.setup.weight_decay).exp());
            [&weights[..], &adam, &[kept as f32], &Dropout::seed(seed), &[decay as f32]].concat()
        });
        self.session.submit(program, &self.recorder.feed(batch, memory, numbers)?)?;
        self.encoding_time += start.elapsed();
        Ok(())
    }
}
