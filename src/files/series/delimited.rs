//! Series in CSV and other delimited text, wide or long.

use std::borrow::Cow;
use std::collections::HashSet;

use csv::StringRecord;
use rayon::prelude::*;

use super::block::Block;
use super::columns::{Columns, is_pems_export};
use crate::Result;
use crate::data::{Notes, listed};
use crate::error::{ensure, invalid};
use crate::files::text::{Chunk, Table, find_decimal_mark, is_clock, is_missing, is_number, is_time, parse_number};
use crate::files::{DecimalMark, SeriesOptions};

/// Reads a table, a block for each chunk of it, in parallel.
pub fn read(text: Cow<str>, options: &SeriesOptions, notes: &mut Notes) -> Result<Vec<Block>> {
    let table = Table::new(text)?;
    let cells =
        (0..table.sample.len()).map(|row| (0..table.width).map(|column| table.sample[row].cell(column)).collect());
    let sample: Vec<Vec<&str>> = cells.collect();
    let has_header = options.header.map_or_else(|| has_header(&sample, options), Ok)?;
    let header: Option<Vec<String>> = has_header.then(|| sample[0].iter().map(|&name| name.into()).collect());
    check_header(&table, header.as_deref())?;

    let skip = usize::from(has_header);
    let columns = Columns::find(header.as_deref(), &sample[skip..], options, notes)?;
    let mark = options.decimal.map_or_else(|| find_decimal_mark(&table, skip, &columns.values), Ok)?;
    let reader = Reader { table: &table, header, columns, mark, options };
    // Collecting every result before looking at any makes the error that of the earliest line.
    let chunks: Vec<_> = table.split(table.below(skip)).par_iter().map(|chunk| reader.read(chunk)).collect();
    let mut blocks = Vec::new();
    for chunk in chunks {
        let (block, note) = chunk?;
        blocks.push(block);
        notes.extend(note);
    }
    Ok(blocks)
}

/// Whether the first row holds names. Ids are often numbers, so without a time column this takes some evidence.
fn has_header(sample: &[Vec<&str>], options: &SeriesOptions) -> Result<bool> {
    let (first, rest) = (&sample[0], &sample[1..]);
    let is_word =
        |cell: &&str| !is_number(cell) && !is_missing(cell) && !options.missing.iter().any(|word| word == cell);
    if first.iter().take(2).any(|cell| is_time(cell) && !is_number(cell)) || is_pems_export(first) {
        return Ok(first.iter().filter(|cell| is_time(cell)).count() > 2);
    }
    let unnamed_index = first[0].is_empty() && rest.iter().all(|row| !row[0].is_empty()) && {
        rest.iter()
            .zip(0..)
            .all(|(row, index)| is_time(row[0]) || [index, index + 1].contains(&row[0].parse().unwrap_or(-1)))
    };
    if unnamed_index || first.iter().any(|cell| is_word(cell) && !is_clock(cell)) {
        return Ok(true);
    }
    let ids: Option<Vec<u64>> = first.iter().map(|cell| cell.parse().ok()).collect();
    let Some(ids) = ids.filter(|_| first.iter().collect::<HashSet<_>>().len() == first.len()) else { return Ok(false) };
    let readings = rest
        .iter()
        .flatten()
        .filter_map(|cell| parse_number(cell, DecimalMark::Point).or(parse_number(cell, DecimalMark::Comma)));
    let readings: Vec<f64> = readings.filter(|value| !value.is_nan()).collect();
    let largest = readings.iter().copied().fold(0.0, f64::max);

    let counts = ids.len() > 2 && ids[0] <= 1 && ids.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    let ascends = ids.len() >= 10 && ids.is_sorted();
    let towers = ids.iter().all(|&id| id as f64 > 2.0 * largest);
    let zero_padded = first.iter().any(|cell| cell.len() > 1 && cell.starts_with('0'));
    let alone_whole =
        ids.len() > 2 && 4 * readings.iter().filter(|value| value.fract() != 0.0).count() > 3 * readings.len();
    ensure!(
        counts || ascends || towers || zero_padded || alone_whole,
        "the first row ({}) could be sensor ids or readings; say --header true or --header false",
        listed(first)
    );
    Ok(true)
}

fn check_header(table: &Table, header: Option<&[String]>) -> Result<()> {
    if let Some(names) = header {
        ensure!(
            names.iter().filter(|name| is_time(name) && !is_number(name)).take(3).count() < 3,
            "the times run across the header; transpose the table, so that each row is a step"
        );
        let is_used = |column: usize| table.sample.iter().any(|row| is_number(row.cell(column)));
        if let Some(column) = (1..names.len())
            .find(|&column| names[column].is_empty() && is_used(column) && !names[column - 1].is_empty())
        {
            return Err(invalid!(
                "column {} has readings but no name in line {}; name it",
                column + 1,
                table.sample[0].line
            ));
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

struct Reader<'a> {
    table: &'a Table<'a>,
    header: Option<Vec<String>>,
    columns: Columns,
    mark: DecimalMark,
    options: &'a SeriesOptions,
}

impl Reader<'_> {
    fn read(&self, chunk: &Chunk) -> Result<(Block, Option<String>)> {
        let mut block = self.columns.empty_block()?;
        let (mut records, mut record) = (self.table.records(chunk), StringRecord::new());
        while let Some(line) = records.read(&mut record) {
            if self.is_filler(&record) {
                continue;
            }
            if record.len() < self.table.width && self.table.is_finished(&records) {
                return Ok((block, Some(format!("Line {line}, the last, is cut short and is skipped."))));
            }
            self.table.check_width(line, &record)?;
            self.columns.start_row(&mut block, line, |column| record[column].trim())?;
            for (&column, name) in self.columns.values.iter().zip(&self.columns.names) {
                block.values.push(self.reading(&record[column], line, name)?);
            }
        }
        Ok((block, None))
    }

    /// A blank row, or the header again where files were joined. Without times, a full row of blanks is a step.
    fn is_filler(&self, record: &StringRecord) -> bool {
        let is_step = self.columns.time.is_empty() && record.len() >= self.table.width;
        let repeats = |header: &Vec<String>| record.iter().map(str::trim).take(header.len()).eq(header);
        !is_step && (record.iter().all(|cell| cell.trim().is_empty()) || self.header.as_ref().is_some_and(repeats))
    }

    fn reading(&self, cell: &str, line: usize, column: &str) -> Result<f32> {
        match parse_number(cell, self.mark).map(|value| value as f32) {
            Some(value) if !value.is_infinite() => Ok(value),
            _ if self.options.missing.iter().any(|word| word == cell.trim()) => Ok(f32::NAN),
            _ => Err(invalid!(
                "line {line}, column {column}: {cell:?} is not a finite number; correct it, or if it stands for a \
                 missing reading, say --missing {cell:?}"
            )),
        }
    }
}
