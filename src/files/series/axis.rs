//! From the times written in files to the steps of one series.

use std::path::Path;

use rayon::prelude::*;

use crate::Result;
use crate::data::limits::MAX_STEPS_PER_ROW;
use crate::data::{Notes, Time, Timeline};
use crate::error::{ensure, invalid};
use crate::files::source::in_file;
use crate::files::text::{any_number, from_unix_time, parse_stamp};
use crate::files::{DateOrder, SeriesOptions};

/// A time as written, and where.
pub struct Stamp<'a> {
    pub text: &'a str,
    pub path: &'a Path,
    pub line: usize,
}

/// The steps that some stamps span.
pub struct Axis {
    /// `None` if the stamps only count steps.
    pub timeline: Option<Timeline>,
    pub steps: usize,
    /// The step of each stamp.
    pub step_of: Vec<usize>,
}

impl Axis {
    pub fn new(stamps: &[Stamp], order: Option<DateOrder>, options: &SeriesOptions, notes: &mut Notes) -> Result<Self> {
        let times = match small_numbers(stamps) {
            Some(numbers) if numbers.iter().all(|number| number.fract() == 0.0) => return Self::counted(&numbers),
            Some(days) => {
                notes.push("The times are read as a spreadsheet's day numbers.".into());
                stamps
                    .iter()
                    .zip(days)
                    .map(|(stamp, day)| from_day_number(day).ok_or_else(|| stamp.refusal()))
                    .collect()
            }
            None => parse_all(stamps, options.date_order.or(order)),
        };
        let (timeline, step_of) = Timeline::infer(&times?, options.interval)?;
        if stamps[0].text.parse::<f64>().is_ok() && timeline.times()[0].has_offset() {
            notes.push("The times are read as Unix times, so the calendar is that of UTC.".into());
        }
        Ok(Self { steps: timeline.times().len(), timeline: Some(timeline), step_of })
    }

    fn counted(numbers: &[f64]) -> Result<Self> {
        let mut sorted = numbers.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted.dedup();
        let stride = sorted.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::min).unwrap_or(1.0);
        let steps: Vec<f64> = numbers.iter().map(|number| (number - sorted[0]) / stride).collect();
        ensure!(
            steps.iter().all(|step| step.fract() == 0.0),
            "the step numbers are unevenly spaced; write dates and times"
        );
        let step_of: Vec<usize> = steps.iter().map(|&step| step as usize).collect();
        let (steps, rows) = (step_of.iter().max().map_or(0, |last| last + 1), sorted.len());
        ensure!(steps <= rows * MAX_STEPS_PER_ROW, "{rows} step numbers span {steps} steps; check the largest");
        Ok(Self { timeline: None, steps, step_of })
    }
}

impl Stamp<'_> {
    fn refusal(&self) -> crate::Error {
        let Self { text, line, path } = self;
        in_file(path)(invalid!(
            "line {line}: {text:?} is not a time; write it like 2016-07-01 00:00, or remove the row"
        ))
    }
}

/// The stamps as numbers, if all are too small to be dates or Unix times.
fn small_numbers(stamps: &[Stamp]) -> Option<Vec<f64>> {
    stamps.iter().map(|stamp| any_number(stamp.text).filter(|number| (0.0..1e7).contains(number))).collect()
}

/// Spreadsheets count days from 30 December 1899.
fn from_day_number(day: f64) -> Option<Time> {
    const DAY_OF_1970: f64 = 25_569.0;
    from_unix_time(((day - DAY_OF_1970) * 86_400.0).round() as i64, 1, None).filter(|_| day > DAY_OF_1970)
}

/// Without an `order`, takes the one that keeps the times closest together: the wrong one turns days into months.
fn parse_all(stamps: &[Stamp], order: Option<DateOrder>) -> Result<Vec<Time>> {
    let parse = |order| -> Result<Vec<Time>, usize> {
        let times: Vec<Option<Time>> = stamps.par_iter().map(|stamp| parse_stamp(stamp.text, order)).collect();
        times.into_iter().enumerate().map(|(index, time)| time.ok_or(index)).collect()
    };
    let starts_with_year = |stamp: &Stamp| stamp.text.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    if let Some(order) = order.or(stamps.iter().all(starts_with_year).then_some(DateOrder::DayFirst)) {
        return parse(order).map_err(|index| stamps[index].refusal());
    }
    let span = |times: &[Time]| {
        let seconds = || times.iter().map(|time| time.seconds_since(times[0]));
        seconds().max().unwrap_or(0) - seconds().min().unwrap_or(0)
    };
    match (parse(DateOrder::DayFirst), parse(DateOrder::MonthFirst)) {
        (Ok(day_first), Ok(month_first)) => {
            let Some(index) = day_first.iter().zip(&month_first).position(|(a, b)| a != b) else {
                return Ok(day_first);
            };
            let (by_day, by_month, Stamp { text, line, path }) = (span(&day_first), span(&month_first), &stamps[index]);
            if 2 * by_day.min(by_month) >= by_day.max(by_month) {
                return Err(in_file(path)(invalid!(
                    "line {line}: {text:?} could have the day or the month first; say --date-order day-first or \
                     --date-order month-first"
                )));
            }
            Ok(if by_day < by_month { day_first } else { month_first })
        }
        (Ok(times), Err(_)) | (Err(_), Ok(times)) => Ok(times),
        (Err(first), Err(second)) => Err(stamps[first.max(second)].refusal()),
    }
}
