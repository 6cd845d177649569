//! Results go to standard output, and everything else to standard error. A closed pipe is never a panic.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use bytesize::ByteSize;
use greenwave::data::Notes;
use greenwave::{Error, Result};
use serde::Serialize;

/// What errors call standard output.
pub const STDOUT: &str = "standard output";

/// Prints a line of the result.
pub fn print(text: impl Display) -> Result<()> {
    to_stdout(|output| writeln!(output, "{text}").map_err(Error::io(STDOUT)))
}

/// Prints the result as one JSON value.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).map_err(|cause| Error::Invalid(cause.to_string()))?)
}

/// Lends standard output, with a buffer.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write(&mut output)?;
    output.flush().map_err(Error::io(STDOUT))
}

/// Prints a line of progress. Work goes on if nobody is listening.
pub fn tell(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

/// Does some work, and prints its notes even if it fails: they often say why.
pub fn noting<T>(work: impl FnOnce(&mut Notes) -> T) -> T {
    let mut notes = Notes::new();
    let result = work(&mut notes);
    notes.iter().for_each(|note| tell(format_args!("note: {note}")));
    result
}

/// A number of bytes, such as `1.3 GB`.
pub fn bytes(count: u64) -> impl Display {
    ByteSize(count).display().si()
}

/// A count with its noun, such as `1 sensor` or `17,856 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

/// A number with about four significant digits, whatever the readings' units.
pub fn figure(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        1e-3..1e9 => format!("{number:.*}", (3.0 - number.abs().log10().floor()).max(0.0) as usize),
        _ => format!("{number:.3e}"),
    }
}

/// A path as it would be typed into a shell.
pub fn typed(path: &Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/\\._-:".contains(letter));
    if is_plain { text } else { format!("\"{text}\"") }
}
