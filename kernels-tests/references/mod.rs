//! The golden cases: results that the authors' own code computed in f64. `GOLDEN_DIR` names another folder of them.

mod data;
mod file;
mod forecasters;
mod layers;
mod losses;
mod training;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use greenwave::device::Device;

use crate::GPU;
use file::Golden;

fn check_folder(device: &Device) {
    let usual = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("kernels-tests/golden");
    let folder = std::env::var_os("GOLDEN_DIR").map_or_else(usual, PathBuf::from);
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "safetensors"));
    paths.sort();
    assert!(!paths.is_empty(), "{} holds no golden file", folder.display());
    paths.retain(|path| {
        println!("{}", path.display());
        catch_unwind(AssertUnwindSafe(|| check(&Golden::read(path), device))).is_err()
    });
    assert!(paths.is_empty(), "on {device}, these failed: {paths:#?}");
}

fn check(file: &Golden, device: &Device) {
    match file.config["model"].as_str() {
        Some("astgcn" | "mstgcn" | "astgcn_fused") => forecasters::check_astgcn(file, device),
        Some("gman") => forecasters::check_gman(file, device),
        Some("multi_head_attention") => layers::check_attention(file, device),
        Some("gat_conv") => layers::check_gat(file, device),
        Some("lstm_cell") => layers::check_lstm(file, device),
        Some("srnn_social") => layers::check_pedestrians(file, device),
        Some(other) => panic!("there is no model {other}"),
        None => {
            data::check(file).expect("the file is of no known kind");
            losses::check(file, device);
        }
    }
}

#[test]
fn golden_cases_on_the_gpu() {
    check_folder(&GPU);
}

#[test]
fn golden_cases_on_the_cpu() {
    check_folder(&Device::cpu());
}
