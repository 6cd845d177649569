//! Damaged runs, runs of other versions, full disks and closed pipes.

use std::process::Stdio;

use crate::support::*;

/// Every later version must open this run, so it is never made again: a new format gets a folder of its own.
#[test]
fn opens_a_stored_run_of_format_1() {
    let desk = Desk::new();
    desk.copy(&repository("tests/cli/format-1"), "run");
    let (scores, stored) = (desk.json("evaluate run"), desk.metrics("run"));
    for key in ["mae", "rmse", "coverage"] {
        assert!((number(&scores[key]) / number(&stored[key]) - 1.0).abs() < 1e-3, "{key}: {scores}");
    }
    assert_eq!(cells(&desk.ok("predict run --series flow.csv").out).len(), 8);
    std::fs::remove_file(desk.path("run/weights.safetensors")).unwrap();
    desk.refuses("evaluate run", "--resume");
    desk.ok("train --resume --out run");
    assert!((number(&desk.metrics("run")["mae"]) / number(&stored["mae"]) - 1.0).abs() < 1e-3);
}

#[test]
fn names_the_damaged_file() {
    let desk = Desk::trained();
    for name in
        ["run.json", "seasonal-mean.json", "weights.safetensors", "readings.safetensors", "checkpoint.safetensors"]
    {
        let path = format!("run/{name}");
        let whole = desk.bytes(&path);
        let mut flipped = whole.clone();
        flipped[whole.iter().rposition(u8::is_ascii_digit).unwrap()] ^= 1;
        for damaged in [&flipped[..], &whole[..whole.len() / 2], &[]] {
            desk.write(&path, damaged);
            desk.refuses("report run", &format!("{name}: the run is damaged"));
        }
        desk.write(&path, whole);
    }
    desk.ok(&format!("train {FILES} {ASTGCN} --epochs 1 --out other"));
    desk.write("run/weights.safetensors", desk.weights("other"));
    desk.refuses("predict run --series flow.csv", "belongs to another run");
}

#[test]
fn refuses_a_newer_format_by_name_and_accepts_windows_line_ends() {
    let desk = Desk::trained();
    desk.write("run/run.json", desk.text("run/run.json").replace('\n', "\r\n"));
    desk.ok("evaluate run");
    desk.write("run/run.json", r#"{"format": 2, "greenwave": "9.1.0", "all": "new"}"#);
    desk.refuses("evaluate run", "format 2, from greenwave 9.1.0");
}

#[test]
fn a_closed_pipe_ends_in_a_message_and_costs_no_training() {
    let desk = Desk::new();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let train = desk
        .command(&format!("train {FILES} {ASTGCN} --epochs 1 --out run"))
        .stdout(closed())
        .stderr(closed())
        .status();
    assert_eq!(train.unwrap().code(), Some(1));
    for line in ["predict run --series flow.csv --all", "evaluate run", "inspect --series flow.csv", "completions zsh"]
    {
        let output = desk.command(line).stdout(closed()).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}");
        assert_says(&Printed::from(&output).err, "the output is incomplete");
    }
}

/// What a command says as it fails under a limit that a shell sets.
#[cfg(unix)]
fn failure_under(limit: &str, desk: &Desk, line: &str) -> String {
    let (mut shell, command) = (std::process::Command::new("sh"), desk.command(line));
    shell.args(["-c", &format!(r#"{limit}; exec "$0" "$@""#)]).arg(command.get_program()).args(command.get_args());
    // Each thread reserves memory.
    shell.envs(["RAYON_NUM_THREADS", "LP_NUM_THREADS"].map(|name| (name, "1")));
    let output = shell.current_dir(desk.path("")).output().unwrap();
    let Printed { err, .. } = Printed::from(&output);
    assert_eq!(output.status.code(), Some(1), "{line}: {err}");
    err
}

#[cfg(target_os = "linux")]
#[test]
fn exhausted_memory_ends_in_a_message() {
    let desk = Desk::new();
    // A hardware adapter's memory is its own, and so out of this limit's reach.
    let shares_memory = desk.json("devices")["adapters"][0]["kind"] == "software";
    for device in ["cpu"].into_iter().chain(shares_memory.then_some("gpu")) {
        let line = format!("profile --model gman --nodes 16 --batch-size 1500 --memory 1TB --device {device}");
        assert_says(&failure_under("ulimit -v 1500000", &desk, &line), "ran out of memory");
    }
    desk.write("huge.h5", std::fs::read(repository("tests/data/fixtures/claims_terabytes.h5.gz")).unwrap());
    assert_says(&failure_under("ulimit -v 4000000", &desk, "train --series huge.h5 --out run"), "passes the limit");
}

#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_last_checkpoint_whole() {
    use crate::resume::{kill, long_run, under_way};

    let desk = Desk::new();
    // A limit on the size of files fails a write halfway, as a full disk does.
    let cramped = |line: &str| assert_says(&failure_under("trap '' XFSZ; ulimit -f 4", &desk, line), "make room");
    let train = format!("{} --out run", long_run(ASTGCN));
    cramped(&train);
    assert!(!desk.path("run").exists());

    kill(under_way(&desk, &train));
    let checkpoint = desk.bytes("run/checkpoint.safetensors");
    cramped("train --resume --out run");
    assert!(desk.bytes("run/checkpoint.safetensors") == checkpoint);

    desk.write("old.csv", "kept");
    cramped("predict run --series flow.csv --all --out old.csv");
    assert_eq!(desk.text("old.csv"), "kept");
    desk.ok("train --resume --out run");
}
