//! The pedestrian model of Social Attention, under the released code's parameter names.

use super::CrowdTensors;
use crate::nn::{Layout, Linear, Lstm, Pass};
use crate::ops::{Function, Neighbours};
use crate::tape::{Tape, Tensor};

/// The sizes of [`Pedestrians`]. The default is the authors'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PedestrianSettings {
    /// The state of a person's LSTM.
    pub node_state: usize,
    /// The state of an edge's LSTM.
    pub edge_state: usize,
    /// The embeddings that a person's LSTM reads.
    pub node_embedding: usize,
    /// The embedding that an edge's LSTM reads.
    pub edge_embedding: usize,
    /// The queries and keys of the attention.
    pub attention: usize,
}

impl Default for PedestrianSettings {
    fn default() -> Self {
        Self { node_state: 128, edge_state: 256, node_embedding: 64, edge_embedding: 64, attention: 64 }
    }
}

/// Each person attends to the edges to the others present, and forecasts a Gaussian for the next frame.
pub struct Pedestrians {
    temporal: EdgeRnn,
    spatial: EdgeRnn,
    query: Linear,
    key: Linear,
    own: Linear,
    context: Linear,
    cell: Lstm,
    output: Linear,
}

struct EdgeRnn(Linear, Lstm);

impl EdgeRnn {
    fn new(layout: &mut Layout, name: &str, settings: PedestrianSettings) -> Self {
        let encoder = Linear::pytorch(layout, &format!("{name}.encoder_linear"), 2, settings.edge_embedding);
        Self(encoder, Lstm::new(layout, &format!("{name}.cell."), settings.edge_embedding, settings.edge_state))
    }

    fn record(&self, tape: &mut Tape, pass: &Pass, x: Tensor, active: Tensor) -> Tensor {
        let embedded = rectified(&self.0, tape, pass, &[x]);
        self.1.record(tape, pass, &[embedded], None, Some(active)).0
    }
}

fn rectified(layer: &Linear, tape: &mut Tape, pass: &Pass, inputs: &[Tensor]) -> Tensor {
    let sum = layer.on_joined(tape, pass, inputs);
    tape.apply(Function::Relu, sum)
}

impl Pedestrians {
    /// Declares the model.
    pub fn new(layout: &mut Layout, settings: PedestrianSettings) -> Self {
        let PedestrianSettings { node_state, edge_state, node_embedding, attention, .. } = settings;
        // The released checkpoints hold this layer, which nothing uses.
        Linear::pytorch(layout, "humanNodeRNN.edge_embed", edge_state, node_embedding);
        Self {
            temporal: EdgeRnn::new(layout, "humanhumanEdgeRNN_temporal", settings),
            spatial: EdgeRnn::new(layout, "humanhumanEdgeRNN_spatial", settings),
            query: Linear::pytorch(layout, "attn.temporal_edge_layer", edge_state, attention),
            key: Linear::pytorch(layout, "attn.spatial_edge_layer", edge_state, attention),
            own: Linear::pytorch(layout, "humanNodeRNN.encoder_linear", 2, node_embedding),
            context: Linear::pytorch(layout, "humanNodeRNN.edge_attention_embed", 2 * edge_state, node_embedding),
            cell: Lstm::new(layout, "humanNodeRNN.cell.", 2 * node_embedding, node_state),
            output: Linear::pytorch(layout, "humanNodeRNN.output_linear", node_state, 5),
        }
    }

    /// Records each frame's Gaussians, as `[frames, people, 5]` for [`Tape::gaussian_loss`]. Those of the absent are zero.
    pub fn record(&self, tape: &mut Tape, pass: &Pass, crowd: &CrowdTensors) -> Tensor {
        // A person is present for one unbroken run, so a temporal edge that has not moved yet still has its zero state.
        let temporal = self.temporal.record(tape, pass, crowd.steps_back, crowd.moving);
        let spatial = self.spatial.record(tape, pass, crowd.gaps, crowd.neighbours.scales);
        let (queries, keys) = (self.query.on(pass, temporal).record(tape), self.key.on(pass, spatial).record(tape));
        let temperature = tape.constant([1], &[(queries.shape().width() as f32).sqrt().recip()]);
        let neighbours = Neighbours { scales: tape.multiply(crowd.neighbours.scales, temperature), ..crowd.neighbours };
        let attended = tape.neighbour_attention([queries, keys, spatial], neighbours);

        let inputs = [
            rectified(&self.own, tape, pass, &[crowd.own]),
            rectified(&self.context, tape, pass, &[temporal, attended]),
        ];
        let hidden = self.cell.record(tape, pass, &inputs, None, Some(crowd.present)).0;
        let gaussians = self.output.on(pass, hidden).exact().record(tape);
        let by_number = tape.swap_axes(gaussians.reshape([gaussians.shape().rows(), 5]), 0);
        let masked = tape.multiply(by_number, crowd.present.reshape([gaussians.shape().rows()]));
        tape.swap_axes(masked, 0).reshape(gaussians.shape())
    }
}
