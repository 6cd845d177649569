//! What an operation sees of its tensors when it launches kernels.

use std::collections::HashMap;
use std::sync::Arc;

use super::op::Port;
use super::{Home, Node, Role, Tape};
use crate::kernel::{Choices, Element, Launch, Limits, Precision, Shape, Slice, Variant};

/// A run of numbers that tensors and slices are parts of.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub size: usize,
    pub element: Element,
    pub home: Home,
}

/// A tape as kernel launches, each with its site if it has variants.
#[derive(Default)]
pub(crate) struct Lowered {
    pub values: Vec<Value>,
    pub launches: Vec<(Launch, Option<String>)>,
    saved: HashMap<(usize, &'static str), Slice>,
    site: Option<String>,
}

impl Tape {
    pub(crate) fn lower(&self, limits: &Limits, choices: &Choices) -> Lowered {
        let mut lowered = Lowered { values: self.values.clone(), ..Lowered::default() };
        let live = self.live_nodes();
        let differentiated = self.differentiated_nodes(&live);
        for index in live {
            let node = &self.nodes[index];
            let (forward, precision) = (node.forward.unwrap_or(index), self.precision);
            let trains = differentiated[forward];
            let mut launcher = Launcher { node, forward, trains, limits, choices, precision, lowered: &mut lowered };
            node.op.launch(&mut launcher, node.forward.is_some());
        }
        lowered
    }
}

/// The tensors of one operation as slices of device memory, and the list that its launches join.
///
/// A launch whose results nothing reads is dropped by the planner.
pub struct Launcher<'a> {
    node: &'a Node,
    forward: usize,
    trains: bool,
    limits: &'a Limits,
    choices: &'a Choices,
    precision: Precision,
    lowered: &'a mut Lowered,
}

impl Launcher<'_> {
    /// An input, output or state.
    #[track_caller]
    pub fn tensor(&self, name: &str) -> Slice {
        self.try_tensor(name).unwrap_or_else(|| panic!("the operation has no tensor called {name}"))
    }

    /// An optional input, output or state.
    pub fn try_tensor(&self, name: &str) -> Option<Slice> {
        self.find(name, |role| !role.is_gradient())
    }

    /// The gradient of an output.
    #[track_caller]
    pub fn gradient(&self, name: &str) -> Slice {
        let gradient = self.find(name, |role| role == Role::OutputGradient);
        gradient.unwrap_or_else(|| panic!("the operation has no output called {name}"))
    }

    /// The gradient of an input. It must be written whole; writes add to it where they have to.
    #[track_caller]
    pub fn gradient_of(&self, name: &str) -> Slice {
        self.try_gradient_of(name).unwrap_or_else(|| panic!("the operation has no differentiable input called {name}"))
    }

    /// The gradient of an optional input.
    pub fn try_gradient_of(&self, name: &str) -> Option<Slice> {
        self.find(name, |role| matches!(role, Role::InputGradient { .. }))
    }

    /// How a slice stores its elements.
    pub fn element(&self, slice: Slice) -> Element {
        self.lowered.values[slice.value].element
    }

    /// Whether a backward pass follows, which may need more than the outputs.
    pub fn trains(&self) -> bool {
        self.trains
    }

    /// What the adapter allows.
    pub fn limits(&self) -> &Limits {
        self.limits
    }

    /// Memory of f32 for a result that only this operation's launches read.
    pub fn scratch(&mut self, shape: impl Into<Shape>) -> Slice {
        self.allocate(shape.into(), Element::F32, Home::Step)
    }

    /// As [`scratch`](Self::scratch), at the tape's precision.
    pub fn activation(&mut self, shape: impl Into<Shape>) -> Slice {
        self.allocate(shape.into(), self.precision.element(), Home::Step)
    }

    /// Keeps scratch memory for the backward pass, and returns it.
    pub fn save(&mut self, name: &'static str, slice: Slice) -> Slice {
        self.lowered.saved.insert((self.forward, name), slice);
        slice
    }

    /// New scratch memory that is kept for the backward pass.
    pub fn saved_scratch(&mut self, name: &'static str, shape: impl Into<Shape>) -> Slice {
        let slice = self.scratch(shape);
        self.save(name, slice)
    }

    /// What the forward pass kept.
    #[track_caller]
    pub fn saved(&self, name: &'static str) -> Slice {
        *self.lowered.saved.get(&(self.forward, name)).unwrap_or_else(|| panic!("the forward pass saved no {name}"))
    }

    /// A table of indices, uploaded once however many launches use it.
    pub fn indices(&mut self, table: &Arc<[u32]>) -> Slice {
        self.table(table, Element::U32)
    }

    /// A table of the bits of f32 numbers, uploaded once however many launches use it.
    pub fn numbers(&mut self, bits: &Arc<[u32]>) -> Slice {
        self.table(bits, Element::F32)
    }

    /// The variant for the next launch. Launches with the same `name` and `sizes` are tuned as one.
    pub fn variant(&mut self, name: &str, sizes: &[usize]) -> Variant {
        let site = self.lowered.site.insert(format!("{name} {sizes:?}"));
        self.choices.at(site, self.limits, self.precision)
    }

    /// Appends a launch.
    pub fn launch(&mut self, launch: Launch) {
        let site = self.lowered.site.take();
        self.lowered.launches.push((launch, site));
    }

    fn find(&self, name: &str, accepts: impl Fn(Role) -> bool) -> Option<Slice> {
        let Port { role, tensor, .. } = self.node.ports.iter().find(|port| port.name == name && accepts(port.role))?;
        let accumulates = *role == Role::InputGradient { accumulates: true };
        Some(Slice { value: tensor.value, offset: tensor.offset, shape: tensor.shape, accumulates })
    }

    fn table(&mut self, bits: &Arc<[u32]>, element: Element) -> Slice {
        let is_table = |value: &Value| matches!(&value.home, Home::Constant(known) if Arc::ptr_eq(known, bits));
        match self.lowered.values.iter().position(is_table) {
            Some(value) => Slice { value, offset: 0, shape: [bits.len()].into(), accumulates: false },
            None => self.allocate([bits.len()].into(), element, Home::Constant(bits.clone())),
        }
    }

    fn allocate(&mut self, shape: Shape, element: Element, home: Home) -> Slice {
        self.lowered.values.push(Value { size: shape.size(), element, home });
        Slice { value: self.lowered.values.len() - 1, offset: 0, shape, accumulates: false }
    }
}
