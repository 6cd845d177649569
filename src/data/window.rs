//! Which steps a model reads, and which it forecasts.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::limits::{MAX_STEPS, MAX_WINDOW};
use super::timeline::SATURDAY;
use super::{Interval, Series, Time};
use crate::error::{ensure, invalid};
use crate::{Error, Result};

/// How many stretches of history ASTGCN takes from each period. Each is as long as the horizon.
///
/// It reads as `RECENT,DAYS,WEEKS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[usize; 3]", into = "[usize; 3]")]
pub struct Segments {
    /// From just before the targets.
    pub recent: usize,
    /// From the same time on the days before.
    pub days: usize,
    /// From the same time in the weeks before.
    pub weeks: usize,
}

impl From<[usize; 3]> for Segments {
    fn from([recent, days, weeks]: [usize; 3]) -> Self {
        Self { recent, days, weeks }
    }
}

impl From<Segments> for [usize; 3] {
    fn from(Segments { recent, days, weeks }: Segments) -> Self {
        [recent, days, weeks]
    }
}

impl FromStr for Segments {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let counts = super::three(text).map(Self::from);
        counts.ok_or_else(|| invalid!("{text:?} are not segments; write RECENT,DAYS,WEEKS, like 1,1,2"))
    }
}

/// The form of every window, counted from its first target step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowShape {
    lags: Vec<usize>,
    horizon: usize,
}

impl WindowShape {
    /// The last `history` steps, and the `horizon` steps after them.
    pub fn recent(history: usize, horizon: usize) -> Result<Self> {
        check_lengths(history, horizon)?;
        Ok(Self { lags: (1..=history).rev().collect(), horizon })
    }

    /// Week, day and recent segments, joined in that order. The recent ones are contiguous, as in the paper.
    pub fn periodic(segments: Segments, horizon: usize, interval: Interval) -> Result<Self> {
        Self::from_periods(segments, horizon, horizon, interval.steps_per_day())
    }

    /// The segments of ASTGCN's released code, whose recent ones start an hour apart whatever their length.
    pub fn hourly_segments(segments: Segments, horizon: usize, steps_per_hour: usize) -> Result<Self> {
        Self::from_periods(segments, horizon, steps_per_hour, steps_per_hour.saturating_mul(24))
    }

    fn from_periods(segments: Segments, horizon: usize, recent: usize, day: usize) -> Result<Self> {
        let Segments { weeks, days, recent: recents } = segments;
        check_lengths(weeks.saturating_add(days).saturating_add(recents).saturating_mul(horizon), horizon)?;
        ensure!(day <= MAX_STEPS, "a day of {day} steps passes the limit of {MAX_STEPS}");
        let mut lags = Vec::new();
        for (count, period) in [(weeks, 7 * day), (days, day), (recents, recent)] {
            ensure!(
                count == 0 || horizon <= period,
                "segments of {horizon} steps that start {period} steps back would put targets into the input; \
                 use a horizon of at most {period}"
            );
            lags.extend((1..=count).rev().flat_map(|back| (0..horizon).map(move |step| back * period - step)));
        }
        Ok(Self { lags, horizon })
    }

    /// How far before the first target each history step lies, in the order that the model reads them.
    pub fn lags(&self) -> &[usize] {
        &self.lags
    }

    /// The number of history steps.
    pub fn history(&self) -> usize {
        self.lags.len()
    }

    /// The number of target steps.
    pub fn horizon(&self) -> usize {
        self.horizon
    }

    /// How far after the first target a position lies, counting through the history and then the horizon.
    pub fn offset(&self, position: usize) -> i64 {
        self.lags.get(position).map_or_else(|| (position - self.lags.len()) as i64, |&lag| -(lag as i64))
    }

    /// The longest lag.
    pub fn reach(&self) -> usize {
        self.lags.iter().copied().max().unwrap_or(0)
    }
}

impl Default for WindowShape {
    /// Twelve steps in and twelve out.
    fn default() -> Self {
        Self { lags: (1..=12).rev().collect(), horizon: 12 }
    }
}

fn check_lengths(history: usize, horizon: usize) -> Result<()> {
    ensure!(
        [history, horizon].iter().all(|length| (1..=MAX_WINDOW).contains(length)),
        "history and horizon must each be 1 to {MAX_WINDOW} steps, not {history} and {horizon}"
    );
    Ok(())
}

/// A step's place in the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CalendarStep {
    /// Monday is 0. A calendar that tells only workdays from weekends uses 0 and 5.
    pub weekday: u32,
    /// Steps since midnight.
    pub step_of_day: u32,
}

/// The windows of one series, as row indices. A window is named by the step of its first target.
///
/// History is counted in time, so it never joins the two sides of a closure: a closed step is the
/// [padding row](Self::padding_row). Targets are the next open steps.
#[derive(Clone, Copy, Debug)]
pub struct Windows<'a> {
    pub(super) series: &'a Series,
    pub(super) shape: &'a WindowShape,
    pub(super) workdays_only: bool,
}

impl<'a> Windows<'a> {
    /// The windows of `shape` over `series`, with a full calendar.
    pub fn new(series: &'a Series, shape: &'a WindowShape) -> Self {
        Self { series, shape, workdays_only: false }
    }

    /// The row that stands for closed steps: the one after the last step.
    pub fn padding_row(self) -> u32 {
        self.series.steps() as u32
    }

    /// Whether the series holds all of a window's open steps.
    pub fn fits(self, window: usize) -> bool {
        window + self.shape.horizon <= self.series.steps()
            && (window >= self.shape.reach() || self.shape.lags.iter().all(|&lag| self.row(window, lag).is_some()))
    }

    /// The windows that fit and have all their targets in `steps`.
    pub fn within(self, steps: std::ops::Range<usize>) -> Vec<usize> {
        steps.clone().filter(|&window| window + self.shape.horizon <= steps.end && self.fits(window)).collect()
    }

    /// The rows that a window reads.
    pub fn history_rows(self, window: usize) -> impl Iterator<Item = u32> + 'a {
        self.shape.lags.iter().map(move |&lag| self.row(window, lag).unwrap_or(self.padding_row()))
    }

    /// The rows that a window forecasts.
    pub fn target_rows(self, window: usize) -> impl Iterator<Item = u32> + 'a {
        (window..window + self.shape.horizon).map(|row| row as u32)
    }

    /// The times of a window's history steps and then its target steps, if the series has any.
    pub fn times(self, window: usize) -> Option<impl Iterator<Item = Time> + 'a> {
        let timeline = self.series.timeline()?;
        let history = self.shape.lags.iter().map(move |&lag| {
            let time = timeline.before(window, lag);
            // Across a clock change, only the step itself knows what the wall clock showed.
            timeline.step_at(time).map_or(time, |step| timeline.times()[step])
        });
        Some(history.chain(timeline.times()[window..window + self.shape.horizon].iter().copied()))
    }

    /// The calendar of those [times](Self::times).
    pub fn calendar(self, window: usize) -> Option<impl Iterator<Item = CalendarStep> + 'a> {
        let interval = self.series.interval()?;
        let place = move |time: Time| {
            let weekday = if self.workdays_only { time.weekday() / SATURDAY * SATURDAY } else { time.weekday() };
            CalendarStep { weekday: weekday.into(), step_of_day: interval.step_of_day(time) }
        };
        Some(self.times(window)?.map(place))
    }

    /// `None` if the step was open but lies before the series.
    fn row(self, window: usize, lag: usize) -> Option<u32> {
        let Some(timeline) = self.series.timeline().filter(|timeline| !timeline.closed().is_empty()) else {
            return window.checked_sub(lag).map(|row| row as u32);
        };
        let time = timeline.before(window, lag);
        let closed = time.seconds_since(timeline.times()[0]) > 0 || timeline.is_closed(time);
        timeline.step_at(time).map(|row| row as u32).or(closed.then(|| self.padding_row()))
    }
}
