//! Rows and cells of delimited text, whatever its delimiter, line ends and title.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use csv::StringRecord;

use super::{is_number, is_time};
use crate::Result;
use crate::error::{ensure, invalid};

/// Commas come after the marks that files with decimal commas use, and so lose a tie with them.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 4 << 20;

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

    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// The cells up to the last that is filled.
    fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// Whole rows that can be read on their own.
#[derive(Clone, Debug)]
pub struct Chunk {
    bytes: Range<usize>,
    first_line: usize,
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
}

impl<'a> Table<'a> {
    pub fn new(text: Cow<'a, str>) -> Result<Self> {
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
        let mut table = Self { text, delimiter: b',', sample: Vec::new(), title: Vec::new(), width: 0 };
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
        let widest = rows.iter().filter(|row| row.cells.len() == width).map(|row| row.filled().count()).max();
        let is_title = |row: &Row| {
            let words = row.filled().next().is_some_and(|cell| !is_number(cell) && !is_time(cell));
            let short = row.cells.len() < width && row.used() < widest.unwrap_or(0);
            let sparse = 2 * row.filled().count() <= widest.unwrap_or(0) && !row.cell(0).is_empty();
            words && (short || sparse || (row.cell(0).starts_with('#') && row.cells.len() != width))
        };
        table.sample = rows.split_off(rows.iter().position(|row| !is_title(row)).unwrap_or(0));
        table.title = rows;
        table.width = table.sample.iter().filter(|row| row.cells.len() == width).map(Row::used).max().unwrap_or(width);
        Ok(table)
    }

    /// Every row under the title, without blank ones.
    pub fn rows(&self) -> Vec<Row> {
        self.owned_rows(&self.below(0), self.delimiter).collect()
    }

    /// The text from the row that is `skip` rows into the sample.
    pub fn below(&self, skip: usize) -> Chunk {
        let (start, first_line) = self.sample.get(skip).map_or((self.text.len(), 1), |row| (row.start, row.line));
        Chunk { bytes: start..self.text.len(), first_line }
    }

    /// Cuts a chunk into smaller ones, at line ends that are not inside quotes.
    pub fn split(&self, mut rest: Chunk) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        while !rest.bytes.is_empty() {
            let text = &self.text[rest.bytes.clone()];
            let (mut length, mut lines, mut quotes) = (0, 0, 0);
            for line in text.split_inclusive('\n') {
                (length, lines, quotes) = (length + line.len(), lines + 1, quotes + line.matches('"').count());
                if length >= CHUNK_BYTES && quotes % 2 == 0 {
                    break;
                }
            }
            let end = rest.bytes.start + length;
            chunks.push(Chunk { bytes: rest.bytes.start..end, first_line: rest.first_line });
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
        self.text[records.offset + records.reader.position().byte() as usize..].trim_start().is_empty()
    }

    /// Refuses a record that has fewer cells than the table, or more filled ones.
    pub fn check_width(&self, line: usize, record: &StringRecord) -> Result<()> {
        let (found, width) = (record.len(), self.width);
        if found < width {
            return Err(invalid!("line {line} has {found} cells, not {width}; the file may be cut off there"));
        }
        ensure!(
            (width..found).all(|column| record[column].trim().is_empty()),
            "line {line} has {found} cells, not {width}; quote any cell that holds the delimiter"
        );
        Ok(())
    }

    /// The delimiter that gives most rows the same number of cells.
    fn best_delimiter(&self) -> Option<u8> {
        let score = |delimiter: u8| {
            let rows = self.first_rows(delimiter);
            let (width, agreeing) = usual_width(&rows);
            (width > 1 && 2 * agreeing >= rows.len()).then_some((Reverse(agreeing), delimiter))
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
            Some(Row { line, start: records.start, cells: record.iter().map(|cell| cell.trim().into()).collect() })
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
