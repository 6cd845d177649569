//! `inspect`.

use serde_json::json;

use crate::support::*;

#[test]
fn gives_the_promised_figures() {
    let (desk, mut readings) = (Desk::new(), flow());
    let sum = readings.sum() - std::mem::replace(&mut readings[(5, 1)], f32::NAN);
    desk.save("flow.csv", &series(readings, &IDS));
    let found = desk.json(&format!("inspect {FILES}"));
    let promised = json!({
        "steps": STEPS, "sensors": 4, "channels": 1, "missing": 1, "sum": sum, "zeros": "missing",
        "start": "2024-03-04T00:00:00", "interval_seconds": 3600, "edges": 3,
    });
    promised.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(found[key], *value, "{key}"));
    assert_eq!(found["training"]["windows"], json!({ "train": 380, "validation": 123, "test": 124 }));
    assert_says(&desk.ok(&format!("inspect {FILES} --model gman")).out, "GMAN has");
}

#[test]
fn describes_a_graph_alone_and_a_series_too_short_to_train_on() {
    let desk = Desk::new();
    assert_says(&desk.ok("inspect --graph roads.csv").out, "4 nodes, 3 directed edges");
    desk.save("short.csv", &series(flow(), &IDS).slice(0..30).unwrap());
    assert_says(&desk.ok("inspect --series short.csv").out, "would fit");
    desk.refuses("inspect", "--series");
}
