//! The case table, on every variant and under tight limits.

use greenwave::check::{Case, Trial, cases, gradient_error, verify};
use greenwave::device::Device;
use greenwave::kernel::{Limits, Variant};

use crate::GPU;

pub fn assert_pass(device: &Device, cases: &[Case], trials: &[Trial]) {
    let filter = std::env::var("CASE").unwrap_or_default();
    let outcomes = cases
        .iter()
        .filter(|case| case.name.contains(&filter))
        .flat_map(|case| trials.iter().map(move |&trial| verify(device, case, trial)));
    let failures: Vec<String> = outcomes
        .filter_map(|outcome| Some(format!("{} {:?}: {}", outcome.case, outcome.trial, outcome.failure?)))
        .collect();
    assert!(failures.is_empty(), "on {device}:\n{}", failures.join("\n"));
}

#[test]
fn the_reference_gradients_match_finite_differences() {
    for case in cases::table() {
        let error = gradient_error(&case).unwrap();
        assert!(error < 1e-5, "{}: off by {error:e}", case.name);
    }
}

#[test]
fn the_cpu_device_matches_the_reference() {
    assert_pass(&Device::cpu(), &cases::table(), &[Trial { accumulates: true, ..Trial::USUAL }]);
}

#[test]
fn every_variant_matches_the_reference() {
    assert_pass(&GPU, &cases::table(), &Trial::all(&GPU));
}

#[test]
fn kernels_keep_within_the_default_limits_of_webgpu() {
    let device = GPU.limited(|_| Limits::WEBGPU);
    assert_pass(&device, &cases::table(), &[Trial { variant: Some(Variant::Tiled), ..Trial::USUAL }]);
}

#[test]
fn tensors_may_span_many_buffers() {
    let device = GPU.limited(|limits| Limits { binding_bytes: 64 << 10, ..limits });
    assert_pass(&device, &cases::table(), &[Trial::USUAL]);
}
