//! Files that are damaged, or that claim or would take more than the limits.

use std::path::Path;

use greenwave::data::Time;
use greenwave::data::limits::{MAX_NESTING, MAX_PICKLE_OPERATIONS, MAX_SENSORS};
use greenwave::files::{GraphOptions, SeriesOptions, read_checkpoint, read_graph, read_series};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::checkpoints::legacy;
use crate::support::*;

fn npy(shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[0; 16]].concat()
}

#[test]
fn headers_are_not_believed() {
    assert_eq!(read(npy("1, 2")).unwrap().0.sensors(), 2);
    assert_refused(read(npy("1000000, 1000000")), "passes the limit");
    assert_refused(read(npy("1000000, 1000")), "2 of 1000000000 values");
    assert_refused(read(npy(&"[".repeat(60))), "header is damaged");
    assert_refused(read(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}"), "too long");
    assert_refused(read(fixture("claims_terabytes.h5")), "passes the limit");
    assert_refused(read(fixture("claims_gigabytes.h5")), "claim to hold 7200000000");
    assert_refused(with_file(legacy(b"\x8e\xff\xff\xff\xff\xff\x00\x00\x00"), read_checkpoint), "damaged");
}

#[test]
fn small_files_cannot_make_huge_series() {
    let start: Time = "2024-03-01".parse().unwrap();
    let diagonal: String = (0..20_000).map(|row| format!("{},s{row},1\n", start.plus(60 * row))).collect();
    assert_refused(read(format!("time,sensor,speed\n{diagonal}")), "almost empty");
    assert_refused(read(WIDE.replace("2024-03-01 06:25", "2204-03-01 06:25")), "a wrong date");
    assert_refused(read("step,a\n0,1\n1,2\n9999999,3\n"), "check the largest");
    assert_refused(read("1,".repeat(MAX_SENSORS + 1)), "pass the limit");
    assert_refused(read(gzip(&[b'0'; 1 << 20]).repeat(20_000)), "gunzip it first");
}

#[test]
fn pickles_are_bounded_in_length_depth_and_names() {
    let refuse = |contents: &[u8], cause| assert_refused(with_file(legacy(contents), read_checkpoint), cause);
    refuse(&b"N".repeat(MAX_PICKLE_OPERATIONS), "operations");
    refuse(&[b"}Va\n".repeat(2 * MAX_NESTING), b"N".into(), b"s".repeat(2 * MAX_NESTING)].concat(), "nested");
    refuse(format!("}}V{0}\n}}V{0}\nNss", "a".repeat(300)).as_bytes(), "bytes long");
    refuse(b"}q\x00Va\nh\x00s", "no tensors");
}

/// Cuts and corrupts a file. Cuts must be refused, and nothing may panic.
fn damage(name: &str, reads: impl Fn(&Path) -> bool) {
    let (bytes, folder, mut rng) = (fixture(name), Folder::new(), Pcg64::seed_from_u64(0));
    assert!(reads(&folder.write("file", &bytes)), "{name}");
    for _ in 0..100 {
        let (at, mut changed) = (rng.random_range(0..bytes.len()), bytes.clone());
        assert!(at < 8 || !reads(&folder.write("file", &bytes[..at])), "{name} is read when cut at {at}");
        changed[at] = rng.random();
        reads(&folder.write("file", changed));
    }
}

#[test]
fn damaged_files_are_refused_without_a_panic() {
    for name in ["fortran.npy", "channels.npz", "nanoseconds.h5", "long.parquet"] {
        damage(name, |path| read_series(&[path], &SeriesOptions::default(), &mut Vec::new()).is_ok());
    }
    for name in ["adj_mx_0.pkl", "adj_mx_2.pkl", "adj_mx_5.pkl"] {
        damage(name, |path| read_graph(path, &strings(&IDS), &GraphOptions::default(), &mut Vec::new()).is_ok());
    }
    for name in ["module.pt", "module_legacy.pt"] {
        damage(name, |path| read_checkpoint(path).is_ok());
    }
}
