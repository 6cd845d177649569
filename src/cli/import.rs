//! `greenwave import`

use std::path::PathBuf;

use greenwave::Result;
use greenwave::data::Scaler;
use greenwave::files::read_checkpoint;
use greenwave::forecast::{Forecaster, Options, Recipe, RunWriter, Trainer};

use super::console::noting;
use super::flags::{ConfigFlags, DeviceFlags, origin, read_inputs};
use super::train::print_outcome;

const EXAMPLES: &str = "\
Examples:
  greenwave import epoch_79.params --series PEMS04.npz --graph distance.csv --config PEMS04_astgcn.conf --out runs/pems04
  greenwave import GMAN.pkl --series metr-la.h5 --mean 54.4039 --std 19.4956 --out runs/metr-la";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file written by torch.save: ASTGCN, MSTGCN, or GMAN's PyTorch port. No code in it is run.
    checkpoint: PathBuf,
    /// The run folder to make.
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// The mean that the inputs were scaled with, for each channel. GMAN needs it.
    #[arg(long, value_name = "X", requires = "std", value_delimiter = ',', allow_negative_numbers = true)]
    mean: Vec<f64>,
    /// The standard deviation that goes with --mean.
    #[arg(long, value_name = "X", requires = "mean", value_delimiter = ',')]
    std: Vec<f64>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(Args { checkpoint, out, mean, std, config, device }: Args) -> Result<()> {
    RunWriter::check_vacant(&out)?;
    let mut config = noting(|notes| config.resolve(notes))?;
    config.options = Options { recipe: config.options.recipe.or(Some(Recipe::Authors)), ..config.options };
    let (series, forecaster) = noting(|notes| -> Result<_> {
        let (tensors, (series, mut priors)) = (read_checkpoint(&checkpoint)?, read_inputs(&config, notes)?);
        priors.scaler = (!mean.is_empty()).then_some(Scaler { mean, std });
        Forecaster::import(&tensors, &series, priors, &config.options, notes).map(|forecaster| (series, forecaster))
    })?;
    let mut trainer = Trainer::new(forecaster.clone(), series.clone(), &device.open()?)?;
    let (first, outcome) = (trainer.checkpoint()?, trainer.conclude()?);
    let run = RunWriter::create(out, &forecaster, &series, &first, origin(&config.sources))?;
    match run.finish(&outcome) {
        Ok(()) => print_outcome(&run, &outcome),
        Err(error) => Err(run.discard(error)),
    }
}
