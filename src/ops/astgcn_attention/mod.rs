//! ASTGCN's temporal and spatial attention. The first only feeds the second, so they are one operation.

mod launches;
mod reference;
mod scores;

use super::Pattern;
use crate::kernel::padded;
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

/// The parameters of `softmax(mix @ sigmoid(left @ right^T + bias))`, both `[n, padded(n)]`. The padding holds zeros.
#[derive(Clone, Copy, Debug)]
pub struct ScoreWeights {
    /// `be` or `bs`.
    pub bias: Tensor,
    /// `Ve` or `Vs`.
    pub mix: Tensor,
}

/// The parameters of both attentions of an ASTGCN block, named as in the paper.
#[derive(Clone, Copy, Debug)]
pub struct AstgcnAttention {
    /// `[channels, padded(steps + 2)]`: the columns of `W2`, then `W3`, then `U3`, then zeros.
    pub readout: Tensor,
    /// `U1`, of `[nodes]`.
    pub u1: Tensor,
    /// The transpose of `U2`: `[nodes, channels]`.
    pub u2: Tensor,
    /// `W1`, of `[steps]`.
    pub w1: Tensor,
    /// The scores over steps.
    pub temporal: ScoreWeights,
    /// The scores over nodes.
    pub spatial: ScoreWeights,
}

impl AstgcnAttention {
    /// Records both attentions on `x`, of `[batch, nodes, steps, channels]`.
    ///
    /// Returns the spatial attention `S` on the cells of `pattern`, as `[batch, cells]`, and the transpose of the
    /// temporal attention `E`, as `[batch, steps, steps]`. The latter is for looking at: no gradient flows back from it.
    #[track_caller]
    pub fn record(self, tape: &mut Tape, x: Tensor, pattern: &Pattern) -> (Tensor, Tensor) {
        let [batch, nodes, steps, channels] = x.shape().axes();
        assert_eq!(pattern.nodes(), nodes, "the signal and the pattern differ in their nodes");
        let inputs: [(_, _, &[usize]); 8] = [
            ("readout", self.readout, &[channels, padded(steps + 2)]),
            ("u1", self.u1, &[nodes]),
            ("u2", self.u2, &[nodes, channels]),
            ("w1", self.w1, &[steps]),
            (TEMPORAL.bias, self.temporal.bias, &[steps, padded(steps)]),
            (TEMPORAL.mix, self.temporal.mix, &[steps, padded(steps)]),
            (SPATIAL.bias, self.spatial.bias, &[nodes, padded(nodes)]),
            (SPATIAL.mix, self.spatial.mix, &[nodes, padded(nodes)]),
        ];
        let mut call = Call::new().input("x", x);
        for (name, tensor, shape) in inputs {
            assert_eq!(*tensor.shape(), *shape, "{name} does not fit an input of {:?}", x.shape());
            call = call.input(name, tensor);
        }
        let call = call.output("spatial", [batch, pattern.size()]).detached("temporal", [batch, steps, steps]);
        let outputs = tape.record(Attention { nodes: pattern.clone(), steps: Pattern::full(steps) }, call);
        (outputs[0], outputs[1])
    }
}

/// The names under which one attention finds its tensors, keeps its results and launches its kernels.
struct Names {
    weights: &'static str,
    bias: &'static str,
    mix: &'static str,
    gates: &'static str,
    logits: &'static str,
    columns: &'static str,
}

const TEMPORAL: Names = Names {
    weights: "temporal",
    bias: "be",
    mix: "ve",
    gates: "step_gates",
    logits: "step_logits",
    columns: "step_columns",
};
const SPATIAL: Names = Names {
    weights: "spatial",
    bias: "bs",
    mix: "vs",
    gates: "node_gates",
    logits: "node_logits",
    columns: "node_columns",
};

struct Attention {
    nodes: Pattern,
    steps: Pattern,
}

impl Op for Attention {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        reference::forward(&self.nodes, host);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        reference::backward(&self.nodes, host);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        launches::forward(self, gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        launches::backward(self, gpu);
    }
}
