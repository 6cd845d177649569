//! Dividing a series, in time order, into training, validation and test parts.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{ensure, invalid};
use crate::{Error, Result};

/// One value for each part of a series.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts<T> {
    /// For the part that sets the weights.
    pub train: T,
    /// For the part that chooses among them.
    pub validation: T,
    /// For the part that is only scored.
    pub test: T,
}

impl<T> Parts<T> {
    /// Applies `convert` to each part.
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Parts<U> {
        Parts { train: convert(&self.train), validation: convert(&self.validation), test: convert(&self.test) }
    }
}

/// The shares of the three parts. It reads as `0.6,0.2,0.2`, which is the default.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "[f64; 3]", into = "[f64; 3]")]
pub struct Split([f64; 3]);

impl Split {
    /// The split of the GMAN paper.
    pub const GMAN: Self = Self([0.7, 0.1, 0.2]);

    /// Shares that add up to 1. Only the training share must be above 0.
    pub fn new(train: f64, validation: f64, test: f64) -> Result<Self> {
        ensure!(
            train > 0.0 && validation >= 0.0 && test >= 0.0 && (train + validation + test - 1.0).abs() < 1e-6,
            "the split {train},{validation},{test} must be three shares that add up to 1, like 0.6,0.2,0.2"
        );
        Ok(Self([train, validation, test]))
    }

    /// The shares.
    pub fn shares(self) -> Parts<f64> {
        let [train, validation, test] = self.0;
        Parts { train, validation, test }
    }

    /// Cuts `0..count`, rounding both borders down.
    pub fn cut(self, count: usize) -> Parts<Range<usize>> {
        // 0.7 + 0.1 is just under 0.8 in binary, which must not move a border that falls on a whole number.
        let border = |share: f64| ((share * count as f64 + 1e-6) as usize).min(count);
        ranges(border(self.0[0]), border(1.0 - self.0[2]), count)
    }

    /// Cuts `0..count` as GMAN's authors do, rounding the first and last lengths to the nearest.
    pub(super) fn cut_nearest(self, count: usize) -> Parts<Range<usize>> {
        let length = |share: f64| ((share * count as f64).round_ties_even() as usize).min(count);
        ranges(length(self.0[0]), count - length(self.0[2]), count)
    }
}

fn ranges(first: usize, second: usize, count: usize) -> Parts<Range<usize>> {
    let second = second.max(first);
    Parts { train: 0..first, validation: first..second, test: second..count }
}

impl Default for Split {
    fn default() -> Self {
        Self([0.6, 0.2, 0.2])
    }
}

impl TryFrom<[f64; 3]> for Split {
    type Error = Error;

    fn try_from([train, validation, test]: [f64; 3]) -> Result<Self> {
        Self::new(train, validation, test)
    }
}

impl From<Split> for [f64; 3] {
    fn from(split: Split) -> Self {
        split.0
    }
}

impl FromStr for Split {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shares = super::three::<f64>(text);
        shares.ok_or_else(|| invalid!("{text:?} is not a split; write three shares, like 0.6,0.2,0.2"))?.try_into()
    }
}
