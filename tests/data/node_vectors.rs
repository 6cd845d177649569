//! node2vec, and the files of vectors that it stands in for.

use greenwave::data::{Graph, node2vec};
use greenwave::files::read_node_vectors;
use ndarray::array;

use crate::support::*;

#[test]
fn neighbours_get_the_most_similar_vectors() {
    let graph = Graph::road_like(207, 0);
    let (vectors, undirected) = (node2vec(&graph, 64, 0), graph.symmetrised());
    let (mut nearer, mut compared) = (0, 0);
    for (node, vector) in (0..).zip(vectors.outer_iter()) {
        let similarity: Vec<f32> = vectors.outer_iter().map(|to| to.dot(&vector) / to.dot(&to).sqrt()).collect();
        let neighbours: Vec<u32> = undirected.edges_from(node).iter().map(|edge| edge.to).collect();
        for other in (0..207).filter(|other| *other != node && !neighbours.contains(other)) {
            nearer += neighbours.iter().filter(|&&to| similarity[to as usize] > similarity[other as usize]).count();
            compared += neighbours.len();
        }
    }
    // The vectors that GMAN's authors made for METR-LA reach 97.6% on their graph.
    assert!(nearer as f64 > 0.98 * compared as f64, "{nearer} of {compared}");
}

#[test]
fn the_seed_alone_decides_the_vectors() {
    let graph = Graph::road_like(30, 1);
    let on_threads = |threads, seed| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| node2vec(&graph, 8, seed))
    };
    assert_eq!(on_threads(1, 7), on_threads(5, 7));
    assert_ne!(on_threads(1, 7), on_threads(1, 8));
}

#[test]
fn lone_nodes_get_finite_vectors() {
    assert!(node2vec(&Graph::new(3, []).unwrap(), 8, 0).iter().all(|value| value.is_finite()));
}

#[test]
fn files_are_matched_by_id_or_else_by_index() {
    let load = |text: &str| with_file(text, |path| read_node_vectors(path, &strings(&IDS)));
    for text in ["3 2\r\n2 5 6\r\n0 1 2\r\n1 3 4\r\n", "4 2\n309 5 6\n7 0 0\n101 1 2\n205 3 4"] {
        assert_eq!(load(text).unwrap(), array![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]);
    }
    assert_refused(load("2 1\n0 1\n1 2\n"), "do not match the 3 sensors");
    assert_refused(load("3 2\n0 1 2\n1 3\n"), "line 3");
    assert_refused(load("999999999999 1\n0 1\n"), "1 of 999999999999 vectors");
    assert_refused(load("0 0.5 0.25\n"), "the first line");
}
