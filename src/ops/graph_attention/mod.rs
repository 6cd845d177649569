//! Graph attention: edge scores, their softmax at each node, and the weighted sum, with no tensor of edges in between.

mod launches;

use std::sync::Arc;

use ndarray::{Array1, ArrayView2, Ix2, Ix3, s};
use rayon::prelude::*;

use super::{Dropout, Pattern};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

/// The slope of the leaky ReLU below zero.
const SLOPE: f64 = 0.2;

/// A graph's edges, ready for attention. A cell `(i, j)` of its pattern is an edge from `i` to `j`.
#[derive(Clone, Debug)]
pub struct GraphAttention {
    pattern: Pattern,
    /// The runs into which the edges that enter each node are cut, and those that leave it.
    chunks: [Arc<[u32]>; 2],
}

impl GraphAttention {
    /// From pairs of a source and a target. Self-loops are replaced by one at every node; repeated edges count separately.
    #[track_caller]
    pub fn new(nodes: usize, edges: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let loops = (0..nodes as u32).map(|node| (node, node));
        let pattern = Pattern::new(nodes, edges.into_iter().filter(|(source, target)| source != target).chain(loops));
        Self { chunks: [false, true].map(|of_rows| launches::chunks(pattern.counts(of_rows))), pattern }
    }

    /// `y[j] = sum_i softmax_i(leaky_relu(source[i] + target[j])) * values[i]` over the edges that enter `j`, for each head.
    ///
    /// `values` is `[nodes, heads * size]` and both scores are `[nodes, heads]`. Dropout applies to the softmax weights.
    #[track_caller]
    pub fn record(
        &self,
        tape: &mut Tape,
        values: Tensor,
        [source, target]: [Tensor; 2],
        dropout: Option<(Dropout, Tensor)>,
    ) -> Tensor {
        let ([nodes, width], heads) = (values.shape().axes(), source.shape().width());
        assert_eq!(nodes, self.pattern.nodes(), "the values and the graph differ in their nodes");
        assert!(
            [source, target].iter().all(|scores| *scores.shape() == [nodes, heads]),
            "the scores are [nodes, heads]"
        );
        assert!(width.is_multiple_of(heads), "{width} channels make no {heads} heads");
        let values = values.reshape([nodes, heads, width / heads]);
        let call = Call::new().input("values", values).input("source", source).input("target", target);
        let call = call.fixed("seed", dropout.map(|(_, seed)| seed)).activation("y", values.shape());
        tape.record(Attend { graph: self.clone(), dropout: dropout.map(|(dropout, _)| dropout) }, call)[0]
            .reshape([nodes, width])
    }
}

struct Attend {
    graph: GraphAttention,
    dropout: Option<Dropout>,
}

/// An edge, as one head sees it.
struct Edge<F> {
    source: usize,
    /// The derivative of the leaky ReLU.
    slope: F,
    weight: F,
    /// What dropout multiplies the weight by.
    factor: F,
}

impl Attend {
    fn entering<F: Real>(&self, node: usize, head: usize, host: &Host<F>) -> Vec<Edge<F>> {
        let [sources, targets]: [ArrayView2<F>; 2] = ["source", "target"].map(|name| host.input::<Ix2>(name));
        let factors = self.dropout.map(|dropout| dropout.factors(host.input("seed")));
        let edge = |(cell, source): (usize, usize)| {
            let sum = sources[(source, head)] + targets[(node, head)];
            let slope = if sum > F::zero() { F::one() } else { F::of(SLOPE) };
            Edge {
                source,
                slope,
                weight: sum * slope,
                factor: factors.as_ref().map_or(F::one(), |factors| factors(cell * sources.ncols() + head)),
            }
        };
        let mut edges: Vec<Edge<F>> = self.graph.pattern.column(node).map(edge).collect();
        let mut weights: Vec<F> = edges.iter().map(|edge| edge.weight).collect();
        F::softmax(&mut weights);
        edges.iter_mut().zip(weights).for_each(|(edge, weight)| edge.weight = weight);
        edges
    }
}

impl Op for Attend {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let values = host.input::<Ix3>("values");
        host.output::<Ix3>("y").outer_iter_mut().into_par_iter().enumerate().for_each(|(node, mut y)| {
            y.fill(F::zero());
            for (head, mut y) in y.outer_iter_mut().enumerate() {
                for edge in self.entering(node, head, host) {
                    y.scaled_add(edge.weight * edge.factor, &values.slice(s![edge.source, head, ..]));
                }
            }
        });
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (values, gradient, mut of_values) =
            (host.input::<Ix3>("values"), host.gradient::<Ix3>("y"), host.gradient_of::<Ix3>("values"));
        let [mut of_source, mut of_target] = ["source", "target"].map(|name| host.gradient_of::<Ix2>(name));
        let heads = of_values.axis_iter_mut(ndarray::Axis(1)).into_par_iter();
        let heads = heads.zip(of_source.axis_iter_mut(ndarray::Axis(1))).zip(of_target.axis_iter_mut(ndarray::Axis(1)));
        heads.enumerate().for_each(|(head, ((mut of_values, mut of_source), mut of_target))| {
            for (node, gradient) in gradient.slice(s![.., head, ..]).outer_iter().enumerate() {
                let edges = self.entering(node, head, host);
                let of_weights: Array1<F> = edges
                    .iter()
                    .map(|edge| edge.factor * gradient.dot(&values.slice(s![edge.source, head, ..])))
                    .collect();
                let mean: F = edges.iter().zip(&of_weights).map(|(edge, &gradient)| edge.weight * gradient).sum();
                for (edge, &of_weight) in edges.iter().zip(&of_weights) {
                    let of_score = edge.slope * edge.weight * (of_weight - mean);
                    of_source[edge.source] += of_score;
                    of_target[node] += of_score;
                    of_values.row_mut(edge.source).scaled_add(edge.weight * edge.factor, &gradient);
                }
            }
        });
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        launches::forward(self, gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        launches::backward(self, gpu);
    }
}
