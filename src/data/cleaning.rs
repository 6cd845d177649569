//! Which numbers are not readings: markers such as -1, and zeros that are outages.

use ndarray::{ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use super::time::{DAY, HOUR};
use super::{Notes, Series};

/// A reading is high from this share of its sensor's mean non-zero reading.
const HIGH: f64 = 0.75;
/// Zeros are outages from this share at busy hours. Loop detectors show 10% or more, passenger counts under 1%.
const OUTAGE_SHARE: f64 = 0.04;

/// What a reading of zero means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Zeros {
    /// An outage, as in loop-detector data.
    Missing,
    /// A true count, as in passenger data.
    Real,
}

/// Rules that turn numbers into missing readings, decided from the training steps alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cleaning {
    /// What a zero in the target channel means.
    pub zeros: Zeros,
    /// Whether the target is a count that is zero more often than not, which MAE would forecast as nothing.
    pub mostly_zero: bool,
    signs: Vec<Sign>,
}

/// What a channel's negative training values were.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sign {
    NeverNegative,
    Marker(f32),
    Signed,
}

impl Cleaning {
    /// Decides from the first `training_steps` steps. With `zeros` left out, a note says what was chosen and why.
    pub fn fit(series: &Series, training_steps: usize, zeros: Option<Zeros>, notes: &mut Notes) -> Self {
        let values = series.values();
        let training = values.slice(s![..training_steps.min(series.steps()), .., ..]);
        let signs: Vec<Sign> = training.axis_iter(Axis(2)).map(Sign::of).collect();
        let target = training.index_axis(Axis(2), 0);
        let zeros = zeros.unwrap_or_else(|| judge_zeros(series, target, signs[0], notes));
        let count = |test: fn(f32) -> bool| target.iter().filter(|&&value| test(value)).count();
        let mostly_zero = zeros == Zeros::Real && count(|value| value == 0.0) > count(|value| value > 0.0);
        Self { zeros, mostly_zero, signs }
    }

    /// Whether no training reading of the target was negative, so that no forecast should be.
    pub fn non_negative(&self) -> bool {
        self.signs.first() != Some(&Sign::Signed)
    }

    /// Makes markers missing. If training met no negative value, the first one after it is taken for the marker.
    pub fn remove_markers(&self, series: &mut Series, notes: &mut Notes) {
        for (mut channel, sign) in series.values_mut().axis_iter_mut(Axis(2)).zip(&self.signs) {
            let marker = match *sign {
                Sign::Marker(marker) => Some(marker),
                Sign::NeverNegative => channel.iter().copied().find(|&value| value < 0.0),
                Sign::Signed => None,
            };
            let Some(marker) = marker else { continue };
            let count = channel.iter_mut().filter(|value| **value == marker).map(|value| *value = f32::NAN).count();
            if count > 0 {
                notes.push(format!("{count} readings of {marker} among non-negative ones are taken as missing."));
            }
        }
    }

    /// Makes zeros missing if they are outages. Another channel's zero is an outage only beside the target's.
    pub fn remove_outages(&self, series: &mut Series) {
        if self.zeros == Zeros::Missing {
            for mut reading in series.values_mut().rows_mut().into_iter().filter(|reading| reading[0] == 0.0) {
                reading.mapv_inplace(|value| if value == 0.0 { f32::NAN } else { value });
            }
        }
    }
}

impl Sign {
    fn of(channel: ArrayView2<f32>) -> Self {
        let mut negatives = channel.iter().copied().filter(|&value| value < 0.0).peekable();
        let Some(first) = negatives.next() else { return Self::NeverNegative };
        let repeated = negatives.peek().is_some() && negatives.all(|value| value == first);
        if repeated { Self::Marker(first) } else { Self::Signed }
    }
}

/// A true zero comes when a sensor is quiet anyway; an outage comes at any hour.
fn judge_zeros(series: &Series, training: ArrayView2<f32>, sign: Sign, notes: &mut Notes) -> Zeros {
    #[derive(Clone, Copy, Default)]
    struct Hour {
        readings: usize,
        high: usize,
        zeros: usize,
    }

    if sign == Sign::Signed {
        notes.push("Zeros are real: the readings take both signs. Use --zeros to overrule.".into());
        return Zeros::Real;
    }
    let hours: Vec<usize> = (0..training.nrows()).map(|step| (series.phase(step) % DAY / HOUR) as usize).collect();
    let (mut zeros, mut at_busy_hours) = (0, 0);
    // Row by row first, because walking down a column misses the cache at every step.
    let reads_zero = training.fold_axis(Axis(0), false, |&found, &value| found | (value == 0.0));
    for (sensor, _) in training.columns().into_iter().zip(reads_zero).filter(|(_, reads_zero)| *reads_zero) {
        // A sensor that only ever reads zero shows nothing either way.
        let Some(usual) = Moments::of(sensor.iter().copied().filter(|&value| value > 0.0)).mean() else { continue };
        let mut day = [Hour::default(); 24];
        for (&value, &hour) in sensor.iter().zip(&hours).filter(|(value, _)| **value >= 0.0) {
            day[hour].readings += 1;
            day[hour].high += usize::from(f64::from(value) >= HIGH * usual);
            day[hour].zeros += usize::from(value == 0.0);
        }
        zeros += day.iter().map(|hour| hour.zeros).sum::<usize>();
        at_busy_hours += day.iter().filter(|hour| 2 * hour.high >= hour.readings).map(|hour| hour.zeros).sum::<usize>();
    }
    if zeros == 0 {
        notes.push("Zeros are missing: no working sensor reads zero in training. Use --zeros to overrule.".into());
        return Zeros::Missing;
    }
    let share = at_busy_hours as f64 / zeros as f64;
    let (choice, word) = if share >= OUTAGE_SHARE { (Zeros::Missing, "missing") } else { (Zeros::Real, "real") };
    notes.push(format!(
        "Zeros are {word}: {:.1}% of the {zeros} in training fall at hours when their sensor usually reads high. \
         Use --zeros to overrule.",
        100.0 * share
    ));
    choice
}
