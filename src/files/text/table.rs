//! Rows and cells of delimited text, whatever its delimiter, line ends and title.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use csv::StringRecord;

use super::is_time;
use super::margins::{is_footer, title_length};
use crate::Result;
use crate::data::Notes;
use crate::data::limits::MAX_SENSORS;
use crate::error::{ensure, invalid};

/// Commas come after the marks that files with decimal commas use, and so lose a tie with them.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 2 << 20;
const MAX_FOOTER_ROWS: usize = 10;

/// A row with its cells trimmed.
#[derive(Clone, Debug)]
pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
    start: usize,
}

impl Row {
    /// A cell; empty past the end of the row.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// The cells up to the last that is filled.
    pub(super) fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// Whole rows that can be read on their own.
#[derive(Clone, Debug)]
pub struct Chunk {
    bytes: Range<usize>,
    pub first_line: usize,
}

impl Chunk {
    /// Drops the first line, which is `length` bytes long.
    pub fn skip_line(&mut self, length: usize) {
        self.bytes.start += length;
        self.first_line += 1;
    }
}

/// Delimited text with at least one row.
pub struct Table<'a> {
    text: Cow<'a, str>,
    pub delimiter: u8,
    /// The first rows under the title, without blank ones.
    pub sample: Vec<Row>,
    /// The rows above the table.
    pub title: Vec<Row>,
    /// The number of columns, without empty ones at the end.
    pub width: usize,
    /// Where the totals, remarks and blank rows under the table start.
    end: usize,
    /// Whether rows may go on past `width`.
    ragged: bool,
}

impl<'a> Table<'a> {
    pub fn new(text: Cow<'a, str>) -> Result<Self> {
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
        let mut table = Self { end: 0, text, delimiter: b',', sample: vec![], title: vec![], width: 0, ragged: false };
        match table.best_delimiter() {
            Some(delimiter) => table.delimiter = delimiter,
            None => {
                let with_tabs = |line: &str| line.split_whitespace().collect::<Vec<_>>().join("\t") + "\n";
                let splits_a_time = |line: &str| line.trim().contains(' ') && is_time(line.trim());
                if !table.text.lines().take(SAMPLE_ROWS).any(splits_a_time) {
                    table.text = table.text.lines().map(with_tabs).collect::<String>().into();
                }
                table.delimiter = b'\t';
            }
        }
        let mut rows = table.first_rows(table.delimiter);
        ensure!(!rows.is_empty(), "the file has no rows");
        let width = usual_width(&rows).0;
        ensure!(width <= MAX_SENSORS, "the rows pass the limit of {MAX_SENSORS} cells; check the file's line ends");
        table.sample = rows.split_off(title_length(&rows, width));
        table.title = rows;
        table.width = table.sample.iter().filter(|row| row.cells.len() == width).map(Row::used).max().unwrap_or(width);
        table.end = table.find_end();
        table.sample.retain(|row| row.start < table.end);
        Ok(table)
    }

    /// Says so if rows under the table are skipped.
    pub fn note_footer(&self, notes: &mut Notes) {
        let footer = Chunk { bytes: self.end..self.text.len(), first_line: 1 };
        if let Some(label) = self.owned_rows(&footer, self.delimiter).find_map(|row| row.filled().next().cloned()) {
            notes.push(format!("The last rows, from \"{label:.40}\" on, are not part of the table and are skipped."));
        }
    }

    /// Keeps the first `width` columns, and lets each row have any number of others.
    pub fn ignore_columns_from(&mut self, width: usize) {
        (self.width, self.ragged) = (width, true);
    }

    /// Every row under the title, without blank ones.
    pub fn rows(&self) -> Vec<Row> {
        self.owned_rows(&self.below(0), self.delimiter).collect()
    }

    /// The text from the row that is `skip` rows into the sample.
    pub fn below(&self, skip: usize) -> Chunk {
        let (start, first_line) = self.sample.get(skip).map_or((self.end, 1), |row| (row.start, row.line));
        Chunk { bytes: start..self.end, first_line }
    }

    /// Cuts a chunk at line ends that are not inside quotes. Gives each part with the most full rows that it can hold.
    pub fn split(&self, mut rest: Chunk) -> Vec<(Chunk, usize)> {
        let mut chunks = Vec::new();
        while !rest.bytes.is_empty() {
            let text = self.text(&rest).as_bytes();
            let (mut length, mut lines, mut lone_returns, mut quoted) = (text.len(), 0, 0, false);
            for at in memchr::memchr3_iter(b'\n', b'\r', b'"', text) {
                match text[at] {
                    b'"' => quoted = !quoted,
                    b'\r' => lone_returns += usize::from(text.get(at + 1) != Some(&b'\n')),
                    _ => lines += 1,
                }
                if text[at] == b'\n' && at >= CHUNK_BYTES && !quoted {
                    length = at + 1;
                    break;
                }
            }
            let rows = lines + lone_returns + usize::from(text[length - 1] != b'\n');
            let end = rest.bytes.start + length;
            let chunk = Chunk { bytes: rest.bytes.start..end, first_line: rest.first_line };
            chunks.push((chunk, rows.min(length / self.width + 1)));
            rest = Chunk { bytes: end..rest.bytes.end, first_line: rest.first_line + lines };
        }
        chunks
    }

    pub fn text(&self, chunk: &Chunk) -> &str {
        &self.text[chunk.bytes.clone()]
    }

    /// Streams a chunk's records.
    pub fn records(&self, chunk: &Chunk) -> Records<'_> {
        Records::new(self.text(chunk), chunk, self.delimiter)
    }

    /// Whether `records` has read the file's last row.
    pub fn is_finished(&self, records: &Records) -> bool {
        self.text[records.offset + records.reader.position().byte() as usize..self.end].trim_start().is_empty()
    }

    /// Whether the table stops without a line end, as a file still being written may.
    pub fn lacks_last_line_end(&self) -> bool {
        !self.text[..self.end].ends_with(['\n', '\r'])
    }

    /// Refuses a first row that has more names than the other rows have cells.
    pub fn check_first_row(&self) -> Result<()> {
        let (line, found, width) = (self.sample[0].line, self.sample[0].used(), self.width);
        ensure!(self.ragged || found <= width, "line {line} has {found} cells but most rows have {width}; correct it");
        Ok(())
    }

    /// Refuses a record that has fewer cells than the table, or more filled ones.
    pub fn check_width(&self, line: usize, record: &StringRecord) -> Result<()> {
        let (found, width) = (record.len(), self.width);
        if found < width {
            return Err(invalid!("line {line} has {found} cells, not {width}; the file may be cut off there"));
        }
        ensure!(
            self.ragged || (width..found).all(|column| record[column].trim().is_empty()),
            "line {line} has {found} cells, not {width}; quote any cell that holds the delimiter"
        );
        Ok(())
    }

    fn find_end(&self) -> usize {
        let (first, mut end, mut footers) = (&self.sample[0], self.text.len(), 0);
        let is_filler = |letter: char| letter.is_whitespace() || letter == char::from(self.delimiter);
        for line in self.text[first.start..].split_inclusive('\n').rev() {
            let last = Chunk { bytes: end - line.len()..end, first_line: 1 };
            if !line.chars().all(is_filler) {
                let is_whole_row = line.matches('"').count() % 2 == 0 && last.bytes.start > first.start;
                let mut rows = self.owned_rows(&last, self.delimiter);
                if footers == MAX_FOOTER_ROWS || !is_whole_row || !rows.all(|row| is_footer(&row, first, self.width)) {
                    break;
                }
                footers += 1;
            }
            end = last.bytes.start;
        }
        end
    }

    /// The delimiter that gives most rows the same number of cells.
    fn best_delimiter(&self) -> Option<u8> {
        let score = |delimiter: u8| {
            let rows = self.first_rows(delimiter);
            let (width, agreeing) = usual_width(&rows);
            let splits = 2 * agreeing >= rows.len() || rows.iter().all(|row| row.cells.len() > 1);
            (width > 1 && splits).then_some((Reverse(agreeing), delimiter))
        };
        DELIMITERS.into_iter().filter_map(score).min_by_key(|&(agreeing, _)| agreeing).map(|(_, delimiter)| delimiter)
    }

    fn first_rows(&self, delimiter: u8) -> Vec<Row> {
        const MIN_ROWS: usize = 20;
        let all = Chunk { bytes: 0..self.text.len(), first_line: 1 };
        let rows = self.owned_rows(&all, delimiter).take(SAMPLE_ROWS).enumerate();
        rows.take_while(|(index, row)| *index < MIN_ROWS || row.start < SAMPLE_BYTES).map(|(_, row)| row).collect()
    }

    fn owned_rows(&self, chunk: &Chunk, delimiter: u8) -> impl Iterator<Item = Row> {
        let mut records = Records::new(self.text(chunk), chunk, delimiter);
        let mut record = StringRecord::new();
        let rows = std::iter::from_fn(move || {
            let line = records.read(&mut record)?;
            let cells = record.iter().take(MAX_SENSORS + 1).map(|cell| cell.trim().into());
            Some(Row { line, start: records.start, cells: cells.collect() })
        });
        rows.filter(|row| row.used() > 0)
    }
}

/// The commonest number of cells (of several, the largest), and how many rows have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::<usize, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// A stream of records that knows their line numbers.
pub struct Records<'a> {
    reader: csv::Reader<&'a [u8]>,
    text: &'a str,
    offset: usize,
    first_line: usize,
    /// Where in the file the latest record starts.
    start: usize,
}

impl<'a> Records<'a> {
    fn new(text: &'a str, chunk: &Chunk, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
        Self { reader, text, offset: chunk.bytes.start, first_line: chunk.first_line, start: 0 }
    }

    /// Fills `record` with the next one, and gives its line.
    pub fn read(&mut self, record: &mut StringRecord) -> Option<usize> {
        let before = self.reader.position().clone();
        // With valid text in memory and rows of any length, reading cannot fail.
        self.reader.read_record(record).ok().filter(|&found| found)?;
        let rest = &self.text[before.byte() as usize..];
        let blank = &rest[..rest.len() - rest.trim_start_matches(['\r', '\n']).len()];
        self.start = self.offset + before.byte() as usize + blank.len();
        Some(self.first_line + before.line() as usize - 1 + blank.matches('\n').count())
    }
}
