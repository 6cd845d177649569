//! Which columns of a table hold its times, sensor ids and readings.

use std::collections::HashSet;
use std::hash::Hash;

use super::block::Block;
use crate::Result;
use crate::data::series::numbered;
use crate::data::{Notes, listed};
use crate::error::{ensure, invalid};
use crate::files::ids::SENSOR_NAMES;
use crate::files::text::{TOTALS, find_column, is_clock, is_number, is_time, parse_stamp, plain_name};
use crate::files::{DateOrder, SeriesOptions};

/// What a column of times is called when its cells are bare numbers.
const TIME_NAMES: &[&str] =
    &["timestamp", "datetime", "time", "date", "epoch", "unixtime", "ts", "timestep", "step", "ds", "zeit"];
/// Numeric columns that number the rows.
const ROW_NUMBERS: &[&str] = &["", "unnamed0", "index", "indexlevel0", "row", "nr", "id", "dynaid"];
/// Numeric columns that say where or when a reading was taken.
const CIRCUMSTANCES: &[&str] =
    &["lat", "latitude", "lon", "lng", "longitude", "year", "month", "day", "hour", "minute", "weekday", "dayofweek"];
/// The columns of a PeMS station export before those of its lanes.
pub const PEMS_COLUMNS: usize = 12;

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
    /// The columns that together give the time, each with the mark that joins it to the one before.
    pub time: Vec<(&'static str, usize)>,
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
            return Ok(Self { time: vec![("", 0)], sensor: Some(1), values: vec![9, 10, 11], names, date_order });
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
        let time = time_parts(date, holding(Content::Clocks).next(), names, sample)?;
        let is_time = |column: usize| time.iter().any(|part| part.1 == column);
        let stamps: Vec<String> = sample.iter().map(|row| join_time(&time, |column| row[column])).collect();

        let is_among = |column: usize, list: &[&str]| list.contains(&&*bookkeeping_name(&names[column]));
        let is_reading =
            |&column: &usize| !is_time(column) && !is_among(column, ROW_NUMBERS) && !is_among(column, CIRCUMSTANCES);
        let readings: Vec<usize> = holding(Content::Numbers).filter(is_reading).collect();
        let sensor = match &options.sensor_column {
            Some(name) => Some(named(name)?),
            None => find_column(names, SENSOR_NAMES).filter(|&column| !numbers_the_rows(sample, column, &stamps)),
        };
        let sensor = sensor.or_else(|| match readings[..] {
            _ if time.is_empty() => None,
            [_] => holding(Content::Words).next(),
            [first, _, ..] => tells_rows_apart(sample, first, &stamps).then_some(first),
            [] => None,
        });
        ensure!(
            sensor.is_none() || !time.is_empty(),
            "there is a column of sensors but none of times; name it with --time-column, or put the steps in rows"
        );

        let mut values = options.value_columns.iter().map(named).collect::<Result<Vec<_>>>()?;
        if values.is_empty() {
            let sums_the_sensors = |column| sensor.is_none() && readings.len() > 1 && is_among(column, TOTALS);
            values.extend(readings.iter().filter(|&&column| Some(column) != sensor && !sums_the_sensors(column)));
            let unused =
                |&column: &usize| !is_time(column) && sensor != Some(column) && values.binary_search(&column).is_err();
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
            [] => block.start_row(line, None, sensor),
            [(_, column)] => block.start_row(line, Some(cell(column).as_ref()), sensor),
            _ => block.start_row(line, Some(&join_time(&self.time, cell)), sensor),
        }
        Ok(())
    }

    /// How many columns come before the readings, if those are all the rest of a table `width` wide.
    pub fn labels_before_readings(&self, width: usize) -> Option<usize> {
        let count = width.checked_sub(self.values.len())?;
        let mut labels = self.time.iter().map(|part| part.1).chain(self.sensor);
        (self.values.iter().copied().eq(count..width) && labels.all(|column| column < count)).then_some(count)
    }
}

/// Whether a row is from a PeMS station export: a time, then a direction and a lane type in the fifth and sixth cells.
pub fn is_pems_export(row: &[impl AsRef<str>]) -> bool {
    let cell = |column: usize| row[column].as_ref();
    row.len() >= PEMS_COLUMNS && is_time(cell(0)) && ["N", "S", "E", "W"].contains(&cell(4)) && cell(5).len() == 2
}

/// A date, or a year, month and day; and unless the date has them, a clock, or an hour and a minute.
fn time_parts(
    date: Option<usize>,
    clock: Option<usize>,
    names: &[String],
    sample: &[Vec<&str>],
) -> Result<Vec<(&'static str, usize)>> {
    let part = |mark: &'static str, name: &str| Some((mark, find_column(names, &[name])?));
    let is_stamp = |cell: &str| cell.len() >= 10 && parse_stamp(cell, DateOrder::DayFirst).is_some();
    let bare_stamps = || sample.iter().all(|row| is_stamp(row[0])).then(|| vec![("", 0)]);
    let mut parts = match date.filter(|&date| Some(date) != clock) {
        Some(date) => Some(vec![("", date)]),
        None => [part("", "year"), part("-", "month"), part("-", "day")].into_iter().collect(),
    }
    .or_else(bare_stamps)
    .unwrap_or_default();
    ensure!(
        clock.is_none() || !parts.is_empty(),
        "the times of day have no dates; add them, or drop that column and give --start and --interval"
    );
    let has_clock = |cell: &str| cell.contains(':') || (cell.len() != 8 && is_number(cell));
    if parts.len() > 1 || parts.first().is_some_and(|&(_, date)| !sample.iter().any(|row| has_clock(row[date]))) {
        match clock {
            Some(clock) => parts.push((" ", clock)),
            None => parts.extend([part(" ", "hour"), part(":", "minute")].into_iter().map_while(|part| part)),
        }
    }
    Ok(parts)
}

fn join_time<Text: AsRef<str>>(parts: &[(&str, usize)], cell: impl Fn(usize) -> Text) -> String {
    parts.iter().map(|&(mark, column)| format!("{mark}{:0>2}", cell(column).as_ref())).collect()
}

/// A sensor may be named by symbols alone, which must not pass for the unnamed column of row numbers.
fn bookkeeping_name(name: &str) -> String {
    let plain = plain_name(name);
    if plain.is_empty() && name != "#" { name.into() } else { plain }
}

/// A column with no cell filled counts as numbers: it is a dead sensor.
fn content(sample: &[Vec<&str>], column: usize, options: &SeriesOptions) -> Content {
    let cells: Vec<&str> = sample.iter().map(|row| row[column]).filter(|cell| !options.is_missing(cell)).collect();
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
fn numbers_the_rows(sample: &[Vec<&str>], column: usize, stamps: &[String]) -> bool {
    let numbers: Option<Vec<i128>> = sample.iter().map(|row| row[column].parse::<i64>().ok().map(i128::from)).collect();
    let counts_up = numbers.is_some_and(|numbers| numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
    counts_up && sample.len() > 1 && (stamps[0].is_empty() || distinct(stamps) == sample.len())
}

/// Whether each time has several rows, and a column gives them the same few whole numbers, once each.
fn tells_rows_apart(sample: &[Vec<&str>], column: usize, stamps: &[String]) -> bool {
    let cells = || sample.iter().map(|row| row[column]);
    cells().all(|cell| cell.parse::<u64>().is_ok())
        && 2 * distinct(stamps) <= sample.len()
        && distinct(cells()) <= sample.len().div_ceil(distinct(stamps).saturating_sub(1).max(1))
        && distinct(cells().zip(stamps)) == sample.len()
}

fn distinct<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> usize {
    items.into_iter().collect::<HashSet<T>>().len()
}
