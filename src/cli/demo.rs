//! `greenwave train --demo`: a simulated network, and a model small enough for any machine.

use std::fs::File;
use std::path::{Path, PathBuf};

use greenwave::data::{Graph, Series, simulate};
use greenwave::files::{write_edge_list, write_wide_csv};
use greenwave::forecast::{Model, Options};
use greenwave::{Error, Result};

use super::console::tell;

const SERIES: &str = "example-speeds.csv";
const GRAPH: &str = "example-roads.csv";

/// The readings and the roads. They are the same for any `--seed`.
pub fn network() -> (Series, Graph) {
    simulate(0)
}

/// The choices that the user's own override.
pub fn options(model: Option<Model>) -> Options {
    let shared = Options { horizon: Some(4), epochs: Some(10), ..Options::default() };
    match model {
        // GMAN tells steps apart only by the calendar, and twelve days cannot teach it which of many is the newest.
        Some(Model::Gman) => Options { heads: Some(4), history: Some(2), ..shared },
        _ => Options { graph_filters: Some(32), time_filters: Some(32), embeddings: Some(true), ..shared },
    }
}

/// Writes the readings and the roads into a run's folder, to show what a user's files should look like.
pub fn write_examples(folder: &Path) -> Result<()> {
    let (series, graph) = network();
    let write = |name: &str, fill: &dyn Fn(File) -> std::io::Result<()>| match File::create_new(folder.join(name)) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        file => file.and_then(fill).map_err(Error::io(folder.join(name))),
    };
    write(SERIES, &|file| write_wide_csv(&series, file))?;
    write(GRAPH, &|file| write_edge_list(&graph, series.ids(), file))?;
    tell(format_args!("The data is simulated. It is in {}, as {SERIES} and {GRAPH}.", folder.display()));
    Ok(())
}

/// The example readings, if a run has them.
pub fn example_series(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(SERIES)).filter(|path| path.exists())
}
