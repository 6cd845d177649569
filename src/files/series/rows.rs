//! The rows of a delimited series, read in parallel straight into one array.

use csv::StringRecord;
use rayon::prelude::*;

use super::block::Block;
use super::columns::Columns;
use crate::Result;
use crate::data::Notes;
use crate::data::limits::count_values;
use crate::error::invalid;
use crate::files::memory::zeroed;
use crate::files::text::{Chunk, Table, each_cell, parse_number, parse_short};
use crate::files::{DecimalMark, SeriesOptions};

/// Rows that show what a column usually holds.
const MIN_EVIDENCE: usize = 10;

/// A table whose layout is known.
pub struct Rows<'a> {
    pub table: &'a Table<'a>,
    pub header: Option<Vec<String>>,
    pub columns: Columns,
    pub mark: DecimalMark,
    pub options: &'a SeriesOptions,
}

impl Rows<'_> {
    /// Reads every row of `body`.
    pub fn read(&self, body: Chunk, notes: &mut Notes) -> Result<Block> {
        let width = self.columns.values.len();
        let (chunks, most_rows): (Vec<Chunk>, Vec<usize>) = self.table.split(body).into_iter().unzip();
        let count = count_values(&[most_rows.iter().sum(), width])?;
        let mut values = zeroed(count).map_err(|_| invalid!("{count} readings do not fit in memory; use a part"))?;
        let mut free = &mut values[..];
        let shares: Vec<_> = most_rows.iter().filter_map(|rows| free.split_off_mut(..rows * width)).collect();
        // Collecting every result before looking at any makes the error that of the earliest line.
        let parts: Vec<_> =
            chunks.into_par_iter().zip(shares).map(|(chunk, out)| self.read_chunk(chunk, out)).collect();

        let (mut block, mut start) = (self.columns.empty_block()?, 0);
        for (part, most_rows) in parts.into_iter().zip(most_rows) {
            let (part, found) = part?;
            let filled = block.rows.len() * width;
            if filled < start {
                values.copy_within(start..start + part.rows.len() * width, filled);
            }
            start += most_rows * width;
            block.append_labels(part);
            notes.extend(found);
        }
        values.truncate(block.rows.len() * width);
        Ok(Block { values, ..block })
    }

    /// Fills the front of `out`, and gives the labels of its rows.
    fn read_chunk(&self, mut chunk: Chunk, out: &mut [f32]) -> Result<(Block, Notes)> {
        let (mut block, mut notes, width) = (self.columns.empty_block()?, Notes::new(), self.columns.values.len());
        self.read_plain_rows(&mut chunk, out, &mut block)?;
        let (mut records, mut record) = (self.table.records(&chunk), StringRecord::new());
        while let Some(line) = records.read(&mut record) {
            let is_blank = record.iter().all(|cell| cell.trim().is_empty());
            if is_blank && self.columns.time.is_empty() && record.len() >= self.table.width {
                notes.push("There are no times, so a row of empty cells counts as a missing step.".into());
            } else if is_blank || self.repeats_header(record.iter()) {
                continue;
            }
            let (earlier, row) = out.split_at_mut(block.rows.len() * width);
            if self.table.is_finished(&records) && self.is_cut_short(&record, earlier) {
                notes.push(format!("Line {line}, the last, is cut short and is skipped."));
                break;
            }
            self.table.check_width(line, &record)?;
            self.columns.start_row(&mut block, line, |column| record[column].trim())?;
            for ((&column, name), value) in self.columns.values.iter().zip(&self.columns.names).zip(row) {
                *value = self.reading(&record[column]).ok_or_else(|| not_a_reading(&record[column], line, name))?;
            }
        }
        Ok((block, notes))
    }

    /// Takes rows off the front of `chunk` while they are labels and then readings, and need no CSV parser.
    fn read_plain_rows(&self, chunk: &mut Chunk, out: &mut [f32], block: &mut Block) -> Result<()> {
        let Some(label_count) = self.columns.labels_before_readings(self.table.width) else { return Ok(()) };
        let (delimiter, mut labels) = (char::from(self.table.delimiter), Vec::new());
        for out in out.chunks_exact_mut(self.columns.values.len()) {
            let text = self.table.text(chunk);
            let Some(length) = memchr::memchr(b'\n', text.as_bytes()) else { break };
            let row = text[..length].trim_end_matches('\r');
            let mut cells = row.splitn(label_count + 1, delimiter);
            labels.clear();
            labels.extend(cells.by_ref().take(label_count).map_while(unquoted).filter(|label| !label.is_empty()));
            let is_plain = labels.len() == label_count
                && !self.repeats_header(row.split(delimiter).map_while(unquoted))
                && cells.next().and_then(|readings| self.plain_readings(readings, out)).is_some()
                && (label_count > 0 || !out.iter().all(|value| value.is_nan()));
            if !is_plain {
                break;
            }
            self.columns.start_row(block, chunk.first_line, |column| labels[column])?;
            chunk.skip_line(length + 1);
        }
        Ok(())
    }

    fn plain_readings(&self, text: &str, out: &mut [f32]) -> Option<()> {
        let (point, mut out) = (self.mark.letter() as u8, out.iter_mut());
        each_cell(text.as_bytes(), self.table.delimiter, |start, end| {
            let short = text.as_bytes()[start..].first_chunk().and_then(|bytes| parse_short(bytes, end - start, point));
            *out.next()? = short.or_else(|| self.plain_reading(&text[start..end]))?;
            Some(())
        })?;
        out.next().is_none().then_some(())
    }

    /// Kept out of line, so that the loop over short decimals stays small.
    #[inline(never)]
    fn plain_reading(&self, cell: &str) -> Option<f32> {
        self.reading(cell).or_else(|| self.reading(unquoted(cell)?))
    }

    /// Files that were joined end to end have the header again.
    fn repeats_header<'a>(&self, cells: impl Iterator<Item = &'a str>) -> bool {
        self.header.as_ref().is_some_and(|header| cells.map(str::trim).take(header.len()).eq(header))
    }

    /// Whether the last row lacks cells, or has no line end and a last reading that has evidently lost digits.
    fn is_cut_short(&self, record: &StringRecord, earlier: &[f32]) -> bool {
        let Some(last) = record.get(self.table.width - 1) else { return true };
        let in_column = earlier.chunks_exact(self.columns.values.len()).filter_map(<[f32]>::last);
        let usual: Vec<f32> = in_column.copied().filter(|&value| value > 0.0).collect();
        let is_dwarfed = |value: f32| value > 0.0 && usual.iter().all(|&usual| usual > 5.0 * value);
        self.table.lacks_last_line_end()
            && self.columns.values.last() == Some(&(self.table.width - 1))
            && usual.len() >= MIN_EVIDENCE
            && self.reading(last).is_some_and(is_dwarfed)
    }

    fn reading(&self, cell: &str) -> Option<f32> {
        let number = parse_number(cell, self.mark).map(|value| value as f32).filter(|value| !value.is_infinite());
        number.or_else(|| self.options.is_missing(cell).then_some(f32::NAN))
    }
}

/// A cell's trimmed text, if it needs no unescaping and holds no line end.
fn unquoted(cell: &str) -> Option<&str> {
    let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell);
    memchr::memchr2(b'"', b'\r', inner.as_bytes()).is_none().then(|| inner.trim())
}

fn not_a_reading(cell: &str, line: usize, column: &str) -> crate::Error {
    let cell = format!("{cell:.60}");
    invalid!(
        "line {line}, column {column}: {cell:?} is not a finite number; correct it, or if it stands for a missing \
         reading, say --missing {cell:?}"
    )
}
