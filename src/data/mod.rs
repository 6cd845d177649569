//! Readings, road graphs, and what the models derive from them on the host.

mod graph;
mod laplacian;
pub mod limits;
mod polynomials;

pub use graph::{Edge, Graph};
pub use laplacian::largest_laplacian_eigenvalue;
pub use polynomials::{Polynomials, Recursion};
