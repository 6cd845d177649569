//! Graphs, their spectra and their Chebyshev terms.

use std::f64::consts::PI;

use greenwave::data::{Edge, Graph, Polynomials, Recursion, largest_laplacian_eigenvalue};
use ndarray::array;

fn graph(nodes: u32, pairs: impl IntoIterator<Item = (u32, u32)>) -> Graph {
    Graph::new(nodes as usize, pairs.into_iter().map(|(from, to)| Edge { from, to, weight: 1.0 })).unwrap()
}

fn assert_eigenvalue(graph: &Graph, want: f64, tolerance: f64) {
    let got = largest_laplacian_eigenvalue(graph).unwrap();
    assert!((got - want).abs() <= tolerance * want, "{} nodes: {got} is not {want}", graph.nodes());
}

#[test]
fn symmetrising_keeps_the_larger_weight() {
    let graph = Graph::from_dense(array![[0.0, 0.5], [0.25, 0.0]].view()).unwrap().symmetrised();
    assert_eq!(graph.edges(), [Edge { from: 0, to: 1, weight: 0.5 }, Edge { from: 1, to: 0, weight: 0.5 }]);
}

#[test]
fn bad_edges_are_refused_even_from_json() {
    for (to, weight) in [(2, 1.0), (1, -1.0), (1, f32::NAN), (1, f32::INFINITY)] {
        assert!(Graph::new(2, [Edge { from: 0, to, weight }]).is_err());
    }
    assert!(serde_json::from_str::<Graph>(r#"{"nodes":1,"edges":[{"from":0,"to":1,"weight":1}]}"#).is_err());
}

#[test]
fn eigenvalues_match_closed_forms() {
    for n in (2..40).chain([101, 307]) {
        let chain = graph(n, (1..n).map(|i| (i - 1, i)));
        assert_eigenvalue(&chain, 1.0, 1e-12);
        assert_eigenvalue(&chain.symmetrised(), 2.0 + 2.0 * (PI / f64::from(n)).cos(), 1e-9);
        let ring = graph(n, (0..n).map(|i| (i, (i + 1) % n)));
        assert_eigenvalue(&ring, 1.0 - (2.0 * PI * f64::from(n / 2) / f64::from(n)).cos(), 1e-9);
        assert_eigenvalue(&graph(n, (0..n * n).map(|i| (i / n, i % n))), f64::from(n), 1e-9);
    }
}

#[test]
fn a_large_component_converges() {
    let star = graph(5000, (1..5000).map(|i| (0, i))).symmetrised();
    assert_eigenvalue(&star, 5000.0, 1e-9);
    assert_eigenvalue(&graph(1000, (0..1000).map(|i| (i, (i + 1) % 1000))), 2.0, 2e-3);
}

#[test]
fn an_edgeless_graph_has_alternating_terms() {
    let polynomials = Polynomials::new(&graph(2, []), 3, Recursion::Matrix).unwrap();
    assert_eq!(polynomials.cells, [(0, 0), (1, 1)]);
    assert_eq!(polynomials.values, array![[1.0, -1.0, 1.0], [1.0, -1.0, 1.0]]);
}

#[test]
fn road_like_graphs_are_as_sparse_as_pems04() {
    for (nodes, seed) in [(307, 0), (307, 1), (307, 2), (8600, 0)] {
        let graph = Graph::road_like(nodes, seed);
        let cells = Polynomials::new(&graph.symmetrised(), 3, Recursion::Matrix).unwrap().cells.len();
        let per_node = |count: usize| count as f64 / nodes as f64;
        assert!((1.05..1.15).contains(&per_node(graph.edges().len())), "{} edges", graph.edges().len());
        assert!((5.6..6.6).contains(&per_node(cells)), "{cells} cells for {nodes} nodes");
    }
}
