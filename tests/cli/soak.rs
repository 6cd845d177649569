//! Long runs, which are left out unless asked for: `cargo test --release --test cli soak -- --ignored`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Instant;

use ndarray::{Axis, concatenate};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::resume::long_run;
use crate::support::*;

#[test]
#[ignore = "takes some minutes"]
fn fifty_runs_killed_at_random_resume_to_the_same_weights() {
    let (desk, mut random) = (Desk::new(), Pcg64::seed_from_u64(0));
    for (name, model) in [("astgcn", format!("{ASTGCN} --recipe best")), ("gman", format!("{GMAN} --dropout 0.1"))] {
        let (train, start) = (long_run(&model), Instant::now());
        desk.ok(&format!("{train} --out {name}"));
        let (duration, mut kills) = (start.elapsed(), 0);
        for attempt in 0.. {
            let run = format!("{name}{attempt}");
            let line = format!("{train} --resume --out {run}");
            let mut child = desk.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(duration.mul_f64(random.random()));
            child.kill().unwrap();
            kills += usize::from(child.wait().unwrap().code().is_none());
            desk.ok(&line);
            assert!(desk.weights(&run) == desk.weights(name), "{run} differs");
            assert_eq!(desk.metrics(&run), desk.metrics(name));
            if kills == 25 {
                break;
            }
        }
    }
}

/// The most memory that a process has held so far, unless it has ended.
fn peak_kilobytes(child: &Child) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
}

#[test]
#[ignore = "takes a minute"]
fn memory_stays_flat_over_5000_updates() {
    let desk = Desk::new();
    for device in ["cpu", "gpu"] {
        // An epoch is 100 updates.
        let line =
            format!("train {FILES} {ASTGCN} --batch-size 4 --epochs 60 --patience 0 --device {device} --out {device}");
        let mut child = desk.command(&line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let peaks: Vec<_> =
            lines.filter(|line| line.contains("training loss")).map(|_| peak_kilobytes(&child)).collect();
        assert!(child.wait().unwrap().success());
        let [early, late] = [4, 54].map(|epoch| peaks[epoch].unwrap());
        println!("{device}: {early} kB after 500 updates, and {late} kB after 5,500");
        assert!(late < early + 1000);
    }
}

#[test]
#[ignore = "takes a minute"]
fn evaluating_ten_times_the_windows_takes_no_more_memory() {
    const SENSORS: usize = 200;
    let desk = Desk::new();
    let ids: Vec<String> = (0..SENSORS).map(|sensor| format!("s{sensor}")).collect();
    let wide = concatenate(Axis(1), &[flow().view(); SENSORS / IDS.len()]).unwrap();
    let long = concatenate(Axis(0), &[wide.view(); 11]).unwrap();
    for (name, readings) in [("flow.csv", wide), ("long.csv", long)] {
        desk.save(name, &series(readings, &Vec::from_iter(ids.iter().map(String::as_str))));
    }
    desk.ok("train --series flow.csv --horizon 24 --graph-filters 8 --time-filters 8 --epochs 1 --out run");

    for device in ["cpu", "gpu"] {
        let peak = |windows: usize| {
            let since = time(11 * STEPS - windows).to_string();
            let mut command = desk.command(&format!("evaluate run --series long.csv --device {device}"));
            let mut child = command.args(["--since", &since]).stdout(Stdio::null()).spawn().unwrap();
            let peaks = std::iter::from_fn(|| peak_kilobytes(&child));
            let peak = peaks.inspect(|_| std::thread::sleep(std::time::Duration::from_millis(5))).last();
            assert!(child.wait().unwrap().success());
            peak.unwrap()
        };
        // The first run may also compile shaders. Keeping the last one's forecasts would take 128 MB.
        let [_, few, many] = [STEPS, STEPS, 10 * STEPS].map(peak);
        println!("{device}: {few} kB for {STEPS} windows, and {many} kB for ten times as many");
        assert!(many < few + 10_000);
    }
}
