//! The gates of an LSTM cell, in one kernel each way.

use ndarray::{Array1, ArrayView1, Axis, Ix1, Ix2, Zip, s};
use rayon::prelude::*;

use super::host::elements;
use crate::kernel::{Footprint, Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "lstm.wgsl", source: include_str!("../../shaders/lstm.wgsl") };

/// The state of an LSTM. Both tensors are `[rows, size]`.
#[derive(Clone, Copy, Debug)]
pub struct LstmState {
    /// The hidden state, `h`.
    pub hidden: Tensor,
    /// The cell, `c`.
    pub cell: Tensor,
}

impl Tape {
    /// The next state, from `gates` of `[rows, 4 * size]`: the input, forget, candidate and output gates before their
    /// activations. Without a `state`, it starts from zeros. A row whose number in `active` is zero keeps its state.
    #[track_caller]
    pub fn lstm_cell(&mut self, gates: Tensor, state: Option<LstmState>, active: Option<Tensor>) -> LstmState {
        let [rows, width] = gates.shape().axes();
        let fits = |state: LstmState| [state.hidden, state.cell].iter().all(|part| *part.shape() == [rows, width / 4]);
        assert!(width.is_multiple_of(4) && state.is_none_or(fits), "gates of {:?} do not fit the state", gates.shape());
        assert!(active.is_none_or(|active| active.shape().size() == rows), "each row is active or not");
        let call =
            Call::new().input("gates", gates).fixed("active", active).input("cell", state.map(|state| state.cell));
        // Only a row that rests needs the hidden state here.
        let call = call.input("hidden", state.filter(|_| active.is_some()).map(|state| state.hidden));
        let outputs =
            self.record(Cell, call.activation("next_hidden", [rows, width / 4]).output("next_cell", [rows, width / 4]));
        LstmState { hidden: outputs[0], cell: outputs[1] }
    }
}

struct Cell;

/// One row's forward pass.
struct Row<F> {
    /// The activated gates, one to a row.
    gates: ndarray::Array2<F>,
    cell: Array1<F>,
    next_cell: Array1<F>,
    squashed: Array1<F>,
}

/// `tanh(x) = 2 * sigmoid(2 * x) - 1`, since the sigmoid is the one with a fast form.
fn tanh<F: Real>(numbers: &mut [F]) {
    numbers.iter_mut().for_each(|x| *x += *x);
    F::sigmoid(numbers);
    numbers.iter_mut().for_each(|x| *x = *x + *x - F::one());
}

fn state<F: Real>(name: &str, row: usize, size: usize, host: &Host<F>) -> Array1<F> {
    host.try_input::<Ix2>(name).map_or_else(|| Array1::zeros(size), |state| state.row(row).to_owned())
}

impl<F: Real> Row<F> {
    /// `None` if the row rests.
    fn new(row: usize, host: &Host<F>) -> Option<Self> {
        if host.try_input::<Ix1>("active").is_some_and(|active| active[row] == F::zero()) {
            return None;
        }
        let mut gates = super::host::as_rows(host.input::<Ix2>("gates").row(row).to_owned(), 4);
        for (index, mut gate) in gates.outer_iter_mut().enumerate() {
            if index == 2 { tanh(elements(&mut gate)) } else { F::sigmoid(elements(&mut gate)) }
        }
        let cell = state("cell", row, gates.ncols(), host);
        let next_cell = &gates.row(1) * &cell + &gates.row(0) * &gates.row(2);
        let mut squashed = next_cell.clone();
        tanh(elements(&mut squashed));
        Some(Self { gates, cell, next_cell, squashed })
    }

    /// Adds to the gradient of the gates, and returns that of the cell.
    fn pass_back(
        &self,
        of_hidden: ArrayView1<F>,
        of_cell: ArrayView1<F>,
        mut of_gates: ndarray::ArrayViewMut1<F>,
    ) -> Array1<F> {
        let ([input, forget, candidate, output], size, one) =
            ([0, 1, 2, 3].map(|gate| self.gates.row(gate)), self.cell.len(), F::one());
        let whole = Zip::from(of_cell)
            .and(of_hidden)
            .and(output)
            .and(&self.squashed)
            .map_collect(|&cell, &hidden, &output, &squashed| cell + hidden * output * (one - squashed * squashed));
        let others = [
            (whole.view(), candidate),
            (whole.view(), self.cell.view()),
            (whole.view(), input),
            (of_hidden.view(), self.squashed.view()),
        ];
        for (index, (gradient, other)) in others.into_iter().enumerate() {
            Zip::from(of_gates.slice_mut(s![index * size..(index + 1) * size]))
                .and(gradient)
                .and(other)
                .and(self.gates.row(index))
                .for_each(|sum, &gradient, &other, &gate| {
                    *sum += gradient * other * if index == 2 { one - gate * gate } else { gate * (one - gate) }
                });
        }
        whole * forget
    }
}

impl Cell {
    fn launch(name: &str, mut operands: Vec<Operand>, gpu: &mut Launcher) {
        let [rows, size] = gpu.tensor("next_cell").shape.axes();
        operands
            .extend(["gates", "cell"].into_iter().filter_map(|name| Some(Operand::read(name, gpu.try_tensor(name)?))));
        let along = |operand: Operand| {
            let footprint = Footprint::of_items(size.div_ceil(4), operand.slice.shape.width());
            operand.by_quads_if(size.is_multiple_of(4)).within(footprint)
        };
        let launch = Launch::per_item(name, SHADER, rows * size.div_ceil(4))
            .constants([("SIZE", size)])
            .with(operands.into_iter().map(along))
            .with(gpu.try_tensor("active").map(|active| Operand::read("is_active", active)));
        gpu.launch(launch.flops(30 * rows * size));
    }
}

impl Op for Cell {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let [mut hidden, mut cell] = ["next_hidden", "next_cell"].map(|name| host.output::<Ix2>(name));
        let size = cell.ncols();
        hidden.outer_iter_mut().into_par_iter().zip(cell.outer_iter_mut()).enumerate().for_each(
            |(row, (mut hidden, mut cell))| {
                let next = Row::new(row, host).map(|row| (&row.gates.row(3) * &row.squashed, row.next_cell));
                let next = next.unwrap_or_else(|| (state("hidden", row, size, host), state("cell", row, size, host)));
                hidden.assign(&next.0);
                cell.assign(&next.1);
            },
        );
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let [of_next_hidden, of_next_cell] = ["next_hidden", "next_cell"].map(|name| host.gradient::<Ix2>(name));
        let (mut of_gates, mut of_hidden, mut of_cell) =
            (host.gradient_of::<Ix2>("gates"), of_next_hidden.to_owned(), of_next_cell.to_owned());
        let rows = of_gates
            .axis_iter_mut(Axis(0))
            .into_par_iter()
            .zip(of_hidden.outer_iter_mut())
            .zip(of_cell.outer_iter_mut());
        rows.enumerate().for_each(|(row, ((of_gates, mut of_hidden), mut of_cell))| {
            if let Some(forward) = Row::new(row, host) {
                of_cell.assign(&forward.pass_back(of_next_hidden.row(row), of_next_cell.row(row), of_gates));
                of_hidden.fill(F::zero());
            }
        });
        host.add_gradient("hidden", &of_hidden);
        host.add_gradient("cell", &of_cell);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let outputs = ["next_hidden", "next_cell"].map(|name| Operand::write(name, gpu.tensor(name)));
        let hidden = gpu.try_tensor("hidden").map(|hidden| Operand::read("hidden", hidden));
        Self::launch("lstm_cell", outputs.into_iter().chain(hidden).collect(), gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let incoming = ["next_hidden", "next_cell"].map(|name| Operand::read(format!("of_{name}"), gpu.gradient(name)));
        let outgoing = ["gates", "hidden", "cell"]
            .map(|name| gpu.try_gradient_of(name).map(|slice| Operand::write(format!("of_{name}"), slice)));
        Self::launch("lstm_cell.gradient", incoming.into_iter().chain(outgoing.into_iter().flatten()).collect(), gpu);
    }
}
