//! Series, from any format and any number of files.

mod axis;
mod block;
mod columns;
mod delimited;
mod hdf5;
mod join;
mod parquet;
mod rows;

use std::fs;
use std::path::{Path, PathBuf};

use self::block::Block;
use self::join::{SeriesFile, join};
use super::ids::read_ids;
use super::numpy::{Npz, read_npy};
use super::source::{Format, decode, guarded, in_file, read_with};
use super::{SeriesOptions, pygt};
use crate::data::series::is_numbered;
use crate::data::{Interval, Notes, Series, listed};
use crate::error::{ensure, invalid};
use crate::{Error, Result};

/// The files of a folder that may hold readings.
const EXTENSIONS: &[&str] = &["csv", "tsv", "txt", "gz", "dyna", "npy", "npz", "h5", "hdf5", "hdf", "parquet"];

/// Reads files or folders, and joins them in time.
///
/// Zeros and negative markers stay as they are: [`Preparation`](crate::data::Preparation) judges them.
pub fn read_series(paths: &[impl AsRef<Path>], options: &SeriesOptions, notes: &mut Notes) -> Result<Series> {
    ensure!(!paths.is_empty(), "no series is named; give a file with --series");
    let (mut files, mut found) = (Vec::new(), Notes::new());
    for path in paths.iter().map(AsRef::as_ref) {
        if path.is_dir() {
            files.extend(read_folder(path, options, &mut found)?);
        } else {
            files.push(read_file(path, options, &mut found)?);
        }
    }
    // Every file of a folder would otherwise say the same.
    notes.extend(found.into_iter().collect::<indexmap::IndexSet<_>>());
    let five_minutes = files.iter().all(|file| file.five_minutes_by_default);
    let series = join(files, options, notes).and_then(|series| apply_options(series, five_minutes, options, notes));
    if let [path] = paths { series.map_err(in_file(path.as_ref())) } else { series }
}

fn read_file(path: &Path, options: &SeriesOptions, notes: &mut Notes) -> Result<SeriesFile> {
    read_with(path, |bytes| {
        let format = Format::of(&bytes)?;
        let mut block = match format {
            Format::Text => {
                let block = delimited::read(decode(&bytes)?, options, notes)?;
                // Giving a large buffer back to the system takes as long as placing the rows in time.
                rayon::spawn(|| drop(bytes));
                block
            }
            Format::Npy => Block::from_array(read_npy(&bytes[..])?)?,
            Format::Zip => read_npz(path, &bytes, options)?,
            Format::Hdf5 => guarded(|| hdf5::read(bytes, options))?,
            Format::Parquet => guarded(|| parquet::read(bytes, options, notes))?,
            Format::Json => {
                let pygt::Dataset { ids, readings, .. } = pygt::Dataset::parse(&bytes)?;
                Block { ids: ids.into_iter().collect(), ..Block::from_array(readings.into_dyn())? }
            }
            Format::Pickle => {
                return Err(invalid!("a pickle is not read as a series; save the readings as CSV, HDF5 or .npz"));
            }
        };
        ensure!(!block.values.is_empty(), "there are no rows of readings");
        let markers: Vec<f32> =
            options.missing.iter().filter_map(|text| text.parse::<f64>().ok()).map(|v| v as f32).collect();
        if !markers.is_empty() {
            block.values.iter_mut().filter(|value| markers.contains(value)).for_each(|value| *value = f32::NAN);
        }
        let five_minutes_by_default = matches!(format, Format::Text | Format::Npy | Format::Zip);
        Ok(SeriesFile { path: path.into(), block, five_minutes_by_default })
    })
}

fn read_npz(path: &Path, bytes: &[u8], options: &SeriesOptions) -> Result<Block> {
    let mut npz = Npz::open(bytes)?;
    let has = |key: &str| npz.keys.iter().any(|name| name == key);
    if has("train_x") {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let raw = name.rsplit_once("_r").map_or("PEMS04", |(raw, _)| raw);
        return Err(invalid!("this file holds windows prepared for ASTGCN; give the raw series instead, {raw}.npz"));
    }
    ensure!(
        !has("x_offsets"),
        "this file holds windows prepared for DCRNN; give the raw series instead, such as metr-la.h5 or pems-bay.h5"
    );
    Block::from_array(npz.read(options.key.as_deref())?)
}

fn read_folder(folder: &Path, options: &SeriesOptions, notes: &mut Notes) -> Result<Vec<SeriesFile>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(Error::io(folder))?;
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_series_name = |name: String| {
        let known = name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
        known && !name.starts_with(['.', '~']) && !name.starts_with("readme")
    };
    paths.retain(|path| path.is_file() && has_series_name(name(path)));
    // By length first, so that part 10 follows part 9.
    paths.sort_by_key(|path| (name(path).len(), path.clone()));
    let files = paths.iter().map(|path| read_file(path, options, notes)).collect::<Result<Vec<_>>>()?;

    let (timed, untimed): (Vec<_>, Vec<_>) = files.into_iter().partition(SeriesFile::has_times);
    let names: Vec<String> = untimed.iter().map(|file| name(&file.path)).collect();
    if !timed.is_empty() {
        if !names.is_empty() {
            notes.push(format!("These files have no times and are skipped: {}.", listed(&names)));
        }
        return Ok(timed);
    }
    let pattern = |name: &String| name.replace(|letter: char| letter.is_ascii_digit(), "");
    let problem = match &names[..] {
        [] => invalid!("the folder holds no file that ends in {}", EXTENSIONS.join(", ")),
        [first, ..] if names.iter().all(|name| pattern(name) == pattern(first)) => return Ok(untimed),
        _ => invalid!("{} have no times or numbers to order them by; name the series' files in order", listed(&names)),
    };
    Err(in_file(folder)(problem))
}

fn apply_options(mut series: Series, five_minutes: bool, options: &SeriesOptions, notes: &mut Notes) -> Result<Series> {
    if let Some(path) = options.ids.as_ref().filter(|_| is_numbered(series.ids())) {
        series = series.with_ids(read_ids(path)?).map_err(in_file(path))?;
    }
    let inputs = if options.channels.is_empty() { series.channel_names() } else { &options.channels };
    let target = options.target.as_ref().unwrap_or(&inputs[0]);
    if options.target.is_none() && inputs.len() > 1 {
        notes.push(format!("Of the channels {}, the first is forecast. Use --target for another.", listed(inputs)));
    }
    let others = inputs.iter().filter(|&name| name != target);
    let channels: Vec<String> = [target].into_iter().chain(others).cloned().collect();
    series = series.select_channels(&channels)?;

    if let Some(first) = series.time(0) {
        if options.start.is_some_and(|start| start.seconds_since(first) != 0) {
            notes.push(format!("--start is ignored: the readings have their own times, from {first}."));
        }
        return Ok(series);
    }
    if options.interval.is_none() && five_minutes {
        notes.push("The readings have no times, so steps are taken to be 5min. Use --interval if not.".into());
    }
    match (options.start, options.interval.or(five_minutes.then_some(Interval::FIVE_MINUTES))) {
        (Some(start), Some(interval)) => series.starting(start, interval),
        (Some(_), None) => Err(invalid!("the readings have no times, so --start needs --interval too")),
        (None, Some(interval)) => Ok(series.with_interval(interval)),
        (None, None) => Ok(series),
    }
}
