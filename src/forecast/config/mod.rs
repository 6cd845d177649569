//! Config files: TOML with the flags as keys, and the `.conf` files of ASTGCN's authors.

mod authors;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};

use super::{Layered, Model, Options, Recipe};
use crate::Result;
use crate::data::{Notes, Series};
use crate::error::{ensure, invalid};
use crate::files::{
    EdgeValues, GraphFile, GraphOptions, SeriesOptions, companion_graph, read_graph, read_series, read_text,
};

/// The files to read, and how. Each field is the flag and the config key of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct Sources {
    /// The readings: files or a folder, which are joined in time.
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[serde(deserialize_with = "one_or_more")]
    pub series: Vec<PathBuf>,
    /// The roads: an edge list, a matrix or coordinates.
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// GMAN's SE file, in place of the node vectors that are made from the graph.
    #[arg(long, value_name = "FILE")]
    pub node_vectors: Option<PathBuf>,
    /// What the numbers on the graph's edges are (default: distances if any is above 1).
    #[arg(long, value_name = "KIND", help_heading = "Reading files")]
    pub edge_values: Option<EdgeValues>,
    /// How to read the series.
    #[command(flatten)]
    #[serde(flatten)]
    pub reading: SeriesOptions,
}

impl Sources {
    /// Reads the series.
    pub fn read_series(&self, notes: &mut Notes) -> Result<Series> {
        read_series(&self.series, &self.reading, notes)
    }

    /// Reads the graph, or the one that comes with the series, for `sensors`; with none, for those that it names.
    pub fn read_graph(&self, sensors: &[String], notes: &mut Notes) -> Result<Option<GraphFile>> {
        let options = GraphOptions {
            edge_values: self.edge_values,
            ids: self.reading.ids.clone(),
            decimal: self.reading.decimal,
        };
        let path = self.graph.clone().or_else(|| companion_graph(self.series.first()?));
        path.map(|path| read_graph(&path, sensors, &options, notes)).transpose()
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.series
            .iter_mut()
            .chain([&mut self.graph, &mut self.node_vectors, &mut self.reading.ids].into_iter().flatten())
    }
}

/// All that the flags of `train` or a config file can say about a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct Config {
    /// The files.
    #[command(flatten)]
    #[serde(flatten)]
    pub sources: Sources,
    /// The model and its training.
    #[command(flatten)]
    #[serde(flatten)]
    pub options: Options,
    /// How many sensors the series must have.
    #[arg(skip)]
    pub sensors: Option<usize>,
}

impl Layered for Config {}

impl Layered for Sources {}

impl Layered for SeriesOptions {}

impl Config {
    /// Reads a config file. Paths in TOML start from its folder; those in a `.conf`, as there, from the present one.
    pub fn read(path: &Path, notes: &mut Notes) -> Result<Self> {
        read_text(path, |text| {
            let text = &text.replace("\r\n", "\n").replace('\r', "\n");
            let has_sections =
                text.lines().any(|line| ["[data]", "[training]"].contains(&line.trim().to_lowercase().as_str()));
            if has_sections && path.extension() != Some("toml".as_ref()) {
                return authors::parse(text, notes);
            }
            let mut config = Self::from_toml(text)?;
            config.sources.paths().for_each(|file| *file = path.with_file_name("").join(&file));
            Ok(config)
        })
    }

    /// Reads the series and the graph as the recipe wants them.
    pub fn read_sources(&self, notes: &mut Notes) -> Result<(Series, Option<GraphFile>)> {
        let (Options { recipe, model, points_per_hour, .. }, mut sources) = (&self.options, self.sources.clone());
        let is_matrix =
            sources.graph.as_ref().and_then(|path| path.extension()).is_some_and(|end| end == "npy" || end == "pkl");
        if *recipe == Some(Recipe::Authors) && *model != Some(Model::Gman) {
            // Their code takes a matrix as it is, and ignores the distances of an edge list.
            sources.edge_values.get_or_insert(if is_matrix { EdgeValues::Weight } else { EdgeValues::Ignore });
        }
        if let Some(steps @ 1..) = points_per_hour.filter(|steps| 3600_usize.is_multiple_of(*steps))
            && sources.series.iter().all(|path| path.extension().is_some_and(|end| end == "npz"))
        {
            sources.reading.interval.get_or_insert(crate::data::Interval::from_seconds(3600 / steps as i64)?);
        }
        let series = sources.read_series(notes)?;
        let expected = self.sensors.unwrap_or(series.sensors());
        ensure!(
            expected == series.sensors(),
            "the config is for {expected} sensors, but the series has {}",
            series.sensors()
        );
        let graph = sources.read_graph(series.ids(), notes)?;
        Ok((series, graph))
    }

    fn from_toml(text: &str) -> Result<Self> {
        let table: toml::Table = text.parse().map_err(|cause| invalid!("this is not TOML: {cause}"))?;
        let Ok(serde_json::Value::Object(known)) = serde_json::to_value(Self::default()) else {
            unreachable!("it is a struct")
        };
        let mut config = Self::default();
        // One key at a time, so that an error can name its key.
        for (key, value) in table {
            let name = key.to_lowercase().replace('-', "_");
            ensure!(
                known.contains_key(&name),
                "there is no key `{key}`; the keys are the flags in `greenwave train --help`"
            );
            let value = match value {
                toml::Value::Datetime(time) => time.to_string().into(),
                toml::Value::Float(number) if !number.is_finite() => return Err(invalid!("`{key}` must be finite")),
                value if ["missing", "channels", "value_columns"].contains(&name.as_str()) => words(value).into(),
                value if name == "target" => words(value).concat().into(),
                value => value,
            };
            let read = |value: toml::Value| Self::deserialize(toml::Table::from_iter([(name.clone(), value)]));
            // A name may be in capitals, and a number or a switch in quotes.
            let word = value.as_str().map(|word| word.trim().to_lowercase());
            let respelt = word.map(|word| word.parse().unwrap_or(toml::Value::String(word)));
            let one = read(value).or_else(|cause| respelt.and_then(|value| read(value).ok()).ok_or(cause));
            config = one.map_err(|cause| invalid!("`{key}`: {}", cause.message()))?.or(&config);
        }
        Ok(config)
    }
}

/// A value or a list of them as text, since a marker or a channel may be written as a number.
fn words(value: toml::Value) -> Vec<String> {
    match value {
        toml::Value::Array(values) => values.into_iter().flat_map(words).collect(),
        toml::Value::String(word) => vec![word],
        other => vec![other.to_string()],
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a list of paths")]
    enum Paths {
        One(PathBuf),
        More(Vec<PathBuf>),
    }

    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::More(paths) => paths,
    })
}
