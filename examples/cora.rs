//! Trains GAT on Cora's standard split, for five seeds: `cargo run --release --example cora -- FOLDER`.
//!
//! The folder holds the Planetoid files `ind.cora.*`, which are in `data/` of <https://github.com/PetarV-/GAT>.
//! Without one, it trains once on a small generated graph.

use std::time::Instant;

use greenwave::data::Parts;
use greenwave::device::{Device, Selector, Session};
use greenwave::files::{Citations, read_planetoid};
use greenwave::kernel::{Choices, Precision};
use greenwave::models::{GatLayer, GatSettings};
use greenwave::nn::{Layout, Parameters, Pass, Restraints, Training};
use greenwave::ops::{Adam, Dropout, Function, GraphAttention};
use greenwave::tape::Tape;
use ndarray::{Array2, Axis};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// Training stops when neither the validation loss nor its accuracy has improved for so many epochs.
const PATIENCE: u64 = 100;

/// Returns the test accuracy at the last epoch that was best on both validation measures, and the time of an update.
fn train(device: &Device, data: &Citations, seed: u64) -> greenwave::Result<(f64, f64)> {
    let ((nodes, inputs), classes) = (data.features.dim(), data.labels.iter().max().map_or(1, |last| last + 1));
    let (mut layout, graph) = (Layout::default(), GraphAttention::new(nodes, data.edges.iter().copied()));
    let settings = GatSettings { inputs, heads: 8, head_size: 8, concatenates: true, dropout: 0.6 };
    let hidden = GatLayer::new(&mut layout, "hidden.", settings);
    let output =
        GatLayer::new(&mut layout, "output.", GatSettings { inputs: 64, heads: 1, head_size: classes, ..settings });
    let (parameters, mut session) = (Parameters::new(layout), Session::new(device));
    parameters.write(&mut session, &parameters.layout().initial(seed))?;

    let features = greenwave::tape::Variable::new([nodes, inputs]);
    let totals = data.features.sum_axis(Axis(1)).mapv(|total| total.max(1.0)).insert_axis(Axis(1));
    session.write(&features, &(&data.features / &totals).into_raw_vec_and_offset().0)?;
    let forward = |tape: &mut Tape, pass: &Pass| {
        let (x, labels) = (
            tape.variable(&features),
            tape.constant([nodes], &Vec::from_iter(data.labels.iter().map(|&label| label as f32))),
        );
        let x = hidden.record(tape, pass, &graph, x, 0);
        let x = tape.apply(Function::Elu, x);
        let logits = output.record(tape, pass, &graph, x, 1);
        [logits, tape.cross_entropy(logits, labels)]
    };

    let mut tape = Tape::new(Precision::F32);
    let (adam, training) = (tape.input([2]), Training { seed: tape.input([2]), decay: tape.constant([1], &[0.0]) });
    let pass = parameters.pass(&mut tape, Some(training));
    let [_, losses] = forward(&mut tape, &pass);
    let share = |node| f32::from(data.parts.train.contains(&node)) / data.parts.train.len() as f32;
    let shares = tape.constant([nodes], &Vec::from_iter((0..nodes).map(share)));
    tape.backward_from(losses, shares);
    parameters.update_restrained(&mut tape, adam, Restraints { weight_decay: 5e-4, gradient_norm: None });
    let update = session.compile(tape, &Choices::default())?;

    let mut tape = Tape::new(Precision::F32);
    let pass = parameters.pass(&mut tape, None);
    forward(&mut tape, &pass).into_iter().for_each(|tensor| tape.output(tensor));
    let evaluation = session.compile(tape, &Choices::default())?;

    let (mut lowest_loss, mut highest_accuracy, mut improved, mut test_accuracy, mut times) =
        (f64::MAX, 0.0, 0, 0.0, Vec::new());
    for epoch in 1..=1000 {
        let start = Instant::now();
        session.run::<f32>(update, &[Adam::Tensorflow.settings(5e-3, epoch), Dropout::seed(seed << 24 | epoch)])?;
        times.push(start.elapsed());
        let results = session.run::<f64>(evaluation, &[[0.0; 0]; 0])?;
        let mean = |part: &[usize], of: &dyn Fn(usize) -> f64| {
            part.iter().map(|&node| of(node)).sum::<f64>() / part.len() as f64
        };
        let is_right = |node: usize| {
            let logits = &results[0][node * classes..][..classes];
            f64::from(logits.iter().all(|&logit| logit <= logits[data.labels[node]]))
        };
        let (loss, accuracy) =
            (mean(&data.parts.validation, &|node| results[1][node]), mean(&data.parts.validation, &is_right));
        if loss <= lowest_loss && accuracy >= highest_accuracy {
            test_accuracy = mean(&data.parts.test, &is_right);
        }
        if loss <= lowest_loss || accuracy >= highest_accuracy {
            (lowest_loss, highest_accuracy, improved) = (loss.min(lowest_loss), accuracy.max(highest_accuracy), epoch);
        } else if epoch >= improved + PATIENCE {
            break;
        }
    }
    times.sort();
    Ok((test_accuracy, times[times.len() / 2].as_secs_f64() * 1e3))
}

/// Three classes, each with its favourite words, whose members mostly cite each other.
fn generated() -> Citations {
    let (nodes, mut random) = (150, Pcg64::seed_from_u64(0));
    let features = Array2::from_shape_fn((nodes, 30), |(node, word)| {
        f32::from(random.random_bool(if word % 3 == node % 3 { 0.3 } else { 0.1 }))
    });
    let cite = |node: u32| {
        (node, (node + if random.random_bool(0.85) { 3 * random.random_range(1..40) } else { 1 }) % nodes as u32)
    };
    let edges =
        (0..nodes as u32).cycle().take(2 * nodes).map(cite).flat_map(|(from, to)| [(from, to), (to, from)]).collect();
    let parts = Parts { train: 0..30, validation: 30..70, test: 70..nodes }.map(|part| part.clone().collect());
    Citations { features, labels: (0..nodes).map(|node| node % 3).collect(), edges, parts }
}

fn main() -> greenwave::Result<()> {
    let (data, seeds) = match std::env::args_os().nth(1) {
        Some(folder) => (read_planetoid(folder.as_ref(), "cora")?, 5),
        None => (generated(), 1),
    };
    let (device, mut sum) = (Device::open(Selector::Auto)?, 0.0);
    for seed in 0..seeds {
        let (accuracy, ms) = train(&device, &data, seed)?;
        println!("Seed {seed}: {:.1}% of the test nodes right; {ms:.1} ms an update on {device}", 100.0 * accuracy);
        sum += accuracy;
    }
    println!("Mean: {:.1}%", 100.0 * sum / seeds as f64);
    Ok(())
}
