//! From a series to a model's inputs: cleaning, filling, splitting, baselines and summaries.

use greenwave::data::{
    BaselineScores, Dataset, Graph, Notes, Preparation, Protocol, SeasonalMean, SensorStatus, Series, SeriesSummary,
    Zeros, simulate,
};
use ndarray::Array2;
use serde_json::json;

use crate::support::*;

/// Hourly readings from a Monday on.
fn hourly(steps: usize, sensors: usize, reading: impl Fn(usize, usize) -> f32) -> Series {
    let series = Series::from_table(Array2::from_shape_fn((steps, sensors), |(step, sensor)| reading(step, sensor)));
    series.unwrap().starting("2024-03-04".parse().unwrap(), "1h".parse().unwrap()).unwrap()
}

fn fit(series: Series) -> Dataset {
    Preparation::fit(series, &Protocol::default(), &mut Notes::new()).unwrap()
}

#[test]
fn zeros_are_judged_by_when_they_fall_in_any_unit() {
    for unit in [0.001, 1.0, 1000.0] {
        let zeros = |is_zero: fn(usize) -> bool| {
            let series = hourly(480, 2, |step, _| if is_zero(step) { 0.0 } else { unit * (50 + step % 7) as f32 });
            fit(series).preparation().cleaning.zeros
        };
        assert_eq!(zeros(|step| step % 24 < 5), Zeros::Real);
        assert_eq!(zeros(|step| (100..120).contains(&step)), Zeros::Missing);
        assert_eq!(zeros(|_| false), Zeros::Missing);
    }
}

#[test]
fn one_repeated_negative_value_is_a_marker() {
    let missing = |negative: fn(usize) -> f32| {
        let dataset = fit(hourly(200, 1, |step, _| if step % 50 == 0 { negative(step) } else { 9.0 }));
        dataset.targets().iter().filter(|value| value.is_nan()).count()
    };
    assert_eq!(missing(|_| -1.0), 4);
    assert_eq!(missing(|step| -1.0 - step as f32), 0);
}

#[test]
fn nothing_is_learnt_from_readings_after_the_training_part() {
    let wave = |step: usize, sensor: usize| 10.0 + (step as f32 * (1 + sensor / 2) as f32).sin();
    let plain = fit(hourly(200, 4, wave));
    let changed = fit(hourly(200, 4, |step, sensor| if step < 120 { wave(step, sensor) } else { step as f32 }));
    assert_eq!(plain.preparation(), changed.preparation());
    assert_eq!(SeasonalMean::fit(&plain), SeasonalMean::fit(&changed));

    let mut notes = Notes::new();
    let graph = Graph::from_correlation(&changed, &mut notes).unwrap();
    assert!(graph.edges().iter().map(|edge| (edge.from, edge.to)).eq([(0, 1), (1, 0), (2, 3), (3, 2)]));
    assert_noted(&notes, "There is no graph");
}

#[test]
fn gaps_are_filled_from_the_past_and_never_scored() {
    let dataset = fit(hourly(200, 1, |step, _| if (50..70).contains(&step) { f32::NAN } else { 1.0 + step as f32 }));
    let inputs = dataset.inputs().to_slice().unwrap();
    assert_eq!(inputs[50], inputs[49]);
    assert!(inputs[69].abs() < 1e-6, "a long gap falls back to the mean");
    assert!(dataset.targets()[(50, 0)].is_nan());
    assert!(!dataset.parts().unwrap().train.contains(&55));
}

#[test]
fn a_window_belongs_to_the_part_that_holds_its_targets() {
    let parts = fit(hourly(100, 1, |_, _| 1.0)).parts().unwrap().map(|part| (part[0], part[part.len() - 1]));
    assert_eq!([parts.train, parts.validation, parts.test], [(12, 48), (60, 68), (80, 88)]);
    let short = Preparation::fit(hourly(35, 1, |_, _| 1.0), &Protocol::default(), &mut Notes::new());
    assert_refused(short, "--history 7 --horizon 7 would fit");
}

#[test]
fn a_stored_preparation_matches_sensors_by_id() {
    let reading = |step: usize, sensor| if sensor == 2 { f32::NAN } else { (1 + step + sensor) as f32 };
    let trained = fit(hourly(100, 3, reading).with_ids(["a", "b", "c"]).unwrap());
    let stored: Preparation = serde_json::from_value(json!(trained.preparation())).unwrap();
    let (latest, mut notes) = (hourly(12, 2, reading).with_ids(["new", "b"]).unwrap(), Notes::new());
    let (dataset, window) = stored.apply_for_forecast(latest.clone(), &mut notes).unwrap();
    assert_eq!(dataset.statuses(window), [SensorStatus::Stale, SensorStatus::Ok, SensorStatus::NoData]);
    assert_eq!(dataset.last_readings(window), [None, Some(13.0), None]);
    assert_noted(&notes, "unknown and skipped: new");
    assert_refused(stored.apply_for_forecast(latest.slice(0..5).unwrap(), &mut notes), "only 5");
    assert_refused(stored.apply(latest.with_interval("1d".parse().unwrap()), &mut notes), "steps of 1h, not 1d");
}

#[test]
fn baselines_are_exact_on_the_series_that_suit_them() {
    let scores = |series| {
        let dataset = fit(series);
        BaselineScores::new(&dataset, &SeasonalMean::fit(&dataset), &dataset.parts().unwrap().test)
    };
    assert_eq!(scores(hourly(200, 1, |step, _| 1.0 + step as f32)).last_value.pooled.mae, 6.5);
    assert_eq!(scores(hourly(200, 1, |step, _| 1.0 + (step % 24) as f32)).seasonal_mean.pooled.mae, 0.0);
    assert_eq!(scores(hourly(700, 1, |step, _| 1.0 + (step % 168) as f32)).seasonal_mean.pooled.mae, 0.0);
}

#[test]
fn the_summary_counts_absent_rows_but_not_zeros_as_missing() {
    let text = WIDE.replace("2024-03-01 06:10,52.25,62.25,72.25\n", "").replace("50.25", "").replace("75.25", "0");
    let summary = json!(SeriesSummary::new(&read(text).unwrap().0, &Protocol::default(), &mut Notes::new()));
    let promised = json!({
        "steps": 6, "sensors": 3, "channels": 1, "missing": 4, "sum": 817.25, "zeros": "missing",
        "start": "2024-03-01T06:00:00", "interval_seconds": 300,
    });
    for (key, value) in promised.as_object().unwrap() {
        assert_eq!(&summary[key], value, "{key}");
    }
}

#[test]
fn the_simulated_network_is_ready_to_train_on() {
    let (series, graph) = simulate(0);
    assert_eq!((graph.nodes(), graph.symmetrised().strong_components().len()), (series.sensors(), 1));
    assert!(fit(series).inputs().iter().all(|input| input.is_finite()));
}
