//! Times as people and programs write them.

use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::is_number;
use crate::data::Time;
use crate::files::DateOrder;

const DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"];
const CLOCKS: &[&str] = &["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const OFFSETS: &[&str] = &["%:z", "%z", "%:::z"];

/// Whether a cell is a date, with or without a time of day.
pub fn is_time(cell: &str) -> bool {
    [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().any(|order| parse_written(cell, order).is_some())
}

/// Whether a cell is a time of day alone.
pub fn is_clock(cell: &str) -> bool {
    parse_clock(cell).is_some()
}

/// Reads a date and time, or a number that can only be one: `201607010800`, or a Unix time in any unit.
pub fn parse_stamp(text: &str, order: DateOrder) -> Option<Time> {
    let Ok(number) = text.strip_suffix(".0").unwrap_or(text).parse::<i64>() else { return parse_written(text, order) };
    if let 8 | 12 | 14 = text.len() {
        return Time::new(civil::DateTime::strptime("%Y%m%d%H%M%S", format!("{text:0<14}")).ok()?, None).ok();
    }
    // Seconds from 1973 to 2286, or the same span in a finer unit.
    let per_second = [1, 1_000, 1_000_000, 1_000_000_000].into_iter().find(|unit| number / unit < 10_000_000_000)?;
    from_unix_time(number, per_second, Some(&TimeZone::UTC)).filter(|_| number / per_second >= 100_000_000)
}

/// The time `count` units after 1970 began: as an instant seen from `zone`, or without one, by the wall clock.
pub fn from_unix_time(count: i64, units_per_second: i64, zone: Option<&TimeZone>) -> Option<Time> {
    let instant = Timestamp::from_nanosecond(i128::from(count) * i128::from(1_000_000_000 / units_per_second)).ok()?;
    let offset = zone.map(|zone| zone.to_offset(instant));
    Time::new(offset.unwrap_or(Offset::UTC).to_datetime(instant), offset).ok()
}

fn parse_written(text: &str, order: DateOrder) -> Option<Time> {
    if text.len() >= 8
        && let Ok(pieces) = Pieces::parse(text)
    {
        return Time::from_pieces(&pieces).ok();
    }
    // Trying every format on every reading would be slow.
    if !text.contains(|letter: char| letter.is_ascii_digit()) || is_number(text) {
        return None;
    }
    let ordered = if order == DateOrder::DayFirst { DAY_FIRST } else { MONTH_FIRST };
    ordered.iter().chain(DATES).find_map(|format| {
        let (date, rest) = parse_date(format, text)?;
        let rest = rest.trim_start_matches([' ', ',', 'T', '_']);
        let (clock, offset) = match rest.parse() {
            _ if rest.is_empty() => Default::default(),
            Ok(hour) => (civil::Time::new(hour, 0, 0, 0).ok()?, None),
            Err(_) => parse_clock(rest)?,
        };
        Time::new(date.to_datetime(clock), offset).ok()
    })
}

fn parse_date<'a>(format: &str, text: &'a str) -> Option<(Date, &'a str)> {
    let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let rest = text.get(length..).filter(|rest| !rest.starts_with(|letter: char| letter.is_ascii_digit()))?;
    Some((fields.to_date().ok()?, rest))
}

fn parse_clock(text: &str) -> Option<(civil::Time, Option<Offset>)> {
    let text = text.replace(['\u{a0}', '\u{202f}'], " ");
    CLOCKS.iter().find_map(|format| {
        let (fields, length) = BrokenDownTime::parse_prefix(format, &text).ok()?;
        let offset = match text.get(length..)?.trim() {
            "" => None,
            "Z" | "UTC" | "GMT" => Some(Offset::UTC),
            zone => Some(OFFSETS.iter().find_map(|format| BrokenDownTime::parse(format, zone).ok()?.offset())?),
        };
        Some((fields.to_time().ok()?, offset))
    })
}
