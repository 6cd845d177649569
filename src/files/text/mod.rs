//! Delimited text, and the numbers and times in its cells.

mod margins;
mod number;
mod short;
mod stamp;
mod table;

pub use margins::TOTALS;
pub use number::{any_number, find_decimal_mark, is_missing, is_number, parse_number};
pub use short::{each_cell, parse_short};
pub use stamp::{from_unix_time, is_clock, is_time, parse_stamp};
pub use table::{Chunk, Row, Table};

/// A column's name without case, spaces or punctuation.
pub fn plain_name(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The column that has the earliest of the plain `names`.
pub fn find_column(header: &[String], names: &[&str]) -> Option<usize> {
    let header: Vec<String> = header.iter().map(|name| plain_name(name)).collect();
    names.iter().find_map(|wanted| header.iter().position(|name| name == wanted))
}
