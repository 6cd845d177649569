//! Whole steps of small models: what must not change their results, and what must.

use std::sync::Arc;

use greenwave::check::relative_error;
use greenwave::data::{CalendarStep, Graph, Segments};
use greenwave::device::Device;
use greenwave::kernel::{Limits, Precision};
use greenwave::models::{
    Astgcn, AstgcnSettings, Batch, Bypass, BypassSettings, Dimensions, Gman, GmanSettings, Learner, Memory, Network,
    Objective, Setup, Update,
};
use greenwave::nn::Weights;
use ndarray::{Array3, s};

use crate::gpu;

const SIZES: Dimensions = Dimensions { nodes: 12, channels: 1, history: 4, horizon: 4, steps_per_day: 9 };
const WINDOWS: usize = 4;

fn astgcn(settings: AstgcnSettings, dimensions: Dimensions) -> Arc<dyn Network> {
    let settings = AstgcnSettings { graph_filters: 8, time_filters: 8, blocks: 1, ..settings };
    Arc::new(Astgcn::new(&settings, dimensions, &Graph::road_like(dimensions.nodes, 0)).unwrap())
}

fn gman(causal: bool) -> Arc<dyn Network> {
    let settings = GmanSettings {
        heads: 2,
        head_size: 4,
        node_vector_size: 8,
        causal,
        dropout: 0.25,
        learns_node_vectors: true,
        layers: 1,
    };
    Arc::new(Gman::new(&settings, SIZES).unwrap())
}

fn both() -> [Arc<dyn Network>; 2] {
    [astgcn(AstgcnSettings::default(), SIZES), gman(true)]
}

fn reading(row: usize, node: usize) -> f32 {
    (0.7 * row as f32 + (node * node) as f32).sin()
}

fn learner(device: &Device, network: &Arc<dyn Network>, setup: Setup) -> Learner {
    let inputs = Array3::from_shape_fn((20, SIZES.nodes, 1), |(row, node, _)| reading(row, node));
    let mut targets = inputs.slice(s![.., .., 0]).to_owned();
    // The last window has far fewer targets than the others, so micro-batches must divide by the count of them all.
    targets.slice_mut(s![7.., 2..]).fill(f32::NAN);
    let mut weights = network.layout().initial(3);
    weights.iter_mut().filter(|(name, _)| name.ends_with("moving_var")).for_each(|(_, variances)| variances.fill(0.3));
    Learner::new(device, network.clone(), &weights, (inputs.view(), targets.view()), setup).unwrap()
}

fn batch(Dimensions { history, horizon, .. }: Dimensions, size: usize) -> Batch {
    let rows = |first: usize, length: usize| {
        (0..size).flat_map(move |window| (0..length).map(move |step| (window + first + step) as u32))
    };
    let calendar =
        rows(0, history + horizon).map(|row| CalendarStep { weekday: row % 7, step_of_day: row % 9 }).collect();
    Batch { size, history_rows: rows(0, history).collect(), target_rows: rows(history, horizon).collect(), calendar }
}

fn train(learner: &mut Learner, dimensions: Dimensions, updates: u64) -> Vec<f64> {
    let update = |number| Update { batch: batch(dimensions, WINDOWS), number, rate: 3e-3, decay: 0.5, seed: number };
    let mut losses = Vec::new();
    learner.train((1..=updates).map(update), |loss, _| losses.push(loss)).unwrap();
    losses
}

fn flat(weights: &Weights) -> Vec<f64> {
    weights.values().flatten().map(|&number| number.into()).collect()
}

/// The gradients of the first update, and the moving statistics after it.
fn first_update(device: &Device, network: &Arc<dyn Network>, memory: Option<Memory>) -> [Vec<f64>; 2] {
    let mut learner = learner(device, network, Setup::default());
    memory.inspect(|&memory| learner.prefer(memory));
    train(&mut learner, network.dimensions(), 1);
    let mut statistics = learner.weights().unwrap();
    statistics.retain(|name, _| name.contains("moving"));
    [flat(&learner.gradients().unwrap()), flat(&statistics)]
}

#[track_caller]
fn assert_close(got: &[Vec<f64>; 2], want: &[Vec<f64>; 2]) {
    assert!(want[0].iter().any(|&gradient| gradient != 0.0));
    got.iter()
        .zip(want)
        .for_each(|(got, want)| assert!(relative_error(got, want, 1e-9) < 1e-4, "{}", relative_error(got, want, 1e-9)));
}

#[test]
fn saving_memory_changes_no_result() {
    for network in both() {
        let memory = Memory { micro_batch: if network.couples_samples() { WINDOWS } else { 3 }, recomputes: true };
        let want = first_update(&Device::oracle(), &network, None);
        assert_close(&first_update(&Device::cpu(), &network, Some(memory)), &want);
        assert_close(&first_update(&gpu(), &network, Some(memory)), &want);
    }
}

#[test]
fn parameters_and_activations_may_span_buffers() {
    let device = gpu().limited(|limits| Limits { binding_bytes: 2 << 10, ..limits });
    let network = astgcn(AstgcnSettings::default(), SIZES);
    assert_close(&first_update(&device, &network, None), &first_update(&Device::oracle(), &network, None));
}

#[test]
fn embeddings_and_segments_train() {
    let settings = AstgcnSettings {
        embedding: 4,
        segments: Some(Segments { recent: 2, days: 1, weeks: 0 }),
        ..AstgcnSettings::default()
    };
    let dimensions = Dimensions { history: 6, horizon: 2, ..SIZES };
    let mut learner = learner(&Device::cpu(), &astgcn(settings, dimensions), Setup::default());
    let losses = train(&mut learner, dimensions, 40);
    assert!(losses[39] < 0.5 * losses[0], "{losses:?}");
    assert!(learner.gradients().unwrap().values().all(|gradient| gradient.iter().any(|&number| number != 0.0)));
}

fn bypassed(dimensions: Dimensions, reads_calendar: bool) -> [Arc<dyn Network>; 2] {
    let bypass = BypassSettings { width: 8, echoes: 0, reads_calendar };
    let segments = Some(Segments { recent: 1, days: 1, weeks: 0 });
    let astgcn = AstgcnSettings { graph_filters: 8, time_filters: 8, blocks: 1, segments, ..AstgcnSettings::default() };
    let astgcn = Astgcn::new(&astgcn, dimensions, &Graph::road_like(dimensions.nodes, 0)).unwrap();
    let gman = Gman::new(&GmanSettings { heads: 2, head_size: 4, ..GmanSettings::default() }, dimensions).unwrap();
    [Arc::new(Bypass::new(astgcn, bypass)), Arc::new(Bypass::new(gman, bypass))]
}

#[test]
fn a_bypass_has_the_same_gradients_on_a_gpu() {
    let [network, _] = bypassed(Dimensions { horizon: 2, ..SIZES }, true);
    assert_close(&first_update(&gpu(), &network, None), &first_update(&Device::oracle(), &network, None));
}

#[test]
fn a_bypass_that_has_learned_nothing_forecasts_each_sensors_level() {
    let dimensions = Dimensions { history: 8, ..SIZES };
    for network in bypassed(dimensions, false) {
        let mut learner = learner(&Device::cpu(), &network, Setup::default());
        let mut weights = learner.weights().unwrap();
        weights.values_mut().for_each(|tensor| tensor.fill(0.0));
        learner.set_weights(&weights).unwrap();
        let mut forecasts = Vec::new();
        let keep = |forecast| {
            forecasts.push(forecast);
            Ok(())
        };
        learner.forecast([batch(dimensions, 2)], keep).unwrap();
        for ((window, _, node), forecast) in forecasts[0].indexed_iter() {
            let level = (5..8).map(|step| reading(window + step, node)).sum::<f32>() / 3.0;
            assert!((forecast - level).abs() < 1e-6, "{forecast} is not {level}");
        }
    }
}

#[test]
fn weight_decay_shrinks_the_weights_apart_from_their_gradients() {
    let network = astgcn(AstgcnSettings::default(), SIZES);
    let [plain, decayed] = [0.0, 50.0].map(|weight_decay| {
        let mut learner = learner(&Device::cpu(), &network, Setup { weight_decay, ..Setup::default() });
        train(&mut learner, SIZES, 1);
        flat(&learner.weights().unwrap())
    });
    let lost = Vec::from_iter(plain.iter().zip(decayed).map(|(plain, decayed)| plain - decayed));
    let share = 1.0 - (-50.0 * 3e-3_f64).exp();
    let expected = Vec::from_iter(flat(&network.layout().initial(3)).iter().map(|first| first * share));
    assert!(relative_error(&lost, &expected, 1e-9) < 1e-5);
}

#[test]
fn the_same_seed_gives_the_same_bits() {
    for (device, network) in
        [&gpu(), &Device::cpu()].into_iter().flat_map(|device| both().map(|network| (device, network)))
    {
        let [first, second] = [(); 2].map(|()| {
            let mut learner = learner(device, &network, Setup::default());
            train(&mut learner, SIZES, 5);
            learner.weights().unwrap()
        });
        assert!(first == second && first != network.layout().initial(3));
    }
}

#[test]
fn half_precision_trains_alike_and_backs_off_from_overflow() {
    let network = astgcn(AstgcnSettings::default(), SIZES);
    let half = |unit| Setup {
        precision: Precision::F16,
        objective: Objective { unit, ..Objective::default() },
        ..Setup::default()
    };
    if !gpu().limits().unwrap().half {
        let tables = (Array3::zeros((9, SIZES.nodes, 1)), ndarray::Array2::zeros((9, SIZES.nodes)));
        assert!(
            Learner::new(
                &gpu(),
                network.clone(),
                &network.layout().initial(0),
                (tables.0.view(), tables.1.view()),
                half(1.0)
            )
            .is_err()
        );
        return;
    }
    let want = train(&mut learner(&Device::cpu(), &network, Setup::default()), SIZES, 20);
    assert!(relative_error(&train(&mut learner(&gpu(), &network, half(1.0)), SIZES, 20), &want, 0.0) < 0.02);

    // Gradients ten thousand times as large overflow until the scale has fallen.
    let mut steep = learner(&gpu(), &network, half(1e-4));
    let losses = train(&mut steep, SIZES, 40);
    assert!(losses[1] == losses[0] && losses[39] < 0.8 * losses[0], "{losses:?}");
    assert!(steep.optimiser().unwrap().scaling[0] < 1000.0);
}

#[test]
fn a_later_step_cannot_change_an_earlier_steps_masked_attention() {
    for device in [&gpu(), &Device::cpu()] {
        let earlier_steps = |causal: bool, last_day: u32| {
            let mut window = batch(SIZES, 1);
            window.calendar.last_mut().unwrap().weekday = last_day;
            let mut forecasts = Vec::new();
            let keep = |forecast: Array3<f32>| {
                forecasts.push(forecast.slice(s![.., ..3, ..]).to_owned());
                Ok(())
            };
            learner(device, &gman(causal), Setup::default()).forecast([window], keep).unwrap();
            forecasts
        };
        assert_eq!(earlier_steps(true, 0), earlier_steps(true, 5));
        assert_ne!(earlier_steps(false, 0), earlier_steps(false, 5));
    }
}

#[test]
fn attention_maps_are_distributions() {
    for network in both() {
        let maps = learner(&Device::cpu(), &network, Setup::default()).attention(&batch(SIZES, 1)).unwrap();
        assert_eq!(maps.len(), if network.couples_samples() { 5 } else { 2 });
        for map in maps {
            let total: f32 = map.weights.iter().filter(|&&(query, ..)| query == 1).map(|&(.., weight)| weight).sum();
            // ASTGCN's spatial attention lists only the pairs that are used.
            assert!(
                total > 0.0 && total < 1.0001 && (total > 0.9999 || map.layer.ends_with("SAt")),
                "{}: {total}",
                map.layer
            );
        }
    }
}

/// `LARGE_NODES` asks for a larger network.
#[test]
fn a_step_of_full_width_agrees_with_the_cpu() {
    let nodes = std::env::var("LARGE_NODES").map_or(70, |nodes| nodes.parse().unwrap());
    let inputs =
        Array3::from_shape_fn((30, nodes, 1), |(row, node, _)| (0.7 * row as f32 + (node * node % 97) as f32).sin());
    let network = crate::plans::astgcn(nodes);
    let [on_gpu, on_cpu] = [gpu(), Device::cpu()].map(|device| {
        let tables = (inputs.view(), inputs.slice(s![.., .., 0]));
        let mut learner =
            Learner::new(&device, network.clone(), &network.layout().initial(0), tables, Setup::default()).unwrap();
        let update = Update { batch: batch(network.dimensions(), 2), number: 1, rate: 0.0, decay: 0.0, seed: 0 };
        let mut losses = Vec::new();
        learner.train([update], |loss, _| losses.push(loss)).unwrap();
        [losses, flat(&learner.gradients().unwrap())]
    });
    let [of_loss, of_gradients] = [0, 1].map(|part| relative_error(&on_gpu[part], &on_cpu[part], 0.0));
    println!("the loss is off by {of_loss:.1e}, and the gradients by {of_gradients:.1e}");
    assert!(of_loss < 1e-4 && of_gradients < 1e-3);
}
