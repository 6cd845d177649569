//! Series in CSV and other delimited text, wide or long: which of the first rows are names.

use std::borrow::Cow;
use std::collections::HashSet;

use super::block::Block;
use super::columns::{Columns, PEMS_COLUMNS, is_pems_export};
use super::rows::Rows;
use crate::Result;
use crate::data::{Notes, listed};
use crate::error::{ensure, invalid};
use crate::files::SeriesOptions;
use crate::files::text::{Table, any_number, find_decimal_mark, is_clock, is_number, is_time};

/// Columns enough that ids would not all fall near the readings by chance.
const MANY_COLUMNS: usize = 8;

pub fn read(text: Cow<str>, options: &SeriesOptions, notes: &mut Notes) -> Result<Block> {
    let mut table = Table::new(text)?;
    table.note_footer(notes);
    if is_pems_export(&table.sample[0].cells) {
        // Stations differ in their number of lanes.
        table.ignore_columns_from(PEMS_COLUMNS);
    }
    table.check_first_row()?;
    let cells = table.sample.iter().map(|row| (0..table.width).map(|column| row.cell(column)).collect());
    let sample: Vec<Vec<&str>> = cells.collect();
    let has_header = options.header.map_or_else(|| has_header(&sample, options), Ok)?;
    let header: Option<Vec<String>> = has_header.then(|| sample[0].iter().map(|&name| name.into()).collect());
    check_header(&table, header.as_deref())?;

    let has_units = has_header && has_units(&sample);
    if has_units {
        notes.push(format!("Line {} has no time or readings, so it is taken for units.", table.sample[1].line));
    }
    let skip = usize::from(has_header) + usize::from(has_units);
    let columns = Columns::find(header.as_deref(), &sample[skip..], options, notes)?;
    let mark = options.decimal.map_or_else(|| find_decimal_mark(&table, skip, &columns.values), Ok)?;
    Rows { table: &table, header, columns, mark, options }.read(table.below(skip), notes)
}

/// Whether the first row holds names. Ids are often numbers, so without a time column this takes some evidence.
fn has_header(sample: &[Vec<&str>], options: &SeriesOptions) -> Result<bool> {
    let (first, rest) = (&sample[0], &sample[1..]);
    if first.iter().take(2).any(|cell| is_time(cell) && !is_number(cell)) {
        return Ok(first.iter().filter(|cell| is_time(cell)).count() > 2);
    }
    let is_word = |cell: &&str| !is_number(cell) && !options.is_missing(cell) && !is_clock(cell);
    let is_index = |(row, index): (&Vec<&str>, u32)| {
        is_time(row[0]) || row[0].parse().is_ok_and(|number| [index, index + 1].contains(&number))
    };
    if first.iter().any(is_word) || (first[0].is_empty() && rest.iter().zip(0..).all(is_index)) {
        return Ok(true);
    }
    are_ids(first, rest)
}

/// Whether a first row of numbers is of ids and not of readings.
fn are_ids(first: &[&str], rest: &[Vec<&str>]) -> Result<bool> {
    let numbers = |row: &[&str]| row.iter().map(|cell| any_number(cell).unwrap_or(f64::NAN)).collect::<Vec<_>>();
    let (top, rows): (_, Vec<_>) = (numbers(first), rest.iter().map(|row| numbers(row)).collect());
    let readings: Vec<f64> = rows.iter().flatten().copied().filter(|value| !value.is_nan()).collect();
    let largest = readings.iter().copied().fold(0.0, f64::max);
    let filled = || top.iter().filter(|id| !id.is_nan());
    let towers = |least: f64| filled().count() > 0 && filled().all(|&id| id.fract() == 0.0 && id > least);
    // However a spreadsheet has formatted them.
    if largest > 0.0 && towers(100.0 * largest) {
        return Ok(true);
    }
    let is_unused = |column: usize| first[column].is_empty() && rest.iter().all(|row| row[column].is_empty());
    let cells: Vec<&str> = (0..first.len()).filter(|&column| !is_unused(column)).map(|column| first[column]).collect();
    let is_distinct = cells.iter().collect::<HashSet<_>>().len() == cells.len();
    if !is_distinct || cells.iter().any(|cell| cell.parse::<u64>().is_err()) {
        return Ok(false);
    }
    let ids: Vec<f64> = filled().copied().collect();
    let counts = ids.len() > 2 && ids[0] <= 1.0 && ids.windows(2).all(|pair| pair[0] + 1.0 == pair[1]);
    let ascends = ids.len() >= 10 && ids.is_sorted();
    let zero_padded = first.iter().any(|cell| cell.len() > 1 && cell.starts_with('0'));
    let fractions = readings.iter().filter(|value| value.fract() != 0.0).count();
    let alone_whole = ids.len() > 2 && 4 * fractions > 3 * readings.len();
    if counts || ascends || zero_padded || alone_whole || towers(2.0 * largest) {
        return Ok(true);
    }
    ensure!(
        ids.len() >= MANY_COLUMNS && leads_into(&top, &rows),
        "the first row ({}) could be sensor ids or readings; say --header true or --header false",
        listed(first)
    );
    Ok(false)
}

/// Whether `first` differs from the next row about as little as `rows` do from each other.
fn leads_into(first: &[f64], rows: &[Vec<f64>]) -> bool {
    let change = |from: &[f64], to: &[f64]| -> f64 {
        from.iter().zip(to).map(|(from, to)| (from - to).abs()).filter(|change| !change.is_nan()).sum()
    };
    let total: f64 = rows.windows(2).map(|pair| change(&pair[0], &pair[1])).sum();
    rows.len() > 1 && change(first, &rows[0]) <= 1.5 * total / (rows.len() - 1) as f64
}

/// Whether the row under the header has no time or number, in a table that has times.
fn has_units(sample: &[Vec<&str>]) -> bool {
    let [_, second, third, ..] = sample else { return false };
    !second.iter().any(|cell| is_number(cell) || is_time(cell)) && third.iter().any(|cell| is_time(cell))
}

fn check_header(table: &Table, header: Option<&[String]>) -> Result<()> {
    if let Some(names) = header {
        ensure!(
            names.iter().filter(|name| !is_number(name) && is_time(name)).take(3).count() < 3,
            "the times run across the header; transpose the table, so that each row is a step"
        );
        let is_used = |column: usize| table.sample.iter().any(|row| is_number(row.cell(column)));
        let is_unnamed = |&column: &usize| names[column].is_empty() && !names[column - 1].is_empty() && is_used(column);
        if let Some(column) = (1..names.len()).find(is_unnamed) {
            let line = table.sample[0].line;
            return Err(invalid!("column {} has readings but no name in line {line}; name it", column + 1));
        }
    } else if let Some(above) = table.title.last() {
        ensure!(
            above.cells.len() < 2 || 2 * above.cells.len() < table.width || above.cell(1).is_empty(),
            "line {} has {} names but the rows have {} cells; name each column, and quote cells that hold the delimiter",
            above.line,
            above.cells.len(),
            table.width
        );
    }
    Ok(())
}
