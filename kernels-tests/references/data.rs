//! The golden cases that need no device: Laplacians, metrics and windows.

use greenwave::data::{
    Convention, Dataset, Graph, Interval, Metrics, Polynomials, Preparation, Protocol, Recursion, Scorer, Segments,
    Series, Split, WindowShape, Zeros, largest_laplacian_eigenvalue,
};
use ndarray::{Array, Array1, Array3, Array4, Axis, Dimension, Ix2, Ix3, s};

use super::Golden;

/// The results pass through `f32` once.
const TOLERANCE: f64 = 1e-6;

/// Checks a golden file, and panics on a mismatch. Gives `None` if the file is not a data case.
pub fn check(file: &Golden) -> Option<()> {
    if let Some(graphs) = file.config["graphs"].as_array() {
        graphs.iter().for_each(|name| check_laplacian(name.as_str().unwrap(), file.size("K"), file));
    } else if file.has("masked_mae_per_step") {
        check_metrics(file);
    } else if file.has("train.t0") {
        check_astgcn_windows(file);
    } else if file.has("train.te") {
        check_gman_windows(file);
    } else {
        return None;
    }
    Some(())
}

fn check_laplacian(name: &str, terms: usize, file: &Golden) {
    let graph = Graph::from_dense(file.input::<Ix2>(&format!("input.{name}.adj")).view()).unwrap();
    let lambda = largest_laplacian_eigenvalue(&graph).unwrap();
    compare(file, &format!("{name}.lambda_max"), Array1::from_elem(1, lambda));
    let dense = |recursion| {
        let Polynomials { nodes, cells, values, .. } = Polynomials::new(&graph, terms, recursion).unwrap();
        assert!(cells.is_sorted() && (0..nodes as u32).all(|node| cells.contains(&(node, node))));
        let mut dense = Array3::zeros((values.ncols(), nodes, nodes));
        for (&(i, j), terms) in cells.iter().zip(values.rows()) {
            dense.slice_mut(s![.., i as usize, j as usize]).assign(&terms);
        }
        dense
    };
    compare(file, &format!("{name}.scaled_laplacian"), dense(Recursion::Signal).remove_axis(Axis(0)));
    compare(file, &format!("{name}.cheb_elementwise"), dense(Recursion::Elementwise));
    compare(file, &format!("{name}.cheb_matrix"), dense(Recursion::Matrix));
}

fn check_metrics(file: &Golden) {
    let (forecasts, plain) = (file.input::<Ix3>("input.pred"), file.input::<Ix3>("input.target"));
    let null = file.config["null_value"].as_f64().unwrap() as f32;
    let masked = plain.mapv(|target| if target == null { f32::NAN } else { target });
    let check = |name: &str, targets: &Array3<f32>, pick: fn(&Metrics) -> f64| {
        let mut scorer = Scorer::default();
        for (forecast, truth) in forecasts.outer_iter().zip(targets.outer_iter()) {
            scorer.add(forecast.t(), truth.t());
        }
        let scores = scorer.scores();
        compare(file, name, Array1::from_elem(1, pick(&scores.pooled)));
        compare(file, &format!("{name}_per_step"), Array1::from_iter(scores.per_step.iter().map(pick)));
    };
    check("mae", &plain, |metrics| metrics.mae);
    check("rmse", &plain, |metrics| metrics.rmse);
    check("masked_mae", &masked, |metrics| metrics.mae);
    check("masked_rmse", &masked, |metrics| metrics.rmse);
    check("masked_mape", &masked, |metrics| metrics.mape / 100.0);
}

fn check_astgcn_windows(file: &Golden) {
    let size = |key| file.size(key);
    let segments = Segments { recent: size("num_of_hours"), days: size("num_of_days"), weeks: size("num_of_weeks") };
    let shape = WindowShape::hourly_segments(segments, size("num_for_predict"), size("points_per_hour")).unwrap();
    let series = Series::new(file.input("input.series")).unwrap();
    let dataset = prepare(series, shape, Split::default(), Convention::AstgcnAuthors, file);
    for (part, windows) in named_parts(&dataset) {
        let (inputs, targets) = gather(&dataset, &windows);
        compare(file, &format!("{part}.t0"), Array1::from_iter(windows.iter().map(|&window| window as u32)));
        compare(file, &format!("{part}.x"), inputs.permuted_axes([0, 2, 3, 1]));
        compare(file, &format!("{part}.target"), targets.permuted_axes([0, 2, 1]));
    }
}

fn check_gman_windows(file: &Golden) {
    let shape = WindowShape::recent(file.size("P"), file.size("Q")).unwrap();
    let (train, test) = (file.config["train_ratio"].as_f64().unwrap(), file.config["test_ratio"].as_f64().unwrap());
    let start = file.config["start"].as_str().unwrap().parse().unwrap();
    let interval = Interval::from_seconds(file.size("step_seconds") as i64).unwrap();
    let series = Series::from_table(file.input("input.series")).unwrap().starting(start, interval).unwrap();
    let split = Split::new(train, 1.0 - train - test, test).unwrap();
    let steps = shape.history() + shape.horizon();
    let dataset = prepare(series, shape, split, Convention::GmanAuthors, file);
    for (part, windows) in named_parts(&dataset) {
        let (inputs, targets) = gather(&dataset, &windows);
        let calendar = windows.iter().flat_map(|&window| dataset.windows().calendar(window).unwrap());
        let calendar = calendar.flat_map(|step| [step.weekday, step.step_of_day]).collect();
        compare(file, &format!("{part}.x"), inputs.remove_axis(Axis(3)));
        compare(file, &format!("{part}.target"), targets);
        compare(file, &format!("{part}.te"), Array3::from_shape_vec((windows.len(), steps, 2), calendar).unwrap());
    }
}

fn prepare(series: Series, shape: WindowShape, split: Split, convention: Convention, file: &Golden) -> Dataset {
    let protocol = Protocol { shape, split, convention, zeros: Some(Zeros::Real) };
    let dataset = Preparation::fit(series, &protocol, &mut Vec::new()).unwrap();
    let scaler = dataset.preparation().scaler.clone();
    compare(file, "mean", Array1::from(scaler.mean));
    compare(file, "std", Array1::from(scaler.std));
    dataset
}

fn named_parts(dataset: &Dataset) -> [(&'static str, Vec<usize>); 3] {
    let parts = dataset.parts().unwrap();
    [("train", parts.train), ("val", parts.validation), ("test", parts.test)]
}

/// Inputs as `(window, step, sensor, channel)` and targets as `(window, step, sensor)`.
fn gather(dataset: &Dataset, windows: &[usize]) -> (Array4<f32>, Array3<f32>) {
    let (_, sensors, channels) = dataset.inputs().dim();
    let shape = &dataset.preparation().protocol.shape;
    let mut inputs = Array4::zeros((windows.len(), shape.history(), sensors, channels));
    let mut targets = Array3::zeros((windows.len(), shape.horizon(), sensors));
    for (sample, &window) in windows.iter().enumerate() {
        let history: Vec<usize> = dataset.windows().history_rows(window).map(|row| row as usize).collect();
        let future: Vec<usize> = dataset.windows().target_rows(window).map(|row| row as usize).collect();
        inputs.index_axis_mut(Axis(0), sample).assign(&dataset.inputs().select(Axis(0), &history));
        targets.index_axis_mut(Axis(0), sample).assign(&dataset.targets().select(Axis(0), &future));
    }
    (inputs, targets)
}

fn compare<T: Copy + Into<f64>, D: Dimension>(file: &Golden, name: &str, got: Array<T, D>) {
    assert_eq!(got.shape(), file.tensor(name).shape(), "the shape of {name}");
    file.compare(name, got.iter().copied(), TOLERANCE);
}
