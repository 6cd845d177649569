//! A network's step on made-up data: what is planned, profiled and tuned.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ndarray::{Array3, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

use super::{Batch, Dimensions, Learner, Memory, Network, Recorder, Setup, Update, WEEKDAYS};
use crate::check::{self, Attempt, Cache, Trace, Trial, median, samples};
use crate::data::CalendarStep;
use crate::device::Device;
use crate::kernel::{Choices, Limits, Precision};
use crate::plan::{Plan, Target};
use crate::{Error, Result};

/// No further variant is tried after this long.
const TUNING_PATIENCE: Duration = Duration::from_secs(3);

/// A larger step is not run on the CPU for comparison; the case table stands in for it.
const QUICK_ON_A_CPU: u64 = 150_000_000_000;

/// One step of a network. Its speed does not depend on the readings, so they are random.
#[derive(Clone)]
pub struct Workload {
    /// The network.
    pub network: Arc<dyn Network>,
    /// The windows in a batch.
    pub batch_size: usize,
    /// Whether the step is an update or a forecast.
    pub trains: bool,
    /// How it computes.
    pub setup: Setup,
}

/// How long a [`Workload`]'s step takes.
#[derive(Clone, Debug, Serialize)]
pub struct StepTimes {
    /// From nothing on the device to the end of the first step: uploads, planning and compiling included.
    pub first_step_ms: f64,
    /// The median time of a step, to its completion, in a run of steps.
    pub step_ms: f64,
    /// The part of a step in which the host encodes it. That overlaps the step before.
    pub host_ms: f64,
    /// The part of a step in which no kernel runs.
    pub idle_ms: f64,
    /// Each dispatch.
    #[serde(skip)]
    pub trace: Trace,
}

impl Workload {
    /// The step's plan within some limits, and how it saves memory to fit [`Setup::memory`]. It needs no device.
    pub fn plan(&self, limits: Limits) -> Result<(Memory, Plan)> {
        let recorder = Recorder::new(self.network.clone(), self.rows(), self.setup.objective, self.setup.precision);
        let target = Target { choices: self.setup.choices.clone(), ..Target::new(limits) };
        let plan = |memory| {
            Plan::new(&recorder.step(self.trains, self.batch_size, memory), &target)?.within(self.setup.memory)
        };
        recorder.fit(self.batch_size, self.trains, plan)
    }

    /// Times the step. Also returns the learner, whose [`prepare`](Learner::prepare) knows the plan.
    pub fn measure(&self, device: &Device) -> Result<(StepTimes, Learner)> {
        let ms_since = |start: Instant| start.elapsed().as_secs_f64() * 1e3;
        let start = Instant::now();
        let mut learner = self.learner(device)?;
        self.run(&mut learner, 1)?;
        let (first_step_ms, start) = (ms_since(start), Instant::now());
        self.run(&mut learner, 1)?;
        // Steps overlap as they do in training, so a short one is timed in a run of several.
        let steps = (100.0 / ms_since(start)).clamp(1.0, 20.0) as usize;
        let times = samples(5, || {
            let (start, encoding) = (Instant::now(), learner.encoding_time());
            self.run(&mut learner, steps)?;
            Ok([ms_since(start), (learner.encoding_time() - encoding).as_secs_f64() * 1e3].map(|ms| ms / steps as f64))
        })?;
        let [step_ms, host_ms] = [0, 1].map(|part| median(times.iter().map(|time| time[part])));
        let trace = self.trace(&mut learner)?;
        let idle_ms = if device.adapter().is_some() { (step_ms - trace.ms()).max(0.0) } else { 0.0 };
        Ok((StepTimes { first_step_ms, step_ms, host_ms, idle_ms, trace }, learner))
    }

    /// The variants that are fastest on a device, from the cache or, if `may_tune`, by timing them now.
    pub fn choices(&self, device: &Device, may_tune: bool) -> Result<Choices> {
        let Some(limits) = device.limits() else { return Ok(Choices::default()) };
        let cache = Cache::new("choices", device, &self.with(Choices::default()).plan(limits)?.1);
        if let Some(choices) = cache.read().or_else(|| (!may_tune).then(Choices::default)) {
            return Ok(choices);
        }
        let choices = check::tune(device, self.setup.precision, TUNING_PATIENCE, |choices| {
            let mut learner = self.with(choices.clone()).learner(device)?;
            Ok(Attempt { results: self.results(&mut learner)?, trace: self.trace(&mut learner)? })
        })?;
        cache.write(&choices);
        Ok(choices)
    }

    /// Fails, naming the kernels, if a step on this device disagrees with the CPU's. A pass is cached.
    pub fn check(&self, device: &Device) -> Result<()> {
        let Some(limits) = device.limits() else { return Ok(()) };
        // Row counts are uniforms, so a few windows run the same kernels as many.
        let few = Self { batch_size: self.batch_size.min(4), ..self.clone() };
        let plan = few.plan(limits)?.1;
        let cache = Cache::new("checked", device, &plan);
        if cache.read() == Some(true) {
            return Ok(());
        }
        // Loss scaling is for the GPU alone, so the comparison is in f32.
        let exact = Self { setup: Setup { precision: Precision::F32, ..few.setup.clone() }, ..few };
        let on = |device: &Device| exact.results(&mut exact.learner(device)?);
        let step_agrees = (plan.flops() < QUICK_ON_A_CPU)
            .then(|| Ok::<_, Error>(check::agrees(&on(device)?, &on(&Device::cpu())?, Precision::F32)));
        let step_agrees = step_agrees.transpose()?;
        let is_in_doubt = step_agrees != Some(true) || self.setup.precision == Precision::F16 && !limits.software;
        // The gradients show nothing of the update that follows them.
        let names = plan.dispatches.iter().map(|dispatch| &dispatch.name);
        let unproven: BTreeSet<&String> = names.filter(|name| is_in_doubt || name.starts_with("adam")).collect();
        let mut cases = check::cases::table();
        cases.retain(|case| case.kernels(device).iter().any(|name| unproven.contains(name)));
        let trial = Trial { precision: self.setup.precision, ..Trial::USUAL };
        let outcomes = check::verify_all(device, &cases, &[trial], || {});
        let failure = outcomes.iter().find(|outcome| outcome.failure.is_some()).map(ToString::to_string);
        let mismatch = (step_agrees == Some(false)).then(|| "a step's gradients differ from the CPU's".into());
        if let Some(failure) = failure.or(mismatch) {
            let remedy = "use another --device, and report the output of `greenwave verify`";
            return Err(Error::Device(format!("{device} computes wrong numbers: {failure}; {remedy}")));
        }
        cache.write(&true);
        Ok(())
    }

    fn with(&self, choices: Choices) -> Self {
        Self { setup: Setup { choices, ..self.setup.clone() }, ..self.clone() }
    }

    fn rows(&self) -> usize {
        let Dimensions { history, horizon, .. } = self.network.dimensions();
        self.batch_size + history + horizon
    }

    fn learner(&self, device: &Device) -> Result<Learner> {
        let (Dimensions { nodes, channels, .. }, mut random) = (self.network.dimensions(), Pcg64::seed_from_u64(0));
        let inputs = Array3::from_shape_simple_fn((self.rows(), nodes, channels), || random.random_range(-1.7..1.7));
        let targets = inputs
            .slice(s![.., .., 0])
            .mapv(|input: f32| (f64::from(input) * self.setup.objective.scale + self.setup.objective.shift) as f32);
        let mut weights = self.network.layout().initial(0);
        // Zeros and ones would hide a kernel's faults, and a forecast divides by the moving variances.
        for (name, tensor) in weights.iter_mut().filter(|(_, tensor)| tensor.iter().all(|x| Some(x) == tensor.first()))
        {
            let floor = f32::from(name.ends_with("moving_var"));
            tensor.mapv_inplace(|x| x.max(floor) + random.random_range(0.05..0.15));
        }
        Learner::new(device, self.network.clone(), &weights, (inputs.view(), targets.view()), self.setup.clone())
    }

    fn batch(&self) -> Batch {
        let Dimensions { history, horizon, steps_per_day, .. } = self.network.dimensions();
        let rows = |steps: std::ops::Range<usize>| {
            (0..self.batch_size).flat_map(move |window| steps.clone().map(move |step| (window + step) as u32))
        };
        let step = |row: u32| CalendarStep { weekday: row % WEEKDAYS as u32, step_of_day: row % steps_per_day as u32 };
        Batch {
            size: self.batch_size,
            history_rows: rows(0..history).collect(),
            target_rows: rows(history..history + horizon).collect(),
            calendar: rows(0..history + horizon).map(step).collect(),
        }
    }

    /// Runs some steps, and returns the last forecast if they are forecasts.
    fn run(&self, learner: &mut Learner, steps: usize) -> Result<Option<Array3<f32>>> {
        let (batches, mut last) = (std::iter::repeat_n(self.batch(), steps), None);
        if self.trains {
            learner
                .train(batches.map(|batch| Update { batch, number: 1, rate: 1e-5, decay: 0.9, seed: 0 }), |_, _| {})?;
        } else {
            learner.forecast(batches, |forecast| {
                last = Some(forecast);
                Ok(())
            })?;
        }
        Ok(last)
    }

    /// Runs a step, and returns its forecast or its gradients.
    fn results(&self, learner: &mut Learner) -> Result<Vec<Vec<f32>>> {
        let arrays = match self.run(learner, 1)? {
            Some(forecast) => vec![forecast.into_dyn()],
            None => learner.gradients()?.into_values().collect(),
        };
        Ok(arrays.into_iter().map(|array| array.into_raw_vec_and_offset().0).collect())
    }

    fn trace(&self, learner: &mut Learner) -> Result<Trace> {
        let program = learner.prepare(self.trains, self.batch_size)?.program;
        Trace::measure(learner.session(), program)
    }
}
