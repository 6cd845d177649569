//! Making and changing a run, which one process at a time may do.

use std::fmt::Write as _;
use std::fs::{self, File, TryLockError};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::atomic::leftovers;
use super::*;
use crate::forecast::{Compute, Epoch, Findings, Outcome, Step, Trainer, report};

/// Within an epoch, checkpoints are at least this far apart.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
/// Between checkpoints, training goes on for at least so many times as long as the last one took.
const WORK_PER_CHECKPOINT: u32 = 30;

/// A [`Run`] that is locked for writing. The system lifts the lock when the process ends, however it ends.
#[derive(Debug)]
pub struct RunWriter {
    run: Run,
    lock: File,
}

impl Deref for RunWriter {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl RunWriter {
    /// Refuses a folder in which a new run would overwrite something.
    pub fn check_vacant(folder: &Path) -> Result<()> {
        // A process that was killed while it made a run leaves its lock file, and perhaps these.
        let unclaimed = if folder.join(LOCK).exists() { &[READINGS, SEASONAL_MEAN, CHECKPOINT][..] } else { &[] };
        let problem =
            match FILES.iter().find(|name| !unclaimed.contains(name) && folder.join(name).symlink_metadata().is_ok()) {
                _ if Run::exists(folder) => {
                    "there is a run here already; go on with --resume, or choose another --out".into()
                }
                _ if folder.is_file() => "this is a file, and a run is a folder; choose another --out".into(),
                Some(name) => format!("a run would overwrite the {name} in this folder; choose another --out"),
                None => return Ok(()),
            };
        Err(Error::File { path: folder.into(), problem })
    }

    /// Makes a run that starts from `first`. `origin` is [kept](Run::origin) for the caller.
    pub fn create(
        folder: impl Into<PathBuf>,
        forecaster: &Forecaster,
        series: &Series,
        first: &Checkpoint,
        origin: serde_json::Value,
    ) -> Result<Self> {
        let (folder, blueprint): (PathBuf, _) = (folder.into(), forecaster.blueprint.clone());
        Self::check_vacant(&folder)?;
        fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        // Not of the options: two ways of asking for the same model give the same files.
        let id = crc32fast::hash(sealed::compact(&(&blueprint.settings, &blueprint.preparation))?.get().as_bytes());
        let writer = Self::lock(Run { folder, id, manifest: Manifest { origin, blueprint } })?;
        Self::check_vacant(&writer.folder)?;

        let header = ReadingsHeader {
            ids: series.ids().to_vec(),
            channel_names: series.channel_names().to_vec(),
            interval: series.interval(),
            timeline: series.timeline().cloned(),
        };
        let write = || {
            sealed::write_tensors(
                &writer.path(READINGS),
                id,
                &header,
                [("readings".into(), series.values().into_dyn())],
            )?;
            sealed::write_json(&writer.path(SEASONAL_MEAN), id, &sealed::compact(&forecaster.seasonal_mean)?)?;
            writer.save_tensors(first)?;
            // The run exists from here on.
            sealed::write_json(&writer.path(MANIFEST), id, &sealed::indented(&writer.manifest)?)
        };
        match write() {
            Ok(()) => Ok(writer),
            Err(error) => Err(writer.discard(error)),
        }
    }

    /// Locks an existing run.
    pub fn lock(run: Run) -> Result<Self> {
        let path = run.folder.join(LOCK);
        let lock = File::options().append(true).create(true).open(&path).map_err(Error::io(&path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let problem =
                    "another process is writing this run; wait for it or stop it, or choose another --out".into();
                return Err(Error::File { path: run.folder, problem });
            }
            Err(TryLockError::Error(cause)) => return Err(Error::io(path)(cause)),
        }
        leftovers(&run.folder, &FILES).iter().for_each(|file| _ = fs::remove_file(file));
        Ok(Self { run, lock })
    }

    /// Removes the run's own files, and its folder if nothing else is in it, and hands back the error that was the cause.
    pub fn discard(self, cause: Error) -> Error {
        let Self { run, lock } = self;
        [MANIFEST].iter().chain(&FILES).for_each(|name| _ = fs::remove_file(run.folder.join(name)));
        drop(lock);
        _ = fs::remove_file(run.folder.join(LOCK));
        _ = fs::remove_dir(&run.folder);
        cause
    }

    /// A trainer that goes on from the latest checkpoint.
    pub fn trainer(&self, compute: &Compute) -> Result<Trainer> {
        Trainer::resume(self.with_weights(Weights::new())?, self.series()?, self.checkpoint()?, compute)
    }

    /// Trains to the end, or until `go_on` asks to stop, and saves checkpoints on the way and then.
    pub fn train(
        &self,
        trainer: &mut Trainer,
        mut go_on: impl FnMut(Step) -> bool,
        mut finished: impl FnMut(&Epoch),
    ) -> Result<()> {
        let (mut saved, mut pause, mut going) = (Instant::now(), Duration::ZERO, true);
        while going && !trainer.is_finished() {
            let epoch = trainer.advance(|step| {
                going &= go_on(step);
                going && (step.validating || saved.elapsed() < pause.max(CHECKPOINT_INTERVAL))
            })?;
            // An epoch can be over sooner than a disk can store it.
            if !going || trainer.is_finished() || saved.elapsed() >= pause {
                let started = Instant::now();
                self.save(&trainer.checkpoint()?)?;
                (saved, pause) = (Instant::now(), started.elapsed() * WORK_PER_CHECKPOINT);
            }
            epoch.iter().for_each(&mut finished);
        }
        Ok(())
    }

    /// Replaces the checkpoint and the history.
    pub fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.save_tensors(checkpoint)?;
        self.write_history(&checkpoint.progress.epochs)
    }

    /// Writes the scores, the report and, last, the weights that mark the run as finished.
    pub fn finish(&self, Outcome { forecaster, before_refit, findings }: &Outcome) -> Result<()> {
        self.write_report(findings)?;
        self.write_text(METRICS, &format!("{}\n", sealed::indented(&findings.evaluation)?))?;
        let write = |name: &str, weights: &Weights, refitted: bool| {
            let refitted_until = forecaster.refitted_until.filter(|_| refitted);
            let header = WeightsHeader { intervals: forecaster.intervals.clone(), refitted, refitted_until };
            sealed::write_tensors(&self.path(name), self.id, &header, named("", weights))
        };
        before_refit.iter().try_for_each(|weights| write(BEFORE_REFIT, weights, false))?;
        write(WEIGHTS, &forecaster.weights, before_refit.is_some())
    }

    /// Replaces the report, and the history that it draws.
    pub fn write_report(&self, findings: &Findings) -> Result<()> {
        let epochs = self.checkpoint()?.progress.epochs;
        self.write_history(&epochs)?;
        self.write_text(REPORT, &report(self.blueprint(), &epochs, findings)?)
    }

    fn save_tensors(&self, Checkpoint { weights, best, optimiser, progress }: &Checkpoint) -> Result<()> {
        let header = CheckpointHeader {
            progress: progress.clone(),
            loss_scaling: optimiser.as_ref().map(|state| state.scaling),
        };
        let moments = optimiser.iter().flat_map(|state| MOMENTS.into_iter().zip(&state.moments));
        let groups = [(LATEST, weights)].into_iter().chain(best.iter().map(|best| (BEST, best))).chain(moments);
        let tensors = groups.flat_map(|(prefix, weights)| named(prefix, weights));
        sealed::write_tensors(&self.path(CHECKPOINT), self.id, &header, tensors)
    }

    fn write_history(&self, epochs: &[Epoch]) -> Result<()> {
        let mut text = String::from("epoch,train_loss,validation_loss,learning_rate,seconds,best,refit\n");
        for Epoch { number, refit, train_loss, validation_loss, best, learning_rate, seconds } in epochs {
            let validation_loss = validation_loss.map(|loss| loss.to_string()).unwrap_or_default();
            _ = writeln!(text, "{number},{train_loss},{validation_loss},{learning_rate:e},{seconds:.3},{best},{refit}");
        }
        self.write_text(HISTORY, &text)
    }

    fn write_text(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path(name);
        replace_file(&path, |file| file.write_all(text.as_bytes()).map_err(Error::io(&path)))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}

fn named<'a>(prefix: &'a str, weights: &'a Weights) -> impl Iterator<Item = (String, ndarray::ArrayViewD<'a, f32>)> {
    weights.iter().map(move |(name, array)| (format!("{prefix}{name}"), array.view()))
}
