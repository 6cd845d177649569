//! Forecasts that need no model, and that a model must beat.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use super::time::{DAY, WEEK};
use super::{Dataset, Interval, Scorer, Scores, Series};

/// Repeats each sensor's latest reading, or failing that its training mean, as `(horizon, sensors)`.
pub fn last_value(dataset: &Dataset, window: usize) -> Array2<f32> {
    let latest = dataset.last_readings(window);
    by_step_and_sensor(dataset, |_, sensor| latest[sensor])
}

/// Each sensor's training mean by time of week, given two training weeks; else by time of day, or else overall.
///
/// A series without times is taken to start at the same time of week as the training series did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeasonalMean {
    /// The longest season first; the next one fills its holes.
    seasons: Vec<Season>,
    has_times: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Season {
    seconds: i64,
    interval: Interval,
    /// By step of the season, then by sensor.
    means: Vec<Vec<Option<f32>>>,
}

impl SeasonalMean {
    /// Fits to the training part.
    pub fn fit(dataset: &Dataset) -> Self {
        let series = dataset.series();
        let steps = dataset.preparation().protocol.steps(series).train.end;
        let mut seasons = Vec::new();
        if let Some(interval) = series.interval() {
            // Up to the step after training, so that a closed night or weekend completes its day or week.
            let by_clock = series.time(steps).zip(series.time(0)).map(|(end, start)| end.seconds_since(start));
            let covered = by_clock.unwrap_or(steps as i64 * interval.seconds());
            let lengths = [(WEEK, 2 * WEEK), (DAY, DAY)].into_iter().filter(|&(_, needed)| covered >= needed);
            seasons.extend(lengths.map(|(seconds, _)| Season::fit(series, steps, seconds, interval)));
        }
        Self { seasons, has_times: series.timeline().is_some() }
    }

    /// The forecast for a window, as `(horizon, sensors)`.
    pub fn forecast(&self, dataset: &Dataset, window: usize) -> Array2<f32> {
        let series = dataset.series();
        let seasons = if self.has_times == series.timeline().is_some() { &self.seasons[..] } else { &[] };
        let means_at =
            |step: usize| seasons.iter().filter_map(|season| season.means.get(season.slot(series, step))).collect();
        let means: Vec<Vec<_>> = dataset.windows().target_rows(window).map(|row| means_at(row as usize)).collect();
        by_step_and_sensor(dataset, |step, sensor| means[step].iter().find_map(|means| *means.get(sensor)?))
    }
}

impl Season {
    fn fit(series: &Series, steps: usize, seconds: i64, interval: Interval) -> Self {
        let mut season = Self { seconds, interval, means: Vec::new() };
        let mut slots = vec![Vec::new(); interval.steps_in(seconds)];
        for (step, readings) in series.target().outer_iter().take(steps).enumerate() {
            let slot = &mut slots[season.slot(series, step)];
            slot.resize(readings.len(), Moments::default());
            slot.iter_mut().zip(readings).for_each(|(moments, &reading)| moments.add(reading, 1.0));
        }
        let mean = |moments: &Moments| moments.mean().map(|mean| mean as f32);
        season.means = slots.iter().map(|slot| slot.iter().map(mean).collect()).collect();
        season
    }

    fn slot(&self, series: &Series, step: usize) -> usize {
        (series.phase(step) % self.seconds.max(1) / self.interval.seconds()) as usize
    }
}

/// The scores of both baselines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselineScores {
    /// Those of [`last_value`].
    pub last_value: Scores,
    /// Those of [`SeasonalMean`].
    pub seasonal_mean: Scores,
}

impl BaselineScores {
    /// Scores both on `windows`.
    pub fn new(dataset: &Dataset, seasonal_mean: &SeasonalMean, windows: &[usize]) -> Self {
        let score = |forecast: &(dyn Fn(usize) -> Array2<f32> + Sync)| {
            let mut scorer = Scorer::default();
            windows.iter().for_each(|&window| scorer.add(forecast(window).view(), dataset.truth(window)));
            scorer.scores()
        };
        let (last_value, seasonal_mean) = rayon::join(
            || score(&|window| last_value(dataset, window)),
            || score(&|window| seasonal_mean.forecast(dataset, window)),
        );
        Self { last_value, seasonal_mean }
    }
}

fn by_step_and_sensor(dataset: &Dataset, value: impl Fn(usize, usize) -> Option<f32>) -> Array2<f32> {
    let preparation = dataset.preparation();
    Array2::from_shape_fn((preparation.protocol.shape.horizon(), preparation.ids.len()), |(step, sensor)| {
        value(step, sensor).unwrap_or_else(|| preparation.usual(sensor, 0))
    })
}
