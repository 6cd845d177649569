//! `greenwave inspect`

use greenwave::data::{GraphSummary, Interval, Notes, Parts, SeriesSummary, Zeros};
use greenwave::forecast::{Config, Needs};
use greenwave::{Error, Result};
use serde::Serialize;

use super::console::{bytes, counted, figure, noting, print, print_json};
use super::flags::ConfigFlags;
use super::table::Table;

const EXAMPLES: &str = "\
Examples:
  greenwave inspect --series flow.csv --graph roads.csv
  greenwave inspect --series metr-la.h5 --model gman --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON value.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFlags,
}

#[derive(Serialize)]
struct Inspection {
    #[serde(flatten)]
    series: Option<SeriesSummary>,
    edges: Option<usize>,
    graph: Option<GraphSummary>,
    training: Option<Training>,
    notes: Notes,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Training {
    Needs(Needs),
    Refused { refused: String },
}

pub fn run(Args { json, config }: Args) -> Result<()> {
    let inspection = noting(|notes| inspect(&config.resolve(notes)?, notes))?;
    if json {
        return print_json(&inspection);
    }
    let mut table = Table::new(2);
    inspection.series.iter().for_each(|series| describe_series(series, &mut table));
    inspection.graph.iter().for_each(|graph| describe_graph(graph, &mut table));
    inspection.training.iter().for_each(|training| describe_training(training, &mut table));
    print(table)
}

fn inspect(config: &Config, notes: &mut Notes) -> Result<Inspection> {
    let (series, file) = match (&config.sources.series[..], &config.sources.graph) {
        ([], None) => return Err(Error::Invalid("there is nothing to inspect; give --series, --graph or both".into())),
        ([], _) => (None, config.sources.read_graph(&[], notes)?),
        _ => config.read_sources(notes).map(|(series, file)| (Some(series), file))?,
    };
    let graph = file.as_ref().map(|file| GraphSummary::new(&file.graph, Some(file.pairs)));
    let summarise =
        |series| config.options.protocol(series).map(|protocol| SeriesSummary::new(series, &protocol, notes));
    let summary = series.as_ref().map(summarise).transpose()?;
    let training =
        series.map(|series| match Needs::new(&series, file.as_ref().map(|file| &file.graph), &config.options) {
            Ok(needs) => Training::Needs(needs),
            Err(error) => Training::Refused { refused: error.to_string() },
        });
    Ok(Inspection {
        series: summary,
        edges: graph.as_ref().map(|graph| graph.edges),
        graph,
        training,
        notes: notes.clone(),
    })
}

fn describe_series(series: &SeriesSummary, table: &mut Table) {
    let &SeriesSummary { steps, sensors, channels, missing, empty_steps, zero_readings, .. } = series;
    let names = if channels > 1 {
        format!(" ({}; the first is forecast)", series.channel_names.join(", "))
    } else {
        String::new()
    };
    let sizes = [counted(steps, "step"), counted(sensors, "sensor"), counted(channels, "channel")];
    table.row(["Series", &(sizes.join(", ") + &names)]);

    let span = series.start.zip(series.end).map_or("no times".into(), |(start, end)| format!("{start} to {end}"));
    let interval = series.interval_seconds.and_then(|seconds| Interval::from_seconds(seconds).ok());
    table.row(["Times", &interval.map_or(span.clone(), |interval| format!("{span}, every {interval}"))]);
    if let Some(closed) = &series.closed {
        let days = closed
            .weekdays
            .iter()
            .map(|&day| ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"][usize::from(day)].into());
        let hours =
            (!closed.steps_of_day.is_empty()).then(|| counted(closed.steps_of_day.len(), "step") + " of each day");
        table.row(["Closed", &hours.into_iter().chain(days).collect::<Vec<String>>().join(", ")]);
    }
    if let Some((least, most)) = series.min.zip(series.max) {
        table.row(["Readings", &format!("{} to {}", figure(least.into()), figure(most.into()))]);
    }
    let share = 100.0 * missing as f64 / (steps * sensors * channels) as f64;
    table.row([
        "Missing",
        &format!("{} ({share:.2}%), {}", counted(missing, "cell"), counted(empty_steps, "empty step")),
    ]);
    let meaning = if series.zeros == Zeros::Missing { "missing" } else { "real" };
    table.row(["Zeros", &format!("{}, taken as {meaning}", counted(zero_readings, "reading"))]);
    if !series.dead_sensors.is_empty() {
        let ids: Vec<_> = series.dead_sensors.iter().take(10).map(|id| id.escape_debug().to_string()).collect();
        table.row(["Dead", &format!("{}, such as {}", counted(series.dead_sensors.len(), "sensor"), ids.join(", "))]);
    }
}

fn describe_graph(graph: &GraphSummary, table: &mut Table) {
    let &GraphSummary { nodes, edges, kept_edges, symmetric, components, isolated, max_degree } = graph;
    let kept = if kept_edges < edges { format!(", of which {kept_edges} are kept") } else { String::new() };
    let edges = counted(edges, if symmetric { "two-way edge" } else { "directed edge" });
    table.row(["Graph", &format!("{}, {edges}{kept}", counted(nodes, "node"))]);
    let (parts, most) = (counted(components, "connected part"), counted(max_degree, "neighbour"));
    table.row(["", &format!("{parts}, {} without links, at most {most}", counted(isolated, "node"))]);
}

fn describe_training(training: &Training, table: &mut Table) {
    match training {
        Training::Refused { refused } => table.row(["Training", &format!("would be refused: {refused}")]),
        Training::Needs(Needs {
            model,
            parameters,
            windows: Parts { train, validation, test },
            batch_size,
            peak_bytes,
        }) => {
            let (parameters, memory) = (counted(*parameters, "parameter"), bytes(*peak_bytes));
            table.row([
                "Training",
                &format!("{model} has {parameters}, and needs about {memory} for batches of {batch_size}"),
            ]);
            table.row([
                "",
                &format!("{} to train, {validation} to validate, {test} to test", counted(*train, "window")),
            ]);
        }
    }
}
