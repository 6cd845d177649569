//! Faults planted in the shaders, which `verify` and the check before training must find.
//!
//! The shaders are text inside the program, so a copy of it with one line changed needs no rebuilding.

use std::fs;
use std::process::{Command, Output};

use memchr::memmem;

use crate::support::*;

/// A line of a shader, what it becomes, the case that is run, and the kernel that must be blamed.
const FAULTS: [[&str; 4]; 10] = [
    ["value += bias4({{row}}u * COLUMNS", "value -= bias4({{row}}u * COLUMNS", "dense 7x5x3", "dense"],
    ["(keys <= queries) & ", "(keys < queries) & ", "cross attention 1x140x140", "attention"],
    ["index + 1u == cells {", "index + 2u == cells {", "chebyshev 2x9x5x3", "chebyshev"],
    ["let exists = any_row < args.rows;", "let exists = true;", "layer norm", "layer_norm"],
    ["count * gap * gap;", "gap * gap;", "normalised dense 2x13x35", "batch_norm"],
    ["* share * (1.0 - share));", "* share * (1.0 + share));", "gate 19x5", "gate"],
    ["args.take_second);", "args.take_first);", "adam 1001", "adam"],
    ["whole * old * forget *", "whole * old * output *", "lstm 3x5x7", "lstm_cell"],
    ["weight_sum = weight_sum * decay +", "weight_sum = weight_sum +", "graph attention 150", "graph_attention"],
    [
        "if item < args.items {\n        let row = item / QUADS;",
        "if item < 8u {let row = item / QUADS;",
        "elementwise",
        "swap_axes",
    ],
];

fn run_with_fault(desk: &Desk, [right, wrong, ..]: [&str; 4], arguments: &[&str]) -> Output {
    let mut program = fs::read(env!("CARGO_BIN_EXE_greenwave")).unwrap();
    let places: Vec<usize> = memmem::find_iter(&program, right).collect();
    assert!(!places.is_empty(), "no shader has `{right}`");
    for start in places {
        program[start..][..right.len()].copy_from_slice(format!("{wrong:width$}", width = right.len()).as_bytes());
    }
    desk.write("patched", program);
    // A file that this process wrote may still be open in a child that another test is starting, and cannot be run.
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"install patched faulty && exec ./faulty "$@""#, "sh"]).args(arguments);
    shell.current_dir(desk.path("")).env("GREENWAVE_CACHE", "cache").output().unwrap()
}

#[test]
fn verify_names_the_kernel_of_each_fault() {
    let desk = Desk::new();
    for fault @ [_, wrong, case, kernel] in FAULTS {
        let output = run_with_fault(&desk, fault, &["verify", "--case", case]);
        let Printed { out, err } = Printed::from(&output);
        let suspects = out.lines().filter_map(|line| line.strip_prefix("FAILED")?.split_once("off by"));
        let is_named = suspects.into_iter().any(|(_, kernels)| kernels.contains(kernel));
        assert!(output.status.code() == Some(1) && is_named, "`{wrong}` was not found in {kernel}:\n{out}{err}");
    }
}

#[test]
fn a_fault_stops_the_first_training_run() {
    let (desk, line) = (Desk::new(), format!("train {FILES} {ASTGCN} --layers 1 --device gpu --out run"));
    for fault @ [.., kernel] in [FAULTS[0], FAULTS[6]] {
        let output = run_with_fault(&desk, fault, &Vec::from_iter(line.split_whitespace()));
        let Printed { err, .. } = Printed::from(&output);
        assert!(output.status.code() == Some(1) && !err.contains("Epoch"), "{err}");
        assert_says(&err, "computes wrong numbers");
        assert_says(&err, &format!("kernels: {kernel}"));
        assert!(!desk.path("run").exists());
    }
}
