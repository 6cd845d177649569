//! Attention of each node over its own edges, whose number the host may change at every step.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, Axis, Ix1, Ix2, Ix3, s};
use rayon::prelude::*;

use super::host::elements;
use crate::kernel::{Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader =
    Shader { name: "neighbour_attention.wgsl", source: include_str!("../../shaders/neighbour_attention.wgsl") };

/// Which edges belong to which node, and count in which frame.
#[derive(Clone, Copy, Debug)]
pub struct Neighbours {
    /// `[nodes + 1]`, rising from zero: each node's first edge, and the end of the last node's. Later edges are padding.
    pub starts: Tensor,
    /// `[frames, edges]`: what each score is multiplied by, or zero for an edge that is absent.
    pub scales: Tensor,
}

impl Tape {
    /// `y[i] = sum_e softmax_e(scale[e] * dot(queries[i], keys[e])) * values[e]` over the edges of node `i`, in each
    /// frame; zero for a node that has none. `queries` is `[frames, nodes, _]`; the others are `[frames, edges, _]`.
    #[track_caller]
    pub fn neighbour_attention(&mut self, [queries, keys, values]: [Tensor; 3], neighbours: Neighbours) -> Tensor {
        let ([frames, nodes, size], [_, edges, width]) = (queries.shape().axes(), values.shape().axes());
        assert!(
            *keys.shape() == [frames, edges, size] && values.shape()[0] == frames,
            "the keys do not fit the queries and values"
        );
        assert!(
            *neighbours.starts.shape() == [nodes + 1] && *neighbours.scales.shape() == [frames, edges],
            "the neighbours do not fit"
        );
        let call = Call::new().input("queries", queries).input("keys", keys).input("values", values);
        let call = call.fixed("starts", neighbours.starts).fixed("scales", neighbours.scales);
        self.record(Attend, call.activation("y", [frames, nodes, width]))[0]
    }
}

struct Attend;

/// A node's edges, and their weights in a frame.
fn weights<F: Real>(frame: usize, node: usize, host: &Host<F>) -> (Range<usize>, Array1<F>) {
    let (starts, scales, keys) = (host.input::<Ix1>("starts"), host.input::<Ix2>("scales"), host.input::<Ix3>("keys"));
    let end = starts[node + 1].index().min(scales.ncols());
    let (edges, query) =
        (starts[node].index().min(end)..end, host.input::<Ix3>("queries").slice_move(s![frame, node, ..]));
    let scales: ArrayView1<F> = scales.slice(s![frame, edges.clone()]);
    let mut weights = keys.slice(s![frame, edges.clone(), ..]).dot(&query) * scales;
    if scales.iter().any(|&scale| scale != F::zero()) {
        weights.zip_mut_with(&scales, |score, &scale| *score = if scale == F::zero() { F::of(-1e30) } else { *score });
        F::softmax(elements(&mut weights));
    }
    (edges, weights)
}

impl Attend {
    /// A launch with a workgroup for each node in each frame, and one more for the padding.
    fn launch(name: &str, more: impl IntoIterator<Item = Operand>, gpu: &mut Launcher) {
        let ([frames, nodes, size], [_, edges, width]) =
            (gpu.tensor("queries").shape.axes(), gpu.tensor("values").shape.axes());
        let threads = if gpu.limits().software { 8 } else { 64 };
        let launch = Launch::new(name, SHADER, frames * (nodes + 1), threads)
            .constants([("SIZE", size), ("WIDTH", width)])
            .size("nodes", nodes)
            .size("edges", edges)
            .with(["queries", "keys", "values"].map(|name| Operand::read(name, gpu.tensor(name)).by_quads()))
            .with(["starts", "scales"].map(|name| Operand::read(name, gpu.tensor(name))))
            .with(more);
        gpu.launch(launch.flops(2 * frames * edges * (size + width)));
    }
}

impl Op for Attend {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let values = host.input::<Ix3>("values");
        host.output::<Ix3>("y").outer_iter_mut().into_par_iter().enumerate().for_each(|(frame, mut y)| {
            y.fill(F::zero());
            for (node, mut y) in y.outer_iter_mut().enumerate() {
                let (edges, weights) = weights(frame, node, host);
                edges.zip(weights).for_each(|(edge, weight)| y.scaled_add(weight, &values.slice(s![frame, edge, ..])));
            }
        });
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let [queries, keys, values] = ["queries", "keys", "values"].map(|name| host.input::<Ix3>(name));
        let [mut of_queries, mut of_keys, mut of_values] =
            ["queries", "keys", "values"].map(|name| host.gradient_of::<Ix3>(name));
        let (gradient, scales) = (host.gradient::<Ix3>("y"), host.input::<Ix2>("scales"));
        let frames =
            of_queries.outer_iter_mut().into_par_iter().zip(of_keys.outer_iter_mut()).zip(of_values.outer_iter_mut());
        frames.enumerate().for_each(|(frame, ((mut of_queries, mut of_keys), mut of_values))| {
            for (node, gradient) in gradient.index_axis(Axis(0), frame).outer_iter().enumerate() {
                let (edges, weights) = weights(frame, node, host);
                let of_weights = values.slice(s![frame, edges.clone(), ..]).dot(&gradient);
                let mean = weights.dot(&of_weights);
                for ((edge, weight), of_weight) in edges.zip(weights).zip(of_weights) {
                    let of_product = scales[(frame, edge)] * weight * (of_weight - mean);
                    of_queries.row_mut(node).scaled_add(of_product, &keys.slice(s![frame, edge, ..]));
                    of_keys.row_mut(edge).scaled_add(of_product, &queries.slice(s![frame, node, ..]));
                    of_values.row_mut(edge).scaled_add(weight, &gradient);
                }
            }
        });
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (scores, weights) =
            (gpu.scratch(gpu.tensor("scales").shape), gpu.saved_scratch("weights", gpu.tensor("scales").shape));
        let operands = [
            Operand::write("scores", scores),
            Operand::write("weights", weights),
            Operand::write("y", gpu.tensor("y")).by_quads(),
        ];
        Self::launch("neighbour_attention", operands, gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let operands = [
            Operand::write("scores", gpu.scratch(gpu.tensor("scales").shape)),
            Operand::read("weights", gpu.saved("weights")),
            Operand::read("gradient", gpu.gradient("y")).by_quads(),
        ];
        let gradients = ["queries", "keys", "values"]
            .map(|name| Operand::write(format!("of_{name}"), gpu.gradient_of(name)).by_quads());
        Self::launch("neighbour_attention.gradient", operands.into_iter().chain(gradients), gpu);
    }
}
