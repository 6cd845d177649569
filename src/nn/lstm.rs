//! An LSTM, with the parameters of `torch.nn.LSTMCell`.

use super::{Init, Layout, Linear, Parameter, Pass};
use crate::ops::{Dense, LstmState};
use crate::tape::{Tape, Tensor};

/// An LSTM over `[steps, rows, inputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Lstm {
    of_input: Linear,
    recurrent: Parameter,
    second_bias: Parameter,
}

impl Lstm {
    /// Declares `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`, each after `prefix`.
    pub fn new(layout: &mut Layout, prefix: &str, inputs: usize, size: usize) -> Self {
        let init = Init::within((size as f64).sqrt().recip());
        let [kernel, recurrent] = [("ih", inputs), ("hh", size)].map(|(name, rows)| {
            let kernel = layout.reserve([rows, 4 * size]);
            layout.name(format!("{prefix}weight_{name}"), kernel.transposed(), init);
            kernel
        });
        let [bias, second_bias] = ["ih", "hh"].map(|name| layout.add(format!("{prefix}bias_{name}"), [4 * size], init));
        Self { of_input: Linear { kernel, bias }, recurrent, second_bias }
    }

    /// Records the hidden state after every step, as `[steps, rows, size]`, and also returns the last state.
    ///
    /// The `inputs` count as one tensor, side by side. Without a `state`, it starts from zeros. Where `active`, of
    /// `[steps, rows]`, is zero, a row keeps its state.
    #[track_caller]
    pub fn record(
        &self,
        tape: &mut Tape,
        pass: &Pass,
        inputs: &[Tensor],
        mut state: Option<LstmState>,
        active: Option<Tensor>,
    ) -> (Tensor, LstmState) {
        // The inputs' part of the gates waits for no step, so it is one large product.
        let bias = tape.add(pass.get(self.of_input.bias), pass.get(self.second_bias));
        let of_inputs = Dense::joined(tape, inputs, pass.get(self.of_input.kernel), bias);
        let mut hidden = Vec::new();
        for step in 0..of_inputs.shape()[0] {
            let own = of_inputs.at(step);
            let gates = state
                .map_or(own, |state| Dense::new(state.hidden, pass.get(self.recurrent)).residual(own).record(tape));
            let next = tape.lstm_cell(gates, state, active.map(|active| active.at(step)));
            hidden.push(state.insert(next).hidden);
        }
        (tape.stack(&hidden), state.expect("a tensor has a step"))
    }
}
