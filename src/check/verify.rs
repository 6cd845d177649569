//! Kernels against the CPU reference in f64, and the reference's gradients against finite differences.

use std::collections::BTreeSet;
use std::fmt;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde::Serialize;

use super::Case;
use crate::Result;
use crate::device::{Adapter, Device};
use crate::kernel::{Choices, Precision, Variant};
use crate::plan::{Target, launches_behind};

pub(super) const NO_INPUTS: &[&[f32]] = &[];

/// The cases' inputs are of about 1. A result whose true values are all far smaller is compared absolutely.
const SMALLEST_SCALE: f64 = 0.05;

/// One way to run a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Trial {
    /// The variant of every kernel. Without one, the untuned choice.
    pub variant: Option<Variant>,
    /// How activations are stored.
    pub precision: Precision,
    /// Whether gradients are added to earlier ones.
    pub accumulates: bool,
}

impl Trial {
    /// The untuned variants in f32.
    pub const USUAL: Self = Self { variant: None, precision: Precision::F32, accumulates: false };

    /// Each variant that a device can use, and half precision if it has that.
    pub fn all(device: &Device) -> Vec<Self> {
        let Some(limits) = device.limits() else { return vec![Self::USUAL] };
        let trial = |variant: Variant| {
            let precision = if variant == Variant::Cooperative { Precision::F16 } else { Precision::F32 };
            let trial = Self { variant: Some(variant), precision, accumulates: variant == Variant::Plain };
            (variant.is_eligible(&limits, precision) && (limits.half || precision == Precision::F32)).then_some(trial)
        };
        let half = limits.half.then_some(Self { precision: Precision::F16, ..Self::USUAL });
        Variant::ALL.into_iter().filter_map(trial).chain(half).collect()
    }

    fn tolerance(self) -> f64 {
        if self.precision == Precision::F16 { 1e-2 } else { 1e-4 }
    }
}

/// How one trial of a case went.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The case's name.
    pub case: String,
    /// How it was run.
    #[serde(flatten)]
    pub trial: Trial,
    /// The worst [`relative_error`] of any result.
    pub error: f64,
    /// Each kernel, with the worst error of the results that depend on it.
    pub kernels: Vec<(String, f64)>,
    /// If it failed, how, and in which kernels.
    pub failure: Option<String>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let variant = self.trial.variant.map_or("untuned".into(), |variant| format!("{variant:?}"));
        let how = format!("{variant}, {:?}", self.trial.precision).to_lowercase();
        write!(formatter, "{} ({how}): {}", self.case, self.failure.as_deref().unwrap_or("passed"))
    }
}

/// `max|got - want| / max|want|`, with at least `smallest_scale` below the line. It is infinite if a number is NaN.
pub fn relative_error(got: &[f64], want: &[f64], smallest_scale: f64) -> f64 {
    let largest = |numbers: &mut dyn Iterator<Item = f64>| {
        numbers.map(|number| if number.is_nan() { f64::INFINITY } else { number.abs() }).fold(0.0, f64::max)
    };
    let error = largest(&mut got.iter().zip(want).map(|(got, want)| got - want))
        / largest(&mut want.iter().copied()).max(smallest_scale);
    if error.is_nan() || got.len() != want.len() { f64::INFINITY } else { error }
}

/// Runs a case on a device, between guard values, and compares its results and gradients with the CPU's in f64.
pub fn verify(device: &Device, case: &Case, trial: Trial) -> Outcome {
    let choices = Choices { everywhere: trial.variant, ..Choices::default() };
    let run = |device: &Device| {
        let (mut session, program) = case.draw(trial.precision, trial.accumulates).compile(device, &choices)?;
        session.run::<f64>(program, NO_INPUTS)
    };
    let draw = case.draw(trial.precision, trial.accumulates);
    let behind = launches_behind(&draw.tape, &Target { choices: choices.clone(), ..device.target() });
    let results = run(&Device::oracle()).and_then(|want| Ok((run(&device.guarded())?, want)));
    let errors: Vec<f64> = match &results {
        Ok((got, want)) => got.iter().zip(want).map(|(got, want)| relative_error(got, want, SMALLEST_SCALE)).collect(),
        Err(_) => vec![f64::INFINITY; behind.len()],
    };

    let errors_of = |kernel: &String| -> Vec<f64> {
        behind.iter().zip(&errors).filter(|(names, _)| names.contains(kernel)).map(|(_, &error)| error).collect()
    };
    let kernels: BTreeSet<&String> = behind.iter().flatten().collect();
    let failed: Vec<&str> = draw
        .outputs
        .iter()
        .zip(&errors)
        .filter(|&(_, &error)| error > trial.tolerance())
        .map(|(name, _)| name.as_str())
        .collect();
    let error = errors.iter().copied().fold(0.0, f64::max);
    let failure = (!failed.is_empty()).then(|| {
        // A kernel on which every failed result depends is a suspect; if there is none, any that one depends on.
        let failures =
            |kernel: &&String| errors_of(kernel).into_iter().filter(|&error| error > trial.tolerance()).count();
        let most = kernels.iter().filter(|name| **name != "transfer").map(failures).max().unwrap_or(0);
        let suspects: Vec<&str> =
            kernels.iter().filter(|kernel| failures(kernel) >= most.max(1)).map(|name| name.as_str()).collect();
        let what = results
            .err()
            .map_or_else(|| format!("{}: off by {error:.1e}", failed.join(", ")), |error| error.to_string());
        format!("{what} (kernels: {})", suspects.join(", "))
    });
    let kernels =
        kernels.iter().map(|&kernel| (kernel.clone(), errors_of(kernel).into_iter().fold(0.0, f64::max))).collect();
    Outcome { case: case.name.clone(), trial, error, kernels, failure }
}

/// Runs every trial of every case, and calls `progress` after each.
pub fn verify_all(device: &Device, cases: &[Case], trials: &[Trial], progress: impl Fn() + Sync) -> Vec<Outcome> {
    let pairs: Vec<_> = cases.iter().flat_map(|case| trials.iter().map(move |&trial| (case, trial))).collect();
    // Most of the time goes to compiling shaders.
    let shortest_task = if device.adapter().is_none_or(Adapter::takes_threads) { 1 } else { usize::MAX };
    let outcomes = pairs.into_par_iter().with_min_len(shortest_task).map(|(case, trial)| verify(device, case, trial));
    outcomes.inspect(|_| progress()).collect()
}

/// How far the CPU reference's gradient of each input is from a central difference along a random direction, at worst.
pub fn gradient_error(case: &Case) -> Result<f64> {
    const STEP: f64 = 1e-8;
    let mut draw = case.draw(Precision::F32, false);
    let (mut session, program) = draw.compile(&Device::oracle(), &Choices::default())?;
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(left, right)| left * right).sum::<f64>();
    let (gradients, mut random) =
        (session.run::<f64>(program, NO_INPUTS)?.split_off(draw.seeds.len()), Pcg64::seed_from_u64(1));
    let mut worst: f64 = 0.0;
    for (&(_, index, _), gradient) in draw.inputs.iter().zip(&gradients) {
        let direction: Vec<f64> = gradient.iter().map(|_| random.random_range(-1.0..1.0)).collect();
        let mut results_at = |step: f64| {
            draw.numbers.iter().try_for_each(|(variable, numbers)| session.write(variable, numbers))?;
            let (variable, numbers) = &draw.numbers[index];
            session.write(
                variable,
                &numbers.iter().zip(&direction).map(|(number, along)| number + step * along).collect::<Vec<_>>(),
            )?;
            session.run::<f64>(program, NO_INPUTS)
        };
        let (ahead, behind) = (results_at(STEP)?, results_at(-STEP)?);
        let change = |(result, seed): (usize, &Option<usize>)| {
            let changes: Vec<f64> =
                ahead[result].iter().zip(&behind[result]).map(|(ahead, behind)| ahead - behind).collect();
            seed.map_or(0.0, |seed| dot(&changes, &draw.numbers[seed].1))
        };
        let slope = draw.seeds.iter().enumerate().map(change).sum::<f64>() / (2.0 * STEP);
        worst = worst.max(relative_error(&[dot(gradient, &direction)], &[slope], 1.0));
    }
    Ok(worst)
}
