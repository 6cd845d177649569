//! Which columns of a table hold its times, sensor ids and readings.

use std::collections::HashSet;

use super::block::Block;
use crate::Result;
use crate::data::series::numbered;
use crate::data::{Notes, listed};
use crate::error::{ensure, invalid};
use crate::files::ids::SENSOR_NAMES;
use crate::files::text::{find_column, is_clock, is_missing, is_number, is_time, plain_name};
use crate::files::{DateOrder, SeriesOptions};

/// What a column of times is called when its cells are bare numbers.
const TIME_NAMES: &[&str] =
    &["timestamp", "datetime", "time", "date", "epoch", "unixtime", "ts", "timestep", "step", "ds", "zeit"];
/// Numeric columns that are not readings.
const BOOKKEEPING: &[&str] = &[
    "",
    "unnamed0",
    "index",
    "indexlevel0",
    "row",
    "nr",
    "id",
    "dynaid",
    "lat",
    "latitude",
    "lon",
    "lng",
    "longitude",
];

/// What most of a column's cells are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Numbers,
    Times,
    Clocks,
    Words,
}

/// The role of each column that is read.
#[derive(Clone, Debug)]
pub struct Columns {
    /// None, one, or a date and a time of day.
    pub time: Vec<usize>,
    pub sensor: Option<usize>,
    pub values: Vec<usize>,
    /// The name of each of `values`.
    pub names: Vec<String>,
    date_order: Option<DateOrder>,
}

impl Columns {
    /// Works out the roles from the header and the first rows, which are all as wide as the table.
    pub fn find(
        header: Option<&[String]>,
        sample: &[Vec<&str>],
        options: &SeriesOptions,
        notes: &mut Notes,
    ) -> Result<Self> {
        let width = sample.first().ok_or_else(|| invalid!("there are no rows of readings"))?.len();
        if header.is_none() && is_pems_export(&sample[0]) {
            let names = ["flow", "occupancy", "speed"].map(String::from).into();
            let date_order = Some(DateOrder::MonthFirst);
            return Ok(Self { time: vec![0], sensor: Some(1), values: vec![9, 10, 11], names, date_order });
        }
        let positions = numbered(width);
        let names = header.unwrap_or(&positions);
        let named = |name: &String| {
            let exact = names.iter().position(|column| column == name);
            let found = exact.or_else(|| names.iter().position(|column| column.eq_ignore_ascii_case(name)));
            found.ok_or_else(|| invalid!("there is no column {name:?} among {}", listed(names)))
        };
        let contents: Vec<Content> = (0..width).map(|column| content(sample, column, options)).collect();
        let holding = |content: Content| {
            contents.iter().enumerate().filter(move |(_, found)| **found == content).map(|(column, _)| column)
        };

        let date = match &options.time_column {
            Some(name) => Some(named(name)?),
            None => holding(Content::Times).next().or_else(|| find_column(names, TIME_NAMES)),
        };
        let clock = holding(Content::Clocks).next();
        ensure!(
            clock.is_none() || date.is_some_and(|date| Some(date) != clock),
            "the times of day have no dates; add them, or drop that column and give --start and --interval"
        );
        let lacks_clock = |date: usize| sample.iter().all(|row| !row[date].contains(':'));
        let time: Vec<usize> = date.into_iter().chain(clock.filter(|_| date.is_some_and(lacks_clock))).collect();

        let is_reading =
            |&column: &usize| !time.contains(&column) && !BOOKKEEPING.contains(&&*bookkeeping_name(&names[column]));
        let sensor = match &options.sensor_column {
            Some(name) => Some(named(name)?),
            None => find_column(names, SENSOR_NAMES)
                .filter(|&column| !numbers_the_rows(sample, column, &time))
                .or_else(|| {
                    let one_reading = holding(Content::Numbers).filter(is_reading).count() == 1;
                    holding(Content::Words).next().filter(|_| one_reading && date.is_some())
                }),
        };
        ensure!(
            sensor.is_none() || date.is_some(),
            "there is a column of sensors but none of times; name it with --time-column, or put the steps in rows"
        );

        let mut values = options.value_columns.iter().map(named).collect::<Result<Vec<_>>>()?;
        if values.is_empty() {
            values.extend(holding(Content::Numbers).filter(is_reading).filter(|&column| Some(column) != sensor));
            let unused = |column: &usize| {
                !time.contains(column) && sensor != Some(*column) && values.binary_search(column).is_err()
            };
            let skipped: Vec<&String> =
                (0..width).filter(unused).map(|column| &names[column]).filter(|name| !name.is_empty()).collect();
            if !skipped.is_empty() {
                notes.push(format!("These columns hold no readings and are skipped: {}.", listed(&skipped)));
            }
        }
        ensure!(!values.is_empty(), "no column holds numbers; the first row of readings is {}", listed(&sample[0]));
        let names = header.map_or_else(
            || numbered(values.len()),
            |names| values.iter().map(|&column| names[column].clone()).collect(),
        );
        Ok(Self { time, sensor, values, names, date_order: None })
    }

    /// A block for rows with these columns.
    pub fn empty_block(&self) -> Result<Block> {
        let block = if self.sensor.is_some() { Block::long(&self.names) } else { Block::wide(&self.names) };
        Ok(Block { date_order: self.date_order, ..block? })
    }

    /// Starts a row of `block` with the time and sensor that `cell` gives.
    pub fn start_row<Text: AsRef<str>>(
        &self,
        block: &mut Block,
        line: usize,
        cell: impl Fn(usize) -> Text,
    ) -> Result<()> {
        let sensor = self.sensor.map(&cell);
        let sensor = sensor.as_ref().map(AsRef::as_ref);
        ensure!(sensor != Some(""), "line {line} has no sensor id; fill it in or remove the row");
        match self.time[..] {
            [time] => block.start_row(line, Some(cell(time).as_ref()), sensor),
            [date, clock] => {
                block.start_row(line, Some(&format!("{} {}", cell(date).as_ref(), cell(clock).as_ref())), sensor)
            }
            _ => block.start_row(line, None, sensor),
        }
        Ok(())
    }
}

/// Whether a row is from a PeMS station export: a time, then a direction and a lane type in the fifth and sixth cells.
pub fn is_pems_export(row: &[&str]) -> bool {
    row.len() >= 12 && is_time(row[0]) && ["N", "S", "E", "W"].contains(&row[4]) && row[5].len() == 2
}

/// A sensor may be named by symbols alone, which must not pass for the unnamed column of row numbers.
fn bookkeeping_name(name: &str) -> String {
    let plain = plain_name(name);
    if plain.is_empty() && name != "#" { name.into() } else { plain }
}

/// A column with no cell filled counts as numbers: it is a dead sensor.
fn content(sample: &[Vec<&str>], column: usize, options: &SeriesOptions) -> Content {
    let is_filled = |cell: &&str| !is_missing(cell) && !options.missing.iter().any(|word| word == cell);
    let cells: Vec<&str> = sample.iter().map(|row| row[column]).filter(is_filled).collect();
    let mostly = |test: fn(&str) -> bool| 2 * cells.iter().filter(|cell| test(cell)).count() >= cells.len();
    // One number is enough, so that the words beside it are refused by line and the sensor is not lost.
    if cells.is_empty() || cells.iter().any(|cell| is_number(cell)) && !mostly(is_time) {
        Content::Numbers
    } else if mostly(is_time) {
        Content::Times
    } else if mostly(is_clock) {
        Content::Clocks
    } else {
        Content::Words
    }
}

/// Whether a column counts up by one while the time changes too, as a database's `id` does.
fn numbers_the_rows(sample: &[Vec<&str>], column: usize, time: &[usize]) -> bool {
    let numbers: Option<Vec<i128>> = sample.iter().map(|row| row[column].parse::<i64>().ok().map(i128::from)).collect();
    let times: HashSet<Vec<&str>> = sample.iter().map(|row| time.iter().map(|&column| row[column]).collect()).collect();
    let counts_up = numbers.is_some_and(|numbers| numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
    counts_up && sample.len() > 1 && (time.is_empty() || times.len() == sample.len())
}
