//! Time axes: spellings, gaps, repeats, clock changes and closed hours.

use greenwave::data::{Interval, Series, Time, WindowShape, Windows};
use greenwave::files::{DateOrder, SeriesOptions};

use crate::support::*;

/// A table of one sensor that reads 1, 2, 3 and so on.
fn at(times: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    times
        .into_iter()
        .zip(1..)
        .fold("time,a\n".into(), |text, (time, count)| format!("{text}{},{count}\n", time.as_ref()))
}

/// The readings, with 0 for a missing one.
fn counts(series: &Series) -> Vec<u32> {
    series.target().iter().map(|&value| value as u32).collect()
}

#[test]
fn every_spelling_gives_the_same_times() {
    type Spelling = fn(usize) -> String;
    let forms: [(&str, Spelling); _] = [
        ("time", |minute| format!("2024-03-01T06:{minute:02}:00.000+05:30")),
        ("time", |minute| format!("2024/3/1 6:{minute:02}")),
        ("time", |minute| format!("\"Mar 1, 2024 6:{minute:02} AM\"")),
        ("time", |minute| format!("01-Mar-2024 06:{minute:02}:00")),
        ("time", |minute| format!("2024030106{minute:02}")),
        ("time", |minute| format!("{}", 45352.25 + minute as f64 / 1440.0)),
        ("time", |minute| format!("{}000", 1_709_272_800 + 60 * minute)),
        ("t", |minute| format!("{}", 1_709_272_800 + 60 * minute)),
        ("date,time", |minute| format!("2024-03-01,06:{minute:02}")),
        ("date,hour,minute", |minute| format!("2024-03-01,6,{minute}")),
        ("year,month,day,hour,minute", |minute| format!("2024,3,1,6,{minute}")),
    ];
    for (header, time) in forms {
        let text = rows(&format!("{header},101,205,309\n"), |minute, cells| format!("{},{cells}", time(minute)));
        assert_sample(&read(&text).unwrap_or_else(|error| panic!("{text}: {error}")).0, &text);
    }
    let (hourly, _) = read("date,hour,stop,boardings\n2024-03-01,23,A,4\n2024-03-02,0,A,5\n").unwrap();
    assert_eq!((hourly.interval().unwrap().to_string(), counts(&hourly)), ("1h".into(), vec![4, 5]));
}

#[test]
fn the_order_of_day_and_month_is_the_one_that_gives_regular_steps() {
    for dates in [["01/03/2024", "02/03/2024", "03/03/2024"], ["03/01/2024", "03/02/2024", "03/03/2024"]] {
        assert_eq!(read(at(dates)).unwrap().0.time(0), "2024-03-01".parse().ok());
    }
    let one_day = at(["01/03/2024 06:00", "01/03/2024 06:05"]);
    assert_refused(read(&one_day), "--date-order");
    let options = SeriesOptions { date_order: Some(DateOrder::MonthFirst), ..Default::default() };
    assert_eq!(read_as(&one_day, &options).unwrap().0.time(0), "2024-01-03 06:00".parse().ok());
}

#[test]
fn absent_rows_are_missing_and_repeated_ones_keep_the_first() {
    let minutes = |minutes: &[u32]| at(minutes.iter().map(|minute| format!("2024-03-01 06:{minute:02}")));
    assert_eq!(counts(&read(minutes(&[0, 5, 10, 25, 30, 40])).unwrap().0), [1, 2, 3, 0, 0, 4, 5, 0, 6]);
    let (series, notes) = read(minutes(&[10, 0, 5, 5])).unwrap();
    assert_eq!(counts(&series), [2, 3, 1]);
    assert_noted(&notes, "the first are kept");
    assert_refused(read(minutes(&[0, 5, 10, 12, 15, 20])), "06:12:00 falls between the steps");
    assert_refused(read(WIDE.replace("03-01 06:10", "13-45 06:10")), "line 4");
}

#[test]
fn offsets_carry_the_steps_across_a_clock_change() {
    let spring = ["00:00-08:00", "01:00-08:00", "03:00-07:00"].map(|clock| format!("2024-03-10 {clock}"));
    let autumn = ["00:00-07:00", "01:00-07:00", "01:00-08:00"].map(|clock| format!("2024-11-03 {clock}"));
    for (times, last_hour) in [(&spring, 3), (&autumn, 1)] {
        let (series, _) = read(at(times)).unwrap();
        assert_eq!(counts(&series), [1, 2, 3]);
        assert_eq!(series.time(2).unwrap().second_of_day(), last_hour * 3600);
    }
    assert_eq!(counts(&read(at(spring.map(|time| time[..16].to_string()))).unwrap().0), [1, 2, 0, 3]);
}

#[test]
fn closed_hours_are_not_steps_and_no_window_spans_them() {
    let times = [7, 8, 11].into_iter().flat_map(|day| (6..10).map(move |hour| format!("2024-03-{day:02} 0{hour}:00")));
    let (series, _) = read(at(times)).unwrap();
    assert!(counts(&series).into_iter().eq(1..=12));
    assert!(series.timeline().unwrap().closed().weekdays.iter().eq(&[5, 6]));
    assert_eq!(series.extended(1).unwrap().time(12), "2024-03-12 06:00".parse().ok());

    let shape = WindowShape::recent(3, 2).unwrap();
    let windows = Windows::new(&series, &shape);
    assert!(windows.history_rows(9).eq([windows.padding_row(), windows.padding_row(), 8]));
}

#[test]
fn intervals_run_from_a_minute_to_a_week() {
    let start: Time = "2024-03-01".parse().unwrap();
    for name in ["1min", "15min", "1h", "1d", "1w"] {
        let interval: Interval = name.parse().unwrap();
        let (series, _) = read(at((0..20).map(|step| start.plus(step * interval.seconds()).to_string()))).unwrap();
        assert_eq!((series.steps(), series.interval().unwrap().to_string()), (20, name.into()));
    }
    let hourly = SeriesOptions { interval: "1h".parse().ok(), ..Default::default() };
    assert_refused(read_as(WIDE, &hourly), "5min apart, not 1h");
}
