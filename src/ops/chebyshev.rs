//! The sparse half of a Chebyshev graph convolution: each node collects its neighbours' signals, once for each term.

use std::sync::Arc;

use ndarray::{Array1, ArrayView3, ArrayViewMut3, Axis, Ix2, Ix4};
use rayon::prelude::*;

use super::host::{add_scaled, dot, elements};
use super::sums::Sums;
use super::{Dense, Pattern};
use crate::data::{Polynomials, Recursion};
use crate::kernel::{Footprint, Launch, Operand, Shader, Slice, Variant};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "chebyshev.wgsl", source: include_str!("../../shaders/chebyshev.wgsl") };

/// A graph's Chebyshev terms `P_k`, ready for a device.
#[derive(Clone, Debug)]
pub struct Chebyshev {
    pattern: Pattern,
    /// The bits of `[cells, stored terms]`.
    values: Arc<[u32]>,
    terms: usize,
    recursion: Recursion,
}

impl Chebyshev {
    /// Lays the terms out by columns and by rows.
    pub fn new(polynomials: &Polynomials) -> Self {
        let pattern = Pattern::new(polynomials.nodes, polynomials.cells.iter().copied());
        let source = |(i, j)| polynomials.cells.partition_point(|&cell| cell < (i as u32, j as u32));
        let values = pattern.cells().flat_map(|cell| polynomials.values.row(source(cell))).map(|value| value.to_bits());
        Self { values: values.collect(), pattern, terms: polynomials.terms, recursion: polynomials.recursion }
    }

    /// The cells on which any term can be non-zero, and so the only ones on which attention is needed.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The number of terms, `K`.
    pub fn terms(&self) -> usize {
        self.terms
    }

    /// `y[j] = sum_k sum_i P_k[i, j] * S[i, j] * x[i] @ theta_k`, before any ReLU.
    ///
    /// `x` is `[batch, nodes, steps, channels]` and `theta` is `[terms * channels, filters]`. `attention` holds `S` as
    /// `[batch, cells]`; without it, `S` is 1.
    #[track_caller]
    pub fn convolve(&self, tape: &mut Tape, x: Tensor, attention: Option<Tensor>, theta: Tensor) -> Tensor {
        let [batch, nodes, _, channels] = x.shape().axes();
        assert_eq!(nodes, self.pattern.nodes(), "the signal and the graph differ in their nodes");
        assert!(
            attention.is_none_or(|given| *given.shape() == [batch, self.pattern.size()]),
            "attention is [batch, cells]"
        );
        assert_eq!(theta.shape()[0], self.terms * channels, "theta has a row for each term and channel");
        let collect = |tape: &mut Tape, x: Tensor, factor: f64| {
            let op = Collect { graph: self.clone(), factor };
            let shape = x.shape().with_width(op.terms() * channels);
            tape.record(op, Call::new().input("x", x).input("attention", attention).activation("z", shape))[0]
        };
        if self.recursion != Recursion::Signal {
            return Dense::new(collect(tape, x, 1.0), theta).record(tape);
        }
        let weight = |k: usize| theta.narrow(k * channels..(k + 1) * channels);
        let (mut signals, mut y) = (vec![x], Dense::new(x, weight(0)).record(tape));
        for k in 1..self.terms {
            let moved = collect(tape, signals[k - 1], if k == 1 { 1.0 } else { 2.0 });
            signals.push(if k == 1 { moved } else { tape.subtract(moved, signals[k - 2]) });
            y = Dense::new(signals[k], weight(k)).residual(y).record(tape);
        }
        y
    }
}

/// `z[j, t, k, c] = factor * sum_i P_k[i, j] * S[i, j] * x[i, t, c]`.
struct Collect {
    graph: Chebyshev,
    factor: f64,
}

impl Collect {
    fn terms(&self) -> usize {
        self.graph.values.len() / self.graph.pattern.size()
    }

    /// The non-zero terms of a cell, times the factor.
    fn weights<F: Real>(&self, cell: usize) -> impl Iterator<Item = (usize, F)> {
        let values = self.graph.values[cell * self.terms()..][..self.terms()].iter().map(|&bits| f32::from_bits(bits));
        values
            .enumerate()
            .filter(|&(_, value)| value != 0.0)
            .map(|(k, value)| (k, F::of(self.factor * f64::from(value))))
    }

    /// One sample's gradients: adds to that of `x`, and returns that of the attention.
    fn pass_back<F: Real>(
        &self,
        x: ArrayView3<F>,
        attention: impl Fn(usize) -> F,
        z_gradient: ArrayView3<F>,
        mut x_gradient: ArrayViewMut3<F>,
    ) -> Array1<F> {
        let channels = x.dim().2;
        let mut of_attention = Array1::zeros(self.graph.pattern.size());
        for (cell, (i, j)) in self.graph.pattern.cells().enumerate() {
            let (signal, reached) = (x.index_axis(Axis(0), i), z_gradient.index_axis(Axis(0), j));
            let (signal, reached) = (signal.to_slice().expect("contiguous"), reached.to_slice().expect("contiguous"));
            let mut sums = x_gradient.index_axis_mut(Axis(0), i);
            for (k, weight) in self.weights::<F>(cell) {
                let steps = reached.chunks(channels).skip(k).step_by(self.terms());
                for ((gradient, signal), sum) in
                    steps.zip(signal.chunks(channels)).zip(elements(&mut sums).chunks_mut(channels))
                {
                    add_scaled(sum, weight * attention(cell), gradient);
                    of_attention[cell] += weight * dot(signal, gradient);
                }
            }
        }
        of_attention
    }

    /// A launch with a workgroup for each node of each sample, or several if its signal is long. Also returns how many.
    fn launch(&self, name: &str, gpu: &mut Launcher) -> (Launch, usize) {
        let [batch, nodes, steps, channels] = gpu.tensor("x").shape.axes();
        let (quads, terms, cells) = (steps * channels.div_ceil(4), self.terms(), self.graph.pattern.size());
        let (fewest_threads, most_held) = match gpu.variant(name, &[steps, channels, terms, cells / nodes]) {
            Variant::Wide => (8, 24 / terms),
            Variant::Plain | Variant::Fine => (32, 1),
            _ => (32, 9 / terms),
        };
        let held = quads.div_ceil(fewest_threads).min(most_held).max(1);
        let threads = quads.div_ceil(held).min(256);
        let parts = quads.div_ceil(threads * held);
        let attention = gpu.try_tensor("attention");
        let launch =
            Launch::new(name, SHADER, batch * nodes * parts, threads)
                .constants([("NODES", nodes), ("CELLS", cells), ("STEPS", steps), ("CHANNELS", channels)])
                .constants([("TERMS", terms), ("HELD", held), ("PARTS", parts)])
                .size("batch", batch)
                .real("factor", self.factor)
                .with(Operand::read("polynomials", gpu.numbers(&self.graph.values)))
                .with(attention.map(|attention| {
                    Operand::read("attention", attention).within(Footprint::each(nodes * parts, cells))
                }));
        (launch, parts)
    }

    fn flops(&self, x: Slice, per_element: usize) -> usize {
        per_element * x.shape.size() / x.shape[1] * self.graph.pattern.size()
    }
}

/// An operand of `[batch, nodes, steps, _]`, of which a workgroup touches its own sample.
fn by_sample(
    operand: fn(&'static str, Slice) -> Operand,
    name: &'static str,
    slice: Slice,
    x: Slice,
    parts: usize,
) -> Operand {
    let footprint = Footprint::each(slice.shape[1] * parts, slice.shape.size() / slice.shape[0]);
    operand(name, slice).by_quads_if(x.shape.width().is_multiple_of(4)).within(footprint)
}

impl Op for Collect {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (x, attention) = (host.input::<Ix4>("x"), host.try_input::<Ix2>("attention"));
        let channels = x.dim().3;
        host.output::<Ix4>("z").outer_iter_mut().into_par_iter().enumerate().for_each(|(sample, mut z)| {
            let x = x.index_axis(Axis(0), sample);
            for (j, mut z) in z.outer_iter_mut().enumerate() {
                z.fill(F::zero());
                for (cell, i) in self.graph.pattern.column(j) {
                    let signal = x.index_axis(Axis(0), i).to_slice().expect("contiguous");
                    let share = attention.map_or(F::one(), |attention| attention[(sample, cell)]);
                    for (k, weight) in self.weights::<F>(cell) {
                        let sums = elements(&mut z).chunks_mut(channels).skip(k).step_by(self.terms());
                        sums.zip(signal.chunks(channels))
                            .for_each(|(sum, signal)| add_scaled(sum, weight * share, signal));
                    }
                }
            }
        });
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (x, attention, gradient) =
            (host.input::<Ix4>("x"), host.try_input::<Ix2>("attention"), host.gradient::<Ix4>("z"));
        let mut x_gradient = host.gradient_of::<Ix4>("x");
        let samples = x_gradient.outer_iter_mut().into_par_iter().enumerate().map(|(sample, x_gradient)| {
            let share = |cell| attention.map_or(F::one(), |attention| attention[(sample, cell)]);
            self.pass_back(x.index_axis(Axis(0), sample), share, gradient.index_axis(Axis(0), sample), x_gradient)
        });
        let of_attention: Vec<_> = samples.collect();
        if let Some(mut sums) = host.try_output::<Ix2>("attention") {
            sums.outer_iter_mut().zip(&of_attention).for_each(|(mut sum, sample)| sum += sample);
        }
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (x, z, by_column) = (gpu.tensor("x"), gpu.tensor("z"), self.graph.pattern.by_column(gpu));
        let (launch, parts) = self.launch("chebyshev", gpu);
        let operands =
            [by_column, by_sample(Operand::read, "x", x, x, parts), by_sample(Operand::write, "z", z, x, parts)];
        gpu.launch(launch.with(operands).flops(self.flops(x, 2 * self.terms())));
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let (x, by_row, mut sums) = (gpu.tensor("x"), self.graph.pattern.by_row(gpu), Sums::default());
        let (mut launch, parts) = self.launch("chebyshev.gradient", gpu);
        if let Some(total) = gpu.try_gradient_of("attention") {
            let target = if parts == 1 { total } else { gpu.scratch([parts, total.shape.size()]) };
            if parts > 1 {
                sums.add(target, total);
            }
            let footprint = (parts == 1).then(|| Footprint::each(x.shape[1], total.shape.width()));
            launch = launch.with([
                by_sample(Operand::read, "x", x, x, parts),
                Operand::write("attention_gradient", target).within(footprint),
            ]);
        }
        let gradients = [
            by_sample(Operand::read, "z_gradient", gpu.gradient("z"), x, parts),
            by_sample(Operand::write, "x_gradient", gpu.gradient_of("x"), x, parts),
        ];
        gpu.launch(launch.with(by_row).with(gradients).flops(self.flops(x, 2 * self.terms() + 4)));
        sums.launch("chebyshev", gpu);
    }
}
