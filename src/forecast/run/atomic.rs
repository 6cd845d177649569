//! Replacing a file so that a reader, or a crash, finds either the old one or the new one.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

const PARTIAL: &str = ".partial";

/// Puts what `write` writes in place of the file at `path`, unless anything fails. Devices and pipes are written to.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |target: &Path| {
        let mut file = BufWriter::with_capacity(1 << 16, File::create(target).map_err(Error::io(path))?);
        write(&mut file)?;
        file.into_inner().map_err(|failure| Error::io(path)(failure.into_error()))
    };
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return fill(path).map(drop);
    }
    // A link stays a link.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let partial = target.with_file_name(format!(".{name}.{}{PARTIAL}", std::process::id()));
    let result = fill(&partial).and_then(|file| {
        let synced = file.sync_all().map(|()| drop(file));
        synced.and_then(|()| fs::rename(&partial, &target)).map_err(Error::io(path))
    });
    result.inspect_err(|_| _ = fs::remove_file(&partial))
}

/// The files that killed processes left half written in `folder`, on their way to becoming one of `names`.
pub(super) fn leftovers(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let is_leftover =
        |file: &str| file.ends_with(PARTIAL) && names.iter().any(|name| file.starts_with(&format!(".{name}.")));
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| is_leftover(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}
