//! Multi-head attention, with the parameters of `torch.nn.MultiheadAttention`.

use super::{Init, Layout, Linear, Parameter, Pass};
use crate::ops::{Along, Dense};
use crate::tape::{Tape, Tensor};

/// Multi-head attention on `[batch, length, width]`. Its scores are never stored, so memory is linear in the length.
#[derive(Clone, Copy, Debug)]
pub struct MultiHeadAttention {
    /// The maps of the queries, keys and values: `[3, width, width]` and `[3, width]`.
    kernels: Parameter,
    biases: Parameter,
    out: Linear,
    heads: usize,
}

impl MultiHeadAttention {
    /// Declares `in_proj_weight`, `in_proj_bias`, `out_proj.weight` and `out_proj.bias`, each after `prefix`.
    pub fn new(layout: &mut Layout, prefix: &str, width: usize, heads: usize) -> Self {
        let (kernels, biases, kernel) =
            (layout.reserve([3, width, width]), layout.reserve([3, width]), layout.reserve([width, width]));
        let stacked = kernels.view(0, [(3, width * width), (width, 1), (width, width)]).reshape(&[3 * width, width]);
        layout.name(format!("{prefix}in_proj_weight"), stacked, Init::glorot(width, 3 * width));
        layout.name(format!("{prefix}in_proj_bias"), biases.whole().reshape(&[3 * width]), Init::ZEROS);
        layout.name(
            format!("{prefix}out_proj.weight"),
            kernel.transposed(),
            Init::within((width as f64).sqrt().recip()),
        );
        Self {
            kernels,
            biases,
            out: Linear { kernel, bias: layout.add(format!("{prefix}out_proj.bias"), [width], Init::ZEROS) },
            heads,
        }
    }

    /// Records the layer on queries, keys and values, which for self-attention are one tensor three times.
    #[track_caller]
    pub fn record(&self, tape: &mut Tape, pass: &Pass, inputs: [Tensor; 3], causal: bool) -> Tensor {
        let (kernels, biases) = (pass.get(self.kernels), pass.get(self.biases));
        let parts =
            [0, 1, 2].map(|part| Dense::new(inputs[part], kernels.at(part)).bias(biases.at(part)).record(tape).into());
        let attended = tape.attention(parts, self.heads, Along { axis: 1, causal });
        self.out.on(pass, attended).record(tape)
    }
}
