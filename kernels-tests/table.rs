//! The case table, on every variant and under tight limits.

use greenwave::check::{Case, Trial, cases, gradient_error, verify_all};
use greenwave::device::Device;
use greenwave::kernel::{Limits, Precision, Variant};
use greenwave::plan::Plan;

use crate::gpu;

pub fn assert_pass(device: &Device, cases: &[Case], trials: &[Trial]) {
    let outcomes = verify_all(device, cases, trials, || {});
    let failures: Vec<String> =
        outcomes.iter().filter(|outcome| outcome.failure.is_some()).map(ToString::to_string).collect();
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

fn assert_trials_pass(chosen: impl Fn(&Trial) -> bool) {
    let device = gpu();
    assert_pass(&device, &cases::table(), &Vec::from_iter(Trial::all(&device).into_iter().filter(chosen)));
}

#[test]
fn variants_that_load_directly_match_the_reference() {
    assert_trials_pass(|trial| matches!(trial.variant, Some(Variant::Plain | Variant::Wide)));
}

#[test]
fn variants_with_tiles_match_the_reference() {
    assert_trials_pass(|trial| matches!(trial.variant, Some(Variant::Tiled | Variant::Fine | Variant::Subgroup)));
}

#[test]
fn half_precision_and_cooperative_matrices_match_the_reference() {
    assert_trials_pass(|trial| trial.precision == Precision::F16);
}

#[test]
fn kernels_keep_within_the_default_limits_of_webgpu() {
    let device = gpu().limited(|_| Limits::WEBGPU);
    assert_pass(&device, &cases::table(), &[Trial { variant: Some(Variant::Tiled), ..Trial::USUAL }]);
}

#[test]
fn tensors_may_span_many_buffers() {
    let (device, mut added_dispatches) = (gpu(), 0);
    for case in cases::table() {
        let tape = case.tape(Precision::F32);
        let dispatches = |device: &Device| Plan::new(&tape, &device.target()).map(|plan| plan.dispatches.len());
        // Each case gets the smallest bindings that it can be planned for.
        let limited = |bits: u32| {
            device.limited(|limits| Limits { binding_bytes: 1 << bits, bindings: limits.bindings.min(14), ..limits })
        };
        let tightest = (9..30).map(limited).find(|device| dispatches(device).is_ok()).unwrap();
        added_dispatches += dispatches(&tightest).unwrap() - dispatches(&device).unwrap();
        assert_pass(&tightest, &[case], &[Trial::USUAL]);
    }
    assert!(added_dispatches > 100, "only {added_dispatches} dispatches were split off");
}
