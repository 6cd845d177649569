//! Scoring a model beside the baselines.

use ndarray::{ArrayView2, Zip};
use serde::{Deserialize, Serialize};

use super::Predictor;
use super::predictor::View;
use crate::Result;
use crate::data::{BaselineScores, Notes, Scorer, Scores, Time};
use crate::error::ensure;

/// How a model did on some windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// Which windows they were.
    pub part: Part,
    /// How many they were.
    pub windows: usize,
    /// The times of their first and last targets.
    pub span: Option<(Time, Time)>,
    /// The model's errors.
    #[serde(flatten)]
    pub scores: Scores,
    /// The share of the targets that lay within the 90% intervals, if the model has any.
    pub coverage: Option<f64>,
    /// The baselines' errors.
    pub baselines: BaselineScores,
}

/// The windows of an [`Evaluation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// The test part.
    Test,
    /// The validation part, because the split has no test part.
    Validation,
    /// The training part, because the split has no other.
    Training,
    /// Readings that the model was not trained on.
    Unseen,
}

impl Evaluation {
    /// The names of the baselines whose MAE and RMSE are not both worse than the model's, with the metrics they win by.
    pub fn winning_baselines(&self) -> Vec<(&'static str, &'static str)> {
        let BaselineScores { last_value, seasonal_mean } = &self.baselines;
        let verdict = |(name, baseline): (&'static str, &Scores)| match (
            baseline.pooled.mae < self.scores.pooled.mae,
            baseline.pooled.rmse < self.scores.pooled.rmse,
        ) {
            (true, true) => Some((name, "MAE and RMSE")),
            (true, false) => Some((name, "MAE")),
            (false, true) => Some((name, "RMSE")),
            (false, false) => None,
        };
        [("last value", last_value), ("seasonal mean", seasonal_mean)].into_iter().filter_map(verdict).collect()
    }
}

impl Predictor {
    /// Scores the test part of the series that the model was made for.
    pub fn evaluate_test(&mut self) -> Result<Evaluation> {
        let (part, windows) = self.last_part()?;
        self.evaluate(part, &windows, |_, _, _| {})
    }

    /// Scores the windows whose targets the model was not trained on, from `since` on.
    pub fn evaluate_unseen(&mut self, since: Option<Time>, notes: &mut Notes) -> Result<Evaluation> {
        let (mut windows, trained) = (self.windows()?, self.forecaster.trained_spans());
        let horizon = self.dataset.preparation().protocol.shape.horizon();
        let timeline = self.dataset.series().timeline();
        ensure!(since.is_none() || timeline.is_some(), "--since needs the times of the readings; give --start");
        if timeline.is_none() || trained.is_empty() {
            notes.push("Without times, rows that the run trained on cannot be told apart, so all are scored.".into());
        }
        if let Some(times) = timeline.map(|timeline| timeline.times()) {
            windows.retain(|&window| since.is_none_or(|since| times[window].seconds_since(since) >= 0));
            let (count, end) = (windows.len(), times[times.len() - 1]);
            ensure!(count > 0, "no whole window starts after --since: the readings end at {end}");
            let overlaps = |window: usize, &(first, last): &(Time, Time)| {
                times[window + horizon - 1].seconds_since(first) >= 0 && last.seconds_since(times[window]) >= 0
            };
            windows.retain(|&window| !trained.iter().any(|span| overlaps(window, span)));
            ensure!(
                !windows.is_empty(),
                "the run trained on all these readings, up to {end}; give newer ones with --series"
            );
            if windows.len() < count {
                notes.push(format!("{} windows that the run trained on are left out.", count - windows.len()));
            }
        }
        let evaluation = self.evaluate(Part::Unseen, &windows, |_, _, _| {})?;
        ensure!(evaluation.scores.observed > 0, "every reading to be scored is missing; give other readings");
        Ok(evaluation)
    }

    /// The last part that has windows.
    pub(super) fn last_part(&self) -> Result<(Part, Vec<usize>)> {
        let parts = self.dataset.parts()?;
        let later = [(Part::Test, parts.test), (Part::Validation, parts.validation)];
        Ok(later.into_iter().find(|(_, windows)| !windows.is_empty()).unwrap_or((Part::Training, parts.train)))
    }

    /// Scores some windows, of which there is at least one, and shows each forecast to `observe`.
    pub(super) fn evaluate(
        &mut self,
        part: Part,
        windows: &[usize],
        mut observe: impl FnMut(View, usize, ArrayView2<f32>),
    ) -> Result<Evaluation> {
        let (mut scorer, mut covered) = (Scorer::default(), 0);
        self.each_window(windows, |view, window, forecast| {
            let truth = view.dataset.truth(window);
            scorer.add(forecast, truth);
            if let Some([lower, upper]) = view.forecaster.intervals.as_ref().map(|intervals| intervals.around(forecast))
            {
                let pairs = Zip::from(&lower).and(&upper).and(truth);
                pairs.for_each(|lower, upper, truth| covered += u64::from((lower..=upper).contains(&truth)));
            }
            observe(view, window, forecast);
            Ok(())
        })?;
        let (scores, series) = (scorer.scores(), self.dataset.series());
        let has_coverage = self.forecaster.intervals.is_some() && scores.observed > 0;
        Ok(Evaluation {
            part,
            windows: windows.len(),
            span: series.time(windows[0]).zip(series.time(windows[windows.len() - 1] + scores.per_step.len() - 1)),
            coverage: has_coverage.then(|| covered as f64 / scores.observed as f64),
            baselines: BaselineScores::new(&self.dataset, &self.forecaster.seasonal_mean, windows),
            scores,
        })
    }
}
