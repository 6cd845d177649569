//! One block of ASTGCN or MSTGCN, and how the authors' tensors map onto those that its kernels read.

use super::{AstgcnInit, AstgcnSettings};
use crate::kernel::padded;
use crate::models::{Over, Probes};
use crate::nn::{Init, Layout, Parameter, Pass};
use crate::ops::{AstgcnAttention, Chebyshev, LayerNorm, Pattern, ScoreWeights, TimeConv};
use crate::tape::{Tape, Tensor};

pub(super) struct Block {
    name: String,
    attention: Option<Attention>,
    theta: Parameter,
    weight: Parameter,
    biases: Parameter,
    gain: Parameter,
    offset: Parameter,
    stride: usize,
}

impl Block {
    /// Declares a block for an input of `[nodes, steps, channels]`.
    pub fn new(
        layout: &mut Layout,
        name: String,
        input @ [_, _, channels]: [usize; 3],
        stride: usize,
        settings: &AstgcnSettings,
    ) -> Self {
        let AstgcnSettings { terms, graph_filters, time_filters: filters, init, .. } = *settings;
        let attention = settings.attention.then(|| Attention::new(layout, &name, input, init));

        let (theta, convolution) = (
            layout.reserve([terms * channels, graph_filters]),
            if settings.attention { "cheb_conv_SAt" } else { "cheb_conv" },
        );
        for k in 0..terms {
            let view = theta.view(k * channels * graph_filters, [(channels, graph_filters), (graph_filters, 1)]);
            layout.name(format!("{name}.{convolution}.Theta.{k}"), view, Init::glorot(graph_filters, channels));
        }

        let (weight, biases) = (layout.reserve([3 * graph_filters + channels, filters]), layout.reserve([2, filters]));
        let taps = weight.view(0, [(filters, 1), (graph_filters, filters), (1, 0), (3, graph_filters * filters)]);
        let shortcut = weight.view(3 * graph_filters * filters, [(filters, 1), (channels, filters), (1, 0), (1, 0)]);
        let layers =
            [("time_conv", taps, 3 * graph_filters, 3 * filters), ("residual_conv", shortcut, channels, filters)];
        for (row, (layer, view, fan_in, fan_out)) in layers.into_iter().enumerate() {
            layout.name(format!("{name}.{layer}.weight"), view, Init::glorot(fan_in, fan_out));
            layout.name(
                format!("{name}.{layer}.bias"),
                biases.view(row * filters, [(filters, 1)]),
                settings.bias(fan_in),
            );
        }
        let is_random = init == AstgcnInit::Pytorch && settings.attention;
        let [gain, offset] = [("weight", 1.0), ("bias", 0.0)].map(|(part, start)| {
            layout.add(
                format!("{name}.ln.{part}"),
                [filters],
                if is_random { Init::Uniform(0.0, 1.0) } else { Init::Constant(start) },
            )
        });
        Self { name, attention, theta, weight, biases, gain, offset, stride }
    }

    /// `steps` says which steps of the window the input's stand for.
    pub fn forward(
        &self,
        tape: &mut Tape,
        pass: &Pass,
        graph: &Chebyshev,
        x: Tensor,
        steps: Over,
        probes: &mut Probes,
    ) -> Tensor {
        let attention = self.attention.as_ref().map(|attention| {
            let (spatial, temporal) = attention.on(pass).record(tape, x, graph.pattern());
            probes.stored(format!("{}.TAt", self.name), steps, temporal, &Pattern::full(x.shape()[2]));
            probes.stored(format!("{}.SAt", self.name), Over::Sensors, spatial, graph.pattern());
            spatial
        });
        let signal = graph.convolve(tape, x, attention, pass.get(self.theta));
        let norm = LayerNorm { gain: pass.get(self.gain), offset: pass.get(self.offset) };
        TimeConv { weight: pass.get(self.weight), biases: pass.get(self.biases), norm, stride: self.stride }
            .record(tape, signal, x)
    }
}

struct Attention {
    readout: Parameter,
    u1: Parameter,
    u2: Parameter,
    w1: Parameter,
    /// The bias and the mix, over steps and over nodes.
    scores: [[Parameter; 2]; 2],
}

impl Attention {
    fn new(layout: &mut Layout, block: &str, [nodes, steps, channels]: [usize; 3], init: AstgcnInit) -> Self {
        let vector = if init == AstgcnInit::Mxnet { Init::within(0.07) } else { Init::Uniform(0.0, 1.0) };
        let (width, u2) = (padded(steps + 2), layout.reserve([nodes, channels]));
        let readout = layout.reserve([channels, width]);
        layout.name(format!("{block}.SAt.W2"), readout.columns(0, steps), Init::glorot(steps, channels));
        layout.name(format!("{block}.SAt.W3"), readout.view(steps, [(channels, width)]), vector);
        layout.name(format!("{block}.TAt.U3"), readout.view(steps + 1, [(channels, width)]), vector);
        layout.name(
            format!("{block}.TAt.U2"),
            u2.view(0, [(channels, 1), (nodes, channels)]),
            Init::glorot(nodes, channels),
        );
        let (u1, w1) = (
            layout.add(format!("{block}.TAt.U1"), [nodes], vector),
            layout.add(format!("{block}.SAt.W1"), [steps], vector),
        );
        let scores = [("TAt.be", "TAt.Ve", steps), ("SAt.bs", "SAt.Vs", nodes)].map(|(bias_name, mix_name, side)| {
            let (bias, mix) = (layout.reserve([side, padded(side)]), layout.reserve([side, padded(side)]));
            layout.name(
                format!("{block}.{bias_name}"),
                bias.view(0, [(1, 0), (side, padded(side)), (side, 1)]),
                Init::glorot(side * side, side),
            );
            layout.name(format!("{block}.{mix_name}"), mix.columns(0, side), Init::glorot(side, side));
            [bias, mix]
        });
        Self { readout, u1, u2, w1, scores }
    }

    fn on(&self, pass: &Pass) -> AstgcnAttention {
        let [readout, u1, u2, w1] = [self.readout, self.u1, self.u2, self.w1].map(|parameter| pass.get(parameter));
        let [temporal, spatial] =
            self.scores.map(|[bias, mix]| ScoreWeights { bias: pass.get(bias), mix: pass.get(mix) });
        AstgcnAttention { readout, u1, u2, w1, temporal, spatial }
    }
}
