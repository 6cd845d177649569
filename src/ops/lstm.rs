//! The gates of an LSTM cell, in one kernel each way.

use ndarray::{Array1, ArrayView1, ArrayView2, ArrayViewMut1, Ix2, azip};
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

/// `tanh(x) = 2 * sigmoid(2 * x) - 1`, since the sigmoid is the one with a fast form.
fn tanh<F: Real>(numbers: &mut [F]) {
    numbers.iter_mut().for_each(|x| *x += *x);
    F::sigmoid(numbers);
    numbers.iter_mut().for_each(|x| *x = *x + *x - F::one());
}

/// One row's forward pass, in memory that the next row reuses.
struct Row<F> {
    /// The input, forget, candidate and output gates, activated.
    gates: [Array1<F>; 4],
    cell: Array1<F>,
    next_cell: Array1<F>,
    squashed: Array1<F>,
}

/// The tensors that a row's forward pass reads.
struct Inputs<'a, F> {
    gates: ArrayView2<'a, F>,
    cell: Option<ArrayView2<'a, F>>,
    active: Option<ArrayView1<'a, F>>,
}

impl<'a, F: Real> Inputs<'a, F> {
    fn of(host: &Host<'a, F>) -> Self {
        Self { gates: host.input("gates"), cell: host.try_input("cell"), active: host.try_input("active") }
    }

    fn rests(&self, row: usize) -> bool {
        self.active.is_some_and(|active| active[row] == F::zero())
    }
}

impl<F: Real> Row<F> {
    fn new(size: usize) -> Self {
        let zeros = || Array1::zeros(size);
        Self { gates: std::array::from_fn(|_| zeros()), cell: zeros(), next_cell: zeros(), squashed: zeros() }
    }

    fn compute(&mut self, inputs: &Inputs<F>, row: usize) {
        let (raw, size) = (inputs.gates.row(row), self.cell.len());
        for (index, (gate, raw)) in self.gates.iter_mut().zip(raw.exact_chunks(size)).enumerate() {
            gate.assign(&raw);
            if index == 2 { tanh(elements(gate)) } else { F::sigmoid(elements(gate)) }
        }
        inputs.cell.inspect(|cell| self.cell.assign(&cell.row(row)));
        let [input, forget, candidate, _] = &self.gates;
        azip!((next in &mut self.next_cell, &cell in &self.cell, &input in input, &forget in forget, &candidate in candidate)
            *next = forget * cell + input * candidate);
        self.squashed.assign(&self.next_cell);
        tanh(elements(&mut self.squashed));
    }

    /// Adds to the gradient of the gates, and turns that of the next cell into that of the cell.
    fn pass_back(&self, of_hidden: ArrayView1<F>, mut of_cell: ArrayViewMut1<F>, mut of_gates: ArrayViewMut1<F>) {
        let ([input, forget, candidate, output], one) = (&self.gates, F::one());
        azip!((whole in &mut of_cell, &hidden in of_hidden, &output in output, &squashed in &self.squashed)
            *whole += hidden * output * (one - squashed * squashed));
        let whole = of_cell.view();
        let factors = [(whole, candidate), (whole, &self.cell), (whole, input), (of_hidden.view(), &self.squashed)];
        let sums = of_gates.exact_chunks_mut(self.cell.len());
        for (index, ((gradient, other), sum)) in factors.into_iter().zip(sums).enumerate() {
            azip!((sum in sum, &gradient in gradient, &other in other, &gate in &self.gates[index])
                *sum += gradient * other * if index == 2 { one - gate * gate } else { gate * (one - gate) });
        }
        of_cell *= forget;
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
        let (inputs, kept, size) = (Inputs::of(host), host.try_input::<Ix2>("hidden"), cell.ncols());
        let rows = hidden.outer_iter_mut().into_par_iter().zip(cell.outer_iter_mut()).enumerate();
        rows.for_each_init(|| Row::new(size), |forward, (row, (mut hidden, mut cell))| {
            if inputs.rests(row) {
                for (next, state) in [(&mut hidden, kept), (&mut cell, inputs.cell)] {
                    match state {
                        Some(state) => next.assign(&state.row(row)),
                        None => next.fill(F::zero()),
                    }
                }
                return;
            }
            forward.compute(&inputs, row);
            cell.assign(&forward.next_cell);
            azip!((hidden in hidden, &output in &forward.gates[3], &squashed in &forward.squashed) *hidden = output * squashed);
        });
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let [mut of_hidden, mut of_cell] =
            ["next_hidden", "next_cell"].map(|name| host.gradient::<Ix2>(name).to_owned());
        let (inputs, mut of_gates, size) = (Inputs::of(host), host.gradient_of::<Ix2>("gates"), of_cell.ncols());
        let rows =
            of_gates.outer_iter_mut().into_par_iter().zip(of_hidden.outer_iter_mut()).zip(of_cell.outer_iter_mut());
        let active = rows.enumerate().filter(|(row, _)| !inputs.rests(*row));
        active.for_each_init(
            || Row::new(size),
            |forward, (row, ((of_gates, mut of_hidden), of_cell))| {
                forward.compute(&inputs, row);
                forward.pass_back(of_hidden.view(), of_cell, of_gates);
                of_hidden.fill(F::zero());
            },
        );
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
