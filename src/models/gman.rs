//! GMAN (Zheng et al., 2020), as its authors' TensorFlow code has it. Hidden tensors are `[batch, steps, nodes, width]`.

use serde::{Deserialize, Serialize};

use super::{Dimensions, Inputs, Network, Over, Probes, WEEKDAYS};
use crate::Result;
use crate::error::ensure;
use crate::nn::{Init, Layout, Linear, Mlp, Norm, Parameter, Pass};
use crate::ops::{Activation, Along, Dense, Order};
use crate::tape::{Tape, Tensor};

const STEPS: usize = 1;
const NODES: usize = 2;

/// The form of a GMAN. The default is the authors' for PEMS-BAY.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GmanSettings {
    /// The blocks in the encoder, and in the decoder.
    pub layers: usize,
    /// The number of heads.
    pub heads: usize,
    /// The channels of each head.
    pub head_size: usize,
    /// Whether temporal attention hides later steps.
    pub causal: bool,
    /// The share of the inputs of the last two layers that training drops.
    pub dropout: f64,
    /// The length of each node's vector.
    pub node_vector_size: usize,
    /// Whether the node vectors are trained. If not, the caller puts them into the weights as [`Gman::NODE_VECTORS`].
    pub learns_node_vectors: bool,
}

impl Default for GmanSettings {
    fn default() -> Self {
        Self {
            layers: 1,
            heads: 8,
            head_size: 8,
            causal: false,
            dropout: 0.0,
            node_vector_size: 64,
            learns_node_vectors: false,
        }
    }
}

impl GmanSettings {
    fn width(&self) -> usize {
        self.heads * self.head_size
    }
}

/// GMAN. The graph enters it only through the node vectors.
pub struct Gman {
    settings: GmanSettings,
    dimensions: Dimensions,
    layout: Layout,
    node_vectors: Parameter,
    fc_in: Mlp,
    se: Mlp,
    te: Mlp,
    encoder: Vec<Block>,
    transform: Transform,
    decoder: Vec<Block>,
    fc_out: Mlp,
}

impl Gman {
    /// The name of the `[nodes, node_vector_size]` vectors among the weights.
    pub const NODE_VECTORS: &str = "node_vectors";

    /// Declares the model.
    pub fn new(settings: &GmanSettings, dimensions: Dimensions) -> Result<Self> {
        let GmanSettings { layers, heads, head_size, dropout, node_vector_size, .. } = *settings;
        dimensions.check()?;
        ensure!(layers <= 64, "GMAN has at most 64 blocks a side, not {layers}");
        ensure!(
            (1..=256).contains(&heads) && (1..=256).contains(&head_size),
            "GMAN has 1 to 256 heads, of 1 to 256 channels"
        );
        ensure!((1..=4096).contains(&node_vector_size), "node vectors are 1 to 4096 long, not {node_vector_size}");
        ensure!((0.0..1.0).contains(&dropout), "dropout is at least 0 and below 1, not {dropout}");

        let (width, mut layout, shape) = (settings.width(), Layout::default(), [dimensions.nodes, node_vector_size]);
        let node_vectors =
            if settings.learns_node_vectors { layout.reserve(shape) } else { layout.reserve_fixed(shape) };
        layout.name(Self::NODE_VECTORS, node_vectors.whole(), Init::within(0.1));
        let side = |layout: &mut Layout, side: &str| {
            (0..layers).map(|index| Block::new(layout, format!("{side}.{index}"), width)).collect()
        };
        Ok(Self {
            settings: settings.clone(),
            dimensions,
            node_vectors,
            fc_in: Mlp::new(&mut layout, "fc_in", [dimensions.channels, width, width]),
            se: Mlp::new(&mut layout, "se", [node_vector_size, width, width]),
            te: Mlp::new(&mut layout, "te", [WEEKDAYS + dimensions.steps_per_day, width, width]),
            encoder: side(&mut layout, "enc"),
            transform: Transform::new(&mut layout, width),
            decoder: side(&mut layout, "dec"),
            fc_out: Mlp::new(&mut layout, "fc_out", [width, width, 1]),
            layout,
        })
    }

    /// The embeddings of the history and of the horizon.
    fn embed(&self, tape: &mut Tape, pass: &Pass, calendar: Tensor) -> [Embedding; 2] {
        let Dimensions { history, horizon, steps_per_day, .. } = self.dimensions;
        let batch = calendar.shape()[0] / (history + horizon);
        let codes = tape.one_hot(calendar, WEEKDAYS + steps_per_day);
        let nodes = self.se.on(tape, pass, pass.get(self.node_vectors)).exact().record(tape);
        let steps = self.te.on(tape, pass, codes).exact().record(tape);
        [(0, history), (history, horizon)].map(|(first, length)| {
            let steps =
                steps.narrow(batch * first..batch * (first + length)).reshape([batch, length, self.settings.width()]);
            Embedding { nodes, steps, first }
        })
    }
}

impl Network for Gman {
    fn dimensions(&self) -> Dimensions {
        self.dimensions
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn order(&self) -> Order {
        Order::StepsFirst
    }

    fn reads_calendar(&self) -> bool {
        true
    }

    fn couples_samples(&self) -> bool {
        true
    }

    fn forward(&self, tape: &mut Tape, pass: &Pass, inputs: &Inputs, probes: &mut Probes) -> Tensor {
        let [past, future] = self.embed(tape, pass, inputs.calendar.expect("GMAN reads the calendar"));
        let mut h = self.fc_in.on(tape, pass, inputs.readings[0]).record(tape);
        for block in &self.encoder {
            h = tape.block(|tape| block.forward(tape, pass, &self.settings, h, past, probes));
        }
        h = tape.block(|tape| self.transform.forward(tape, pass, &self.settings, h, [future, past], probes));
        for block in &self.decoder {
            h = tape.block(|tape| block.forward(tape, pass, &self.settings, h, future, probes));
        }

        let dropout = |salt| pass.dropout(self.settings.dropout, salt);
        let hidden = self.fc_out.norm.record(tape, pass, self.fc_out.first.on(pass, h).dropout(dropout(0)));
        let output = self.fc_out.second.on(pass, hidden).dropout(dropout(1)).exact().record(tape);
        output.reshape(&output.shape()[..3])
    }
}

/// `e[b, t, n] = nodes[n] + steps[b, t]`, which is never formed.
#[derive(Clone, Copy)]
struct Embedding {
    nodes: Tensor,
    steps: Tensor,
    /// The step of the window at which it starts.
    first: usize,
}

impl Embedding {
    /// Adds `e @ kernel + bias` to a layer.
    fn project(self, tape: &mut Tape, onto: Dense, kernel: Tensor, bias: Tensor) -> Dense {
        let nodes = Dense::new(self.nodes, kernel).exact().record(tape);
        onto.tables(nodes, Dense::new(self.steps, kernel).bias(bias).exact().record(tape))
    }
}

/// Spatial and temporal attention on `[h ; e]`, and their gated fusion.
struct Block {
    name: String,
    /// The queries, keys and values of both attentions, side by side.
    projections: Linear,
    norm: Norm,
    spatial: Mlp,
    temporal: Mlp,
    gate: Linear,
    out: Mlp,
}

impl Block {
    fn new(layout: &mut Layout, name: String, width: usize) -> Self {
        let projections: Vec<_> = ["spatial", "temporal"]
            .iter()
            .flat_map(|over| ["q", "k", "v"].map(|part| format!("{name}.{over}.{part}")))
            .collect();
        let kernel = layout.reserve([2 * width, width]);
        for (half, side) in ["s", "t"].into_iter().enumerate() {
            let view = kernel.view(half * width * width, [(width, width), (width, 1)]);
            layout.name(format!("{name}.gate.{side}.kernel"), view, Init::glorot(width, width));
        }
        Self {
            projections: Linear::new(layout, &projections, 2 * width, width),
            norm: Norm::new(layout, &projections, width),
            spatial: Mlp::new(layout, &format!("{name}.spatial.out"), [width; 3]),
            temporal: Mlp::new(layout, &format!("{name}.temporal.out"), [width; 3]),
            gate: Linear { kernel, bias: layout.add(format!("{name}.gate.t.bias"), [width], Init::ZEROS) },
            out: Mlp::new(layout, &format!("{name}.gate.out"), [width; 3]),
            name,
        }
    }

    fn forward(
        &self,
        tape: &mut Tape,
        pass: &Pass,
        settings: &GmanSettings,
        h: Tensor,
        e: Embedding,
        probes: &mut Probes,
    ) -> Tensor {
        let (width, kernel) = (settings.width(), pass.get(self.projections.kernel));
        let of_h = Dense::new(h, kernel.narrow(0..width));
        let of_both = e.project(tape, of_h, kernel.narrow(width..2 * width), pass.get(self.projections.bias));
        let projections = self.norm.record(tape, pass, of_both);
        let axes = [Along::axis(NODES), Along { axis: STEPS, causal: settings.causal }];
        let [over_nodes, over_steps] = tape.self_attention(projections, settings.heads, axes);
        for (index, (name, over)) in
            [("spatial", Over::Sensors), ("temporal", Over::Steps { first: [e.first; 2], stride: 1 })]
                .into_iter()
                .enumerate()
        {
            let sides = [0, 1].map(|part| (projections, (3 * index + part) * width));
            probes.recomputed(format!("{}.{name}", self.name), over, sides, [width, settings.heads], axes[index]);
        }

        let spatial = self.spatial.on(tape, pass, over_nodes).record(tape);
        let temporal = self.temporal.on(tape, pass, over_steps).record(tape);
        let fused = tape.gate(spatial, temporal, pass.get(self.gate.kernel), pass.get(self.gate.bias));
        self.out.on(tape, pass, fused).residual(h).record(tape)
    }
}

/// Attention from the horizon's steps to the history's.
struct Transform {
    /// Queries, keys and values.
    projections: [(Linear, Norm); 3],
    out: Mlp,
}

impl Transform {
    fn new(layout: &mut Layout, width: usize) -> Self {
        let projections = ["transform.q", "transform.k", "transform.v"]
            .map(|name| (Linear::new(layout, &[name], width, width), Norm::new(layout, &[name], width)));
        Self { projections, out: Mlp::new(layout, "transform.out", [width; 3]) }
    }

    fn forward(
        &self,
        tape: &mut Tape,
        pass: &Pass,
        settings: &GmanSettings,
        h: Tensor,
        embeddings: [Embedding; 2],
        probes: &mut Probes,
    ) -> Tensor {
        let parts: [Activation; 3] = std::array::from_fn(|part| {
            let (linear, norm) = &self.projections[part];
            let dense = match embeddings.get(part) {
                Some(e) => e.project(tape, Dense::default(), pass.get(linear.kernel), pass.get(linear.bias)),
                None => linear.on(pass, h),
            };
            norm.record(tape, pass, dense)
        });
        let over = Over::Steps { first: embeddings.map(|e| e.first), stride: 1 };
        probes.recomputed(
            "transform".into(),
            over,
            [(parts[0], 0), (parts[1], 0)],
            [settings.width(), settings.heads],
            Along::axis(STEPS),
        );
        let attended = tape.attention(parts, settings.heads, Along::axis(STEPS));
        self.out.on(tape, pass, attended).record(tape)
    }
}
