//! The road network.

use ndarray::ArrayView2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::limits::MAX_SENSORS;
use crate::error::ensure;
use crate::{Error, Result};

/// A directed link between two nodes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The node that it leaves.
    pub from: u32,
    /// The node that it enters.
    pub to: u32,
    /// How strongly the two are linked. This is never a distance.
    pub weight: f32,
}

/// A directed, weighted graph whose node `i` is sensor `i` of a series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Graph {
    nodes: usize,
    edges: Vec<Edge>,
}

#[derive(Deserialize)]
struct Unchecked {
    nodes: usize,
    edges: Vec<Edge>,
}

impl TryFrom<Unchecked> for Graph {
    type Error = Error;

    fn try_from(graph: Unchecked) -> Result<Self> {
        Self::new(graph.nodes, graph.edges)
    }
}

impl Graph {
    /// Builds a graph. Edges of weight zero are dropped, and a repeated pair keeps its largest weight.
    pub fn new(nodes: usize, edges: impl IntoIterator<Item = Edge>) -> Result<Self> {
        ensure!((1..=MAX_SENSORS).contains(&nodes), "a graph needs between 1 and {MAX_SENSORS} nodes, not {nodes}");
        let edges: Vec<Edge> = edges.into_iter().filter(|edge| edge.weight != 0.0).collect();
        for &Edge { from, to, weight } in &edges {
            ensure!(
                (from.max(to) as usize) < nodes,
                "the edge {from} -> {to} does not fit a graph of {nodes} nodes; number the nodes from 0"
            );
            ensure!(
                weight.is_finite() && weight > 0.0,
                "the edge {from} -> {to} has weight {weight}; weights must be finite and not negative"
            );
        }
        Ok(Self::sorted(nodes, edges))
    }

    /// Builds a graph from a square matrix whose entry `[from, to]` is a weight.
    pub fn from_dense(weights: ArrayView2<f32>) -> Result<Self> {
        let (rows, columns) = weights.dim();
        ensure!(rows == columns, "an adjacency matrix must be square, not {rows} x {columns}");
        let edges = weights.indexed_iter().map(|((i, j), &weight)| Edge { from: i as u32, to: j as u32, weight });
        Self::new(rows, edges)
    }

    /// A random graph shaped like a freeway network: chains with some junctions, about 1.1 edges a node.
    pub fn road_like(nodes: usize, seed: u64) -> Self {
        const BRANCH_CHANCE: f64 = 0.1;
        const MERGE_CHANCE: f64 = 0.11;
        const REACH: u32 = 40;

        let mut rng = Pcg64::seed_from_u64(seed);
        let mut edges = Vec::new();
        for node in 1..nodes as u32 {
            let nearby = node.saturating_sub(REACH)..node;
            let from = if rng.random_bool(BRANCH_CHANCE) { rng.random_range(nearby.clone()) } else { node - 1 };
            edges.push(Edge { from, to: node, weight: 1.0 });
            if rng.random_bool(MERGE_CHANCE) {
                edges.push(Edge { from: node, to: rng.random_range(nearby), weight: 1.0 });
            }
        }
        Self::sorted(nodes, edges)
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// The distinct edges, sorted by `from` and then `to`. Self-loops are included.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// The edges that leave `node`, sorted by `to`.
    pub fn edges_from(&self, node: u32) -> &[Edge] {
        let first = self.edges.partition_point(|edge| edge.from < node);
        let end = self.edges.partition_point(|edge| edge.from <= node);
        &self.edges[first..end]
    }

    /// The undirected graph `max(A, A^T)`.
    pub fn symmetrised(&self) -> Self {
        let both_ways = self.edges.iter().flat_map(|&edge| [edge, Edge { from: edge.to, to: edge.from, ..edge }]);
        Self::sorted(self.nodes, both_ways.collect())
    }

    /// The same edges, each of weight 1.
    pub fn unweighted(&self) -> Self {
        Self { nodes: self.nodes, edges: self.edges.iter().map(|&edge| Edge { weight: 1.0, ..edge }).collect() }
    }

    /// The nodes of each strongly connected component.
    pub fn strong_components(&self) -> Vec<Vec<u32>> {
        let loops = (0..self.nodes as u32).map(|node| (node, node));
        let pairs = loops.chain(self.edges.iter().map(|edge| (edge.from, edge.to)));
        let components = petgraph::algo::kosaraju_scc(&petgraph::graph::DiGraph::<(), ()>::from_edges(pairs));
        components.into_iter().map(|nodes| nodes.into_iter().map(|node| node.index() as u32).collect()).collect()
    }

    fn sorted(nodes: usize, mut edges: Vec<Edge>) -> Self {
        edges.sort_unstable_by(|a, b| (a.from, a.to).cmp(&(b.from, b.to)).then(b.weight.total_cmp(&a.weight)));
        edges.dedup_by_key(|edge| (edge.from, edge.to));
        Self { nodes, edges }
    }
}
