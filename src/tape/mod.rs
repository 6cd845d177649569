//! Tensors, the tape that records operations on them, and reverse-mode differentiation.
//!
//! Recording works on shapes alone: nothing is computed until a device replays the tape. A mistake in the shapes is a
//! mistake in the program, and panics with an explanation.

mod backward;
mod host;
mod launcher;
mod op;
mod plumbing;
mod real;
mod tensor;

pub use host::Host;
pub(crate) use host::{Arrays, Spares};
pub use launcher::Launcher;
pub(crate) use launcher::Value;
pub use op::{Call, Op};
pub(crate) use op::{Node, Role};
pub(crate) use plumbing::SHADER as TRANSFER;
pub use real::Real;
pub(crate) use tensor::Home;
pub use tensor::{Tensor, Variable};

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::kernel::{Element, Precision, Shape};
use backward::Gradient;
use op::{Kind, Port};

/// A list of operations, recorded once and replayed at every step.
#[derive(Default)]
pub struct Tape {
    precision: Precision,
    pub(crate) values: Vec<Value>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) outputs: Vec<Tensor>,
    /// Has an entry for each value that depends on something trainable.
    gradients: HashMap<usize, Gradient>,
    /// The nodes before this one have been differentiated.
    differentiated: usize,
    blocks: Vec<Range<usize>>,
    recomputes: bool,
}

impl Tape {
    /// An empty tape that stores activations at `precision`.
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// How activations are stored.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// A tensor that the host supplies at each step, in the order of these calls. Indices are passed as numbers too.
    pub fn input(&mut self, shape: impl Into<Shape>) -> Tensor {
        let tensor = self.allocate(shape.into(), Element::F32, Home::Input);
        self.inputs.push(tensor);
        tensor
    }

    /// Hands a tensor to the host after each step, in the order of these calls.
    pub fn output(&mut self, tensor: Tensor) {
        let tensor = self.readable(tensor);
        self.outputs.push(tensor);
    }

    /// A tensor whose numbers are fixed now.
    #[track_caller]
    pub fn constant(&mut self, shape: impl Into<Shape>, numbers: &[f32]) -> Tensor {
        let bits = Home::Constant(numbers.iter().map(|number| number.to_bits()).collect());
        self.allocate([numbers.len()].into(), Element::F32, bits).reshape(shape)
    }

    /// The tensor that stands for a variable on this tape.
    pub fn variable(&mut self, variable: &Variable) -> Tensor {
        let home = Home::Variable(*variable);
        match self.values.iter().position(|value| value.home == home) {
            Some(value) => Tensor { value, offset: 0, shape: variable.shape() },
            None => self.allocate(variable.shape(), Element::F32, home),
        }
    }

    /// Records an operation, and returns its outputs in the order in which `call` declares them.
    pub fn record(&mut self, op: impl Op, call: Call) -> Vec<Tensor> {
        let mut ports = call.ports;
        for index in 0..ports.len() {
            // An operation writes one gradient for each input, so two inputs must not be the same elements.
            let port = ports[index];
            let repeats = |earlier: &Port| earlier.role.is_differentiable() && earlier.tensor.overlaps(&port.tensor);
            if port.role.is_differentiable() && self.is_tracked(port.tensor) && ports[..index].iter().any(repeats) {
                ports[index].tensor = self.copy(port.tensor);
            }
        }
        let tracked = ports.iter().any(|port| port.role.is_differentiable() && self.is_tracked(port.tensor));
        let mut outputs = Vec::new();
        for (name, shape, kind) in call.outputs {
            let element = if kind == Kind::Activation { self.precision.element() } else { Element::F32 };
            let tensor = self.allocate(shape, element, Home::Step);
            if tracked && kind != Kind::Detached {
                self.track(tensor);
            }
            ports.push(Port { name, role: Role::Output, tensor });
            outputs.push(tensor);
        }
        self.nodes.push(Node { op: Arc::new(op), ports, forward: None });
        outputs
    }

    /// Records `body` as a block: a part whose inner tensors may be recomputed instead of kept. Blocks do not nest.
    pub fn block<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.nodes.len();
        let result = body(self);
        self.blocks.push(start..self.nodes.len());
        result
    }

    /// Makes [`backward`](Self::backward) recompute each block, which trades about a third more time for memory.
    pub fn recompute_blocks(&mut self, recomputes: bool) {
        self.recomputes = recomputes;
    }

    /// The indices of the nodes that an output or a variable depends on.
    pub(crate) fn live_nodes(&self) -> Vec<usize> {
        let mut needed: Vec<bool> = self.values.iter().map(|value| matches!(value.home, Home::Variable(_))).collect();
        self.outputs.iter().for_each(|output| needed[output.value] = true);
        let mut live = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if node.ports.iter().any(|port| port.role.writes() && needed[port.tensor.value]) {
                node.ports.iter().for_each(|port| needed[port.tensor.value] = true);
                live.push(index);
            }
        }
        live.reverse();
        live
    }

    /// For each node, whether its gradient is among the `live` ones.
    pub(crate) fn differentiated_nodes(&self, live: &[usize]) -> Vec<bool> {
        let mut differentiated = vec![false; self.nodes.len()];
        live.iter().filter_map(|&index| self.nodes[index].forward).for_each(|forward| differentiated[forward] = true);
        differentiated
    }

    fn allocate(&mut self, shape: Shape, element: Element, home: Home) -> Tensor {
        self.values.push(Value { size: shape.size(), element, home });
        Tensor { value: self.values.len() - 1, offset: 0, shape }
    }

    /// A new value, as large and as precise as another.
    fn allocate_like(&mut self, value: usize) -> usize {
        self.allocate([self.values[value].size].into(), self.values[value].element, Home::Step).value
    }
}
