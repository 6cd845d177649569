//! A model's scores beside the baselines', for people.

use greenwave::Result;
use greenwave::data::{Interval, Metrics, Scores};
use greenwave::forecast::{Blueprint, Evaluation, Intervals, Part};

use super::console::{counted, figure, print};
use super::table::Table;

pub fn print_scores(evaluation: &Evaluation, blueprint: &Blueprint) -> Result<()> {
    let Evaluation { part, windows, span, scores, coverage, baselines } = evaluation;
    let part = match part {
        Part::Test => "the test part",
        Part::Validation => "the validation part, as the split has no test part",
        Part::Training => "the training part, as the split has no other",
        Part::Unseen => "other readings",
    };
    let span = span.map(|(first, last)| format!(", {first} to {last}")).unwrap_or_default();
    print(format_args!("Scores on {part}: {}{span}\n", counted(*windows, "window")))?;
    if scores.observed == 0 {
        return print("Every reading there is missing, so there is nothing to score.");
    }

    let (model, mut table) = (blueprint.settings.architecture.model().to_string(), Table::new(1));
    table.row([
        "Ahead",
        &format!("{model} MAE"),
        "RMSE",
        "MAPE",
        "  Last value MAE",
        "RMSE",
        "  Seasonal mean MAE",
        "RMSE",
    ]);
    let mut row = |label: String, pick: &dyn Fn(&Scores) -> Metrics| {
        let [model, last, seasonal] = [scores, &baselines.last_value, &baselines.seasonal_mean].map(pick);
        let both = |metrics: Metrics| [figure(metrics.mae), figure(metrics.rmse)];
        table
            .row([&[label][..], &both(model), &[format!("{:.2}%", model.mape)], &both(last), &both(seasonal)].concat());
    };
    for step in 0..scores.per_step.len() {
        row(ahead(step + 1, blueprint.preparation.interval), &|scores| scores.per_step[step]);
    }
    row("All".into(), &|scores| scores.pooled);
    print(format_args!("{table}\n"))?;

    if let Some(coverage) = coverage {
        let (meant, real) = (100.0 * Intervals::COVERAGE, 100.0 * coverage);
        print(format_args!("The {meant:.0}% intervals hold {real:.1}% of the readings."))?;
    }
    let winners = evaluation.winning_baselines();
    if winners.is_empty() {
        return print(format_args!("{model} beats both baselines."));
    }
    winners
        .iter()
        .try_for_each(|(name, metrics)| print(format_args!("The {name} baseline beats {model} on {metrics}.")))
}

fn ahead(steps: usize, interval: Option<Interval>) -> String {
    let time = interval.and_then(|interval| Interval::from_seconds(steps as i64 * interval.seconds()).ok());
    time.map_or_else(|| counted(steps, "step"), |time| time.to_string())
}
