//! Readers for the files that users bring, as described in `docs/formats.md`.
//!
//! A file's format is told from its contents. What a reader assumes or skips, it adds to the caller's
//! [`Notes`](crate::data::Notes).

mod element;
mod graph;
mod ids;
mod numpy;
mod options;
mod series;
mod source;
mod text;
mod write;

pub use graph::{GraphFile, companion_graph, read_graph};
pub use options::{DateOrder, DecimalMark, EdgeValues, GraphOptions, SeriesOptions};
pub use series::read_series;
pub use write::{write_edge_list, write_wide_csv};
