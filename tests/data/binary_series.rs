//! Series in HDF5, Parquet, NumPy and JSON files.

use greenwave::files::SeriesOptions;
use ndarray::array;

use crate::support::*;

#[test]
fn pandas_frames_give_the_sample() {
    let names = [
        "nanoseconds.h5",
        "integer_ids.h5",
        "deflate_mixed.h5",
        "blosc.h5",
        "zoned_table.h5",
        "zoned.parquet",
        "long.parquet",
    ];
    for name in names {
        assert_sample(&read(fixture(name)).unwrap().0, name);
    }
}

#[test]
fn one_of_several_frames_is_chosen_by_key() {
    assert_refused(read(fixture("two_frames.h5")), "with --key");
    let options = SeriesOptions { key: Some("speed".into()), ..Default::default() };
    assert_sample(&read_as(fixture("two_frames.h5"), &options).unwrap().0, "--key");
}

#[test]
fn arrays_take_their_ids_and_times_from_options() {
    let folder = Folder::new();
    for (name, ids) in [("fortran.npy", "101,205,309"), ("channels.npz", "sensor_id\r\n101\r\n205\r\n309\r\n")] {
        assert_eq!(read(fixture(name)).unwrap().0.time(0), None);
        let (ids, start) = (Some(folder.write("ids.txt", ids)), "2024-03-01 06:00".parse().ok());
        assert_sample(&read_as(fixture(name), &SeriesOptions { ids, start, ..Default::default() }).unwrap().0, name);
    }
}

#[test]
fn the_target_becomes_the_first_channel() {
    let target = |name: &str| SeriesOptions { target: Some(name.into()), ..Default::default() };
    let (series, _) = read_as(fixture("channels.npz"), &target("1")).unwrap();
    assert_eq!(series.target(), -readings());
    assert_eq!(series.channel_names(), ["1", "0"]);
    assert_refused(read_as(fixture("channels.npz"), &target("2")), "choose from 0, 1");
}

#[test]
fn prepared_windows_name_the_raw_file() {
    let (folder, name) = (Folder::new(), "PEMS08_r1_d0_w0_astcgn.npz");
    let paths = [folder.write(name, fixture(name))];
    assert_refused(greenwave::files::read_series(&paths, &SeriesOptions::default(), &mut Vec::new()), "PEMS08.npz");
}

#[test]
fn geometric_temporal_sets_have_no_interval_unless_told() {
    let table = r#"{"node_ids": {"b": 1, "a": 0}, "FX": [[1, 2], [3, 4]], "edges": [[0, 1]]}"#;
    let nodes = r#"{"nodes": [{"id": "a", "y": [1, 3]}, {"id": "b", "y": [2, 4]}], "links": []}"#;
    for text in [table, nodes] {
        let (series, _) = read(text).unwrap();
        assert_eq!(series.target(), array![[1.0, 2.0], [3.0, 4.0]]);
        assert_eq!((series.ids(), series.interval()), (&strings(&["a", "b"])[..], None));
    }
    let options = SeriesOptions { start: "2024-03-01".parse().ok(), ..Default::default() };
    assert_refused(read_as(table, &options), "needs --interval");
}
