//! Inverted dropout from a counter-based generator, which operations apply as they load.

use ndarray::{ArrayView1, ArrayViewMut2};

use crate::kernel::{Launch, Operand, Slice};
use crate::tape::Real;

/// Which elements to drop. The mask is a function of this, a step's seed and each element's index.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    /// The share of the elements that are dropped, below 1.
    pub rate: f64,
    /// Tells apart the masks that share a seed.
    pub salt: u8,
}

impl Dropout {
    /// A step's seed as the two numbers that a seed tensor holds. Only the low 48 bits count.
    pub fn seed(bits: u64) -> [f32; 2] {
        [bits, bits >> 24].map(|part| (part & 0xff_ffff) as f32)
    }

    fn drop_below(self) -> u32 {
        (self.rate * 2f64.powi(32)) as u32
    }

    /// Masks and rescales `rows`, which start at row `first` of their tensor.
    pub(super) fn apply<F: Real>(self, seed: ArrayView1<F>, first: usize, mut rows: ArrayViewMut2<F>) {
        let factor = self.factors(seed);
        let start = first * rows.ncols();
        let values = rows.as_slice_mut().expect("the rows are contiguous");
        values.iter_mut().enumerate().for_each(|(index, value)| *value *= factor(start + index));
    }

    /// What the element at each index is multiplied by.
    pub(super) fn factors<F: Real>(self, seed: ArrayView1<F>) -> impl Fn(usize) -> F + use<F> {
        let salted = seed[1].index() as u32 + (u32::from(self.salt) << 24);
        let key = scramble(scramble(seed[0].index() as u32).wrapping_add(salted));
        let (scale, threshold) = (F::of(1.0 / (1.0 - self.rate)), self.drop_below());
        move |index| if scramble(scramble(index as u32) ^ key) >= threshold { scale } else { F::zero() }
    }

    /// Adds what `shaders/dropout.wgsl` needs to a launch.
    pub(super) fn describe(self, launch: Launch, seed: Slice) -> Launch {
        launch
            .with(Operand::read("seed", seed))
            .size("salt", self.salt.into())
            .size("drop_below", self.drop_below() as usize)
            .real("survivor_scale", 1.0 / (1.0 - self.rate))
    }
}

/// Chris Wellons's `lowbias32` integer hash, which is in the public domain.
fn scramble(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d);
    bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
    bits ^ (bits >> 16)
}
