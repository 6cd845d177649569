//! Edge lists, matrices, pickled graphs and node vectors.
#![no_main]

use greenwave::files::{GraphOptions, read_graph, read_node_vectors};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (path, ids) = (greenwave_fuzz::file("graph", bytes), ["0", "1", "a"].map(String::from));
    for sensors in [&ids[..], &[]] {
        _ = read_graph(&path, sensors, &GraphOptions::default(), &mut Vec::new());
    }
    _ = read_node_vectors(&path, &ids);
});
