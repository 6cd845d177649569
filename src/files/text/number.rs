//! Numbers as people write them.

use csv::StringRecord;

use super::{Row, Table};
use crate::Result;
use crate::error::invalid;
use crate::files::DecimalMark;

const MISSING: [&str; 15] =
    ["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "\\n", "-", "--", "—"];
/// Marks that only ever group thousands.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Whether a cell is one of the usual spellings of "not available".
pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.trim().eq_ignore_ascii_case(word))
}

/// Whether a cell is a number under either decimal mark.
pub fn is_number(cell: &str) -> bool {
    any_number(cell).is_some()
}

/// A cell's value under whichever decimal mark suits it, unless it is missing or a word.
pub fn any_number(cell: &str) -> Option<f64> {
    let number = parse_number(cell, DecimalMark::Point).or_else(|| parse_number(cell, DecimalMark::Comma));
    number.filter(|value| !value.is_nan())
}

/// A cell's value, which may be infinite; NaN if it is missing, and `None` if it is a word.
pub fn parse_number(cell: &str, mark: DecimalMark) -> Option<f64> {
    let plain = match mark {
        DecimalMark::Point => cell.parse().ok(),
        DecimalMark::Comma => cell.replacen(',', ".", 1).parse().ok().filter(|_| !cell.contains('.')),
    };
    plain.or_else(|| parse_dressed(cell, mark))
}

/// Reads a cell that is missing, padded, or has its thousands grouped.
fn parse_dressed(cell: &str, mark: DecimalMark) -> Option<f64> {
    if is_missing(cell) {
        return Some(f64::NAN);
    }
    let (point, spacer) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let cell = cell.trim().replace('−', "-");
    let (whole, fraction) = cell.split_once(point).unwrap_or((&cell, ""));
    let groups: Vec<&str> = whole.split(|letter| letter == spacer || SPACERS.contains(&letter)).collect();
    let lead = groups[0].trim_start_matches(['-', '+']);
    let in_threes =
        (1..=3).contains(&lead.len()) && !lead.starts_with('0') && groups[1..].iter().all(|group| group.len() == 3);
    let plain = if fraction.is_empty() { groups.concat() } else { format!("{}.{fraction}", groups.concat()) };
    plain.parse().ok().filter(|_| groups.len() == 1 || in_threes)
}

/// The mark that the first unambiguous number in `columns` uses, below the first `skip` rows.
pub fn find_decimal_mark(table: &Table, skip: usize, columns: &[usize]) -> Result<DecimalMark> {
    let body = table.below(skip);
    // Spreadsheets take semicolons where the comma is the decimal mark, so only there is a lone point in doubt.
    let in_doubt: &[char] = if table.delimiter == b';' { &[',', '.'] } else { &[','] };
    let telltales = if table.delimiter == b',' { &['"'] } else { in_doubt };
    let is_plain = |row: &Row| {
        let mut cells = columns.iter().map(|&column| row.cell(column));
        cells.any(|cell| cell.contains('.') && parse_number(cell, DecimalMark::Comma).is_none() && is_number(cell))
    };
    // The first row usually settles it, which spares a pass over the file.
    if table.sample.get(skip).is_some_and(is_plain)
        || !telltales.iter().any(|&mark| memchr::memchr(mark as u8, table.text(&body).as_bytes()).is_some())
    {
        return Ok(DecimalMark::Point);
    }
    let (mut records, mut record, mut doubt) = (table.records(&body), StringRecord::new(), None);
    while let Some(line) = records.read(&mut record) {
        for cell in columns.iter().filter_map(|&column| record.get(column)).filter(|cell| cell.contains([',', '.'])) {
            match (parse_number(cell, DecimalMark::Point), parse_number(cell, DecimalMark::Comma)) {
                (Some(_), None) => return Ok(DecimalMark::Point),
                (None, Some(_)) => return Ok(DecimalMark::Comma),
                (Some(point), Some(comma)) if doubt.is_none() && !point.is_nan() && cell.contains(in_doubt) => {
                    doubt = Some(invalid!(
                        "line {line}: {cell:?} could be {point} or {comma}; say --decimal point or --decimal comma"
                    ));
                }
                _ => {}
            }
        }
    }
    doubt.map_or(Ok(DecimalMark::Point), Err)
}
