//! A folder with a small road network in it, in which to run commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use greenwave::data::{Series, Time};
use greenwave::files::write_wide_csv;
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::Value;
use tempfile::TempDir;

pub const IDS: [&str; 4] = ["007", "7", "east", "west"];
/// Four weeks of hours. The validation part starts at step 403, and the test part at 537.
pub const STEPS: usize = 672;

/// The flags of a model that trains in a moment.
pub const ASTGCN: &str = "--history 4 --horizon 2 --graph-filters 8 --time-filters 8 --learning-rate 0.01";
pub const GMAN: &str = "--model gman --history 4 --horizon 2 --heads 2 --head-size 4 --learning-rate 0.01";
pub const FILES: &str = "--series flow.csv --graph roads.csv";

pub fn time(step: usize) -> Time {
    "2024-03-04 00:00".parse::<Time>().unwrap().plus(3600 * step as i64)
}

/// Daily waves with some noise.
pub fn flow() -> Array2<f32> {
    let mut random = Pcg64::seed_from_u64(0);
    Array2::from_shape_fn((STEPS, IDS.len()), |(step, sensor)| {
        let wave = (std::f32::consts::TAU * (step + sensor) as f32 / 24.0).sin();
        (100.0 + 10.0 * sensor as f32 + 60.0 * wave + random.random_range(-5.0..5.0)).round()
    })
}

pub fn series(readings: Array2<f32>, ids: &[&str]) -> Series {
    let series = Series::from_table(readings).unwrap().with_ids(ids.iter().copied()).unwrap();
    series.starting(time(0), "1h".parse().unwrap()).unwrap()
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The cells of a CSV file, without its header.
pub fn cells(text: &str) -> Vec<Vec<String>> {
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records();
    rows.map(|row| row.unwrap().iter().map(String::from).collect()).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

/// What a command printed.
pub struct Printed {
    pub out: String,
    pub err: String,
}

impl From<&Output> for Printed {
    fn from(output: &Output) -> Self {
        Self {
            out: String::from_utf8_lossy(&output.stdout).into(),
            err: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

/// A folder that starts with `flow.csv` and `roads.csv`.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.save("flow.csv", &series(flow(), &IDS));
        desk.write("roads.csv", "from,to\n007,7\n7,east\neast,west\n");
        desk
    }

    /// As [`new`](Self::new), with a small ASTGCN in `run`.
    pub fn trained() -> Self {
        let desk = Self::new();
        desk.ok(&format!("train {FILES} {ASTGCN} --epochs 6 --out run"));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn save(&self, name: &str, series: &Series) {
        write_wide_csv(series, fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    #[track_caller]
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn metrics(&self, run: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{run}/metrics.json"))).unwrap()
    }

    pub fn weights(&self, run: &str) -> Vec<u8> {
        self.bytes(&format!("{run}/weights.safetensors"))
    }

    /// Copies a folder of files here.
    pub fn copy(&self, from: &Path, name: &str) {
        fs::create_dir(self.path(name)).unwrap();
        for file in from.read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), self.path(name).join(file.file_name())).unwrap();
        }
    }

    /// The command for a line of arguments without quotes, on the CPU if it takes a device and names none.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_greenwave"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        // Tests run side by side, and threads that wait for each other crawl on a busy machine.
        command.env("RAYON_NUM_THREADS", "1");
        let takes_device =
            ["train", "evaluate", "predict", "import", "report"].iter().any(|name| line.starts_with(name));
        if takes_device && !line.contains("--device") {
            command.args(["--device", "cpu"]);
        }
        command
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Printed {
        let output = self.command(line).output().unwrap();
        let printed = Printed::from(&output);
        assert!(output.status.success(), "`{line}` failed:\n{}", printed.err);
        printed
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).out).unwrap()
    }

    /// Checks that a command fails without a panic or a result, and says `words`.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let output = self.command(line).output().unwrap();
        let Printed { out, err } = Printed::from(&output);
        assert!(matches!(output.status.code(), Some(1 | 2)), "`{line}` ended with {}:\n{err}", output.status);
        assert_eq!(out, "");
        assert_says(&err, words);
    }
}
