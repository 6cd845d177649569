//! Readings over time.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, ArrayViewMut3, Axis, s};

use super::limits::{MAX_SENSORS, MAX_STEPS, count_values};
use super::{ClosedHours, Interval, Notes, Time, Timeline, listed};
use crate::Result;
use crate::error::{ensure, invalid};

/// Readings as `(steps, sensors, channels)`, with NaN where one is missing. Channel 0 is the one to forecast.
///
/// ```
/// # use greenwave::data::{Interval, Series};
/// let speeds = ndarray::array![[61.0, 58.5], [60.0, f32::NAN]];
/// let series = Series::from_table(speeds)?
///     .with_ids(["north", "south"])?
///     .starting("2024-03-01 06:00".parse()?, Interval::FIVE_MINUTES)?;
/// assert_eq!(series.time(1).unwrap().to_string(), "2024-03-01T06:05:00");
/// # Ok::<(), greenwave::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Series {
    values: Array3<f32>,
    ids: Vec<String>,
    channel_names: Vec<String>,
    interval: Option<Interval>,
    timeline: Option<Timeline>,
}

impl Series {
    /// A series without times, whose sensors and channels are named `0`, `1` and so on.
    pub fn new(values: Array3<f32>) -> Result<Self> {
        let (steps, sensors, channels) = values.dim();
        ensure!(!values.is_empty(), "there are no readings: {steps} steps of {sensors} sensors");
        Self::check_size(steps, sensors.max(channels))?;
        if values.fold(false, |found, value| found | value.is_infinite())
            && let Some(((step, sensor, _), _)) = values.indexed_iter().find(|(_, value)| value.is_infinite())
        {
            return Err(invalid!(
                "the reading in row {step}, column {sensor} is infinite; make it NaN if it is missing"
            ));
        }
        let values = if values.is_standard_layout() { values } else { values.as_standard_layout().into_owned() };
        Ok(Self { values, ids: numbered(sensors), channel_names: numbered(channels), interval: None, timeline: None })
    }

    /// A series of one channel, from `(steps, sensors)`.
    pub fn from_table(values: Array2<f32>) -> Result<Self> {
        Self::new(values.insert_axis(Axis(2)))
    }

    /// Names the sensors.
    pub fn with_ids(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        Ok(Self { ids: distinct_names(ids, self.sensors(), "sensor")?, ..self })
    }

    /// Names the channels.
    pub fn with_channel_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        Ok(Self { channel_names: distinct_names(names, self.channels(), "channel")?, ..self })
    }

    /// States the interval of a series whose start is unknown.
    pub fn with_interval(self, interval: Interval) -> Self {
        Self { interval: Some(interval), timeline: None, ..self }
    }

    /// Gives the steps evenly spaced times.
    pub fn starting(self, start: Time, interval: Interval) -> Result<Self> {
        let timeline = Timeline::regular(start, interval, self.steps())?;
        self.with_timeline(timeline)
    }

    /// Gives the steps their times.
    pub fn with_timeline(self, timeline: Timeline) -> Result<Self> {
        let times = timeline.times().len();
        ensure!(times == self.steps(), "there are {times} times for {} steps", self.steps());
        Ok(Self { interval: Some(timeline.interval()), timeline: Some(timeline), ..self })
    }

    /// The number of steps, absent rows included and closed hours not.
    pub fn steps(&self) -> usize {
        self.values.dim().0
    }

    /// The number of sensors.
    pub fn sensors(&self) -> usize {
        self.values.dim().1
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.values.dim().2
    }

    /// All readings, as `(steps, sensors, channels)`.
    pub fn values(&self) -> ArrayView3<'_, f32> {
        self.values.view()
    }

    /// The channel to forecast, as `(steps, sensors)`.
    pub fn target(&self) -> ArrayView2<'_, f32> {
        self.values.index_axis(Axis(2), 0)
    }

    /// The sensors' ids.
    pub fn ids(&self) -> &[String] {
        &self.ids
    }

    /// The channels' names.
    pub fn channel_names(&self) -> &[String] {
        &self.channel_names
    }

    /// The time between steps, which can be known even when the start is not.
    pub fn interval(&self) -> Option<Interval> {
        self.interval
    }

    /// The time axis.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.timeline.as_ref()
    }

    /// The time of a step.
    pub fn time(&self, step: usize) -> Option<Time> {
        self.timeline()?.times().get(step).copied()
    }

    /// A stretch of the series.
    pub fn slice(&self, steps: Range<usize>) -> Result<Self> {
        ensure!(!steps.is_empty() && steps.end <= self.steps(), "there are no steps {steps:?} among {}", self.steps());
        let timeline = self.timeline().map(|timeline| timeline.slice(steps.clone()));
        Ok(self.with_steps(self.values.slice(s![steps, .., ..]).to_owned(), timeline))
    }

    /// The series followed by `steps` empty steps, which skip closed hours: the ones that a forecast fills.
    pub fn extended(&self, steps: usize) -> Result<Self> {
        let mut values = missing([self.steps().saturating_add(steps), self.sensors(), self.channels()])?;
        values.slice_mut(s![..self.steps(), .., ..]).assign(&self.values);
        Ok(self.with_steps(values, self.timeline().map(|timeline| timeline.extended(steps)).transpose()?))
    }

    /// Keeps the named channels, in that order, so that the first becomes the target.
    pub fn select_channels(self, names: &[String]) -> Result<Self> {
        if names == self.channel_names {
            return Ok(self);
        }
        let place = |name: &String| {
            let found = self.channel_names.iter().position(|channel| channel == name);
            found.ok_or_else(|| invalid!("there is no channel {name:?}; choose from {}", listed(&self.channel_names)))
        };
        let places = names.iter().map(place).collect::<Result<Vec<_>>>()?;
        ensure!(!places.is_empty(), "choose at least one channel");
        let shape = (self.steps(), self.sensors(), places.len());
        let values = Array3::from_shape_fn(shape, |(step, sensor, k)| self.values[(step, sensor, places[k])]);
        Self { values, ..self }.with_channel_names(names)
    }

    /// Puts the sensors in the order of `ids`. Others are skipped, and absent ones are missing throughout.
    ///
    /// Where either side only numbers its sensors and both have as many, they are matched by position.
    pub fn select_sensors(self, ids: &[String], notes: &mut Notes) -> Result<Self> {
        if ids == self.ids {
            return Ok(self);
        }
        let column_of: HashMap<&String, usize> = self.ids.iter().zip(0..).collect();
        let columns: Vec<Option<usize>> = ids.iter().map(|id| column_of.get(id).copied()).collect();
        let absent: Vec<&String> = ids.iter().filter(|id| !column_of.contains_key(id)).collect();
        if !absent.is_empty() && ids.len() == self.sensors() && (is_numbered(ids) || is_numbered(&self.ids)) {
            notes.push("The sensors have no ids to match, so they are taken in column order.".into());
            return self.with_ids(ids);
        }
        ensure!(
            absent.len() < ids.len(),
            "none of the sensors {} is among the expected {}; check the file's ids",
            listed(&self.ids),
            listed(ids)
        );
        let wanted: HashSet<&String> = ids.iter().collect();
        let unknown: Vec<&String> = self.ids.iter().filter(|id| !wanted.contains(id)).collect();
        for (sensors, fate) in [(absent, "absent and count as missing"), (unknown, "unknown and skipped")] {
            if !sensors.is_empty() {
                notes.push(format!("{} sensors are {fate}: {}.", sensors.len(), listed(&sensors)));
            }
        }
        let values = gather(&self.values, Axis(1), &columns)?;
        Self { values, ..self }.with_ids(ids)
    }

    /// The same readings under other closed hours, which a short series cannot show by itself.
    pub(super) fn with_closed_hours(self, closed: &ClosedHours, notes: &mut Notes) -> Result<Self> {
        let Some(old) = self.timeline().filter(|timeline| timeline.closed() != closed) else { return Ok(self) };
        let new = old.with_closed(closed)?;
        let rows: Vec<Option<usize>> = new.times().iter().map(|&time| old.step_at(time)).collect();
        let values = gather(&self.values, Axis(0), &rows)?;
        let observed = |values: &Array3<f32>| values.iter().filter(|value| !value.is_nan()).count();
        let skipped = observed(&self.values) - observed(&values);
        if skipped > 0 {
            notes.push(format!("{skipped} readings are skipped: their hours were closed when the model was trained."));
        }
        Ok(self.with_steps(values, Some(new)))
    }

    pub(crate) fn check_size(steps: usize, sensors: usize) -> Result<()> {
        ensure!(
            steps <= MAX_STEPS && sensors <= MAX_SENSORS,
            "{steps} steps of {sensors} sensors pass the limit of {MAX_STEPS} steps and {MAX_SENSORS} sensors"
        );
        Ok(())
    }

    pub(super) fn values_mut(&mut self) -> ArrayViewMut3<'_, f32> {
        self.values.view_mut()
    }

    /// Seconds since the start of a week: the calendar's if there are times, else one that starts at step 0.
    pub(super) fn phase(&self, step: usize) -> i64 {
        let from_start = || self.interval.map_or(0, |interval| step as i64 * interval.seconds());
        self.time(step).map_or_else(from_start, Time::second_of_week)
    }

    fn with_steps(&self, values: Array3<f32>, timeline: Option<Timeline>) -> Self {
        Self { values, timeline, ids: self.ids.clone(), channel_names: self.channel_names.clone(), ..*self }
    }
}

/// An array in which every reading is missing.
pub(crate) fn missing(shape: [usize; 3]) -> Result<Array3<f32>> {
    count_values(&shape)?;
    Ok(Array3::from_elem(shape, f32::NAN))
}

/// The names `0`, `1` and so on.
pub(crate) fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|index| index.to_string()).collect()
}

/// Whether `names` are only positions.
pub(crate) fn is_numbered(names: &[String]) -> bool {
    names.iter().enumerate().all(|(index, name)| *name == index.to_string())
}

pub(crate) fn distinct_names(
    names: impl IntoIterator<Item = impl Into<String>>,
    count: usize,
    kind: &str,
) -> Result<Vec<String>> {
    let names: Vec<String> = names.into_iter().map(Into::into).collect();
    ensure!(names.len() == count, "there are {} names for {count} {kind}s", names.len());
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(invalid!("the {kind} {name:?} appears twice; give each {kind} its own name")),
        None => Ok(names),
    }
}

fn gather(values: &Array3<f32>, axis: Axis, sources: &[Option<usize>]) -> Result<Array3<f32>> {
    let mut shape: [usize; 3] = values.dim().into();
    shape[axis.index()] = sources.len();
    let mut gathered = missing(shape)?;
    for (mut slice, source) in gathered.axis_iter_mut(axis).zip(sources) {
        if let Some(source) = *source {
            slice.assign(&values.index_axis(axis, source));
        }
    }
    Ok(gathered)
}
