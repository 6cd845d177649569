//! Next month: drift, new sensors, and the newest readings.

use ndarray::{Axis, s};

use crate::support::*;

#[test]
fn evaluate_leaves_out_trained_rows_and_shows_drift() {
    let (desk, mut drifted) = (Desk::trained(), flow());
    assert_eq!(desk.json("evaluate run --series flow.csv")["span"][0], time(403).to_string());
    assert_eq!(desk.json(&format!("evaluate run --since {}", time(537)))["mae"], desk.metrics("run")["mae"]);

    drifted.slice_mut(s![600.., ..]).mapv_inplace(|reading| reading + 150.0);
    desk.save("drifted.csv", &series(drifted, &IDS));
    let since = format!("evaluate run --series drifted.csv --since {}", time(610));
    assert!(number(&desk.json(&since)["mae"]) > 3.0 * number(&desk.metrics("run")["mae"]));
    assert_says(&desk.ok(&since).out, "its MAE has gone from");

    desk.save("trained.csv", &series(flow(), &IDS).slice(0..400).unwrap());
    desk.refuses("evaluate run --series trained.csv", "trained on all");
    desk.refuses("evaluate run --since 2030-01-01", "the readings end at");
}

#[test]
fn an_earlier_run_gives_a_head_start_when_sensors_come_and_go() {
    let desk = Desk::new();
    desk.save("next.csv", &series(flow().select(Axis(1), &[2, 0, 2, 1]), &["east", "007", "new", "7"]));
    desk.write("next-roads.csv", "from,to\n007,7\n7,east\neast,new\n");
    for (name, model) in [
        ("astgcn", format!("{ASTGCN} --embeddings")),
        ("gman", GMAN.into()),
        ("bypass", format!("{ASTGCN} --bypass 16")),
    ] {
        desk.ok(&format!("train {FILES} {model} --epochs 6 --out {name}"));
        let next = "train --series next.csv --graph next-roads.csv --epochs 1";
        desk.ok(&format!("{next} {} --out {name}-fresh", model.replace("0.01", "1e-6")));
        let Printed { err, .. } = desk.ok(&format!("{next} --from {name} --learning-rate 1e-6 --out {name}-next"));
        assert_says(&err, "3 sensors are kept, 1 added and 1 removed");
        let [fresh, inherited] = ["fresh", "next"].map(|run| number(&desk.metrics(&format!("{name}-{run}"))["mae"]));
        assert!(inherited < 0.25 * fresh, "{name}: {inherited} against {fresh}");
        desk.refuses(&format!("{next} --from {name} --layers 3 --out other"), "change its form");
    }
    for flags in [
        "astgcn --recipe authors --chebyshev matrix --init default",
        "astgcn --periodic",
        "gman --heads 4 --head-size 2",
    ] {
        desk.refuses(&format!("train --series next.csv --from {flags} --out other"), "change its form");
    }
}

#[test]
fn reordered_sensors_keep_their_weights_and_the_earlier_graph() {
    let desk = Desk::trained();
    desk.save("next.csv", &series(flow().select(Axis(1), &[2, 0, 3, 1]), &["east", "007", "west", "7"]));
    desk.ok("train --series next.csv --from run --epochs 1 --learning-rate 1e-12 --out next");
    assert!((number(&desk.metrics("next")["mae"]) - number(&desk.metrics("run")["mae"])).abs() < 1e-3);
}

#[test]
fn a_refit_learns_the_newest_readings_and_reports_the_scores_from_before() {
    let (desk, mut shifted) = (Desk::new(), flow());
    shifted.slice_mut(s![537.., ..]).mapv_inplace(|reading| reading + 100.0);
    desk.save("flow.csv", &series(shifted.clone(), &IDS));
    desk.ok(&format!("train {FILES} {ASTGCN} --epochs 8 --out plain"));
    desk.ok(&format!("train {FILES} {ASTGCN} --epochs 8 --refit --out refit"));
    assert_eq!(desk.metrics("refit"), desk.metrics("plain"));
    assert_eq!(desk.json("evaluate refit"), desk.metrics("plain"));
    desk.refuses("evaluate refit --series flow.csv", "trained on all");

    let later = series(shifted.slice(s![552.., ..]).to_owned(), &IDS).starting(time(STEPS), "1h".parse().unwrap());
    desk.save("later.csv", &later.unwrap());
    let [plain, refit] =
        ["plain", "refit"].map(|run| number(&desk.json(&format!("evaluate {run} --series later.csv"))["mae"]));
    assert!(refit < 0.8 * plain, "{refit} against {plain}");
}
