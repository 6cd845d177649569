//! The time axis of a series: regular steps that skip closed hours.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::limits::{MAX_STEPS, MAX_STEPS_PER_ROW};
use super::time::{DAY, HOUR};
use super::{Interval, Time};
use crate::error::{ensure, invalid};
use crate::{Error, Result};

pub(super) const SATURDAY: u8 = 5;

/// When a network takes no readings. Closed times are neither steps nor missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedHours {
    /// Days that are closed throughout; Monday is 0.
    pub weekdays: BTreeSet<u8>,
    /// Steps of the day that are closed on every day.
    pub steps_of_day: BTreeSet<u32>,
}

impl ClosedHours {
    /// Whether the network never closes.
    pub fn is_empty(&self) -> bool {
        self.weekdays.is_empty() && self.steps_of_day.is_empty()
    }

    fn contains(&self, time: Time, interval: Interval) -> bool {
        self.weekdays.contains(&time.weekday()) || self.steps_of_day.contains(&interval.step_of_day(time))
    }

    /// What is absent throughout. Absence on one occasion is an outage, unless that occasion is a weekend.
    fn detect(grid: &[Time], present: &[bool], interval: Interval) -> Self {
        let (mut weekdays, mut steps) = (BTreeMap::new(), BTreeMap::new());
        let tally = |(occasions, seen): &mut (usize, bool), present: bool| {
            *occasions += 1;
            *seen |= present;
        };
        for (&time, &present) in grid.iter().zip(present) {
            tally(weekdays.entry(time.weekday()).or_default(), present);
            tally(steps.entry(interval.step_of_day(time)).or_default(), present);
        }
        weekdays.retain(|&day, &mut (count, seen)| !seen && (day >= SATURDAY || count > interval.steps_in(DAY + HOUR)));
        steps.retain(|_, &mut (count, seen)| !seen && count > 1);
        Self { weekdays: weekdays.into_keys().collect(), steps_of_day: steps.into_keys().collect() }
    }
}

/// The time of each step of a series. It has at least one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stretches", into = "Stretches")]
pub struct Timeline {
    times: Vec<Time>,
    interval: Interval,
    closed: ClosedHours,
}

/// A timeline as it is stored: the start and the steps of each evenly spaced stretch.
#[derive(Serialize, Deserialize)]
struct Stretches {
    stretches: Vec<(Time, u32)>,
    interval: Interval,
    closed: ClosedHours,
}

impl From<Timeline> for Stretches {
    fn from(Timeline { times, interval, closed }: Timeline) -> Self {
        let stretches = times.chunk_by(|time, next| time.plus(interval.seconds()) == *next);
        Self { stretches: stretches.map(|times| (times[0], times.len() as u32)).collect(), interval, closed }
    }
}

impl TryFrom<Stretches> for Timeline {
    type Error = Error;

    fn try_from(Stretches { stretches, interval, closed }: Stretches) -> Result<Self> {
        let walk = |(start, steps): (Time, u32)| (0..steps).map(move |k| start.plus(i64::from(k) * interval.seconds()));
        let times: Vec<Time> = stretches.into_iter().flat_map(walk).take(MAX_STEPS).collect();
        ensure!(!times.is_empty(), "a timeline needs a step");
        Ok(Self { times, interval, closed })
    }
}

impl Timeline {
    /// `steps` evenly spaced times.
    pub fn regular(start: Time, interval: Interval, steps: usize) -> Result<Self> {
        ensure!((1..=MAX_STEPS).contains(&steps), "a series must have between 1 and {MAX_STEPS} steps, not {steps}");
        let times = (0..steps as i64).map(|step| start.plus(step * interval.seconds())).collect();
        Ok(Self { times, interval, closed: ClosedHours::default() })
    }

    /// The axis that `stamps` lie on, and the step of each. They may repeat, leave gaps and come in any order.
    ///
    /// The interval is the commonest spacing; `expected` is checked against it, and serves when there is one time.
    pub fn infer(stamps: &[Time], expected: Option<Interval>) -> Result<(Self, Vec<usize>)> {
        let (with, without): (Vec<Time>, Vec<Time>) = stamps.iter().partition(|time| time.has_offset());
        if let (Some(with), Some(without)) = (with.first(), without.first()) {
            return Err(invalid!("{with} has an offset from UTC but {without} has none; write all times alike"));
        }
        let mut distinct = sorted_distinct(stamps);
        let interval = spacing(&distinct, expected)?;
        if HOUR % interval.seconds() != 0 && !with.is_empty() {
            // Daily readings keep to the wall clock, so by real time a clock change would put them off the grid.
            return Self::infer(&stamps.iter().map(|time| time.without_offset()).collect::<Vec<_>>(), expected);
        }
        snap(&mut distinct, interval)?;
        let (grid, present) = fill_gaps(&distinct, interval)?;
        let closed = ClosedHours::detect(&grid, &present, interval);
        let times: Vec<Time> = grid.into_iter().filter(|&time| !closed.contains(time, interval)).collect();
        let nearest = |stamp: &Time| times.partition_point(|&time| 2 * stamp.seconds_since(time) > interval.seconds());
        let steps = stamps.iter().map(nearest).collect();
        Ok((Self { times, interval, closed }, steps))
    }

    /// The time of each step.
    pub fn times(&self) -> &[Time] {
        &self.times
    }

    /// The time between steps while the network is open.
    pub fn interval(&self) -> Interval {
        self.interval
    }

    /// The times that the steps skip.
    pub fn closed(&self) -> &ClosedHours {
        &self.closed
    }

    /// How many steps are at or before `time`.
    pub fn steps_until(&self, time: Time) -> usize {
        self.times.partition_point(|&step| time.seconds_since(step) >= 0)
    }

    /// The step at exactly `time`.
    pub fn step_at(&self, time: Time) -> Option<usize> {
        self.steps_until(time).checked_sub(1).filter(|&step| time.seconds_since(self.times[step]) == 0)
    }

    /// The time `lag` intervals before `step`, which may be closed or before the start.
    pub(super) fn before(&self, step: usize, lag: usize) -> Time {
        self.times[step].plus(-(lag as i64) * self.interval.seconds())
    }

    pub(super) fn is_closed(&self, time: Time) -> bool {
        self.closed.contains(time, self.interval)
    }

    pub(super) fn slice(&self, steps: Range<usize>) -> Self {
        Self { times: self.times[steps].to_vec(), interval: self.interval, closed: self.closed.clone() }
    }

    /// This axis with `steps` more open times at its end.
    pub(super) fn extended(&self, steps: usize) -> Result<Self> {
        let last = self.times[self.times.len() - 1];
        let following = (1..=MAX_STEPS as i64).map(|count| last.plus(count * self.interval.seconds()));
        let mut extended = self.clone();
        extended.times.extend(following.filter(|&time| !self.is_closed(time)).take(steps));
        ensure!(extended.times.len() == self.times.len() + steps, "the network does not open again after {last}");
        Ok(extended)
    }

    /// The same span under other closed hours.
    pub(super) fn with_closed(&self, closed: &ClosedHours) -> Result<Self> {
        let (mut times, _) = fill_gaps(&self.times, self.interval)?;
        times.retain(|&time| !closed.contains(time, self.interval));
        ensure!(!times.is_empty(), "every reading falls in hours that were closed when the model was trained");
        Ok(Self { times, interval: self.interval, closed: closed.clone() })
    }
}

fn sorted_distinct(stamps: &[Time]) -> Vec<Time> {
    let mut times = stamps.to_vec();
    times.sort_by_key(|time| time.seconds_since(stamps[0]));
    times.dedup_by_key(|time| time.seconds_since(stamps[0]));
    times
}

/// The commonest value; of several, the smallest.
fn mode(values: impl Iterator<Item = i64>) -> Option<i64> {
    let mut counts = BTreeMap::<i64, usize>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}

fn spacing(times: &[Time], expected: Option<Interval>) -> Result<Interval> {
    ensure!(!times.is_empty(), "there are no readings");
    let Some(seconds) = mode(times.windows(2).map(|pair| pair[1].seconds_since(pair[0]))) else {
        return expected.ok_or_else(|| invalid!("every reading is at {}; give --interval or more rows", times[0]));
    };
    let found = Interval::from_seconds(seconds)?;
    let interval = expected.unwrap_or(found);
    ensure!(
        (seconds - interval.seconds()).abs() <= leeway(interval),
        "the readings are {found} apart, not {interval}; resample them or correct the interval"
    );
    Ok(interval)
}

/// How far a logger's clock may stray from the grid.
fn leeway(interval: Interval) -> i64 {
    interval.seconds() / 10
}

/// Moves each time onto the grid that most of them share.
fn snap(times: &mut Vec<Time>, interval: Interval) -> Result<()> {
    let (first, length) = (times[0], interval.seconds());
    let phase = mode(times.iter().map(|time| time.seconds_since(first) % length)).unwrap_or(0);
    for time in times.iter_mut() {
        let error = (time.seconds_since(first) - phase + length / 2).rem_euclid(length) - length / 2;
        ensure!(
            error.abs() <= leeway(interval),
            "{time} falls between the steps of {interval} that the other readings keep; resample to one interval"
        );
        *time = time.plus(-error);
    }
    times.dedup_by_key(|time| time.seconds_since(first));
    Ok(())
}

/// Every grid time from the first of `times` to the last, and whether each is among them.
fn fill_gaps(times: &[Time], interval: Interval) -> Result<(Vec<Time>, Vec<bool>)> {
    let steps_between = |from: Time, to: Time| (to.seconds_since(from) / interval.seconds()) as usize;
    let last = times[times.len() - 1];
    let steps = steps_between(times[0], last) + 1;
    ensure!(
        steps <= MAX_STEPS.min(times.len() * MAX_STEPS_PER_ROW),
        "{} times from {} to {last} would make {steps} steps of {interval}; check the first and last for a wrong date",
        times.len(),
        times[0]
    );
    let stretches = times.windows(2).map(|pair| (pair[0], steps_between(pair[0], pair[1]))).chain([(last, 1)]);
    let walk =
        |(from, count): (Time, usize)| (0..count as i64).map(move |k| (from.plus(k * interval.seconds()), k == 0));
    Ok(stretches.flat_map(walk).unzip())
}
