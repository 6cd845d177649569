//! Training, and scoring what was trained.

use ndarray::s;

use crate::support::*;

#[test]
fn the_demo_beats_both_baselines_and_its_next_command_works() {
    let desk = Desk::new();
    let Printed { out, err } = desk.ok("train --demo");
    assert_says(&err, "simulated");
    assert_says(&out, "ASTGCN beats both baselines");
    let next = out.lines().last().unwrap().split_once("greenwave ").unwrap().1;
    assert_eq!(cells(&desk.ok(next).out).len(), 4 * 16);
}

#[test]
fn every_model_and_input_learns() {
    let desk = Desk::new();
    let models = [
        format!("{FILES} {ASTGCN} --model mstgcn"),
        format!("{FILES} {ASTGCN} --chebyshev signal --loss mse"),
        format!("{FILES} {ASTGCN} --embeddings"),
        format!("{FILES} {ASTGCN} --periodic"),
        format!("{FILES} {ASTGCN} --recipe best"),
        format!("{FILES} {} --segments 1,1,1", ASTGCN.replace("--history 4", "")),
        format!("--series flow.csv {ASTGCN}"),
        format!("{FILES} {GMAN} --causal --dropout 0.1"),
        format!("{FILES} {GMAN} --recipe authors"),
        format!("--series flow.csv {GMAN} --periodic"),
        format!("{FILES} {GMAN} --recipe best"),
    ];
    for (index, flags) in models.iter().enumerate() {
        desk.ok(&format!("train {flags} --epochs 6 --out run{index}"));
        let metrics = desk.metrics(&format!("run{index}"));
        let (mae, last_value) = (number(&metrics["mae"]), number(&metrics["baselines"]["last_value"]["mae"]));
        assert!(mae < 0.8 * last_value, "{flags}: {mae} against {last_value}");
        assert_eq!(cells(&desk.ok(&format!("predict run{index} --series flow.csv")).out).len(), 8, "{flags}");
    }
}

#[test]
fn evaluate_repeats_the_scores_from_a_moved_folder_alone() {
    let (desk, elsewhere) = (Desk::trained(), Desk::new());
    elsewhere.copy(&desk.path("run"), "moved");
    std::fs::remove_file(elsewhere.path("flow.csv")).unwrap();
    let scores = elsewhere.json("evaluate moved");
    assert_eq!(scores, desk.metrics("run"));
    assert_eq!(scores["per_step"].as_array().unwrap().len(), 2);
    assert!((0.97..1.03).contains(&number(&scores["total_ratio"])), "{scores}");
    assert!((0.85..0.95).contains(&number(&scores["coverage"])), "{scores}");
    assert_says(&elsewhere.ok("evaluate moved").out, "The seasonal mean baseline beats ASTGCN");
}

#[test]
fn the_seed_alone_decides_the_weights_and_the_test_part_has_no_say() {
    let (desk, mut scaled) = (Desk::new(), flow());
    scaled.slice_mut(s![537.., ..]).mapv_inplace(|reading| 1000.0 * reading);
    desk.save("scaled.csv", &series(scaled, &IDS));
    for (name, model) in
        [("astgcn", format!("{ASTGCN} --recipe best")), ("gman", format!("{GMAN} --graph roads.csv --dropout 0.1"))]
    {
        let weights = [("flow", 1), ("scaled", 1), ("flow", 2)].map(|(file, seed)| {
            desk.ok(&format!("train --series {file}.csv {model} --epochs 2 --seed {seed} --out {name}-{file}-{seed}"));
            desk.weights(&format!("{name}-{file}-{seed}"))
        });
        assert!(weights[0] == weights[1] && weights[0] != weights[2], "{name}");
    }
}

#[test]
fn stops_early_and_keeps_the_best_epoch() {
    let desk = Desk::new();
    let flags = ASTGCN.replace("0.01", "0.3");
    assert_says(&desk.ok(&format!("train {FILES} {flags} --epochs 200 --patience 2 --out run")).err, "Stopped early");
    let history = cells(&desk.text("run/history.csv"));
    let losses: Vec<f64> = history.iter().map(|epoch| epoch[2].parse().unwrap()).collect();
    let best = losses[losses.len() - 3];
    assert!(losses.iter().all(|&loss| loss >= best), "{losses:?}");

    desk.save("validation.csv", &series(flow(), &IDS).slice(399..537).unwrap());
    assert!((number(&desk.json("evaluate run --series validation.csv")["mae"]) - best).abs() < 1e-4);
}

#[test]
fn counts_that_are_mostly_zero_train_with_mse_and_stay_non_negative() {
    let desk = Desk::new();
    desk.save("counts.csv", &series(flow().mapv(|reading| ((reading - 150.0) / 4.0).round().max(0.0)), &IDS));
    assert_says(&desk.ok(&format!("train --series counts.csv {ASTGCN} --epochs 3 --out run")).err, "the loss is MSE");
    let rows = cells(&desk.ok("predict run --series counts.csv --all").out);
    assert!(rows.iter().all(|row| row[3..6].iter().all(|cell| cell.parse::<f32>().unwrap() >= 0.0)));
}

#[test]
fn a_split_without_a_test_part_says_what_it_scored() {
    let desk = Desk::new();
    for (split, part) in [("0.8,0.2,0", "validation"), ("1,0,0", "training")] {
        assert_says(&desk.ok(&format!("train {FILES} {ASTGCN} --epochs 1 --split {split} --out {part}")).out, part);
        assert_eq!(desk.metrics(part)["part"], part);
    }
}

#[test]
fn a_refusal_names_its_remedy_and_leaves_nothing_behind() {
    let desk = Desk::new();
    desk.save("short.csv", &series(flow(), &IDS).slice(0..30).unwrap());
    desk.write("untimed.csv", format!("a,b\n{}", "1,2\n3,5\n".repeat(200)));
    let cases = [
        ("", "--series FILE"),
        ("--series absent.csv", "absent.csv"),
        ("--series short.csv", "--history 6 --horizon 6 would fit"),
        ("--series short.csv --history 2 --horizon 2 --periodic", "two days of training"),
        ("--series untimed.csv --model gman", "--start"),
        ("--series untimed.csv --embeddings", "--start"),
        ("--series flow.csv --segments 1,1,3", "at least 860 steps"),
        ("--series flow.csv --segments 0,0,0", "history"),
        ("--series flow.csv --recipe authors", "targets into the input"),
        ("--series flow.csv --heads 4", "ASTGCN has no --heads"),
        ("--series flow.csv --model gman --segments 1,0,0", "GMAN has no --segments"),
        ("--series flow.csv --recipe authors --bypass 8", "no --bypass"),
        ("--series flow.csv --weight-decay nan", "--weight-decay"),
        ("--series flow.csv --epochs 0", "--epochs"),
        ("--series flow.csv --batch-size 0", "--batch-size"),
        ("--series flow.csv --learning-rate nan", "--learning-rate"),
        ("--series flow.csv --split 0.5,0.5,0.5", "add up to 1"),
        ("--series flow.csv --layers 64 --terms 64 --time-filters 4096 --graph-filters 4096", "parameters alone"),
        ("--series flow.csv --memory 10KB", "too large"),
        ("--series flow.csv --time-filters 4 --graph-filters 4 --learning-rate 1e30", "diverged"),
        (
            "--series flow.csv --time-filters 4 --graph-filters 4 --learning-rate 1e4 --epochs 1",
            "lower --learning-rate",
        ),
    ];
    for (flags, words) in cases {
        desk.refuses(&format!("train {flags} --out run"), words);
        assert!(!desk.path("run").exists(), "{flags}");
    }
}

#[test]
fn overwrites_neither_a_run_nor_another_file() {
    let desk = Desk::trained();
    let weights = desk.weights("run");
    desk.refuses(&format!("train {FILES} --out run"), "--resume");
    desk.refuses(&format!("train {FILES} --out flow.csv"), "another --out");
    desk.write("history.csv", "mine");
    desk.refuses(&format!("train {FILES} --out ."), "history.csv");
    assert!(desk.weights("run") == weights && desk.text("history.csv") == "mine");
}

#[test]
fn help_has_examples_and_shells_have_completions() {
    let desk = Desk::new();
    for command in ["train", "evaluate", "predict", "inspect", "import", "report"] {
        assert_says(&desk.ok(&format!("help {command}")).out, &format!("Examples:\n  greenwave {command} "));
    }
    assert_says(&desk.ok("completions bash").out, "astgcn mstgcn gman");
}
