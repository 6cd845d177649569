//! How a series is cut into training, validation and test windows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Parts, Series, Split, WindowShape, Windows, Zeros};
use crate::Result;
use crate::error::invalid;

/// Whose way of splitting and scaling to follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Convention {
    /// Steps are split, and a window belongs to the part that holds all its targets. The scaler sees each observed
    /// training reading once, and outages are filled in the inputs.
    #[default]
    Default,
    /// ASTGCN's released code: windows are split. The scaler sees the training windows, and inputs keep their zeros.
    AstgcnAuthors,
    /// GMAN's released code: steps are split, and a window lies wholly in one part. Inputs are as for ASTGCN.
    GmanAuthors,
}

/// The choices that turn a series into training data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    /// The form of a window.
    pub shape: WindowShape,
    /// The shares of the parts.
    pub split: Split,
    /// How to split and scale.
    pub convention: Convention,
    /// What a zero means; `None` decides from the training readings.
    pub zeros: Option<Zeros>,
}

impl Protocol {
    /// Each part's windows, in time order. A part that has a share but no window is refused.
    pub fn windows(&self, series: &Series) -> Result<Parts<Vec<usize>>> {
        self.try_windows(series, &self.shape).ok_or_else(|| {
            let (reach, horizon) = (self.shape.reach(), self.shape.horizon());
            let fits = |&length: &usize| {
                WindowShape::recent(length.min(reach), length.min(horizon))
                    .is_ok_and(|shape| self.try_windows(series, &shape).is_some())
            };
            let lengths: Vec<usize> = (1..=reach.max(horizon).min(series.steps())).collect();
            let remedy = match lengths.partition_point(fits) {
                0 => "more readings are needed".into(),
                length => format!("--history {} --horizon {} would fit", length.min(reach), length.min(horizon)),
            };
            invalid!(
                "{} steps are too few to give training, validation and test each a window of {reach} steps back and \
                 {horizon} ahead; {remedy}",
                series.steps()
            )
        })
    }

    /// The steps that each part's windows forecast or, for training, read.
    pub fn steps(&self, series: &Series) -> Parts<Range<usize>> {
        match self.convention {
            Convention::Default => self.split.cut(series.steps()),
            Convention::GmanAuthors => self.split.cut_nearest(series.steps()),
            Convention::AstgcnAuthors => {
                let span = |windows: &Vec<usize>| match windows.first().zip(windows.last()) {
                    Some((&first, &last)) => first..last + self.shape.horizon(),
                    None => 0..0,
                };
                let steps = self.cut(series, &self.shape).map(span);
                Parts { train: 0..steps.train.end, ..steps }
            }
        }
    }

    fn try_windows(&self, series: &Series, shape: &WindowShape) -> Option<Parts<Vec<usize>>> {
        let (parts, shares) = (self.cut(series, shape), self.split.shares());
        let pairs = [(&parts.train, shares.train), (&parts.validation, shares.validation), (&parts.test, shares.test)];
        pairs.iter().all(|(windows, share)| *share == 0.0 || !windows.is_empty()).then_some(parts)
    }

    fn cut(&self, series: &Series, shape: &WindowShape) -> Parts<Vec<usize>> {
        let (windows, steps) = (Windows::new(series, shape), series.steps());
        match self.convention {
            Convention::Default => self.split.cut(steps).map(|part| windows.within(part.clone())),
            Convention::GmanAuthors => {
                self.split.cut_nearest(steps).map(|part| windows.within(part.start + shape.reach()..part.end))
            }
            Convention::AstgcnAuthors => {
                let all = windows.within(0..steps);
                self.split.cut(all.len()).map(|part| all[part.clone()].to_vec())
            }
        }
    }
}
