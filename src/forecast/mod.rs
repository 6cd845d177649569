//! From readings to forecasts: training, scoring, predicting, and the folder that keeps a run.
//!
//! ```
//! use greenwave::data::{Graph, Series};
//! use greenwave::device::{Device, Selector};
//! use greenwave::forecast::{Forecaster, Options};
//!
//! let speeds = ndarray::Array2::from_shape_fn((200, 3), |(step, sensor)| 60.0 + ((step + sensor) as f32).sin());
//! let roads = ndarray::array![[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 0.0]];
//! let (series, graph) = (Series::from_table(speeds)?, Graph::from_dense(roads.view())?);
//! let (compute, mut notes) = (Device::open(Selector::Auto)?.into(), Vec::new());
//! let options = Options { epochs: Some(2), horizon: Some(6), ..Options::default() };
//!
//! let forecaster = Forecaster::train(&series, Some(graph), &options, &compute, &mut notes)?;
//! let forecast = forecaster.predict(&series, &compute, &mut notes)?;
//! assert_eq!(forecast.values.dim(), (6, 3));
//! # Ok::<(), greenwave::Error>(())
//! ```
//!
//! In finer steps, [`Forecaster::untrained`] decides everything, a [`Trainer`] learns an epoch at a time, and a
//! [`Predictor`] forecasts and scores any windows of a series. None of them touches a file: a [`RunWriter`] stores what
//! they make, and a [`Run`] reads it back.

mod blueprint;
#[cfg(feature = "cli")]
mod config;
mod echo;
mod evaluation;
mod forecaster;
mod import;
mod intervals;
mod needs;
mod options;
mod predictor;
mod progress;
mod recipe;
mod report;
mod run;
mod schedule;
mod settings;
mod start;
mod trainer;
mod transfer;

pub use blueprint::{Blueprint, Compute};
#[cfg(feature = "cli")]
pub use config::{Config, Sources};
pub use echo::Echo;
pub use evaluation::{Evaluation, Part};
pub use forecaster::Forecaster;
pub use intervals::Intervals;
pub use needs::Needs;
pub use options::{Layered, Model, Options, Recipe, ZeroRule};
pub use predictor::{Forecast, Predictor};
pub use progress::{Checkpoint, Epoch, Progress};
pub use report::{Findings, report};
pub use run::{Run, RunWriter, replace_file};
pub use schedule::Schedule;
pub use settings::{Architecture, Settings};
pub use start::Priors;
pub use trainer::{Outcome, Step, Trainer};
