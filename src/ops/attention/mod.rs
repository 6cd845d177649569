//! Multi-head attention that never stores its scores.

mod geometry;
mod launches;
mod reference;

pub(crate) use reference::mean_weights;

use super::Activation;
use crate::kernel::Shape;
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

/// The most channels in a head.
const WIDEST_HEAD: usize = 256;

/// The names of up to three sources, and of their affines.
const SOURCES: [(&str, &str); 3] = [("source0", "affine0"), ("source1", "affine1"), ("source2", "affine2")];

/// The names of up to two outputs, and of what the forward pass keeps for each.
const OUTPUTS: [(&str, &str); 2] = [("output0", "softmax0"), ("output1", "softmax1")];

/// The axis whose positions attend to each other, separately for each index of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Along {
    /// Any axis but the last.
    pub axis: usize,
    /// Whether a position sees only itself and those before it.
    pub causal: bool,
}

impl Along {
    /// Every position of `axis` sees every other.
    pub fn axis(axis: usize) -> Self {
        Self { axis, causal: false }
    }

    /// A tensor as `[outer, positions, inner, width]`.
    fn fold(self, shape: Shape) -> [usize; 4] {
        let (outer, inner) = (&shape[..self.axis], &shape[self.axis + 1..shape.len() - 1]);
        [outer.iter().product(), shape[self.axis], inner.iter().product(), shape.width()]
    }
}

impl Tape {
    /// `softmax(q @ k^T / sqrt(d)) @ v` for each of `heads` runs of `d` channels.
    #[track_caller]
    pub fn attention(&mut self, [queries, keys, values]: [Activation; 3], heads: usize, along: Along) -> Tensor {
        let (shape, key_shape) = (queries.raw.shape(), keys.raw.shape());
        let fits = key_shape == values.raw.shape() && key_shape.with(along.axis, shape[along.axis]) == shape;
        assert!(fits, "queries of {shape:?} do not fit keys of {key_shape:?} and values of {:?}", values.raw.shape());
        let attends = vec![Attend { along, parts: [(0, 0), (1, 0), (2, 0)] }];
        self.attend(&[queries, keys, values], Attention { attends, heads, width: shape.width() })[0]
    }

    /// One or two attentions whose queries, keys and values lie side by side in one tensor, in that order.
    #[track_caller]
    pub fn self_attention<const N: usize>(
        &mut self,
        projections: Activation,
        heads: usize,
        axes: [Along; N],
    ) -> [Tensor; N] {
        let width = projections.raw.shape().width() / (3 * N);
        assert!(
            N <= OUTPUTS.len() && 3 * N * width == projections.raw.shape().width(),
            "each of two attentions at most has three projections"
        );
        let attend = |(index, along)| Attend { along, parts: [0, 1, 2].map(|part| (0, (3 * index + part) * width)) };
        let outputs = self.attend(
            &[projections],
            Attention { attends: axes.into_iter().enumerate().map(attend).collect(), heads, width },
        );
        std::array::from_fn(|index| outputs[index])
    }

    #[track_caller]
    fn attend(&mut self, sources: &[Activation], op: Attention) -> Vec<Tensor> {
        let (shape, Attention { heads, width, .. }) = (sources[0].raw.shape(), &op);
        assert!(
            width.is_multiple_of(*heads) && width / heads <= WIDEST_HEAD,
            "{width} channels make no {heads} heads of at most {WIDEST_HEAD}"
        );
        let mut call = Call::new();
        for (source, (name, affine)) in sources.iter().zip(SOURCES) {
            assert!(
                source.affine.is_none_or(|affine| *affine.shape() == [3, source.raw.shape().width()]),
                "an affine has three rows"
            );
            call = call.input(name, source.raw).input(affine, source.affine);
        }
        for (attend, (name, _)) in op.attends.iter().zip(OUTPUTS) {
            assert!(
                attend.along.axis + 1 < shape.len(),
                "{shape:?} has no axis {} before its channels",
                attend.along.axis
            );
            call = call.activation(name, shape.with_width(*width));
        }
        self.record(op, call)
    }
}

struct Attention {
    attends: Vec<Attend>,
    heads: usize,
    width: usize,
}

struct Attend {
    along: Along,
    /// The source and the first column of the queries, the keys and the values.
    parts: [(usize, usize); 3],
}

impl Op for Attention {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        reference::forward(self, host);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        reference::backward(self, host);
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        launches::forward(self, gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        launches::backward(self, gpu);
    }
}
