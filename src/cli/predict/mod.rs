//! `greenwave predict`

mod rows;

use std::io::Write;
use std::path::{Path, PathBuf};

use greenwave::data::{Series, Time};
use greenwave::files::SeriesOptions;
use greenwave::forecast::{Predictor, Run, replace_file};
use greenwave::{Error, Result};

use super::console::{STDOUT, counted, noting, tell, to_stdout};
use super::flags::{DeviceFlags, read_for, sources_of};
use rows::{ForecastRows, write_attention};

const EXAMPLES: &str = "\
Examples:
  greenwave predict runs/flow --series today.csv
  greenwave predict runs/flow --series flow.csv --at \"2016-08-30 07:00\" --attention attention.csv
  greenwave predict runs/flow --series flow.csv --all --out backtest.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The run folder.
    run: PathBuf,
    /// The readings to forecast from: files or a folder, which are joined in time.
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    series: Vec<PathBuf>,
    /// The CSV file to write (default: standard output).
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Forecast the steps after this time, from the readings up to it.
    #[arg(long, value_name = "TIME", conflicts_with = "all")]
    at: Option<Time>,
    /// Forecast every window of the readings, beside the true values.
    #[arg(long)]
    all: bool,
    /// Also write the attention of each layer, by sensor and time, to this CSV file. With --all, the last window's.
    #[arg(long, value_name = "FILE")]
    attention: Option<PathBuf>,
    #[command(flatten)]
    reading: SeriesOptions,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: Args) -> Result<()> {
    let run = Run::open(&args.run)?;
    args.check_outputs(&run)?;
    let (forecaster, series) = noting(|notes| -> Result<_> {
        Ok((run.forecaster(notes)?, until(read_for(&run, &args.series, &args.reading, notes)?, args.at)?))
    })?;
    let compute = args.device.open()?;
    let (mut predictor, windows) = noting(|notes| -> Result<_> {
        let predictor = match args.all {
            true => Predictor::new(&forecaster, series, &compute, notes)?,
            false => Predictor::after(&forecaster, series, &compute, notes)?.0,
        };
        predictor.windows().map(|windows| (predictor, windows))
    })?;

    if let Some((path, &window)) = args.attention.as_ref().zip(windows.last()) {
        let maps = predictor.attention(window)?;
        if maps.is_empty() {
            return Err(Error::Invalid("MSTGCN has no attention; leave out --attention".into()));
        }
        replace_file(path, |file| write_attention(file, &maps, predictor.dataset(), window).map_err(Error::io(path)))?;
    }
    let (ids, name) = (&run.blueprint().preparation.ids, args.out.as_deref().unwrap_or(Path::new(STDOUT)));
    let write = |output: &mut dyn Write| {
        let mut rows = ForecastRows::new(output, ids, args.all).map_err(Error::io(name))?;
        predictor.for_each(&windows, |forecast| rows.write(&forecast).map_err(Error::io(name)))
    };
    let Some(path) = &args.out else { return to_stdout(write) };
    replace_file(path, write)?;
    let (windows, sensors) = (counted(windows.len(), "window"), counted(ids.len(), "sensor"));
    tell(format_args!("Wrote {windows} of {sensors} to {}.", path.display()));
    Ok(())
}

impl Args {
    fn check_outputs(&self, run: &Run) -> Result<()> {
        if self.out.is_some() && self.out == self.attention {
            return Err(Error::Invalid("--out and --attention name the same file; give each its own".into()));
        }
        let trained_on = sources_of(run);
        let inputs = [&self.series, &trained_on.series].into_iter().flatten();
        let inputs =
            inputs.chain([&self.reading.ids, &trained_on.graph, &trained_on.node_vectors].into_iter().flatten());
        let inputs: Vec<PathBuf> = inputs.filter_map(|path| path.canonicalize().ok()).collect();
        for path in self.out.iter().chain(&self.attention) {
            let Some(existing) = path.canonicalize().ok().filter(|existing| existing.is_file()) else { continue };
            if Run::keeps(&existing)
                || inputs.iter().any(|input| existing == *input || existing.parent() == Some(input))
            {
                let problem = "this is an input or part of a run, and is never overwritten; name another file".into();
                return Err(Error::File { path: path.clone(), problem });
            }
        }
        Ok(())
    }
}

/// The readings up to a time, so that nothing later can affect a forecast.
fn until(series: Series, time: Option<Time>) -> Result<Series> {
    let Some(time) = time else { return Ok(series) };
    let Some(timeline) = series.timeline() else {
        return Err(Error::Invalid("--at needs the times of the readings; give --start".into()));
    };
    let (first, last) = (timeline.times()[0], timeline.times()[series.steps() - 1]);
    if time.seconds_since(first) < 0 || time.seconds_since(last) >= timeline.interval().seconds() {
        return Err(Error::Invalid(format!(
            "--at {time} is outside the readings; choose a time from {first} to {last}"
        )));
    }
    series.slice(0..timeline.steps_until(time))
}
