//! `greenwave report`

use std::path::PathBuf;

use greenwave::Result;
use greenwave::forecast::{Findings, Predictor, Run, RunWriter};

use super::console::{noting, print};
use super::flags::DeviceFlags;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  greenwave report runs/flow")]
pub struct Args {
    /// The run folder.
    run: PathBuf,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: Args) -> Result<()> {
    let (run, compute) = (RunWriter::lock(Run::open(args.run)?)?, args.device.open()?);
    let mut predictor = noting(|notes| Predictor::new(&run.scored_forecaster(notes)?, run.series()?, &compute, notes))?;
    run.write_report(&Findings::new(&mut predictor)?)?;
    print(run.report_path().display())
}
