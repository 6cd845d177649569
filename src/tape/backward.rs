//! Reverse-mode differentiation: walks the tape backwards and appends each operation's gradient.

use std::collections::HashMap;
use std::ops::Range;

use super::op::Port;
use super::{Home, Node, Role, Tape, Tensor, Variable};

/// The gradient of a value. It mirrors the value's layout, so a part of one is the same part of the other.
#[derive(Default)]
pub(super) struct Gradient {
    value: Option<usize>,
    /// The disjoint parts that hold a contribution. The first to a part overwrites, which saves clearing it.
    written: Vec<Range<usize>>,
}

impl Gradient {
    fn gaps(&self, span: Range<usize>) -> Vec<Range<usize>> {
        let mut written: Vec<_> = self.written.iter().filter(|part| part.start < span.end).collect();
        written.sort_by_key(|part| part.start);
        let (mut gaps, mut next) = (Vec::new(), span.start);
        for part in written.into_iter().chain([&(span.end..span.end)]) {
            if next < part.start {
                gaps.push(next..part.start);
            }
            next = next.max(part.end);
        }
        gaps
    }

    fn touches(&self, span: Range<usize>) -> bool {
        self.written.iter().any(|part| part.start < span.end && span.start < part.end)
    }
}

impl Tape {
    /// Asks for the gradient of an input, a constant or a variable. Call it before the tensor is used.
    pub fn track(&mut self, tensor: Tensor) {
        self.gradients.entry(tensor.value).or_default();
    }

    /// The tensor of `values`, whose gradient goes to `gradients`. Parts that the loss does not use are left alone.
    pub fn trainable(&mut self, values: &Variable, gradients: &Variable) -> Tensor {
        assert_eq!(values.shape(), gradients.shape(), "a gradient has the shape of its values");
        let (values, gradients) = (self.variable(values), self.variable(gradients));
        self.gradients.entry(values.value).or_default().value = Some(gradients.value);
        values
    }

    /// Appends the gradient of a loss. After several losses, gradients hold the sum: that is how micro-batches work.
    pub fn backward(&mut self, loss: Tensor) {
        let one = self.constant([1], &[1.0]);
        self.backward_from(loss, one);
    }

    /// Appends the gradient of the sum of `output * weights`, through what was recorded since the last such call.
    #[track_caller]
    pub fn backward_from(&mut self, output: Tensor, weights: Tensor) {
        self.backward_from_all(&[(output, weights)]);
    }

    /// As [`backward_from`](Self::backward_from), of the sum over several outputs with their weights.
    #[track_caller]
    pub fn backward_from_all(&mut self, seeds: &[(Tensor, Tensor)]) {
        let recorded = self.differentiated..self.nodes.len();
        for &(output, weights) in seeds {
            assert_eq!(output.shape, weights.shape, "the weights of a backward pass have the shape of its output");
            assert!(self.is_tracked(output), "the output depends on nothing trainable or tracked");
            // Nothing else contributes to a lone output's gradient, so weights that outlast the step are only ever read.
            self.pass_gradient(weights, output, seeds.len() == 1 && self.values[weights.value].home != Home::Step);
        }

        let mut recomputed = HashMap::new();
        for index in recorded.rev() {
            if let Some(block) = self.blocks.iter().find(|block| self.recomputes && block.end == index + 1) {
                recomputed = self.recompute(block.clone());
            }
            self.differentiate(index, recomputed.get(&index).copied().unwrap_or(index));
        }
        self.differentiated = self.nodes.len();
    }

    /// The gradient of a tracked tensor after [`backward`](Self::backward): zero wherever the loss does not depend on it.
    #[track_caller]
    pub fn gradient(&mut self, tensor: Tensor) -> Tensor {
        assert!(self.is_tracked(tensor), "the gradient of a tensor that is not tracked was asked for");
        let (gradient, gaps) = self.claim(tensor);
        for gap in gaps {
            self.clear(Tensor { offset: gap.start, shape: [gap.len()].into(), ..gradient });
        }
        gradient
    }

    /// Whether a tensor depends on anything trainable or tracked.
    pub fn is_tracked(&self, tensor: Tensor) -> bool {
        self.gradients.contains_key(&tensor.value)
    }

    fn has_gradient(&self, tensor: Tensor) -> bool {
        self.gradients.get(&tensor.value).is_some_and(|gradient| gradient.touches(tensor.span()))
    }

    /// Marks a tensor's gradient as written. Returns it, with the parts that were not.
    fn claim(&mut self, tensor: Tensor) -> (Tensor, Vec<Range<usize>>) {
        let value = self.gradients[&tensor.value].value.unwrap_or_else(|| self.allocate_like(tensor.value));
        let gradient = self.gradients.entry(tensor.value).or_default();
        let gaps = gradient.gaps(tensor.span());
        gradient.value = Some(value);
        gradient.written.extend(gaps.iter().cloned());
        (Tensor { value, ..tensor }, gaps)
    }

    /// Where a contribution to a tensor's gradient goes, and whether it must be added to an earlier one.
    fn gradient_target(&mut self, tensor: Tensor) -> (Tensor, bool) {
        if self.has_gradient(tensor) { (self.gradient(tensor), true) } else { (self.claim(tensor).0, false) }
    }

    /// Makes `gradient` a contribution to that of `tensor`; if `may_share`, by taking its memory over where possible.
    fn pass_gradient(&mut self, gradient: Tensor, tensor: Tensor, may_share: bool) {
        let is_whole = |tensor: Tensor| tensor.shape.size() == self.values[tensor.value].size;
        if may_share && is_whole(gradient) && is_whole(tensor) && self.gradients[&tensor.value].value.is_none() {
            self.gradients.insert(tensor.value, Gradient { value: Some(gradient.value), written: vec![tensor.span()] });
        } else {
            let (target, accumulates) = self.gradient_target(tensor);
            self.transfer(gradient, target, accumulates);
        }
    }

    /// Appends the gradient of node `index`, reading the tensors of `source`: itself, or its recomputation.
    fn differentiate(&mut self, index: usize, source: usize) {
        let original = self.nodes[index].ports.clone();
        let outputs: Vec<_> =
            original.iter().filter(|port| port.role == Role::Output && self.is_tracked(port.tensor)).collect();
        if !outputs.iter().any(|port| self.has_gradient(port.tensor)) {
            return;
        }
        let read_only = |port: &Port| Port { role: Role::Fixed, ..*port };
        let mut ports: Vec<Port> = self.nodes[source].ports.iter().map(read_only).collect();
        let first_gradient = ports.len();
        for port in outputs {
            ports.push(Port { name: port.name, role: Role::OutputGradient, tensor: self.gradient(port.tensor) });
        }
        let passed_on = ports[first_gradient].tensor;
        for port in original.iter().filter(|port| port.role == Role::Input) {
            // An untracked input gets a gradient that nothing reads, so operations need no cases and the planner prunes.
            let (tensor, accumulates) = match self.is_tracked(port.tensor) {
                true => self.gradient_target(port.tensor),
                false => (self.allocate(port.tensor.shape, self.values[port.tensor.value].element, Home::Step), false),
            };
            ports.push(Port { name: port.name, role: Role::InputGradient { accumulates }, tensor });
        }
        if ports.iter().any(|port| port.role.writes()) {
            self.nodes.push(Node { op: self.nodes[index].op.clone(), ports, forward: Some(source) });
        }

        // Nothing reads the output's gradient after this, so the last addend can have its memory.
        let mut addends = original.iter().filter(|port| port.role == Role::Addend).peekable();
        while let Some(addend) = addends.next() {
            if self.is_tracked(addend.tensor) {
                let may_share = addends.peek().is_none() && self.values[passed_on.value].home == Home::Step;
                self.pass_gradient(passed_on, addend.tensor, may_share);
            }
        }
    }

    /// Appends a second run of a block, into new values. Returns the index of each node's copy.
    fn recompute(&mut self, block: Range<usize>) -> HashMap<usize, usize> {
        let mut renamed = HashMap::new();
        let mut copies = HashMap::new();
        for index in block {
            let mut node = self.nodes[index].clone();
            node.ports.retain(|port| port.role != Role::State);
            for Port { role, tensor, .. } in &mut node.ports {
                if *role == Role::Output {
                    renamed.entry(tensor.value).or_insert_with(|| self.allocate_like(tensor.value));
                }
                tensor.value = renamed.get(&tensor.value).copied().unwrap_or(tensor.value);
            }
            copies.insert(index, self.nodes.len());
            self.nodes.push(node);
        }
        copies
    }
}
