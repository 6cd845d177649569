//! The cells of a sparse square matrix, listed by columns and by rows.

use std::ops::Range;
use std::sync::Arc;

use crate::kernel::Operand;
use crate::tape::Launcher;

/// Which cells `(i, j)` of a square matrix exist. Values on it are stored by column `j`, and then by row `i`.
#[derive(Clone, Debug)]
pub struct Pattern {
    nodes: usize,
    /// Where each column's entries start in this table, then the entries: the row of each cell.
    by_column: Arc<[u32]>,
    /// Where each row's entries start in this table, then the entries: the column and the index of each cell.
    by_row: Arc<[u32]>,
}

impl Pattern {
    /// The pattern of some cells `(i, j)`, in any order.
    #[track_caller]
    pub fn new(nodes: usize, cells: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let mut cells: Vec<(u32, u32)> = cells.into_iter().collect();
        assert!(cells.iter().all(|&(i, j)| (i.max(j) as usize) < nodes), "a cell lies outside the {nodes} nodes");
        cells.sort_by_key(|&(i, j)| (j, i));
        let mut indexed: Vec<_> = cells.iter().zip(0..).map(|(&(i, j), cell)| (i, [j, cell])).collect();
        indexed.sort_unstable();
        let by_column: Vec<_> = cells.iter().map(|&(i, j)| (j, [i])).collect();
        Self { nodes, by_column: table(nodes, &by_column), by_row: table(nodes, &indexed) }
    }

    /// Every cell.
    pub fn full(nodes: usize) -> Self {
        Self::new(nodes, (0..nodes as u32).flat_map(|i| (0..nodes as u32).map(move |j| (i, j))))
    }

    /// The side of the matrix.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// The number of cells.
    pub fn size(&self) -> usize {
        self.by_column.len() - self.nodes - 1
    }

    /// The cells `(i, j)`, in the order of their values.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.nodes).flat_map(|j| self.column(j).map(move |(_, i)| (i, j)))
    }

    /// The index and the row of each cell of a column.
    pub(super) fn column(&self, j: usize) -> impl Iterator<Item = (usize, usize)> {
        span(&self.by_column, j).map(|entry| (entry - self.nodes - 1, self.by_column[entry] as usize))
    }

    /// How many cells each column has, or each row.
    pub(super) fn counts(&self, of_rows: bool) -> impl Iterator<Item = usize> {
        (0..self.nodes).map(move |node| {
            if of_rows { span(&self.by_row, node).len() / 2 } else { span(&self.by_column, node).len() }
        })
    }

    /// The table by columns, as the operand `by_column`. A cell's index is that of its entry less `NODES + 1`.
    pub(super) fn by_column(&self, gpu: &mut Launcher) -> Operand {
        Operand::read("by_column", gpu.indices(&self.by_column))
    }

    /// The table by rows, as the operand `by_row`.
    pub(super) fn by_row(&self, gpu: &mut Launcher) -> Operand {
        Operand::read("by_row", gpu.indices(&self.by_row))
    }
}

fn table<const WIDTH: usize>(nodes: usize, sorted: &[(u32, [u32; WIDTH])]) -> Arc<[u32]> {
    let start = |node| nodes + 1 + WIDTH * sorted.partition_point(|&(owner, _)| (owner as usize) < node);
    (0..=nodes).map(|node| start(node) as u32).chain(sorted.iter().flat_map(|&(_, entry)| entry)).collect()
}

fn span(table: &[u32], node: usize) -> Range<usize> {
    table[node] as usize..table[node + 1] as usize
}
