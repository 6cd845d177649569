//! The data layer: reading users' files, and preparing what they hold.

mod binary_series;
mod checkpoints;
mod graph_files;
mod limits;
mod node_vectors;
mod planetoid;
mod preparation;
mod spectra;
mod support;
mod tables;
mod times;
