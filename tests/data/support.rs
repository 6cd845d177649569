//! One small series and graph, which the tests save in many ways.

use std::fmt::Debug;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use greenwave::Result;
use greenwave::data::{Interval, Notes, Series};
use greenwave::files::{SeriesOptions, read_series};
use ndarray::Array2;
use tempfile::TempDir;

pub const IDS: [&str; 3] = ["101", "205", "309"];

pub const WIDE: &str = "\
time,101,205,309
2024-03-01 06:00,50.25,60.25,70.25
2024-03-01 06:05,51.25,61.25,71.25
2024-03-01 06:10,52.25,62.25,72.25
2024-03-01 06:15,53.25,63.25,73.25
2024-03-01 06:20,54.25,64.25,74.25
2024-03-01 06:25,55.25,65.25,75.25
";

pub fn readings() -> Array2<f32> {
    Array2::from_shape_fn((6, 3), |(step, sensor)| 50.25 + (step + 10 * sensor) as f32)
}

pub fn strings(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

/// A line for each step of the sample, made from its minute and its readings joined by commas.
pub fn rows(header: &str, row: impl Fn(usize, &str) -> String) -> String {
    let lines = WIDE.lines().skip(1).enumerate().map(|(step, line)| row(5 * step, line.split_once(',').unwrap().1));
    lines.fold(header.into(), |text, line| text + &line + "\n")
}

/// A line for each reading of the sample, made from its time, sensor and value.
pub fn long_rows(header: &str, row: impl Fn(&str, &str, &str) -> String) -> String {
    rows(header, |minute, readings| {
        let time = format!("2024-03-01 06:{minute:02}");
        IDS.iter().zip(readings.split(',')).map(|(id, value)| row(&time, id, value)).collect::<Vec<_>>().join("\n")
    })
}

/// Checks that a series is the sample, whatever the order of its sensors.
#[track_caller]
pub fn assert_sample(series: &Series, form: &str) {
    let mut notes = Notes::new();
    let series = series.clone().select_sensors(&strings(&IDS), &mut notes).unwrap();
    assert!(notes.is_empty(), "{form}: {notes:?}");
    assert_eq!(series.target(), readings(), "{form}");
    assert_eq!(series.time(0).expect(form).wall_clock().to_string(), "2024-03-01T06:00:00", "{form}");
    assert_eq!(series.interval(), Some(Interval::FIVE_MINUTES), "{form}");
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} does not mention {cause:?}");
}

#[track_caller]
pub fn assert_noted(notes: &Notes, words: &str) {
    assert!(notes.iter().any(|note| note.contains(words)), "{notes:?} do not mention {words:?}");
}

/// A folder that is removed when the test ends.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }
}

/// Hands `read` a file that holds `contents`.
pub fn with_file<T>(contents: impl AsRef<[u8]>, read: impl FnOnce(&Path) -> T) -> T {
    read(&Folder::new().write("file", contents))
}

pub fn read_as(contents: impl AsRef<[u8]>, options: &SeriesOptions) -> Result<(Series, Notes)> {
    let mut notes = Notes::new();
    Ok((with_file(contents, |path| read_series(&[path], options, &mut notes))?, notes))
}

pub fn read(contents: impl AsRef<[u8]>) -> Result<(Series, Notes)> {
    read_as(contents, &SeriesOptions::default())
}

/// A file that `fixtures/make.py` wrote.
pub fn fixture(name: &str) -> Vec<u8> {
    let (packed, mut bytes) = (fs::read(format!("tests/data/fixtures/{name}.gz")).unwrap(), Vec::new());
    GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, flate2::Compression::default()).read_to_end(&mut packed).unwrap();
    packed
}
