//! `greenwave verify`.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};

use greenwave::check::{Outcome, Trial, cases, verify_all};
use greenwave::device::{Device, Selector};
use greenwave::kernel::Precision;
use greenwave::{Error, Result};
use indicatif::ProgressBar;
use serde_json::json;

use super::console::{print, print_json, tell};
use super::table::Table;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  greenwave verify\n  greenwave verify --device 1 --case attention --json")]
pub struct Args {
    /// What to check: gpu, cpu, or an index from `greenwave devices`.
    #[arg(long, default_value = "gpu")]
    device: Selector,
    /// Run only the cases whose name contains this.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    case: String,
    /// Print one JSON value.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (device, mut cases) = (Device::open(args.device)?, cases::table());
    cases.retain(|case| case.name.contains(&args.case));
    if cases.is_empty() {
        return Err(Error::Invalid(format!("no case's name contains `{}`; leave out --case", args.case)));
    }
    tell(format_args!("Device: {device}"));
    let trials = Trial::all(&device);
    let bar = ProgressBar::new((cases.len() * trials.len()) as u64);
    let outcomes = verify_all(&device, &cases, &trials, || bar.inc(1));
    bar.finish_and_clear();

    let failed = outcomes.iter().filter(|outcome| outcome.failure.is_some()).count();
    let passed = outcomes.len() - failed;
    if args.json {
        print_json(&json!({"adapter": device.to_string(), "passed": passed, "failed": failed, "cases": outcomes}))?;
    } else {
        print(format_args!(
            "{}\n\ngreenwave {} on {OS} {ARCH}\n{device}",
            worst_errors(&outcomes),
            env!("CARGO_PKG_VERSION")
        ))?;
        outcomes
            .iter()
            .filter(|outcome| outcome.failure.is_some())
            .try_for_each(|outcome| print(format_args!("FAILED {outcome}")))?;
        print(format_args!("{passed} passed, {failed} failed"))?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::Device(
            "some kernels compute wrong numbers here; use another --device, and report the output".into(),
        )),
    }
}

fn worst_errors(outcomes: &[Outcome]) -> Table {
    let mut worst: BTreeMap<&str, [Option<f64>; 2]> = BTreeMap::new();
    for Outcome { trial, kernels, .. } in outcomes {
        for (kernel, error) in kernels {
            let so_far = &mut worst.entry(kernel).or_default()[usize::from(trial.precision == Precision::F16)];
            *so_far = Some(so_far.unwrap_or(0.0).max(*error));
        }
    }
    let mut table = Table::new(1);
    table.row(["Worst relative error", "f32", "f16"]);
    for (kernel, errors) in worst {
        table.row(
            [kernel.to_owned()]
                .into_iter()
                .chain(errors.map(|error| error.map_or(String::new(), |error| format!("{error:.1e}")))),
        );
    }
    table
}
