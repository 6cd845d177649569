//! `greenwave train`

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use greenwave::data::{Notes, Series};
use greenwave::forecast::{Config, Forecaster, Layered, Outcome, Priors, Run, RunWriter, Sources, Trainer};
use greenwave::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::console::{bytes, counted, noting, print, tell, typed};
use super::demo;
use super::flags::{ConfigFlags, DeviceFlags, origin, read_inputs, sources_of};
use super::progress::Meter;
use super::scores::print_scores;

const EXAMPLES: &str = "\
Examples:
  greenwave train --demo
  greenwave train --series PEMS08.npz --graph PEMS08.csv --start \"2016-07-01 00:00\" --recipe best --out runs/pems08
  greenwave train --series metr-la.h5 --graph adj_mx.pkl --model gman --out runs/metr-la
  greenwave train --resume --out runs/metr-la
  greenwave train --series all-months --from runs/flow --refit --out runs/flow-2";

/// The shells' exit status for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Train a small model on a simulated road network.
    #[arg(long, conflicts_with_all = ["series", "graph"])]
    demo: bool,
    /// The run folder to make (default: a new one under runs/).
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Go on with the run in --out, under its stored settings.
    #[arg(long, requires = "out", conflicts_with = "from")]
    resume: bool,
    /// Start from the weights and settings of an earlier run, matching sensors by id.
    #[arg(long, value_name = "RUN")]
    from: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(Args { demo, out, resume, from, config, device }: Args) -> Result<()> {
    let config = noting(|notes| config.resolve(notes))?;
    let can_start = demo || !config.sources.series.is_empty();
    if let Some(folder) = out.as_ref().filter(|folder| resume && (Run::exists(folder) || !can_start)) {
        return go_on(RunWriter::lock(Run::open(folder)?)?, &config, &device);
    }
    if !can_start {
        return Err(Error::Invalid("there is nothing to train on; give --series FILE, or try --demo".into()));
    }
    out.iter().try_for_each(|folder| RunWriter::check_vacant(folder))?;

    let (series, forecaster) = noting(|notes| plan(&config, demo, from.as_deref(), notes))?;
    let model = forecaster.blueprint.settings.architecture.model().to_string().to_lowercase();
    let folder = out.unwrap_or_else(|| vacant_folder(if demo { "demo" } else { &model }));
    let mut trainer = Trainer::new(forecaster.clone(), series.clone(), &device.open()?)?;
    let run = RunWriter::create(folder, &forecaster, &series, &trainer.checkpoint()?, origin(&config.sources))?;
    drop((series, forecaster));
    let examples = if demo { demo::write_examples(run.folder()) } else { Ok(()) };
    match examples.and_then(|()| train(&run, trainer)) {
        Ok(outcome) => print_outcome(&run, &outcome),
        // A run that holds no work would only stand in the way of the next try.
        Err(error) if run.checkpoint().is_ok_and(|saved| saved.progress.updates == 0) => Err(run.discard(error)),
        Err(error) => Err(error),
    }
}

/// Prints the scores, and what to do next.
pub fn print_outcome(run: &Run, outcome: &Outcome) -> Result<()> {
    print_scores(&outcome.findings.evaluation, run.blueprint())?;
    if outcome.before_refit.is_some() {
        print("The scores are from before the refit.")?;
    }
    let Sources { mut series, reading, .. } = sources_of(run);
    series.extend(demo::example_series(run.folder()).filter(|_| series.is_empty()));
    let series: Vec<String> = series.iter().map(|path| typed(path)).collect();
    let start = reading.start.map(|start| format!(" --start {start}")).unwrap_or_default();
    print(format_args!("\nReport: {}", run.report_path().display()))?;
    print(format_args!("Next:   greenwave predict {} --series {}{start}", typed(run.folder()), series.join(" ")))
}

fn plan(config: &Config, is_demo: bool, from: Option<&Path>, notes: &mut Notes) -> Result<(Series, Forecaster)> {
    let earlier = from.map(|folder| Run::open(folder)?.forecaster(notes)).transpose()?;
    let mut config = config.clone();
    if let Some(earlier) = &earlier {
        // The recipe decides how the graph is read.
        config.options = config.options.after(&earlier.blueprint.options);
    } else if is_demo {
        config.options = config.options.or(&demo::options(config.options.model));
    }
    config.options.check()?;
    let (series, priors) = if is_demo {
        let (series, graph) = demo::network();
        (series, Priors { graph: Some(graph), ..Priors::default() })
    } else {
        read_inputs(&config, notes)?
    };
    let forecaster = Forecaster::untrained(&series, Priors { earlier, ..priors }, &config.options, notes)?;
    Ok((series, forecaster))
}

fn vacant_folder(name: &str) -> PathBuf {
    let names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    names.map(|name| Path::new("runs").join(name)).find(|folder| !folder.exists()).expect("the numbers do not end")
}

fn go_on(run: RunWriter, config: &Config, device: &DeviceFlags) -> Result<()> {
    let mut changed = config.options.flags_unlike(&run.blueprint().options);
    if run.is_finished() && changed.is_empty() {
        noting(|notes| run.forecaster(notes))?;
        return print(format_args!("The run in {} is finished already.", run.folder().display()));
    }
    let (progress, compute) = (run.checkpoint()?.progress, device.open()?);
    if compute.device.adapter().is_some() && device.precision.is_some_and(|given| given != progress.precision) {
        changed.push("--precision".into());
    }
    if !changed.is_empty() {
        let changed = changed.join(" and ");
        return Err(Error::Invalid(format!(
            "--resume keeps the run's settings; leave out {changed}, or start a new run from this one with --from"
        )));
    }
    if !config.sources.series.is_empty() {
        tell("note: The run holds its own copy of the readings, so the files are not read again.");
    }
    if let Some(before) = progress.device.filter(|before| *before != compute.device.to_string()) {
        tell(format_args!("note: The run was on {before}, so rounding may differ from an unbroken run's."));
    }
    tell(format_args!("Resuming after {}.", counted(progress.updates as usize, "update")));
    print_outcome(&run, &train(&run, run.trainer(&compute)?)?)
}

fn train(run: &RunWriter, mut trainer: Trainer) -> Result<Outcome> {
    let stop = stop_on_signals()?;
    let (blueprint, peak_bytes) = (run.blueprint(), trainer.prepare()?.peak_bytes);
    let windows = trainer.parts().map(Vec::len);
    tell(format_args!(
        "{} with {} for {}; an update needs {}",
        blueprint.settings.architecture.model(),
        counted(blueprint.network()?.layout().trained_count(), "parameter"),
        counted(blueprint.preparation.ids.len(), "sensor"),
        bytes(peak_bytes)
    ));
    tell(format_args!(
        "Windows: {} to train, {} to validate, {} to test",
        windows.train, windows.validation, windows.test
    ));

    let meter = RefCell::new(Meter::new());
    let go_on = |step| {
        meter.borrow_mut().step(step);
        !stop.load(Ordering::Relaxed)
    };
    run.train(&mut trainer, go_on, |epoch| meter.borrow_mut().epoch(epoch))?;
    drop(meter);
    // All is saved, so from here on a signal may end the process at once.
    if stop.swap(true, Ordering::Relaxed) {
        tell(format_args!("Stopped and saved. To go on: greenwave train --resume --out {}", typed(run.folder())));
        std::process::exit(INTERRUPTED);
    }

    let learned = trainer.progress().epochs.iter().filter(|epoch| !epoch.refit).count();
    if let Some(best) = trainer.progress().best().filter(|best| best.number < learned) {
        let early = if learned < blueprint.settings.epochs { "Stopped early. " } else { "" };
        tell(format_args!("{early}The weights of epoch {} are kept.", best.number));
    }
    let outcome = trainer.conclude()?;
    run.finish(&outcome).map(|()| outcome)
}

/// A flag that the first Ctrl-C or termination request sets. While it is set, another ends the process.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED, stop.clone())
            .and_then(|_| signal_hook::flag::register(signal, stop.clone()))
            .map_err(Error::io("the handler of Ctrl-C"))?;
    }
    Ok(stop)
}
