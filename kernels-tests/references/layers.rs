//! Multi-head attention, graph attention, the LSTM cell and the pedestrian model.

use greenwave::device::Device;
use greenwave::models::srnn::{Capacity, Crowd, Motion, PedestrianSettings, Pedestrians, Scene};
use greenwave::models::{GatLayer, GatSettings};
use greenwave::nn::{Layout, Lstm, MultiHeadAttention, Pass};
use greenwave::ops::{GraphAttention, LstmState};
use greenwave::tape::{Tape, Tensor};
use ndarray::{Ix2, Ix3};

use super::Golden;
use super::training::{self, Recorded};

/// Checks a layer whose inputs are tracked under `names`.
fn check(
    file: &Golden,
    device: &Device,
    layout: &Layout,
    names: &[&str],
    layer: impl Fn(&mut Tape, &Pass, &[Tensor]) -> Tensor,
) {
    training::check(file, device, layout, &file.weights(), |tape, pass| {
        let inputs: Vec<Tensor> = names.iter().map(|name| file.tracked(tape, name)).collect();
        let output = layer(tape, pass, &inputs);
        file.scored(tape, output, names.iter().map(|&name| name.to_owned()).zip(inputs).collect())
    });
}

pub fn check_attention(file: &Golden, device: &Device) {
    let mut layout = Layout::default();
    let layer = MultiHeadAttention::new(&mut layout, "", file.size("embed_dim"), file.size("heads"));
    let names: &[&str] = if file.has("input.x") { &["x"] } else { &["query", "key", "value"] };
    check(file, device, &layout, names, |tape, pass, inputs| {
        layer.record(tape, pass, [0, 1, 2].map(|part| inputs[part % inputs.len()]), file.config["causal"] == true)
    });
}

pub fn check_gat(file: &Golden, device: &Device) {
    let (inputs, heads, head_size) = (file.size("in_channels"), file.size("heads"), file.size("out_channels"));
    let mut layout = Layout::default();
    let layer = GatLayer::new(
        &mut layout,
        "",
        GatSettings { inputs, heads, head_size, concatenates: file.config["concat"] == true, dropout: 0.0 },
    );
    let edges = file.input::<Ix2>("input.edge_index");
    let graph = GraphAttention::new(
        file.size("num_nodes"),
        edges.columns().into_iter().map(|edge| (edge[0] as u32, edge[1] as u32)),
    );
    check(file, device, &layout, &["x"], |tape, pass, inputs| layer.record(tape, pass, &graph, inputs[0], 0));
}

pub fn check_lstm(file: &Golden, device: &Device) {
    let mut layout = Layout::default();
    let lstm = Lstm::new(&mut layout, "", file.size("input_size"), file.size("hidden_size"));
    check(file, device, &layout, &["x", "h0", "c0"], |tape, pass, inputs| {
        lstm.record(tape, pass, &inputs[..1], Some(LstmState { hidden: inputs[1], cell: inputs[2] }), None).0
    });
}

pub fn check_pedestrians(file: &Golden, device: &Device) {
    let settings = PedestrianSettings {
        node_state: file.size("human_node_rnn_size"),
        edge_state: file.size("human_human_edge_rnn_size"),
        node_embedding: file.size("human_node_embedding_size"),
        edge_embedding: file.size("human_human_edge_embedding_size"),
        attention: file.size("attention_size"),
    };
    let mut layout = Layout::default();
    let model = Pedestrians::new(&mut layout, settings);
    let (positions, present) = (file.input::<Ix3>("input.pos"), file.input::<Ix2>("input.present"));
    let position =
        |(frame, person)| (present[(frame, person)] > 0.0).then(|| [0, 1].map(|axis| positions[(frame, person, axis)]));
    let scene = Scene::from_shape_fn(present.dim(), position);
    // Room for more pairs than there are shows that padding changes nothing.
    let needed = Capacity::of([&scene]);
    let crowd = Crowd::new(
        &[&scene],
        Capacity { pairs: needed.pairs + 3, ..needed },
        Motion::Positions,
        file.size("pred_length"),
    )
    .unwrap();
    training::check(file, device, &layout, &file.weights(), |tape, pass| {
        let tensors = crowd.constants(tape);
        let output = model.record(tape, pass, &tensors);
        Recorded {
            output,
            terms: tape.gaussian_loss(output, tensors.targets),
            weights: crowd.weights().into(),
            inputs: Vec::new(),
        }
    });
}
