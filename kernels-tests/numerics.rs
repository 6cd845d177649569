//! Inputs on which a careless formula loses its digits in f32.

use greenwave::check::{Case, Trial};
use greenwave::device::Device;
use greenwave::kernel::Variant;
use greenwave::ops::{Activation, Along, BatchNorm, Dense};

use crate::gpu;
use crate::table::assert_pass;

fn assert_accurate(case: Case) {
    let trials = [Trial::USUAL, Trial { variant: Some(Variant::Tiled), ..Trial::USUAL }];
    assert_pass(&gpu(), std::slice::from_ref(&case), &trials);
    assert_pass(&Device::cpu(), &[case], &trials[..1]);
}

#[test]
fn huge_scores_stay_accurate() {
    // Scores reach 768, where f32 overflows at exp(89). One channel in each head stays small, so that a few
    // keys come close to the best and the softmax is no mere maximum.
    assert_accurate(Case::new("huge scores", |draw| {
        let large = |at: usize, random: f64| if at.is_multiple_of(4) { random } else { (random * 2.0).round() * 4.0 };
        let [queries, keys] = [1.0, 8.0].map(|scale| {
            draw.fixed([2, 50, 8], |at, random| if at % 4 == 0 { random / 8.0 } else { scale * large(at, random) })
        });
        let values = draw.input("values", [2, 50, 8]);
        let attended = draw.attention([queries, keys, values].map(Activation::from), 2, Along::axis(1));
        vec![attended]
    }));
}

#[test]
fn batch_norm_stays_accurate_when_the_mean_is_a_thousand_spreads() {
    assert_accurate(Case::new("batch norm far from zero", |draw| {
        let (x, identity) = (draw.input("x", [3000, 8]), draw.fixed([8, 8], |at, _| f64::from(at % 9 == 0)));
        // The inputs' spread is 0.577.
        let bias = draw.fixed([8], |_, _| 577.0);
        let (gamma, beta) = (draw.weight("gamma", [8]), draw.weight("beta", [8]));
        let (moving, decay) = (draw.fixed([2, 8], |_, _| 0.0), Some(draw.constant([1], &[0.0])));
        let normalised =
            Dense::new(x, identity).bias(bias).record_normalised(draw, BatchNorm { gamma, beta, moving, decay });
        vec![moving.at(1), moving.at(0), normalised.affine.unwrap().at(1)]
    }));
}
