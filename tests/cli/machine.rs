//! `devices`, `profile` and `verify`, and training on an adapter.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{ASTGCN, Desk, FILES, Printed, assert_says, number};

const TINY: &str = "profile --model mstgcn --nodes 4 --layers 1 --batch-size 1 --inference --device gpu";

/// Runs a line on whatever device it names, with a cache at `cache`.
fn with_cache(desk: &Desk, cache: &str, line: &str) -> Printed {
    let mut command = Command::new(env!("CARGO_BIN_EXE_greenwave"));
    let output = command
        .current_dir(desk.path("."))
        .env("GREENWAVE_CACHE", cache)
        .args(line.split_whitespace())
        .output()
        .unwrap();
    assert!(output.status.success(), "`{line}` failed:\n{}", Printed::from(&output).err);
    Printed::from(&output)
}

#[test]
fn devices_lists_the_adapters_and_the_choice_of_auto() {
    let devices = Desk::new().json("devices");
    assert_eq!(devices["adapters"][0]["index"], 0);
    assert_eq!(devices["auto"] == "cpu", devices["adapters"][0]["kind"] == "software");
}

#[test]
fn planning_needs_no_adapter_and_anything_else_says_what_to_install() {
    let desk = Desk::new();
    let without_adapter = |line: &str| Printed::from(&desk.command(line).env("WGPU_BACKEND", "noop").output().unwrap());
    let plan: Value =
        serde_json::from_str(&without_adapter("profile --model gman --nodes 50 --plan-only --json").out).unwrap();
    assert!(
        ["dispatches", "flops", "bytes_moved", "peak_bytes"].iter().all(|key| number(&plan[key]) > 0.0)
            && plan["step_ms"].is_null()
    );
    assert_says(&without_adapter("profile --nodes 5 --device gpu").err, "mesa-vulkan-drivers");
    assert_says(&without_adapter("profile --nodes 3000 --plan-only --memory 100MB").err, "too large");
    assert_says(&without_adapter("profile --nodes 3 --graph roads.csv --plan-only").err, "has 4 sensors");
    assert!(number(&desk.json("profile --graph roads.csv --batch-size 2 --device cpu")["step_ms"]) > 0.0);
}

#[test]
fn a_profile_times_every_dispatch() {
    let desk = Desk::new();
    let profile = desk.json(&format!("{TINY} --tune=false --trace step.json --html step.html"));
    let kernels = profile["kernels"].as_array().unwrap();
    let sum = |key: &str| kernels.iter().map(|kernel| number(&kernel[key])).sum::<f64>();
    assert!(sum("dispatches") == number(&profile["dispatches"]) && (sum("share") - 1.0).abs() < 1e-9);
    assert!(sum("gflops") > 0.0 && sum("gbytes_per_second") > 0.0 && number(&profile["first_step_ms"]) > 0.0);
    let trace: Value = serde_json::from_str(&desk.text("step.json")).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().len() as f64, number(&profile["dispatches"]));
    assert_eq!(desk.text("step.html").matches("<circle").count(), kernels.len());
}

#[test]
fn a_damaged_or_unwritable_cache_does_no_harm() {
    let (desk, line) = (Desk::new(), format!("{TINY} --tune"));
    with_cache(&desk, "cache", &line);
    let entry = desk.path("cache").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(&entry, "{\"sites\": {\"dense").unwrap();
    with_cache(&desk, "cache", &line);
    assert!(serde_json::from_slice::<Value>(&fs::read(entry).unwrap()).unwrap()["sites"].is_object());
    assert_says(&with_cache(&desk, "flow.csv/cache", &line).out, "A step takes");
}

#[test]
fn verify_counts_its_cases() {
    let report = Desk::new().json("verify --case gather");
    assert!(report["failed"] == 0 && number(&report["passed"]) >= 4.0);
    assert_eq!(number(&report["passed"]), report["cases"].as_array().unwrap().len() as f64);
}

#[test]
fn a_run_on_an_adapter_repeats_itself_and_scores_as_on_the_cpu() {
    let desk = Desk::new();
    for (run, device) in [("first", "gpu"), ("second", "gpu"), ("host", "cpu")] {
        with_cache(
            &desk,
            "cache",
            &format!("train {FILES} {ASTGCN} --layers 1 --epochs 2 --out {run} --device {device}"),
        );
    }
    assert!(desk.weights("first") == desk.weights("second"));
    let [on_gpu, on_cpu] = ["first", "host"].map(|run| number(&desk.metrics(run)["mae"]));
    assert!((on_gpu / on_cpu - 1.0).abs() < 0.01, "{on_gpu} and {on_cpu}");
}
