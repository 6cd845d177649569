//! The graph attention layer (Veličković et al., 2018), with the parameters of PyTorch Geometric's `GATConv`.

use crate::nn::{Init, Layout, Parameter, Pass};
use crate::ops::{Dense, GraphAttention};
use crate::tape::{Tape, Tensor};

/// The form of a [`GatLayer`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GatSettings {
    /// The features of each node.
    pub inputs: usize,
    /// The number of heads.
    pub heads: usize,
    /// The channels of each head.
    pub head_size: usize,
    /// Whether the heads' outputs are joined, or averaged.
    pub concatenates: bool,
    /// The share of the inputs, and of the attention weights, that training drops.
    pub dropout: f64,
}

/// One layer of graph attention, with no activation.
#[derive(Clone, Copy, Debug)]
pub struct GatLayer {
    settings: GatSettings,
    kernel: Parameter,
    /// What scores a node as a source, and as a target.
    scorers: [Parameter; 2],
    bias: Parameter,
}

impl GatLayer {
    /// Declares `lin.weight`, `att_src`, `att_dst` and `bias`, each after `prefix`.
    pub fn new(layout: &mut Layout, prefix: &str, settings: GatSettings) -> Self {
        let GatSettings { inputs, heads, head_size, concatenates, .. } = settings;
        let kernel = layout.reserve([inputs, heads * head_size]);
        layout.name(format!("{prefix}lin.weight"), kernel.transposed(), Init::glorot(inputs, heads * head_size));
        let scorers = ["src", "dst"]
            .map(|end| layout.add(format!("{prefix}att_{end}"), [1, heads, head_size], Init::glorot(heads, head_size)));
        let bias = layout.add(
            format!("{prefix}bias"),
            [if concatenates { heads * head_size } else { head_size }],
            Init::ZEROS,
        );
        Self { settings, kernel, scorers, bias }
    }

    /// Records the layer on `[nodes, inputs]`. Each layer of a model needs a `depth` of its own, for its dropout.
    #[track_caller]
    pub fn record(&self, tape: &mut Tape, pass: &Pass, graph: &GraphAttention, x: Tensor, depth: u8) -> Tensor {
        let GatSettings { heads, head_size, concatenates, dropout, .. } = self.settings;
        let matrix = |tape: &mut Tape, [rows, columns]: [usize; 2], cell: &dyn Fn(usize, usize) -> f32| {
            tape.constant(
                [rows, columns],
                &(0..rows * columns).map(|at| cell(at / columns, at % columns)).collect::<Vec<_>>(),
            )
        };
        let width = heads * head_size;
        let values = Dense::new(x, pass.get(self.kernel)).dropout(pass.dropout(dropout, 2 * depth)).record(tape);
        let own_channels = matrix(tape, [heads, width], &|head, channel| f32::from(channel / head_size == head));
        let scores = self.scorers.map(|scorer| {
            let by_head = tape.multiply(own_channels, pass.get(scorer).reshape([width]));
            Dense::new(values, tape.swap_axes(by_head, 0)).exact().record(tape)
        });
        let attended = graph.record(tape, values, scores, pass.dropout(dropout, 2 * depth + 1));
        if concatenates || heads == 1 {
            return tape.add(attended, pass.get(self.bias));
        }
        let mean = matrix(tape, [width, head_size], &|channel, column| {
            f32::from(channel % head_size == column) / heads as f32
        });
        Dense::new(attended, mean).bias(pass.get(self.bias)).record(tape)
    }
}
