//! `greenwave evaluate`

use std::path::PathBuf;

use greenwave::Result;
use greenwave::data::Time;
use greenwave::files::SeriesOptions;
use greenwave::forecast::{Evaluation, Part, Predictor, Run};

use super::console::{figure, noting, print, print_json};
use super::flags::{DeviceFlags, read_for};
use super::scores::print_scores;

const EXAMPLES: &str = "\
Examples:
  greenwave evaluate runs/flow
  greenwave evaluate runs/flow --series september.csv --since 2016-09-15 --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The run folder.
    run: PathBuf,
    /// Score these readings instead of the test part, leaving out rows that the run trained on.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    series: Vec<PathBuf>,
    /// Score only forecasts from this time on, to see whether the model has drifted.
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Print one JSON value.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: SeriesOptions,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: Args) -> Result<()> {
    let run = Run::open(&args.run)?;
    let compute = args.device.open()?;
    let evaluation = noting(|notes| {
        if args.series.is_empty() {
            let mut predictor = Predictor::new(&run.scored_forecaster(notes)?, run.series()?, &compute, notes)?;
            return if args.since.is_none() {
                predictor.evaluate_test()
            } else {
                predictor.evaluate_unseen(args.since, notes)
            };
        }
        let (forecaster, series) = (run.forecaster(notes)?, read_for(&run, &args.series, &args.reading, notes)?);
        Predictor::new(&forecaster, series, &compute, notes)?.evaluate_unseen(args.since, notes)
    })?;
    if args.json {
        return print_json(&evaluation);
    }
    print_scores(&evaluation, run.blueprint())?;
    run.metrics().filter(|_| evaluation.part == Part::Unseen).map_or(Ok(()), |before| print_drift(&evaluation, &before))
}

/// The last value's error shows how much of a change is only easier or harder traffic.
fn print_drift(now: &Evaluation, before: &Evaluation) -> Result<()> {
    let [[model_now, last_now], [model_before, last_before]] =
        [now, before].map(|scored| [scored.scores.pooled.mae, scored.baselines.last_value.pooled.mae]);
    if model_before.min(last_before) <= 0.0 {
        return Ok(());
    }
    print(format_args!(
        "Since the run was scored, its MAE has gone from {} to {} ({:+.1}%), and the last value's by {:+.1}%.",
        figure(model_before),
        figure(model_now),
        100.0 * (model_now / model_before - 1.0),
        100.0 * (last_now / last_before - 1.0)
    ))
}
