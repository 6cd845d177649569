//! The rows around a table that are not part of it: titles above, totals and remarks below.

use super::{Row, is_missing, is_number, is_time, plain_name};

/// What a row or column of sums is called, as plain names.
pub const TOTALS: &[&str] =
    &["total", "totals", "grandtotal", "sum", "mean", "average", "summe", "gesamt", "somme", "totale", "合计", "总计"];

/// How many of the first `rows` of a table `width` cells wide are its title.
pub fn title_length(rows: &[Row], width: usize) -> usize {
    let widest = rows.iter().filter(|row| row.cells.len() == width).map(|row| row.filled().count()).max().unwrap_or(0);
    let is_title = |row: &Row| {
        let short = row.cells.len() < width && row.used() < widest;
        let sparse = 2 * row.filled().count() <= widest && !row.cell(0).is_empty();
        let comment = row.cell(0).starts_with('#') && row.cells.len() != width;
        row.filled().next().is_some_and(|cell| is_word(cell)) && (short || sparse || comment)
    };
    let length = rows.iter().position(|row| !is_title(row)).unwrap_or(0);
    length + usize::from(groups_the_header(&rows[length..]))
}

/// Whether a row at the end of a table that starts with `first` is a total or a remark.
pub fn is_footer(row: &Row, first: &Row, width: usize) -> bool {
    let Some(label) = row.filled().next() else { return true };
    let filled = row.filled().count();
    let is_remark = filled < width && (filled == 1 || (row.cells.len() < width && 2 * filled <= width));
    // A matrix's row can be labelled by any word, and be empty.
    let is_label = first.cells.contains(label);
    let is_total = TOTALS.contains(&&*plain_name(label)) && !row.filled().any(|cell| !is_number(cell) && is_time(cell));
    is_word(label) && !label.starts_with(|letter: char| letter.is_ascii_digit()) && !is_label && (is_remark || is_total)
}

/// Whether the first row is above the names in the second: merged cells that span them, or a sentence with commas.
fn groups_the_header(rows: &[Row]) -> bool {
    let [groups, names, first, ..] = rows else { return false };
    let spans = groups.filled().count() < names.used()
        && groups.filled().chain(&names.cells[..names.used()]).all(|cell| is_word(cell));
    let is_sentence = groups.used() > names.cells.len() && is_word(names.cell(0)) && !is_word(first.cell(0));
    is_word(groups.cell(0)) && (spans || is_sentence) && first.filled().any(|cell| is_number(cell))
}

fn is_word(cell: &str) -> bool {
    !is_missing(cell) && !is_number(cell) && !is_time(cell)
}
