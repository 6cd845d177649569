//! What changes from one update to the next, and how an epoch is judged.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::ops::Adam;

/// A way to train.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// The rate rises over the first 5% of the updates, and then falls along a cosine.
    Cosine,
    /// ASTGCN's released code: a constant rate, and validation before each epoch, so the last one never counts.
    Constant,
    /// GMAN's released code: the rate falls by 30% every five epochs, under TensorFlow's Adam.
    Staircase,
}

/// Where an update lies in a stretch of training.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    /// The updates before it.
    pub done: usize,
    /// The updates of the whole stretch.
    pub total: usize,
    /// The windows of an epoch over the batch size.
    pub per_epoch: f64,
}

impl Position {
    fn stair(self) -> i32 {
        (self.done / ((5.0 * self.per_epoch + 1e-9) as usize).max(1)) as i32
    }
}

impl Schedule {
    pub(super) fn rate(self, highest: f64, at: Position) -> f64 {
        let rising = at.total.div_ceil(20);
        match self {
            Self::Cosine if at.done < rising => highest * (at.done + 1) as f64 / rising as f64,
            Self::Cosine => highest * 0.5 * (1.0 + (PI * (at.done - rising) as f64 / (at.total - rising) as f64).cos()),
            Self::Constant => highest,
            Self::Staircase => (highest * 0.7_f64.powi(at.stair())).max(highest.min(1e-5)),
        }
    }

    /// How much of its moving statistics batch norm keeps.
    pub(super) fn decay(self, at: Position) -> f64 {
        match self {
            Self::Staircase => (1.0 - 0.5_f64.powi(at.stair() + 1)).min(0.99),
            // The statistics start at zero. This keeps none of that, and then about the last tenth of the updates.
            _ => (at.done as f64 / (at.done + 10) as f64).min(0.99),
        }
    }

    pub(super) fn adam(self) -> Adam {
        if self == Self::Staircase { Adam::Tensorflow } else { Adam::Pytorch }
    }

    /// How much a batch of so many windows and observed targets counts in the validation loss.
    pub(super) fn batch_weight(self, windows: usize, observed: u64) -> f64 {
        match self {
            Self::Cosine => observed as f64,
            Self::Constant => 1.0,
            Self::Staircase => windows as f64,
        }
    }

    /// Whether an epoch's weights replace the best so far.
    pub(super) fn prefers(self, loss: f64, best: f64, is_last: bool) -> bool {
        match self {
            Self::Cosine => loss < best,
            Self::Constant => loss < best && !is_last,
            Self::Staircase => loss <= best,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Position, Schedule};

    fn at(done: usize) -> Position {
        Position { done, total: 200, per_epoch: 0.6 }
    }

    #[test]
    fn the_cosine_peaks_after_a_twentieth_and_ends_near_zero() {
        let rate = |done| Schedule::Cosine.rate(1.0, at(done));
        assert_eq!([rate(0), rate(9), rate(10)], [0.1, 1.0, 1.0]);
        assert!((rate(105) - 0.5).abs() < 1e-12 && rate(199) > 0.0 && rate(199) < 1e-3);
    }

    #[test]
    fn the_first_update_replaces_the_moving_statistics() {
        assert_eq!(Schedule::Cosine.decay(at(0)), 0.0);
    }

    #[test]
    fn the_staircase_is_that_of_gmans_authors() {
        let step = |done| (Schedule::Staircase.rate(1e-3, at(done)), Schedule::Staircase.decay(at(done)));
        assert_eq!([step(2), step(3), step(199)], [(1e-3, 0.5), (1e-3 * 0.7, 0.75), (1e-5, 0.99)]);
    }
}
