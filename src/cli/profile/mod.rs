//! `greenwave profile`.

mod output;

use std::path::PathBuf;
use std::sync::Arc;

use greenwave::check::{Counts, Peaks, Trace, cases};
use greenwave::data::Graph;
use greenwave::data::limits::MAX_SENSORS;
use greenwave::files::{GraphOptions, read_graph};
use greenwave::forecast::{Compute, Model, replace_file};
use greenwave::kernel::{Choices, Limits};
use greenwave::models::{Astgcn, AstgcnSettings, Dimensions, Gman, GmanSettings, Network, Setup, Workload};
use greenwave::plan::Plan;
use greenwave::{Error, Result};
use serde_json::json;

use super::console::{noting, print, print_json};
use super::flags::DeviceFlags;
use output::{Profile, Row};

const EXAMPLES: &str = "\
Examples:
  greenwave profile --model astgcn --nodes 307
  greenwave profile --model gman --nodes 8600 --layers 3 --memory 24GB --plan-only
  greenwave profile --model gman --nodes 325 --precision f16 --trace step.json --html step.html
  greenwave profile --kernels";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The network.
    #[arg(long, default_value = "astgcn")]
    model: Model,
    /// The sensors of a random road-like graph.
    #[arg(long, value_name = "N", required_unless_present_any = ["graph", "kernels"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_SENSORS as i64))]
    nodes: Option<u32>,
    /// A graph to use instead.
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    /// Windows in a step.
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    batch_size: u16,
    /// Blocks in ASTGCN (default: 2), or on each side of GMAN (default: 1).
    #[arg(long, value_name = "N")]
    layers: Option<usize>,
    /// Profile a forecast, not an update.
    #[arg(long)]
    inference: bool,
    /// Only count, for a GPU with 1 GiB bindings. It needs no adapter.
    #[arg(long, conflicts_with_all = ["trace", "html", "tune"])]
    plan_only: bool,
    /// Whether to find the fastest kernel variants first, unless they are cached (default: on a hardware GPU).
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tune: Option<bool>,
    /// Time each kernel family alone, over a range of sizes.
    #[arg(long, conflicts_with_all = ["model", "nodes", "graph", "batch_size", "layers", "inference", "plan_only", "tune", "trace", "html"])]
    kernels: bool,
    /// Print one JSON value.
    #[arg(long)]
    json: bool,
    /// Write the dispatches to a file that ui.perfetto.dev opens.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a page with a roofline plot.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: Args) -> Result<()> {
    if args.kernels {
        return time_kernels(&args.device.open_adapter()?, args.json);
    }
    let is_graph = |path: &PathBuf| {
        path.canonicalize()
            .is_ok_and(|path| args.graph.iter().flat_map(|graph| graph.canonicalize()).any(|graph| graph == path))
    };
    if args.trace.iter().chain(&args.html).any(is_graph) {
        return Err(Error::Invalid("the output would overwrite the graph; choose another path".into()));
    }
    let setup = Setup {
        precision: args.device.precision.unwrap_or_default(),
        memory: args.device.memory.map(|size| size.0),
        ..Setup::default()
    };
    let mut workload =
        Workload { network: network(&args)?, batch_size: args.batch_size.into(), trains: !args.inference, setup };
    let title = format!(
        "{}, {} sensors, batch {}, {}",
        args.model,
        workload.network.dimensions().nodes,
        args.batch_size,
        if args.inference { "forecast" } else { "update" }
    );
    let profile = if args.plan_only {
        let (memory, plan) = workload.plan(Limits::HARDWARE)?;
        Profile::planned(title, "any GPU with 1 GiB bindings".into(), memory, Counts::from(&plan))
    } else {
        let device = if args.trace.is_some() || args.html.is_some() {
            args.device.open_adapter()?
        } else {
            args.device.open()?
        }
        .device;
        workload.setup.choices =
            workload.choices(&device, args.tune.unwrap_or(device.limits().is_some_and(|limits| !limits.software)))?;
        let (times, mut learner) = workload.measure(&device)?;
        let fit = learner.prepare(workload.trains, workload.batch_size)?;
        let counted = |plan: &Plan| Ok(Counts::from(plan));
        let counts = learner
            .session()
            .plan(fit.program)
            .map_or_else(|| counted(&workload.plan(device.target().limits)?.1), counted)?;
        drop(learner);
        Profile::planned(title, device.to_string(), fit.memory, counts).measured(times, Peaks::measure(&device)?)
    };
    for (path, text) in args
        .trace
        .iter()
        .map(|path| (path, Ok(profile.events())))
        .chain(args.html.iter().map(|path| (path, profile.page())))
    {
        replace_file(path, |file| file.write_all(text?.as_bytes()).map_err(Error::io(path)))?;
    }
    if args.json { print_json(&profile) } else { print(&profile) }
}

fn network(args: &Args) -> Result<Arc<dyn Network>> {
    let sensors: Vec<String> = (0..args.nodes.unwrap_or(0)).map(|sensor| sensor.to_string()).collect();
    let graph = match &args.graph {
        Some(path) => {
            let read = |sensors| noting(|notes| read_graph(path, sensors, &GraphOptions::default(), notes));
            // An edge list by index does not name the sensors that have no edge.
            read(&[]).and_then(|file| if file.graph.nodes() < sensors.len() { read(&sensors) } else { Ok(file) })?.graph
        }
        None => Graph::road_like(sensors.len(), 0),
    };
    if !sensors.is_empty() && graph.nodes() != sensors.len() {
        return Err(Error::Invalid(format!(
            "the graph has {} sensors, not {}; leave out --nodes",
            graph.nodes(),
            sensors.len()
        )));
    }
    let (dimensions, usual) = (Dimensions::usual(graph.nodes()), AstgcnSettings::default());
    if args.model == Model::Gman {
        let usual = GmanSettings::default();
        return Ok(Arc::new(Gman::new(
            &GmanSettings { layers: args.layers.unwrap_or(usual.layers), ..usual },
            dimensions,
        )?));
    }
    let settings =
        AstgcnSettings { attention: args.model == Model::Astgcn, blocks: args.layers.unwrap_or(usual.blocks), ..usual };
    Ok(Arc::new(Astgcn::new(&settings, dimensions, &graph.symmetrised())?))
}

fn time_kernels(Compute { device, precision, .. }: &Compute, as_json: bool) -> Result<()> {
    let (peaks, mut all) = (Peaks::measure(device)?, Vec::new());
    for case in cases::benchmarks(device.limits().is_some_and(|limits| limits.software)) {
        let rows = Row::all(&Trace::of_case(device, &case, *precision, &Choices::default())?, peaks);
        if !as_json {
            print(format_args!("{}\n", output::table(&case.name, &rows)))?;
        }
        for mut row in rows.iter().map(|row| json!(row)) {
            row["case"] = json!(case.name);
            all.push(row);
        }
    }
    match peaks {
        Some(peaks) if !as_json => print(output::peaks_line(peaks)),
        _ => print_json(&json!({"adapter": device.to_string(), "peaks": peaks, "kernels": all})),
    }
}
