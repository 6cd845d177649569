//! Flags that several commands share.

use std::path::PathBuf;

use bytesize::ByteSize;
use greenwave::data::{Notes, Series};
use greenwave::device::{Device, Selector};
use greenwave::files::{SeriesOptions, read_node_vectors, read_series};
use greenwave::forecast::{Compute, Config, Layered, Priors, Run, Sources};
use greenwave::kernel::Precision;
use greenwave::{Error, Result};
use serde::Deserialize;

use super::console::tell;

#[derive(clap::Args)]
pub struct DeviceFlags {
    /// Where to compute: auto, cpu, gpu, or an index from `greenwave devices`.
    #[arg(long, default_value = "auto", help_heading = "Device")]
    pub device: Selector,
    /// How activations are stored (default: f32).
    #[arg(long, help_heading = "Device")]
    pub precision: Option<Precision>,
    /// The most device memory to use, such as 16GB.
    #[arg(long, value_name = "SIZE", help_heading = "Device")]
    pub memory: Option<ByteSize>,
}

impl DeviceFlags {
    /// Opens the device, and says which it is.
    pub fn open(&self) -> Result<Compute> {
        let (device, precision) = (Device::open(self.device)?, self.precision.unwrap_or_default());
        let is_cpu = device.adapter().is_none();
        let reason = if is_cpu && self.device == Selector::Auto { ", as there is no hardware GPU" } else { "" };
        tell(format_args!("Device: {device}{reason}"));
        if is_cpu && precision == Precision::F16 {
            tell("note: The CPU device always computes in f32.");
        }
        Ok(Compute { device, precision, memory: self.memory.map(|size| size.0) })
    }

    /// As [`open`](Self::open), for work that needs kernels: `auto` takes a software adapter over the CPU.
    pub fn open_adapter(&self) -> Result<Compute> {
        match self.device {
            Selector::Cpu => Err(Error::Invalid("the CPU device has no kernels to time; use --device gpu".into())),
            Selector::Auto => Self { device: Selector::Gpu, ..*self }.open(),
            _ => self.open(),
        }
    }
}

/// The files and the model, from flags over a config file.
#[derive(clap::Args)]
pub struct ConfigFlags {
    /// Settings that the flags override: TOML with the flags as keys, or a .conf file of ASTGCN's authors.
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: Config,
}

impl ConfigFlags {
    pub fn resolve(self, notes: &mut Notes) -> Result<Config> {
        let Some(file) = self.file else { return Ok(self.flags) };
        serde_json::to_value(&self.flags).map_err(|cause| Error::Invalid(format!("{cause}; rename the file")))?;
        Ok(self.flags.or(&Config::read(&file, notes)?))
    }
}

/// Reads all the files that a config names.
pub fn read_inputs(config: &Config, notes: &mut Notes) -> Result<(Series, Priors)> {
    let (series, graph) = config.read_sources(notes)?;
    let node_vectors =
        config.sources.node_vectors.as_ref().map(|path| read_node_vectors(path, series.ids())).transpose()?;
    Ok((series, Priors { graph: graph.map(|file| file.graph), node_vectors, ..Priors::default() }))
}

/// What a run records of its files, for [`sources_of`].
pub fn origin(sources: &Sources) -> serde_json::Value {
    sources.stated().into()
}

/// The files that a run was made from, and how they were read.
pub fn sources_of(run: &Run) -> Sources {
    Sources::deserialize(run.origin()).unwrap_or_default()
}

/// Reads more readings for a run: as its own were read if they are of that form, and otherwise as they are.
pub fn read_for(run: &Run, paths: &[PathBuf], flags: &SeriesOptions, notes: &mut Notes) -> Result<Series> {
    let stored = sources_of(run).reading;
    let interval = run.blueprint().preparation.interval;
    let plain = flags.or(&SeriesOptions { interval, missing: stored.missing.clone(), ..SeriesOptions::default() });
    // Where the training file began says nothing about this one, and the run has the ids.
    let alike = plain.or(&SeriesOptions { start: None, ids: None, ..stored });
    let mut found = Notes::new();
    match read_series(paths, &alike, &mut found) {
        Err(_) if alike != plain => read_series(paths, &plain, notes),
        result => {
            notes.append(&mut found);
            result
        }
    }
}
