//! The citation graphs' pickles.

use std::fs;

use greenwave::files::read_planetoid;
use tempfile::TempDir;

use crate::support::fixture;

#[test]
fn test_nodes_go_to_their_own_indices() {
    let folder = TempDir::new().unwrap();
    for name in ["allx", "ally", "tx", "ty", "y", "graph", "test.index"].map(|part| format!("ind.tiny.{part}")) {
        fs::write(folder.path().join(&name), fixture(&name)).unwrap();
    }
    let read = read_planetoid(folder.path(), "tiny").unwrap();
    assert!(read.features.iter().copied().eq((0..10u8).map(f32::from)));
    assert_eq!((read.labels, read.edges), (vec![0, 1, 2, 1, 0], vec![(0, 4), (4, 0)]));
    assert_eq!([read.parts.train, read.parts.validation, read.parts.test], [vec![0], vec![1, 2], vec![4, 3]]);

    fs::write(folder.path().join("ind.tiny.test.index"), "4\n").unwrap();
    assert!(read_planetoid(folder.path(), "tiny").unwrap_err().to_string().contains("differ in their sizes"));
}
