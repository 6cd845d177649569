//! Readers for the files that users bring, as described in `docs/formats.md`.
//!
//! A file's format is told from its contents. What a reader assumes or skips, it adds to the caller's
//! [`Notes`](crate::data::Notes).

mod checkpoint;
mod element;
mod graph;
mod ids;
mod memory;
mod node_vectors;
mod numpy;
mod options;
mod pickle;
mod planetoid;
mod pygt;
mod series;
mod source;
mod text;
mod write;

pub use checkpoint::read_checkpoint;
pub use graph::{GraphFile, companion_graph, read_graph};
pub use node_vectors::read_node_vectors;
pub use options::{DateOrder, DecimalMark, EdgeValues, GraphOptions, SeriesOptions};
pub use planetoid::{Citations, read_planetoid};
pub use series::read_series;
pub(crate) use source::read_text;
pub use write::{write_edge_list, write_wide_csv};
