//! The operations on seeded random sizes.

use greenwave::check::{Case, Trial, cases, gradient_error};
use greenwave::data::Recursion;
use greenwave::device::Device;
use greenwave::kernel::Variant;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::gpu;
use crate::table::assert_pass;

/// `PROPERTY_SEEDS` asks for more than the few that keep the tests quick.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("PROPERTY_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn random_cases(seed: u64) -> Vec<Case> {
    let mut random = Pcg64::seed_from_u64(seed);
    let mut up_to = |most: usize| random.random_range(1..=most);
    let (stride, recursion) = (up_to(3), [Recursion::Matrix, Recursion::Elementwise, Recursion::Signal][up_to(3) - 1]);
    vec![
        cases::dense(up_to(200), up_to(70), up_to(140)),
        cases::normalised_dense([up_to(3), up_to(14), 1 + up_to(40)], up_to(20), up_to(20)),
        cases::attention([up_to(2), up_to(14), up_to(90)], up_to(4), up_to(9), up_to(2) == 1),
        cases::chebyshev([up_to(3), up_to(30), up_to(13), up_to(9)], 1 + up_to(4), recursion, true),
        cases::astgcn_attention([up_to(3), up_to(40), up_to(13), up_to(9)]),
        cases::time_conv([up_to(2), up_to(9), stride * up_to(5), up_to(9)], up_to(9), 2 + up_to(80), stride),
    ]
}

#[test]
fn the_reference_is_right_at_any_size() {
    for cases in seeds(12).map(random_cases) {
        assert_pass(&Device::cpu(), &cases, &[Trial::USUAL]);
        for case in cases {
            let error = gradient_error(&case).unwrap();
            assert!(error < 1e-5, "{}: off by {error:e}", case.name);
        }
    }
}

#[test]
fn the_reference_is_right_where_threads_share_a_wide_weight() {
    let case = cases::dense(530, 520, 600);
    assert!(gradient_error(&case).unwrap() < 1e-5);
    assert_pass(&gpu(), &[case], &[Trial { accumulates: true, ..Trial::USUAL }]);
}

#[test]
fn the_kernels_are_right_at_any_size() {
    for seed in seeds(2) {
        let variant = [None, Some(Variant::Tiled), Some(Variant::Fine)][seed as usize % 3];
        assert_pass(&gpu(), &random_cases(seed), &[Trial { variant, ..Trial::USUAL }]);
    }
}

#[test]
fn attention_is_right_with_wide_heads_and_long_sequences() {
    let cases =
        [cases::cross_attention([1, 37, 50], 2, 128, false), cases::cross_attention([1, 2100, 2100], 1, 8, true)];
    assert_pass(&gpu(), &cases, &[Trial::USUAL, Trial { variant: Some(Variant::Tiled), ..Trial::USUAL }]);
}

#[test]
fn graph_attention_is_right_at_a_node_with_more_edges_than_a_driver_loops_over() {
    assert_pass(&gpu(), &[cases::graph_attention(70_000, 1, 4, false)], &[Trial::USUAL]);
}
