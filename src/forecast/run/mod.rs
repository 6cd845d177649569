//! The run folder. `docs/guide.md` describes its files.

mod atomic;
mod sealed;
mod writer;

pub use atomic::replace_file;
pub use writer::RunWriter;

use std::path::{Path, PathBuf};

use ndarray::Ix3;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Blueprint, Checkpoint, Evaluation, Forecaster, Intervals, Progress};
use crate::data::{Interval, Notes, Series, Time, Timeline};
use crate::nn::{OptimiserState, Weights};
use crate::{Error, Result};
use sealed::{Sealed, damaged};

const MANIFEST: &str = "run.json";
const READINGS: &str = "readings.safetensors";
const SEASONAL_MEAN: &str = "seasonal-mean.json";
const CHECKPOINT: &str = "checkpoint.safetensors";
const WEIGHTS: &str = "weights.safetensors";
const BEFORE_REFIT: &str = "before-refit.safetensors";
const HISTORY: &str = "history.csv";
const METRICS: &str = "metrics.json";
const REPORT: &str = "report.html";
const LOCK: &str = "run.lock";
const FILES: [&str; 9] =
    [READINGS, SEASONAL_MEAN, CHECKPOINT, MANIFEST, WEIGHTS, BEFORE_REFIT, HISTORY, METRICS, REPORT];

/// The prefixes of a checkpoint's tensors.
const LATEST: &str = "latest/";
const BEST: &str = "best/";
const MOMENTS: [&str; 2] = ["first_moment/", "second_moment/"];

/// A folder that holds a model and its training. Reading takes no lock, so a run can be used while it trains.
#[derive(Clone, Debug)]
pub struct Run {
    folder: PathBuf,
    /// A checksum of the blueprint, which every file repeats.
    id: u32,
    manifest: Manifest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    origin: serde_json::Value,
    #[serde(flatten)]
    blueprint: Blueprint,
}

#[derive(Serialize, Deserialize)]
struct ReadingsHeader {
    ids: Vec<String>,
    channel_names: Vec<String>,
    interval: Option<Interval>,
    timeline: Option<Timeline>,
}

#[derive(Serialize, Deserialize)]
struct CheckpointHeader {
    progress: Progress,
    loss_scaling: Option<[f32; 3]>,
}

#[derive(Serialize, Deserialize)]
struct WeightsHeader {
    intervals: Option<Intervals>,
    refitted: bool,
    refitted_until: Option<Time>,
}

impl Run {
    /// Opens a run, finished or not.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder: PathBuf = folder.into();
        if !Self::exists(&folder) && !folder.join(WEIGHTS).exists() {
            let problem = "there is no run here; name the folder that `train` or `import` was given as --out".into();
            return Err(Error::File { path: folder, problem });
        }
        let Sealed { run: id, content: manifest } = sealed::read_json(&folder.join(MANIFEST))?;
        Ok(Self { folder, id, manifest })
    }

    /// Whether a run has been started in `folder`.
    pub fn exists(folder: &Path) -> bool {
        folder.join(MANIFEST).exists()
    }

    /// Whether `file` is one that a run keeps, this one or another.
    pub fn keeps(file: &Path) -> bool {
        let is_named_so = FILES.iter().chain([&LOCK]).any(|name| file.file_name() == Some(name.as_ref()));
        is_named_so && file.parent().is_some_and(Self::exists)
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The page that shows the run, once it is finished.
    pub fn report_path(&self) -> PathBuf {
        self.folder.join(REPORT)
    }

    /// All that was decided before training.
    pub fn blueprint(&self) -> &Blueprint {
        &self.manifest.blueprint
    }

    /// What its maker [recorded](RunWriter::create) about where the readings came from.
    pub fn origin(&self) -> &serde_json::Value {
        &self.manifest.origin
    }

    /// Whether it has its final weights.
    pub fn is_finished(&self) -> bool {
        self.folder.join(WEIGHTS).exists()
    }

    /// The model to forecast with. An unfinished run gives its best weights so far, and says so.
    pub fn forecaster(&self, notes: &mut Notes) -> Result<Forecaster> {
        if self.is_finished() {
            return Ok(self.finished(WEIGHTS)?.0);
        }
        let resume = format!("`greenwave train --resume --out {}`", self.folder.display());
        let checkpoint = self.folder.join(CHECKPOINT).exists().then(|| self.checkpoint()).transpose()?;
        let problem = match checkpoint {
            Some(Checkpoint { progress, .. }) if progress.is_finished(&self.blueprint().settings) => {
                format!("the file is missing; {resume} writes it")
            }
            Some(Checkpoint { best: Some(best), .. }) => {
                notes.push(format!("The run is unfinished, so this uses its best weights so far. {resume} goes on."));
                return self.with_weights(best);
            }
            Some(_) => format!("the run has not finished an epoch; {resume} goes on"),
            None => return Err(damaged(&self.folder.join(WEIGHTS), "the file is missing")),
        };
        Err(Error::File { path: self.folder.join(WEIGHTS), problem })
    }

    /// The model that the test part can judge: as [`forecaster`](Self::forecaster), but from before any refit.
    pub fn scored_forecaster(&self, notes: &mut Notes) -> Result<Forecaster> {
        if !self.is_finished() {
            return self.forecaster(notes);
        }
        let (forecaster, refitted) = self.finished(WEIGHTS)?;
        if refitted {
            notes.push("The refit trained on the test part, so these are the scores of the weights before it.".into());
            return Ok(self.finished(BEFORE_REFIT)?.0);
        }
        Ok(forecaster)
    }

    /// The series that it was made for, as it was read.
    pub fn series(&self) -> Result<Series> {
        let (ReadingsHeader { ids, channel_names, interval, timeline }, mut tensors) = self.tensors(READINGS)?;
        let values = tensors.pop_first().and_then(|(_, values)| values.into_dimensionality::<Ix3>().ok());
        let values = values.ok_or_else(|| damaged(&self.folder.join(READINGS), "it holds no readings"))?;
        let series = Series::new(values)?.with_ids(ids)?.with_channel_names(channel_names)?;
        match (timeline, interval) {
            (Some(timeline), _) => series.with_timeline(timeline),
            (None, Some(interval)) => Ok(series.with_interval(interval)),
            (None, None) => Ok(series),
        }
    }

    /// The latest checkpoint.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let (CheckpointHeader { progress, loss_scaling }, tensors) = self.tensors(CHECKPOINT)?;
        let under = |prefix: &str| -> Weights {
            tensors
                .iter()
                .filter_map(|(name, array)| Some((name.strip_prefix(prefix)?.into(), array.clone())))
                .collect()
        };
        Ok(Checkpoint {
            weights: under(LATEST),
            best: Some(under(BEST)).filter(|best| !best.is_empty()),
            optimiser: loss_scaling.map(|scaling| OptimiserState { moments: MOMENTS.map(under), scaling }),
            progress,
        })
    }

    /// The scores that it finished with, unless they have been removed or changed beyond reading.
    pub fn metrics(&self) -> Option<Evaluation> {
        serde_json::from_slice(&std::fs::read(self.folder.join(METRICS)).ok()?).ok()
    }

    /// The model in a file of weights, and whether they were refitted.
    fn finished(&self, name: &str) -> Result<(Forecaster, bool)> {
        let (WeightsHeader { intervals, refitted, refitted_until }, weights) = self.tensors(name)?;
        Ok((Forecaster { intervals, refitted_until, ..self.with_weights(weights)? }, refitted))
    }

    fn with_weights(&self, weights: Weights) -> Result<Forecaster> {
        let seasonal_mean = self.own(SEASONAL_MEAN, sealed::read_json)?;
        Ok(Forecaster {
            blueprint: self.blueprint().clone(),
            weights,
            intervals: None,
            seasonal_mean,
            refitted_until: None,
        })
    }

    fn tensors<T: DeserializeOwned>(&self, name: &str) -> Result<(T, Weights)> {
        self.own(name, sealed::read_tensors)
    }

    fn own<T>(&self, name: &str, read: impl FnOnce(&Path) -> Result<Sealed<T>>) -> Result<T> {
        let path = self.folder.join(name);
        let Sealed { run, content } = read(&path)?;
        if run == self.id { Ok(content) } else { Err(damaged(&path, "the file belongs to another run")) }
    }
}
