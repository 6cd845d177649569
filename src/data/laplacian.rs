//! The graph Laplacian `L = diag(row sums of A) - A` and its top eigenvalue.

use std::collections::HashMap;

use nalgebra::{DMatrix, DVector, Schur};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::Graph;
use crate::Result;
use crate::error::invalid;

/// A sparse square matrix: each row's `(column, value)` pairs, sorted by column.
pub(super) type SparseRows = Vec<Vec<(u32, f64)>>;

/// Krylov dimensions at which convergence is tested. A component no larger than the last is solved exactly. A larger
/// one converges long before, unless its eigenvalues crowd at the top: a one-way ring comes out 0.15% low.
const CHECKPOINTS: [usize; 6] = [24, 48, 80, 128, 224, 400];
const TOLERANCE: f64 = 1e-11;

/// The largest real part among the eigenvalues of the graph's Laplacian; 0 for a graph without edges.
pub fn largest_laplacian_eigenvalue(graph: &Graph) -> Result<f64> {
    // The spectrum is the union of those of the strongly connected components. Solving each alone avoids the
    // long Jordan blocks of one-way chains, whose eigenvalues no floating-point solver finds accurately.
    let laplacian = laplacian(graph);
    let blocks = graph.strong_components().into_iter().map(|nodes| diagonal_block(&laplacian, &nodes));
    blocks.map(|block| largest_real_part(&block)).try_fold(0.0, |largest, value| Ok(value?.max(largest)))
}

/// `2 L / lambda - I`, with the whole diagonal stored. Without edges `L` is zero, and this is `-I`.
pub(super) fn scaled_laplacian(graph: &Graph) -> Result<SparseRows> {
    let lambda = largest_laplacian_eigenvalue(graph)?;
    let scale = if lambda > 0.0 { 2.0 / lambda } else { 0.0 };
    let mut rows = laplacian(graph);
    for (i, row) in (0..).zip(&mut rows) {
        for (j, value) in row {
            *value = *value * scale - f64::from(i == *j);
        }
    }
    Ok(rows)
}

fn laplacian(graph: &Graph) -> SparseRows {
    let row = |node: u32| {
        let edges = graph.edges_from(node).iter().filter(|edge| edge.to != node);
        let mut row: Vec<_> = edges.map(|edge| (edge.to, -f64::from(edge.weight))).collect();
        let degree = row.iter().map(|(_, value)| -value).sum();
        row.insert(row.partition_point(|&(column, _)| column < node), (node, degree));
        row
    };
    (0..graph.nodes() as u32).map(row).collect()
}

fn diagonal_block(matrix: &SparseRows, nodes: &[u32]) -> SparseRows {
    let place: HashMap<u32, u32> = nodes.iter().copied().zip(0..).collect();
    let row = |&node: &u32| matrix[node as usize].iter().filter_map(|(j, value)| Some((*place.get(j)?, *value)));
    nodes.iter().map(|node| row(node).collect()).collect()
}

/// Arnoldi iteration. Power iteration would not do: the top eigenvalue of a directed graph can be complex.
fn largest_real_part(matrix: &SparseRows) -> Result<f64> {
    let size = matrix.len();
    let limit = size.min(CHECKPOINTS[CHECKPOINTS.len() - 1]);
    let mut rng = Pcg64::seed_from_u64(0);
    let mut basis = vec![DVector::from_fn(size, |_, _| rng.random_range(-1.0..1.0_f64)).normalize()];
    let mut hessenberg = DMatrix::zeros(limit + 1, limit);
    let mut estimate = f64::NAN;
    for k in 0..limit {
        let product = |row: &[(u32, f64)]| row.iter().map(|&(j, value)| value * basis[k][j as usize]).sum();
        let mut next = DVector::<f64>::from_fn(size, |i, _| product(&matrix[i]));
        let length = next.norm();
        // A second pass restores the orthogonality that the first loses to rounding.
        for (i, vector) in basis.iter().enumerate().cycle().take(2 * basis.len()) {
            let overlap = vector.dot(&next);
            hessenberg[(i, k)] += overlap;
            next.axpy(-overlap, vector, 1.0);
        }
        hessenberg[(k + 1, k)] = next.norm();

        let exhausted = k + 1 == limit || next.norm() <= TOLERANCE * length;
        if exhausted || CHECKPOINTS.contains(&(k + 1)) {
            let previous = estimate;
            estimate = largest_real_part_dense(hessenberg.view((0, 0), (k + 1, k + 1)).into())?;
            if exhausted || (estimate - previous).abs() <= TOLERANCE * estimate {
                break;
            }
        }
        basis.push(next.normalize());
    }
    Ok(estimate)
}

fn largest_real_part_dense(matrix: DMatrix<f64>) -> Result<f64> {
    let iterations = 1000 * matrix.nrows();
    let schur = Schur::try_new(matrix, 1e-14, iterations)
        .ok_or_else(|| invalid!("the eigenvalues of the graph's Laplacian do not converge; check the edge weights"))?;
    Ok(schur.complex_eigenvalues().iter().map(|value| value.re).fold(0.0, f64::max))
}
