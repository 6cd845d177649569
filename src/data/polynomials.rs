//! Chebyshev polynomials of the scaled Laplacian, kept sparse.

use std::collections::BTreeMap;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::Graph;
use super::laplacian::{SparseRows, scaled_laplacian};
use super::limits::{MAX_TERMS, MAX_VALUES};
use crate::Result;
use crate::error::ensure;

/// How the terms follow from the scaled Laplacian `Ls`, starting from `P_0 = I` and `P_1 = Ls`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Recursion {
    /// `P_k = 2 Ls @ P_{k-1} - P_{k-2}`, as in the ASTGCN paper. Term `k` reaches `k` hops.
    #[default]
    Matrix,
    /// `P_k = 2 Ls * P_{k-1} - P_{k-2}` element by element, as in the authors' code. Every term reaches one hop.
    Elementwise,
    /// The recursion runs on the signal, with the attended Laplacian, so only `Ls` is stored.
    Signal,
}

/// The constants of a Chebyshev graph convolution, on the cells where any term can be non-zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Polynomials {
    /// The number of nodes.
    pub nodes: usize,
    /// The number of terms, `K`.
    pub terms: usize,
    /// How the terms are formed.
    pub recursion: Recursion,
    /// The cells `(i, j)`, sorted by `i` and then `j`. The whole diagonal is among them.
    pub cells: Vec<(u32, u32)>,
    /// `P_k[i, j]` as `(cells, terms)`; for [`Recursion::Signal`], `Ls[i, j]` as `(cells, 1)`.
    pub values: Array2<f32>,
}

/// Row `i` of every term: for each column, one value a term.
type TermRow = BTreeMap<u32, Vec<f64>>;

impl Polynomials {
    /// Computes the terms in `f64` and rounds them once. A graph without edges has `Ls = -I`.
    pub fn new(graph: &Graph, terms: usize, recursion: Recursion) -> Result<Self> {
        ensure!((1..=MAX_TERMS).contains(&terms), "the Chebyshev terms must number 1 to {MAX_TERMS}, not {terms}");
        let laplacian = scaled_laplacian(graph)?;
        let (mut cells, mut values) = (Vec::new(), Vec::new());
        for (i, entries) in (0..).zip(&laplacian) {
            let row = match recursion {
                Recursion::Signal => entries.iter().map(|&(j, value)| (j, vec![value])).collect(),
                Recursion::Elementwise if terms > 1 => elementwise_row(entries, i, terms),
                Recursion::Elementwise | Recursion::Matrix => matrix_row(&laplacian, i, terms),
            };
            cells.extend(row.keys().map(|&j| (i, j)));
            values.extend(row.values().flatten().map(|&value| value as f32));
            ensure!(values.len() <= MAX_VALUES, "{terms} Chebyshev terms of this graph are too dense; use fewer");
        }
        let width = if recursion == Recursion::Signal { 1 } else { terms };
        let values = Array2::from_shape_vec((cells.len(), width), values).expect("each cell has `width` values");
        Ok(Self { nodes: graph.nodes(), terms, recursion, cells, values })
    }
}

fn elementwise_row(entries: &[(u32, f64)], i: u32, terms: usize) -> TermRow {
    let cell = |&(j, value): &(u32, f64)| {
        let mut term = vec![f64::from(i == j), value];
        for k in 2..terms {
            term.push(2.0 * value * term[k - 1] - term[k - 2]);
        }
        (j, term)
    };
    entries.iter().map(cell).collect()
}

/// Polynomials of `Ls` commute with it, so a row of `P_k` needs only the same row of the earlier terms.
fn matrix_row(laplacian: &SparseRows, i: u32, terms: usize) -> TermRow {
    let mut row = TermRow::from([(i, (0..terms).map(|k| f64::from(k == 0)).collect())]);
    for k in 1..terms {
        let factor = if k == 1 { 1.0 } else { 2.0 };
        let previous: Vec<(u32, f64)> = row.iter().map(|(&j, term)| (j, term[k - 1])).collect();
        for (middle, left) in previous {
            for &(j, right) in &laplacian[middle as usize] {
                row.entry(j).or_insert_with(|| vec![0.0; terms])[k] += factor * left * right;
            }
        }
        if k >= 2 {
            row.values_mut().for_each(|term| term[k] -= term[k - 2]);
        }
    }
    row
}
