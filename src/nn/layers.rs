//! Dense layers with their parameters. A layer that stands for several side by side takes a name for each.

use super::{Init, Layout, Parameter, Pass};
use crate::ops::{Activation, BatchNorm, Dense};
use crate::tape::{Tape, Tensor};

/// `x @ kernel + bias`.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    /// `[inputs, outputs]`.
    pub kernel: Parameter,
    /// `[outputs]`.
    pub bias: Parameter,
}

impl Linear {
    /// Declares `<name>.kernel`, which starts as Glorot's, and `<name>.bias`, which starts as zeros.
    pub fn new(layout: &mut Layout, names: &[impl AsRef<str>], inputs: usize, outputs: usize) -> Self {
        let (kernel, bias) = (layout.reserve([inputs, names.len() * outputs]), layout.reserve([names.len() * outputs]));
        for (index, name) in names.iter().map(AsRef::as_ref).enumerate() {
            layout.name(
                format!("{name}.kernel"),
                kernel.columns(index * outputs, outputs),
                Init::glorot(inputs, outputs),
            );
            layout.name(format!("{name}.bias"), bias.columns(index * outputs, outputs), Init::ZEROS);
        }
        Self { kernel, bias }
    }

    /// Declares `<name>.weight`, of `(outputs, inputs)`, and `<name>.bias`, which start as PyTorch's do.
    pub fn pytorch(layout: &mut Layout, name: &str, inputs: usize, outputs: usize) -> Self {
        let (kernel, init) = (layout.reserve([inputs, outputs]), Init::within((inputs as f64).sqrt().recip()));
        layout.name(format!("{name}.weight"), kernel.transposed(), init);
        Self { kernel, bias: layout.add(format!("{name}.bias"), [outputs], init) }
    }

    /// Records the layer on several inputs side by side, which are never joined in memory.
    pub fn on_joined(&self, tape: &mut Tape, pass: &Pass, inputs: &[Tensor]) -> Tensor {
        Dense::joined(tape, inputs, pass.get(self.kernel), pass.get(self.bias))
    }

    /// The layer on an input, to be recorded.
    pub fn on(&self, pass: &Pass, x: impl Into<Activation>) -> Dense {
        Dense::new(x, pass.get(self.kernel)).bias(pass.get(self.bias))
    }
}

/// Batch norm, followed by a ReLU.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    gamma: Parameter,
    beta: Parameter,
    moving: Parameter,
}

impl Norm {
    /// Declares `<name>.gamma`, `.beta`, `.moving_mean` and `.moving_var`. All but the first start as zeros.
    pub fn new(layout: &mut Layout, names: &[impl AsRef<str>], width: usize) -> Self {
        let all = names.len() * width;
        let (gamma, beta, moving) = (layout.reserve([all]), layout.reserve([all]), layout.reserve_fixed([2, all]));
        for (first, name) in (0..all).step_by(width).zip(names.iter().map(AsRef::as_ref)) {
            layout.name(format!("{name}.gamma"), gamma.columns(first, width), Init::Constant(1.0));
            layout.name(format!("{name}.beta"), beta.columns(first, width), Init::ZEROS);
            layout.name(format!("{name}.moving_mean"), moving.view(first, [(width, 1)]), Init::ZEROS);
            layout.name(format!("{name}.moving_var"), moving.view(all + first, [(width, 1)]), Init::ZEROS);
        }
        Self { gamma, beta, moving }
    }

    /// Records a dense layer with this after it.
    pub fn record(&self, tape: &mut Tape, pass: &Pass, dense: Dense) -> Activation {
        let [gamma, beta, moving] = [self.gamma, self.beta, self.moving].map(|parameter| pass.get(parameter));
        dense.record_normalised(
            tape,
            BatchNorm { gamma, beta, moving, decay: pass.training.map(|training| training.decay) },
        )
    }
}

/// Two linear layers, `<name>.0` and `<name>.1`, with batch norm and a ReLU between them.
#[derive(Clone, Copy, Debug)]
pub struct Mlp {
    /// The first layer.
    pub first: Linear,
    /// What follows it.
    pub norm: Norm,
    /// The second layer.
    pub second: Linear,
}

impl Mlp {
    /// Declares the layers, for `widths` of input, hidden layer and output.
    pub fn new(layout: &mut Layout, name: &str, [inputs, hidden, outputs]: [usize; 3]) -> Self {
        let (first, second) = ([format!("{name}.0")], [format!("{name}.1")]);
        Self {
            first: Linear::new(layout, &first, inputs, hidden),
            norm: Norm::new(layout, &first, hidden),
            second: Linear::new(layout, &second, hidden, outputs),
        }
    }

    /// Records the first layer, and returns the second, to be recorded.
    pub fn on(&self, tape: &mut Tape, pass: &Pass, x: impl Into<Activation>) -> Dense {
        self.second.on(pass, self.norm.record(tape, pass, self.first.on(pass, x)))
    }
}
