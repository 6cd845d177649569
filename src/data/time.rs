//! Wall-clock times and sampling intervals. The machine's own time zone is never consulted.

use std::fmt;
use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit};
use serde::{Deserialize, Serialize};

use crate::error::{ensure, invalid};
use crate::{Error, Result};

pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;
pub(crate) const WEEK: i64 = 7 * DAY;

/// What a clock beside the road showed, to the second, and that clock's offset from UTC if it is known.
///
/// It reads and prints as ISO 8601: `2016-07-01 00:00`, `2016-07-01T00:00:00-07:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Time {
    wall: i64,
    offset: Option<Offset>,
}

impl Time {
    /// The time `wall`, rounded to the second. Years outside 1000 to 9000 are refused.
    pub fn new(wall: DateTime, offset: Option<Offset>) -> Result<Self> {
        ensure!((1000..=9000).contains(&wall.year()), "the time {wall} is outside the years 1000 to 9000");
        let since_epoch = wall.duration_since(Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH));
        Ok(Self { wall: since_epoch.as_secs_f64().round() as i64, offset })
    }

    /// The date and time on the wall clock.
    pub fn wall_clock(self) -> DateTime {
        Timestamp::from_second(self.wall).map_or(DateTime::MAX, |timestamp| Offset::UTC.to_datetime(timestamp))
    }

    /// The day of the week; Monday is 0.
    pub fn weekday(self) -> u8 {
        (self.second_of_week() / DAY) as u8
    }

    /// Seconds since midnight on the wall clock.
    pub fn second_of_day(self) -> i64 {
        self.wall.rem_euclid(DAY)
    }

    /// Seconds since the start of Monday on the wall clock.
    pub fn second_of_week(self) -> i64 {
        // 1 January 1970 was a Thursday.
        (self.wall + 3 * DAY).rem_euclid(WEEK)
    }

    /// Seconds from `earlier` to this time: real ones if both have offsets, else by the wall clock.
    pub fn seconds_since(self, earlier: Self) -> i64 {
        let shift = self.offset.zip(earlier.offset).map_or(0, |(now, then)| now.seconds() - then.seconds());
        self.wall - earlier.wall - i64::from(shift)
    }

    /// This time moved by `seconds`, with the same offset.
    pub fn plus(self, seconds: i64) -> Self {
        Self { wall: self.wall.saturating_add(seconds), ..self }
    }

    pub(crate) fn from_pieces(pieces: &Pieces) -> Result<Self> {
        Self::new(pieces.date().to_datetime(pieces.time().unwrap_or_default()), pieces.to_numeric_offset())
    }

    pub(crate) fn has_offset(self) -> bool {
        self.offset.is_some()
    }

    pub(crate) fn without_offset(self) -> Self {
        Self { offset: None, ..self }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let pieces = Pieces::from(self.wall_clock());
        self.offset.map_or(pieces.clone(), |offset| pieces.with_offset(offset)).fmt(formatter)
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pieces = Pieces::parse(text.trim())
            .map_err(|_| invalid!("{text:?} is not a time; write it like \"2016-07-01 00:00\""))?;
        Self::from_pieces(&pieces)
    }
}

/// The time between two steps, from a second to a year. It reads and prints as `30s`, `5min`, `1h`, `1d` or `1w`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Interval(i64);

impl Interval {
    /// The interval of the public freeway data sets.
    pub const FIVE_MINUTES: Self = Self(300);

    /// An interval of so many seconds.
    pub fn from_seconds(seconds: i64) -> Result<Self> {
        ensure!((1..=366 * DAY).contains(&seconds), "an interval must be from a second to a year, not {seconds}s");
        Ok(Self(seconds))
    }

    /// Its length.
    pub fn seconds(self) -> i64 {
        self.0
    }

    /// The steps that begin within a day: 288 for five minutes, and 1 for a day or more.
    pub fn steps_per_day(self) -> usize {
        self.steps_in(DAY)
    }

    /// Which step of its day `time` falls in.
    pub fn step_of_day(self, time: Time) -> u32 {
        (time.second_of_day() / self.0) as u32
    }

    pub(crate) fn steps_in(self, seconds: i64) -> usize {
        (seconds as usize).div_ceil(self.0 as usize)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let units = [(WEEK, "w"), (DAY, "d"), (HOUR, "h"), (60, "min")];
        let (length, unit) = units.into_iter().find(|(length, _)| self.0 % length == 0).unwrap_or((1, "s"));
        write!(formatter, "{}{unit}", self.0 / length)
    }
}

impl FromStr for Interval {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let span = text.trim().to_lowercase().parse::<Span>();
        let seconds = span.and_then(|span| span.total((Unit::Second, SpanRelativeTo::days_are_24_hours()))).ok();
        let whole = seconds.filter(|seconds| seconds.fract() == 0.0);
        Self::from_seconds(whole.ok_or_else(|| invalid!("{text:?} is not an interval; write 5min, 1h or 1d"))? as i64)
    }
}

macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl TryFrom<String> for $type {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    )+};
}

stored_as_text!(Time, Interval);
