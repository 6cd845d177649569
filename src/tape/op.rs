//! The trait that operations implement, and the record of one use of it.

use std::sync::Arc;

use super::{Host, Launcher, Real, Tensor};
use crate::kernel::Shape;

/// One named equation: its literal form on the host, and the kernels that compute the same on a GPU.
///
/// Its shape rule is the function that records it: that checks the inputs, and names the tensors in a [`Call`].
/// All four methods find the tensors by those names.
pub trait Op: Send + Sync + 'static {
    /// Computes the outputs on the host.
    fn forward<F: Real>(&self, host: &mut Host<F>);

    /// Adds to the inputs' gradients on the host. An operation with no differentiable input needs none.
    fn backward<F: Real>(&self, _host: &mut Host<F>) {
        panic!("{} has a differentiable input, but no gradient rule", std::any::type_name::<Self>());
    }

    /// Launches the kernels that compute the outputs.
    fn launch_forward(&self, gpu: &mut Launcher);

    /// Launches the kernels that compute the inputs' gradients.
    fn launch_backward(&self, _gpu: &mut Launcher) {
        panic!("{} has a differentiable input, but no gradient kernels", std::any::type_name::<Self>());
    }
}

/// The named tensors of one use of an operation. Where a method takes an `Option`, `None` leaves the name out.
#[derive(Default)]
pub struct Call {
    pub(super) ports: Vec<Port>,
    pub(super) outputs: Vec<(&'static str, Shape, Kind)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Activation,
    Exact,
    Detached,
}

impl Call {
    /// A call with no tensors yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input that gradients flow to.
    pub fn input(self, name: &'static str, tensor: impl Into<Option<Tensor>>) -> Self {
        self.port(name, Role::Input, tensor.into())
    }

    /// Adds an input that is added to the first output as it is. The tape passes its gradient on, mostly for free.
    pub fn addend(self, name: &'static str, tensor: impl Into<Option<Tensor>>) -> Self {
        self.port(name, Role::Addend, tensor.into())
    }

    /// Adds an input that no gradient flows to.
    pub fn fixed(self, name: &'static str, tensor: impl Into<Option<Tensor>>) -> Self {
        self.port(name, Role::Fixed, tensor.into())
    }

    /// Adds a tensor that the operation changes in place. It is left out when a block is recomputed.
    pub fn state(self, name: &'static str, tensor: impl Into<Option<Tensor>>) -> Self {
        self.port(name, Role::State, tensor.into())
    }

    /// Adds an output that is stored at the tape's precision.
    pub fn activation(mut self, name: &'static str, shape: impl Into<Shape>) -> Self {
        self.outputs.push((name, shape.into(), Kind::Activation));
        self
    }

    /// Adds an output that is stored as f32 at any precision.
    pub fn output(mut self, name: &'static str, shape: impl Into<Shape>) -> Self {
        self.outputs.push((name, shape.into(), Kind::Exact));
        self
    }

    /// As [`output`](Self::output), but no gradient flows back from it.
    pub fn detached(mut self, name: &'static str, shape: impl Into<Shape>) -> Self {
        self.outputs.push((name, shape.into(), Kind::Detached));
        self
    }

    fn port(mut self, name: &'static str, role: Role, tensor: Option<Tensor>) -> Self {
        self.ports.extend(tensor.map(|tensor| Port { name, role, tensor }));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Input,
    Addend,
    Fixed,
    State,
    Output,
    OutputGradient,
    InputGradient { accumulates: bool },
}

impl Role {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::State | Self::Output | Self::InputGradient { .. })
    }

    pub(super) fn is_differentiable(self) -> bool {
        matches!(self, Self::Input | Self::Addend)
    }

    pub(super) fn is_gradient(self) -> bool {
        matches!(self, Self::OutputGradient | Self::InputGradient { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Port {
    pub name: &'static str,
    pub role: Role,
    pub tensor: Tensor,
}

/// One entry of the tape: an operation, or its gradient.
#[derive(Clone)]
pub(crate) struct Node {
    pub op: Arc<dyn AnyOp>,
    pub ports: Vec<Port>,
    /// For a gradient, the index of the node that it differentiates.
    pub forward: Option<usize>,
}

/// [`Op`] without its generic methods, so that a tape can hold operations of any type.
pub(crate) trait AnyOp: Send + Sync {
    fn run_f32(&self, host: &mut Host<f32>, backward: bool);
    fn run_f64(&self, host: &mut Host<f64>, backward: bool);
    fn launch(&self, gpu: &mut Launcher, backward: bool);
}

impl<O: Op> AnyOp for O {
    fn run_f32(&self, host: &mut Host<f32>, backward: bool) {
        if backward { self.backward(host) } else { self.forward(host) }
    }

    fn run_f64(&self, host: &mut Host<f64>, backward: bool) {
        if backward { self.backward(host) } else { self.forward(host) }
    }

    fn launch(&self, gpu: &mut Launcher, backward: bool) {
        if backward { self.launch_backward(gpu) } else { self.launch_forward(gpu) }
    }
}
