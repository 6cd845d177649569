//! Runs that are stopped, killed and taken up again.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::support::*;

/// Long enough to be caught under way.
pub fn long_run(model: &str) -> String {
    format!("train {FILES} {model} --epochs 24 --patience 0 --refit")
}

/// Starts a command, and returns once it has reported an epoch.
pub fn under_way(desk: &Desk, line: &str) -> Child {
    let mut child = desk.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Epoch")), "`{line}` ended without an epoch");
    child
}

pub fn kill(mut child: Child) {
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
}

#[test]
fn a_killed_run_resumes_to_the_same_weights() {
    let desk = Desk::new();
    // So little memory splits each batch, which resuming must do again unasked.
    let train = format!("{} --memory 300KB", long_run(ASTGCN));
    desk.ok(&format!("{train} --out whole"));
    kill(under_way(&desk, &format!("{train} --out broken")));
    let memory = greenwave::forecast::Run::open(desk.path("broken")).unwrap().checkpoint().unwrap().progress.memory;
    assert!(memory.unwrap().micro_batch < 32);
    assert_says(&desk.ok("predict broken --series flow.csv").err, "unfinished");

    std::fs::remove_file(desk.path("flow.csv")).unwrap();
    desk.refuses("train --resume --out broken --epochs 99", "leave out --epochs");
    kill(under_way(&desk, "train --resume --out broken"));
    desk.ok(&format!("{} --resume --out broken", long_run(ASTGCN)));
    assert!(desk.weights("broken") == desk.weights("whole"));
    assert_eq!(desk.metrics("broken"), desk.metrics("whole"));
    assert_says(&desk.ok("train --resume --out broken").out, "finished already");
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_and_stops() {
    let (desk, train) = (Desk::new(), long_run(&format!("{GMAN} --dropout 0.1")));
    desk.ok(&format!("{train} --out whole"));
    let child = under_way(&desk, &format!("{train} --out broken"));
    let interrupt = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_says(&Printed::from(&output).err, "greenwave train --resume --out broken");

    desk.ok("train --resume --out broken");
    assert!(desk.weights("broken") == desk.weights("whole"));
}

#[test]
fn two_processes_cannot_write_one_run() {
    let desk = Desk::new();
    let child = under_way(&desk, &format!("train {FILES} {ASTGCN} --epochs 100000 --patience 0 --out run"));
    let refusals = ["train --resume --out run", "report run"].map(|line| desk.command(line).output().unwrap());
    kill(child);
    refusals.iter().for_each(|output| assert_says(&Printed::from(output).err, "another process is writing"));
}

#[test]
fn a_start_that_was_killed_before_the_run_existed_can_be_repeated() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("run")).unwrap();
    let partial = "run/.checkpoint.safetensors.1.partial";
    ["run/run.lock", "run/readings.safetensors", partial].iter().for_each(|name| desk.write(name, ""));
    desk.refuses("train --resume --out run", "no run here");
    desk.ok(&format!("train {FILES} {ASTGCN} --epochs 1 --resume --out run"));
    assert!(!desk.path(partial).exists());
}
