//! The one operation that the tape itself needs: moving numbers from one tensor to another.

use std::sync::Arc;

use ndarray::Ix1;

use super::op::Port;
use super::{Call, Home, Host, Launcher, Node, Op, Real, Role, Tape, Tensor};
use crate::kernel::{Element, Footprint, Launch, Operand, Shader};

pub(crate) const SHADER: Shader = Shader { name: "transfer.wgsl", source: include_str!("../../shaders/transfer.wgsl") };

/// Writes `from`, or zeros if there is none, to `to`.
struct Transfer {
    accumulates: bool,
}

impl Tape {
    /// A copy of a tensor, which gradients flow through. It is stored as f32.
    pub fn copy(&mut self, tensor: Tensor) -> Tensor {
        self.record(Transfer { accumulates: false }, Call::new().addend("from", tensor).output("to", tensor.shape))[0]
    }

    /// As [`copy`](Self::copy), stored at the tape's precision.
    pub fn activation(&mut self, tensor: Tensor) -> Tensor {
        let call = Call::new().addend("from", tensor).activation("to", tensor.shape);
        self.record(Transfer { accumulates: false }, call)[0]
    }

    /// Tensors of one shape, one after another along a new first axis. The result is stored as the first is.
    #[track_caller]
    pub fn stack(&mut self, parts: &[Tensor]) -> Tensor {
        let shape = parts[0].shape;
        assert!(parts.iter().all(|part| part.shape == shape), "only tensors of one shape can be stacked");
        let stacked = [&[parts.len()], &shape[..]].concat();
        let whole = self.allocate(stacked[..].into(), self.values[parts[0].value].element, Home::Step);
        if parts.iter().any(|&part| self.is_tracked(part)) {
            self.track(whole);
        }
        for (index, &tensor) in parts.iter().enumerate() {
            let to = Port { name: "to", role: Role::Output, tensor: whole.at(index) };
            let ports = vec![Port { name: "from", role: Role::Addend, tensor }, to];
            self.nodes.push(Node { op: Arc::new(Transfer { accumulates: false }), ports, forward: None });
        }
        whole
    }

    /// Whether a tensor is stored as f32.
    pub fn is_exact(&self, tensor: Tensor) -> bool {
        self.values[tensor.value].element == Element::F32
    }

    /// A tensor as the host reads it: in f32.
    pub(super) fn readable(&mut self, tensor: Tensor) -> Tensor {
        if self.is_exact(tensor) { tensor } else { self.copy(tensor) }
    }

    pub(super) fn transfer(&mut self, from: Tensor, to: Tensor, accumulates: bool) {
        self.record(Transfer { accumulates }, Call::new().fixed("from", from).state("to", to));
    }

    pub(super) fn clear(&mut self, tensor: Tensor) {
        self.record(Transfer { accumulates: false }, Call::new().state("to", tensor));
    }
}

impl Op for Transfer {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let mut to = host.output::<Ix1>("to");
        match host.try_input::<Ix1>("from") {
            Some(from) if self.accumulates => to += &from,
            Some(from) => to.assign(&from),
            None => to.fill(F::zero()),
        }
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let to = gpu.tensor("to");
        let to = if self.accumulates { to.accumulating() } else { to };
        let footprint = Footprint::each(1, Launch::ITEMS_PER_GROUP);
        let launch = Launch::per_item("transfer", SHADER, to.shape.size())
            .size("period", to.shape.size())
            .with(gpu.try_tensor("from").map(|from| Operand::read("source", from).within(footprint)))
            .with(Operand::write("destination", to).within(footprint));
        gpu.launch(launch);
    }
}
