//! Forecasts as CSV.

use ndarray::{Axis, s};

use crate::support::*;

#[test]
fn forecasts_the_steps_after_the_last_row_within_their_intervals() {
    let desk = Desk::trained();
    desk.ok("predict run --series flow.csv --out forecast.csv");
    let text = desk.text("forecast.csv");
    assert!(text.starts_with("time,sensor,step,forecast,lower,upper,status\n"), "{text}");
    for (index, row) in cells(&text).iter().enumerate() {
        let (step, sensor) = (index / 4, index % 4);
        assert_eq!(row[..3], [time(STEPS + step).to_string(), IDS[sensor].into(), (step + 1).to_string()]);
        let [forecast, lower, upper] = [3, 4, 5].map(|column| row[column].parse::<f32>().unwrap());
        assert!(lower < forecast && forecast < upper && (forecast - flow()[(step, sensor)]).abs() < 25.0, "{row:?}");
    }
}

#[test]
fn nothing_after_a_time_affects_its_forecast() {
    let desk = Desk::new();
    desk.ok(&format!("train {FILES} {ASTGCN} --recipe best --epochs 1 --out run"));
    desk.save("cut.csv", &series(flow(), &IDS).slice(0..600).unwrap());
    let at = desk.ok(&format!("predict run --series flow.csv --at {}", time(599))).out;
    assert_eq!(at, desk.ok("predict run --series cut.csv").out);

    // Periodic inputs need a week behind them.
    let all = cells(&desk.ok("predict run --series flow.csv --all").out);
    assert_eq!(all.len(), (STEPS - 168 - 1) * 8);
    for (index, (alone, among)) in cells(&at).iter().zip(&all[(600 - 168) * 8..]).enumerate() {
        assert_eq!(alone[..3], among[..3]);
        let [alone, among, actual] = [&alone[3], &among[3], &among[7]].map(|cell| cell.parse::<f32>().unwrap());
        assert!((alone - among).abs() < 1e-2, "{alone} against {among}");
        assert_eq!(actual, flow()[(600 + index / 4, index % 4)]);
    }
    desk.refuses(&format!("predict run --series flow.csv --at {}", time(100)), "7 days");
}

#[test]
fn matches_sensors_by_id() {
    let desk = Desk::trained();
    desk.save("shuffled.csv", &series(flow().select(Axis(1), &[3, 1, 1, 0, 2]), &["west", "7", "new", "007", "east"]));
    let Printed { out, err } = desk.ok("predict run --series shuffled.csv");
    assert_eq!(out, desk.ok("predict run --series flow.csv").out);
    assert_says(&err, "unknown and skipped: new");
}

#[test]
fn marks_sensors_that_are_stale_or_were_never_observed() {
    let (desk, mut readings) = (Desk::new(), flow());
    readings.column_mut(3).fill(f32::NAN);
    readings.slice_mut(s![STEPS - 100.., 2]).fill(f32::NAN);
    desk.save("gaps.csv", &series(readings, &IDS));
    desk.ok(&format!("train --series gaps.csv {ASTGCN} --epochs 1 --out run"));
    let rows = cells(&desk.ok("predict run --series gaps.csv").out);
    let found: Vec<_> = rows[..4].iter().map(|row| (row[6].as_str(), row[3].is_empty())).collect();
    assert_eq!(found, [("ok", false), ("ok", false), ("stale", false), ("no_data", true)]);
}

#[test]
fn reads_new_files_as_it_read_the_first_without_taking_their_start() {
    let desk = Desk::new();
    let rows = flow().outer_iter().map(|row| format!("{},{}\n", row[0], row[1])).collect::<String>();
    desk.write("untimed.csv", format!("a,b\n{rows}"));
    desk.write("recent.csv", "a,b\n90,95\n100,gap\n110,120\n120,130\n");
    let reading = "--start 2024-03-04T00:00 --interval 1h --missing gap";
    desk.ok(&format!("train --series untimed.csv {reading} {ASTGCN} --epochs 1 --out run"));
    assert_eq!(cells(&desk.ok("predict run --series recent.csv").out)[0][0], "");
    assert_eq!(
        cells(&desk.ok("predict run --series recent.csv --start 2024-05-01T00:00").out)[0][0],
        "2024-05-01T04:00:00"
    );
}

#[test]
fn exports_attention_by_sensor_and_time() {
    let desk = Desk::trained();
    desk.ok(&format!("train {FILES} {GMAN} --epochs 1 --out gman"));
    let weights_of = |run: &str, layer: &str, query: &str| {
        desk.ok(&format!("predict {run} --series flow.csv --attention attention.csv"));
        let rows = cells(&desk.text("attention.csv")).into_iter().filter(|row| row[0] == layer && row[2] == query);
        let (keys, weights): (Vec<String>, Vec<f32>) =
            rows.map(|row| (row[3].clone(), row[4].parse::<f32>().unwrap())).unzip();
        assert!((weights.iter().sum::<f32>() - 1.0).abs() < 1e-4, "{layer}: {weights:?}");
        keys
    };
    let history: Vec<String> = (STEPS - 4..STEPS).map(|step| time(step).to_string()).collect();
    assert_eq!(weights_of("run", "BlockList.0.TAt", &history[3]), history);
    assert_eq!(weights_of("run", "BlockList.1.SAt", "east"), IDS);
    assert_eq!(weights_of("gman", "transform", &time(STEPS).to_string()), history);
    assert_eq!(weights_of("gman", "dec.0.spatial", "007"), IDS);
}

#[test]
fn refuses_what_it_cannot_forecast_and_spares_its_inputs() {
    let desk = Desk::trained();
    desk.save("few.csv", &series(flow(), &IDS).slice(0..3).unwrap());
    desk.save("faster.csv", &series(flow(), &IDS).starting(time(0), "30min".parse().unwrap()).unwrap());
    desk.save("others.csv", &series(flow(), &["a", "b", "c", "d"]));
    desk.write("old.csv", "kept");
    let cases = [
        ("few.csv --out old.csv", "only 3"),
        ("few.csv --all --out old.csv", "too few"),
        ("faster.csv", "not 1h"),
        ("others.csv", "none of the sensors"),
        ("flow.csv --at 2025-01-01T00:00", "outside the readings"),
        ("flow.csv --out ./flow.csv", "never overwritten"),
        ("flow.csv --out roads.csv", "never overwritten"),
        ("flow.csv --attention run/weights.safetensors", "never overwritten"),
        ("flow.csv --out absent/forecast.csv", "check the path"),
    ];
    cases.iter().for_each(|(flags, words)| desk.refuses(&format!("predict run --series {flags}"), words));
    desk.refuses("predict absent --series flow.csv", "no run here");
    assert_eq!(desk.text("old.csv"), "kept");
}
