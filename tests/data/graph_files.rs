//! Graphs from files, fitted to the sensors of a series.

use greenwave::Result;
use greenwave::data::{Graph, GraphSummary, Notes};
use greenwave::files::{EdgeValues, GraphFile, GraphOptions, companion_graph, read_graph, write_edge_list};

use crate::support::*;

const EDGES: &str = "from,to,weight\n101,205,0.5\n205,309,0.25\n";
const WEIGHTED: [(u32, u32, f32); 2] = [(0, 1, 0.5), (1, 2, 0.25)];
const UNWEIGHTED: [(u32, u32, f32); 2] = [(0, 1, 1.0), (1, 2, 1.0)];

fn load_as(contents: impl AsRef<[u8]>, sensors: &[&str], options: &GraphOptions) -> Result<(GraphFile, Notes)> {
    let mut notes = Notes::new();
    Ok((with_file(contents, |path| read_graph(path, &strings(sensors), options, &mut notes))?, notes))
}

fn load(contents: impl AsRef<[u8]>) -> Result<(GraphFile, Notes)> {
    load_as(contents, &IDS, &GraphOptions::default())
}

fn triples((file, _): &(GraphFile, Notes)) -> Vec<(u32, u32, f32)> {
    file.graph.edges().iter().map(|edge| (edge.from, edge.to, edge.weight)).collect()
}

#[test]
fn every_form_gives_the_same_graph() {
    let forms = [
        EDGES,
        "101,205,0.5\r\r\n205,309,0.25\r\r\n",
        "a,b,w\n0,1,0.5\n1,2,0.25\n",
        "Roads\n\nto;from;weight\n205;101;0,5\n309;205;0,25\nTotal;;0,75\n",
        ",from_station,to_station,w\n0,101,205,0.5\n1,205,309,0.25\n",
        "from,to,weight\n101.0,205.0,0.5\n205.0,309.0,0.25\n",
        "1.01e+02 2.05e+02 5.0e-01\n2.05e+02 3.09e+02 2.5e-01\n",
        "rel_id,type,origin_id,destination_id,link_weight\n0,geo,101,205,0.5\n1,geo,205,309,0.25\n",
        "0 0 0\n0 1 0.5\n0 2 0\n1 0 0\n1 1 0\n1 2 0.25\n2 0 0\n2 1 0\n2 2 0\n",
        "0,0.5,0\n0,0,0.25\n0,0,0\n",
        "309,205,101\n0,0,0\n0.25,0,0\n0,0.5,0\n",
        ",309,205,101\n101,0,0.5,0\n205,0.25,0,0\n309,,,\n",
        "id,101,205,309\n101.0,0,0.5,0\n205.0,0,0,0.25\n309.0,0,0,0\n",
        r#"{"X": [[1, 2, 3]], "edges": [[0, 1], [1, 2]], "weights": [0.5, 0.25]}"#,
    ];
    for form in forms {
        assert_eq!(triples(&load(form).unwrap_or_else(|error| panic!("{form}: {error}"))), WEIGHTED, "{form}");
    }
    for name in (0..6).map(|protocol| format!("adj_mx_{protocol}.pkl")).chain(["matrix.npy".into()]) {
        assert_eq!(triples(&load(fixture(&name)).unwrap()), WEIGHTED, "{name}");
    }
}

#[test]
fn python_2_pickles_are_read() {
    let pickle = "(lp0\n(lp1\nS'205'\naS'101'\naa(dp2\nacnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\n\
        tR(I1\n(I2\nI2\ntcnumpy\ndtype\n(S'u1'\nI0\nI1\ntR(I3\nS'|'\nNNNI-1\nI-1\nI0\ntbI00\nS'\\x00\\x01\\x00\\x00'\ntba.";
    for text in [pickle.into(), pickle.replace('\n', "\r\n")] {
        assert_eq!(triples(&load(text).unwrap()), [(1, 0, 1.0)]);
    }
}

#[test]
fn distances_are_never_weights() {
    let far = "101,205,310\n205,309,950\n205,309,950\n";
    for text in [far, &EDGES.replace("weight", "distance_km")] {
        let loaded = load(text).unwrap();
        assert_eq!((triples(&loaded), loaded.0.pairs), (UNWEIGHTED.into(), 2));
        assert_noted(&loaded.1, "are distances");
    }
    let options = GraphOptions { edge_values: Some(EdgeValues::Weight), ..Default::default() };
    assert_eq!(triples(&load_as(far, &IDS, &options).unwrap()), [(0, 1, 310.0), (1, 2, 950.0)]);
}

#[test]
fn a_table_of_distances_weighs_the_nearest_most() {
    let row = |pair: u32| format!("{},{},{}\n", pair / 20, pair % 20, 100 * (pair / 20).abs_diff(pair % 20));
    let (file, _) = load_as((0..400).map(row).collect::<String>(), &[], &GraphOptions::default()).unwrap();
    let weights: Vec<f32> = file.graph.edges_from(0).iter().map(|edge| edge.weight).collect();
    assert!(weights.is_sorted_by(|near, far| near > far) && (3..10).contains(&weights.len()), "{weights:?}");
    assert_eq!(GraphSummary::new(&file.graph, Some(file.pairs)).edges, 380);
}

#[test]
fn sensors_are_matched_by_id() {
    let options = GraphOptions::default();
    let loaded = load_as(EDGES, &["309", "205", "new"], &options).unwrap();
    assert_eq!(triples(&loaded), [(1, 0, 0.25)]);
    assert_noted(&loaded.1, "only in the graph and are dropped: 101");
    assert_noted(&load_as(EDGES, &["309", "101"], &options).unwrap().1, "No edge");
    assert_refused(load_as(EDGES, &["0101", "0205"], &options), "none of its nodes");
    assert_eq!(load_as(EDGES, &[], &options).unwrap().0.ids, IDS);
}

#[test]
fn an_id_list_names_the_columns_of_an_array() {
    let (folder, columns) = (Folder::new(), ["0", "1", "2"]);
    assert_refused(load_as(EDGES, &columns, &GraphOptions::default()), "--ids");
    let options = GraphOptions { ids: Some(folder.write("ids.txt", "309\n205\n101\n")), ..Default::default() };
    assert_eq!(triples(&load_as(EDGES, &columns, &options).unwrap()), [(1, 0, 0.25), (2, 1, 0.5)]);
}

#[test]
fn positions_link_each_sensor_to_the_nearest() {
    type Row = fn(usize, f64) -> String;
    let forms: [(&str, Row); _] = [
        ("index,sensor_id,latitude,longitude\n", |id, east| format!("{id},s{id},34.1,{east}\n")),
        ("", |id, east| format!("s{id},3.41E+01,{east:E}\n")),
        ("geo_id,type,coordinates\n", |id, east| format!("s{id},Point,\"[{east}, 34.1]\"\n")),
    ];
    for (header, row) in forms {
        let text = (0..9).fold(header.to_string(), |text, id| text + &row(id, -118.25 + id as f64 / 100.0));
        let (file, _) = load_as(&text, &[], &GraphOptions::default()).unwrap();
        assert!(file.graph.edges_from(0).iter().map(|edge| edge.to).eq(1..=4), "{text}");
        assert_eq!(file.ids[8], "s8");
    }
}

#[test]
fn graphs_that_cannot_be_used_say_why() {
    assert_refused(load("101,205,NaN\n205,309,0.25\n"), "line 1 has no value");
    assert_refused(load(EDGES.replace("0.5", "-0.5")), "none may be negative");
    assert_refused(load(EDGES.replace(",0.25", "")), "line 3 has 2 cells");
    assert_refused(load("a,b,from,to\n1,2,3\n4,5,6\n"), "line 1 has 4 cells");
    assert_refused(load("101\n205\n309\n"), "a list of ids");
    assert_refused(load("index,sensor_id,latitude\n0,101,34.1\n"), "a longitude");
    assert_refused(load("101,34.1\n205,34.2\n"), "not evident");
    assert_refused(load("0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n"), "4 nodes but the series has 3");
}

#[test]
fn a_written_edge_list_reads_back() {
    let (graph, mut text) = (Graph::road_like(3, 0), Vec::new());
    write_edge_list(&graph, &strings(&IDS), &mut text).unwrap();
    assert_eq!(load(text).unwrap().0.graph, graph);
}

#[test]
fn libcity_keeps_its_graph_beside_the_series() {
    let folder = Folder::new();
    let series = folder.write("la.dyna", "");
    assert_eq!(companion_graph(&series), None);
    let graph = folder.write("la.rel", "");
    assert_eq!([companion_graph(&series), companion_graph(folder.path())], [Some(graph.clone()), Some(graph)]);
}

#[test]
fn the_summary_ignores_self_loops() {
    let (file, _) = load("from,to\n101,205\n309,309\n").unwrap();
    let summary = GraphSummary::new(&file.graph, Some(file.pairs));
    assert_eq!((summary.edges, summary.components, summary.isolated, summary.symmetric), (1, 2, 1, false));
}
