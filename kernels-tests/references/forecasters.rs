//! ASTGCN, MSTGCN and GMAN, both on a tape of their own and through the learner that users train with.

use std::sync::Arc;

use greenwave::data::{CalendarStep, Graph, Interval, Scaler, Segments, Series};
use greenwave::device::Device;
use greenwave::forecast::{Forecaster, Options, Priors};
use greenwave::models::{
    Astgcn, AstgcnSettings, Batch, Dimensions, Gman, GmanSettings, Inputs, Learner, Network, Objective, Probes, Setup,
    Update, WEEKDAYS,
};
use greenwave::nn::Weights;
use greenwave::ops::Order;
use ndarray::{Array2, Array4, Axis, Ix2, Ix3, Ix4, s};

use super::{Golden, training};

pub fn check_astgcn(file: &Golden, device: &Device) {
    let periods = ["week", "day", "recent"]
        .map(|period| file.config["components"][period]["time_strides"].as_u64().unwrap_or(0) as usize);
    let segments = file.config["components"].is_object().then(|| Segments {
        weeks: periods[0],
        days: periods[1],
        recent: periods[2],
    });
    let names: Vec<&str> =
        ["x_week", "x_day", "x_recent", "x"].into_iter().filter(|name| file.has(&format!("input.{name}"))).collect();
    let parts: Vec<_> =
        names.iter().map(|name| file.input::<Ix4>(&format!("input.{name}")).permuted_axes([0, 3, 1, 2])).collect();
    let readings = ndarray::concatenate(Axis(1), &parts.iter().map(|part| part.view()).collect::<Vec<_>>()).unwrap();
    let settings = AstgcnSettings {
        attention: file.config["model"] != "mstgcn",
        blocks: file.size("nb_block"),
        terms: file.size("K"),
        chebyshev: serde_json::from_value(file.config["chebyshev"].clone()).unwrap(),
        graph_filters: file.size("nb_chev_filter"),
        time_filters: file.size("nb_time_filter"),
        stride: if segments.is_some() { 1 } else { file.size("time_strides") },
        segments,
        ..AstgcnSettings::default()
    };
    let graph = Graph::from_dense(file.input::<Ix2>("input.adj").view()).unwrap();
    let network = Astgcn::new(&settings, dimensions(&readings, file.size("num_for_predict"), 1), &graph).unwrap();

    training::check(file, device, network.layout(), &file.weights(), |tape, pass| {
        let given: Vec<_> = names.iter().map(|&name| (name.to_owned(), file.tracked(tape, name))).collect();
        let inputs = Inputs { readings: given.iter().map(|&(_, x)| tape.swap_axes(x, 2)).collect(), calendar: None };
        let output = network.forward(tape, pass, &inputs, &mut Probes::default());
        file.scored(tape, output, given)
    });
    check_learner(file, device, Arc::new(network), &file.weights(), readings, Vec::new());
}

pub fn check_gman(file: &Golden, device: &Device) {
    let (readings, calendar) = (file.input::<Ix3>("input.x").insert_axis(Axis(3)), file.input::<Ix3>("input.te"));
    let settings = GmanSettings {
        layers: file.size("L"),
        heads: file.size("heads"),
        head_size: file.size("head_dim"),
        causal: file.config["causal_mask"].as_bool().unwrap(),
        node_vector_size: file.tensor("input.se").shape()[1],
        ..GmanSettings::default()
    };
    let network = Gman::new(&settings, dimensions(&readings, file.size("Q"), file.size("steps_per_day"))).unwrap();
    let mut weights = file.weights();
    weights.insert(Gman::NODE_VECTORS.into(), file.input("input.se"));

    let history = file.size("P");
    let (past, future) = (calendar.slice(s![.., ..history, ..]), calendar.slice(s![.., history.., ..]));
    let codes: Vec<f32> =
        past.rows().into_iter().chain(future.rows()).flat_map(|step| [step[0], WEEKDAYS as f32 + step[1]]).collect();
    training::check(file, device, network.layout(), &weights, |tape, pass| {
        let x = file.tracked(tape, "x");
        let inputs = Inputs {
            readings: vec![x.reshape(readings.shape())],
            calendar: Some(tape.constant([codes.len() / 2, 2], &codes)),
        };
        let output = network.forward(tape, pass, &inputs, &mut Probes::default());
        file.scored(tape, output, vec![("x".into(), x)])
    });
    check_learner(file, device, Arc::new(network), &weights, readings, steps(file));
}

/// The PyTorch port is another network, which converts to GMAN for evaluation only.
pub fn check_gman_port(file: &Golden, device: &Device) {
    let (readings, (std, mean)) = (file.input::<Ix3>("input.x").insert_axis(Axis(3)), file.scale_and_shift());
    let interval = Interval::from_seconds(86_400 / file.size("steps_per_day") as i64).unwrap();
    let table = Array2::from_shape_fn((500, file.size("num_nodes")), |(step, _)| 1.0 + step as f32);
    let series = Series::from_table(table).unwrap().starting("2020-01-06 00:00".parse().unwrap(), interval).unwrap();
    let scaler = Some(Scaler { mean: vec![mean], std: vec![std] });
    let priors = Priors { scaler, node_vectors: Some(file.input("input.se")), ..Priors::default() };
    let [heads, history, horizon] = ["heads", "P", "Q"].map(|key| Some(file.size(key)));
    let options = Options { heads, history, horizon, ..Options::default() };
    let model = Forecaster::import(&file.weights(), &series, priors, &options, &mut Vec::new()).unwrap();
    check_learner(file, device, model.blueprint.network().unwrap(), &model.weights, readings, steps(file));
}

fn steps(file: &Golden) -> Vec<CalendarStep> {
    let step =
        |codes: ndarray::ArrayView1<f32>| CalendarStep { weekday: codes[0] as u32, step_of_day: codes[1] as u32 };
    file.input::<Ix3>("input.te").rows().into_iter().map(step).collect()
}

fn dimensions(readings: &Array4<f32>, horizon: usize, steps_per_day: usize) -> Dimensions {
    let (_, history, nodes, channels) = readings.dim();
    Dimensions { nodes, channels, history, horizon, steps_per_day }
}

/// Lays the windows of `readings`, which is `(batch, history, nodes, channels)`, end to end as a series.
fn check_learner(
    file: &Golden,
    device: &Device,
    network: Arc<dyn Network>,
    weights: &Weights,
    readings: Array4<f32>,
    calendar: Vec<CalendarStep>,
) {
    let (Dimensions { nodes, channels, history, horizon, .. }, size) = (network.dimensions(), readings.dim().0);
    let axes = if network.order() == Order::NodesFirst { [0, 2, 1] } else { [0, 1, 2] };
    let ((loss, targets), (scale, shift)) = (file.loss(), file.scale_and_shift());
    let targets = targets.into_dimensionality::<Ix3>().unwrap().permuted_axes(axes);
    let mut inputs = ndarray::Array3::zeros((size * history.max(horizon), nodes, channels));
    inputs
        .slice_mut(s![..size * history, .., ..])
        .assign(&readings.to_shape((size * history, nodes, channels)).unwrap());
    let setup = Setup { objective: Objective { loss, scale, shift, unit: 1.0 }, adam: file.adam(), ..Setup::default() };
    let targets = targets.to_shape((size * horizon, nodes)).unwrap();
    let mut learner = Learner::new(device, network, weights, (inputs.view(), targets.view()), setup).unwrap();

    let rows = |length: usize| (0..(size * length) as u32).collect();
    let batch = Batch { size, history_rows: rows(history), target_rows: rows(horizon), calendar };
    let name = if file.has("output_eval") { "output_eval" } else { "output" };
    let mut forecasts = Vec::new();
    let collect = |forecast: ndarray::Array3<f32>| {
        forecasts.extend(forecast.permuted_axes(axes).iter().map(|&value| (f64::from(value) - shift) / scale));
        Ok(())
    };
    learner.forecast([batch.clone()], collect).unwrap();
    file.compare(name, forecasts, 1e-4);

    if file.config["model"] == "gman_torch_port" {
        return;
    }
    let mut losses = Vec::new();
    let updates = (1..).zip(file.schedule()).map(|(number, (rate, decay))| Update {
        batch: batch.clone(),
        number,
        rate,
        decay,
        seed: 0,
    });
    learner.train(updates, |loss, _| losses.push(loss)).unwrap();
    if file.has("losses") {
        file.compare("losses", losses, 1e-4);
    }
}
