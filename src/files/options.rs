//! What a user can say about a file when it is not evident. Each field is the flag of the same name.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::text::is_missing;
use crate::data::{Interval, Time};

/// How to read a series. The default works everything out from the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
pub struct SeriesOptions {
    /// The column that holds the times.
    #[arg(long, value_name = "NAME", help_heading = "Reading files")]
    pub time_column: Option<String>,
    /// The column that holds the sensor ids, in a table with a row for each reading.
    #[arg(long, value_name = "NAME", help_heading = "Reading files")]
    pub sensor_column: Option<String>,
    /// The columns that hold readings: channels if there is a sensor column, else sensors. Empty means all numeric ones.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Reading files")]
    pub value_columns: Vec<String>,
    /// The input channels, by name or, in an array, by index. Empty means all.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Reading files")]
    pub channels: Vec<String>,
    /// The channel to forecast, which is always an input too. The default is the first.
    #[arg(long, value_name = "NAME", help_heading = "Reading files")]
    pub target: Option<String>,
    /// The array of an `.npz` file, or the frame of an HDF5 file, that holds the readings.
    #[arg(long, value_name = "NAME", help_heading = "Reading files")]
    pub key: Option<String>,
    /// A list of the sensors' ids, for files that have none.
    #[arg(long, value_name = "FILE", help_heading = "Reading files")]
    pub ids: Option<PathBuf>,
    /// The time of the first row, for files that have no times.
    #[arg(long, value_name = "TIME", help_heading = "Reading files")]
    pub start: Option<Time>,
    /// The time between rows. Files that have times are checked against it.
    #[arg(long, value_name = "LENGTH", help_heading = "Reading files")]
    pub interval: Option<Interval>,
    /// Words or numbers that stand for a missing reading, besides the usual spellings of NA.
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true, help_heading = "Reading files")]
    pub missing: Vec<String>,
    /// Whether a table's first row holds names.
    #[arg(long, value_name = "BOOL", help_heading = "Reading files")]
    pub header: Option<bool>,
    /// How to read a date like `01/02/2024`.
    #[arg(long, value_name = "ORDER", help_heading = "Reading files")]
    pub date_order: Option<DateOrder>,
    /// How to read a number like `1,234`.
    #[arg(long, value_name = "MARK", help_heading = "Reading files")]
    pub decimal: Option<DecimalMark>,
}

impl SeriesOptions {
    /// Whether a cell stands for a missing reading, in a usual spelling or the user's own.
    pub(super) fn is_missing(&self, cell: &str) -> bool {
        is_missing(cell) || self.missing.iter().any(|word| word == cell.trim())
    }
}

/// How to read a graph. The default works everything out from the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GraphOptions {
    /// What the numbers on the edges are.
    pub edge_values: Option<EdgeValues>,
    /// A list of ids in node order, for a graph or a series that has only positions.
    pub ids: Option<PathBuf>,
    /// How to read a number like `1,234`.
    pub decimal: Option<DecimalMark>,
}

/// What the numbers on a graph's edges are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum EdgeValues {
    /// Larger means further apart.
    Distance,
    /// Larger means more strongly linked.
    Weight,
    /// Unused: every listed pair is an edge of weight 1, as in ASTGCN's released code.
    Ignore,
}

/// Which comes first in a date that ends with the year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    /// `31/01/2024`.
    DayFirst,
    /// `01/31/2024`.
    MonthFirst,
}

/// What separates a number's whole part from its fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    /// `1,234.5`.
    Point,
    /// `1.234,5`.
    Comma,
}

impl DecimalMark {
    pub(super) fn letter(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}
