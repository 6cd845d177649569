//! Checkpoints of the authors' code, against the outputs that it gave.

use greenwave::data::{CalendarStep, Interval, Scaler, Series};
use greenwave::device::Device;
use greenwave::files::read_checkpoint;
use greenwave::forecast::{Forecaster, Options, Priors};
use greenwave::models::{Batch, Learner, Setup};
use ndarray::{Array2, ArrayD, Axis, s};
use safetensors::{Dtype, SafeTensors};

use crate::support::*;

const NODES: usize = 13;

fn golden(case: &str, name: &str) -> ArrayD<f32> {
    let bytes = std::fs::read(repository(&format!("kernels-tests/golden/{case}.safetensors"))).unwrap();
    let tensor = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
    let (fours, eights) = (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
    let numbers = match tensor.dtype() {
        Dtype::F32 => fours.map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        Dtype::I32 => fours.map(|&bytes| i32::from_le_bytes(bytes) as f32).collect(),
        Dtype::I64 => eights.map(|&bytes| i64::from_le_bytes(bytes) as f32).collect(),
        _ => eights.map(|&bytes| f64::from_le_bytes(bytes) as f32).collect(),
    };
    ArrayD::from_shape_vec(tensor.shape(), numbers).unwrap()
}

#[track_caller]
fn assert_close<'a>(got: &[f32], want: impl IntoIterator<Item = &'a f32>) {
    let want: Vec<f32> = want.into_iter().copied().collect();
    let limit = 1e-4 * want.iter().fold(0.0_f32, |most, number| most.max(number.abs()));
    assert!(
        got.len() == want.len() && got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= limit),
        "{got:?}\n{want:?}"
    );
}

fn five_minutes(readings: Array2<f32>) -> Series {
    Series::from_table(readings).unwrap().starting(time(0), Interval::FIVE_MINUTES).unwrap()
}

/// A desk with the checkpoints, their graph, and a series that ends with ASTGCN's first golden input.
fn desk() -> Desk {
    let (desk, input) = (Desk::new(), golden("astgcn_small", "input.x"));
    let readings = Array2::from_shape_fn((240, NODES), |(step, node)| input[[0, node, 0, step % 12]]);
    desk.save("small.csv", &five_minutes(readings));
    let adjacency = golden("astgcn_small", "input.adj");
    let edges = adjacency.indexed_iter().filter(|(_, weight)| **weight != 0.0);
    let rows: String = edges.map(|(at, _)| format!("{},{},{}\n", at[0], at[1], 0.1 + at[1] as f32 / 20.0)).collect();
    desk.write("distance.csv", format!("from,to,cost\n{rows}"));
    for name in ["astgcn_small.params", "astgcn_small_legacy.params", "gman_torch_small.params"] {
        desk.write(name, std::fs::read(repository("kernels-tests/golden").join(name)).unwrap());
    }
    desk
}

#[test]
fn astgcn_forecasts_as_it_did_in_pytorch() {
    let (desk, output) = (desk(), golden("astgcn_small", "output"));
    for name in ["astgcn_small", "astgcn_small_legacy"] {
        let import =
            format!("import {name}.params --series small.csv --graph distance.csv --mean 0 --std 1 --out {name}");
        assert_says(&desk.ok(&import).out, "Last value");
        let rows = cells(&desk.ok(&format!("predict {name} --series small.csv")).out);
        let forecasts: Vec<f32> = rows.iter().map(|row| row[3].parse().unwrap()).collect();
        assert_close(&forecasts, output.slice(s![0, .., ..]).t());
    }
    desk.ok("train --from astgcn_small --series small.csv --epochs 1 --out tuned");
}

#[test]
fn the_gman_port_converts_to_the_same_function() {
    let [vectors, x, calendar, output] =
        ["input.se", "input.x", "input.te", "output_eval"].map(|name| golden("gman_torch_small", name));
    let tensors = read_checkpoint(&repository("kernels-tests/golden/gman_torch_small.params")).unwrap();
    let priors = Priors {
        node_vectors: vectors.into_dimensionality().ok(),
        scaler: Some(Scaler { mean: vec![0.0], std: vec![1.0] }),
        ..Priors::default()
    };
    let options = Options { history: Some(5), horizon: Some(3), heads: Some(5), ..Options::default() };
    let series = five_minutes(Array2::ones((100, NODES)));
    let Forecaster { blueprint, weights, .. } =
        Forecaster::import(&tensors, &series, priors, &options, &mut Vec::new()).unwrap();

    // The golden calendar is not that of any series.
    let step =
        |codes: ndarray::ArrayView1<f32>| CalendarStep { weekday: codes[0] as u32, step_of_day: codes[1] as u32 };
    let calendar = calendar.rows().into_iter().map(step).collect();
    let batch = Batch { size: 3, history_rows: (0..15).collect(), target_rows: Vec::new(), calendar };
    let inputs = x.into_shape_with_order((15, NODES, 1)).unwrap();
    let tables = (inputs.view(), inputs.index_axis(Axis(2), 0));
    let mut learner =
        Learner::new(&Device::cpu(), blueprint.network().unwrap(), &weights, tables, Setup::default()).unwrap();
    let mut forecasts = Vec::new();
    let keep = |forecast: ndarray::Array3<f32>| {
        forecasts.extend(forecast);
        Ok(())
    };
    learner.forecast([batch], keep).unwrap();
    assert_close(&forecasts, &output);
}

#[test]
fn asks_for_each_value_that_a_checkpoint_lacks() {
    let desk = desk();
    let vectors: String = (0..NODES).map(|node| format!("{node}{}\n", " 0.5".repeat(10))).collect();
    desk.write("SE.txt", format!("{NODES} 10\n{vectors}"));
    let mut import = "import gman_torch_small.params --series small.csv --out run".to_owned();
    for flags in ["--mean 54.5 --std 9.75", "--node-vectors SE.txt", "--heads 5"] {
        desk.refuses(&import, flags.split(' ').next().unwrap());
        import = format!("{import} {flags}");
    }
    desk.ok(&import);

    desk.save("four.csv", &five_minutes(flow()));
    desk.write("four-roads.csv", "from,to\n0,1\n");
    let cases = [
        ("astgcn_small.params --series small.csv", "--graph"),
        ("astgcn_small.params --series small.csv --graph distance.csv --layers 3", "contradicts --layers"),
        ("astgcn_small.params --series small.csv --graph distance.csv --mean 0 --std 0", "--std above 0"),
        ("astgcn_small.params --series flow.csv --graph roads.csv", "--points-per-hour 12"),
        ("astgcn_small.params --series four.csv --graph four-roads.csv", "the series that it was trained on"),
        ("flow.csv --series flow.csv", "not a PyTorch checkpoint"),
    ];
    cases.iter().for_each(|(flags, words)| desk.refuses(&format!("import {flags} --out other"), words));
    assert!(!desk.path("other").exists());
}
