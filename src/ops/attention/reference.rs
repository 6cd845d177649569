//! Attention as it is written: scores, softmax and a weighted sum, for one head of one sequence at a time.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayView4, ArrayViewD, ArrayViewMut2, Axis, CowArray, Ix2, IxDyn, s};
use rayon::prelude::*;

use super::{Along, Attend, Attention, OUTPUTS, SOURCES};
use crate::ops::batch_norm::{activated, activated_gradient};
use crate::ops::host::{add_product, elements, set_product, total};
use crate::tape::{Host, Real};

/// Scores are formed for this many queries at a time, which keeps them in the cache and their memory linear.
const QUERIES_AT_ONCE: usize = 128;

/// The queries, keys or values of one attention.
struct Part<'a, F> {
    /// `[outer, positions, inner, width]`.
    raw: ArrayView4<'a, F>,
    affine: Option<ArrayView2<'a, F>>,
    columns: Range<usize>,
}

impl<'a, F: Real> Part<'a, F> {
    fn new(whole: ArrayViewD<'a, F>, affine: Option<ArrayView2<'a, F>>, columns: Range<usize>, along: Along) -> Self {
        let shape = along.fold(whole.shape().into());
        let raw =
            whole.into_shape_with_order(shape).expect("the sizes agree").slice_move(s![.., .., .., columns.clone()]);
        Self { raw, affine: affine.map(|affine| affine.slice_move(s![.., columns.clone()])), columns }
    }

    fn of(op: &Attention, attend: &Attend, host: &Host<'a, F>) -> [Self; 3] {
        attend.parts.map(|(source, column)| {
            Self::new(
                host.input(SOURCES[source].0),
                host.try_input(SOURCES[source].1),
                column..column + op.width,
                attend.along,
            )
        })
    }

    fn sequence(&self, outer: usize, inner: usize) -> CowArray<'a, F, Ix2> {
        activated(self.raw.slice_move(s![outer, .., inner, ..]), self.affine)
    }
}

impl Attention {
    /// Calls `visit` with the queries, the channels and the softmax weights of each piece of a sequence.
    fn for_each_piece<F: Real>(
        &self,
        along: Along,
        [queries, keys]: [ArrayView2<F>; 2],
        mut visit: impl FnMut(Range<usize>, Range<usize>, ArrayViewMut2<F>),
    ) {
        let size = self.width / self.heads;
        let (scaled, mut buffer) =
            (&queries * self.scale::<F>(), Array2::zeros((QUERIES_AT_ONCE.min(queries.nrows()), keys.nrows())));
        for channels in (0..self.heads).map(|head| head * size..(head + 1) * size) {
            for rows in (0..queries.nrows())
                .step_by(QUERIES_AT_ONCE)
                .map(|first| first..queries.nrows().min(first + QUERIES_AT_ONCE))
            {
                let mut weights = buffer.slice_mut(s![..rows.len(), ..]);
                set_product(
                    scaled.slice(s![rows.clone(), channels.clone()]),
                    keys.slice(s![.., channels.clone()]).t(),
                    weights.view_mut(),
                );
                for (query, scores) in rows.clone().zip(elements(&mut weights).chunks_mut(keys.nrows())) {
                    let (seen, hidden) =
                        scores.split_at_mut(if along.causal { keys.nrows().min(query + 1) } else { keys.nrows() });
                    F::softmax(seen);
                    hidden.fill(F::zero());
                }
                visit(rows, channels.clone(), weights);
            }
        }
    }

    fn scale<F: Real>(&self) -> F {
        F::of(((self.width / self.heads) as f64).sqrt().recip())
    }

    /// The gradients of one sequence's queries, keys and values.
    fn pass_back<F: Real>(
        &self,
        attend: &Attend,
        [queries, keys, values]: [ArrayView2<F>; 3],
        gradient: ArrayView2<F>,
    ) -> [Array2<F>; 3] {
        let [mut of_queries, mut of_keys, mut of_values] =
            [queries, keys, values].map(|part| Array2::zeros(part.dim()));
        let mut buffer = Array2::zeros((QUERIES_AT_ONCE.min(queries.nrows()), keys.nrows()));
        self.for_each_piece(attend.along, [queries, keys], |rows, channels, weights| {
            let (mut of_scores, own, all) =
                (buffer.slice_mut(s![..rows.len(), ..]), s![rows, channels.clone()], s![.., channels]);
            add_product(gradient.slice(own).t(), weights.view(), of_values.slice_mut(all).reversed_axes());
            set_product(gradient.slice(own), values.slice(all).t(), of_scores.view_mut());
            for (mut of_scores, weights) in of_scores.rows_mut().into_iter().zip(weights.rows()) {
                let mean = of_scores.dot(&weights);
                of_scores.zip_mut_with(&weights, |gradient, &weight| *gradient = weight * (*gradient - mean));
            }
            add_product(of_scores.view(), keys.slice(all), of_queries.slice_mut(own));
            add_product(queries.slice(own).t(), of_scores.view(), of_keys.slice_mut(all).reversed_axes());
        });
        [of_queries * self.scale::<F>(), of_keys * self.scale::<F>(), of_values]
    }
}

pub(super) fn forward<F: Real>(op: &Attention, host: &mut Host<F>) {
    for (attend, (name, _)) in op.attends.iter().zip(OUTPUTS) {
        let parts = Part::of(op, attend, host);
        let mut output = host.output::<IxDyn>(name).into_shape_with_order(parts[0].raw.dim()).expect("the sizes agree");
        output.outer_iter_mut().into_par_iter().enumerate().for_each(|(outer, mut output)| {
            output.axis_iter_mut(Axis(1)).into_par_iter().enumerate().for_each(|(inner, mut output)| {
                let [queries, keys, values] = parts.each_ref().map(|part| part.sequence(outer, inner));
                op.for_each_piece(attend.along, [queries.view(), keys.view()], |rows, channels, weights| {
                    set_product(
                        weights.view(),
                        values.slice(s![.., channels.clone()]),
                        output.slice_mut(s![rows, channels]),
                    );
                });
            });
        });
    }
}

pub(super) fn backward<F: Real>(op: &Attention, host: &mut Host<F>) {
    let mut sums = SOURCES.map(|(source, affine)| (host.try_output::<IxDyn>(source), host.try_output::<Ix2>(affine)));
    for (attend, (name, _)) in op.attends.iter().zip(OUTPUTS) {
        let parts = Part::of(op, attend, host);
        let gradient = host.gradient::<IxDyn>(name).into_shape_with_order(parts[0].raw.dim()).expect("the sizes agree");
        // For each outer index, the columns of the three gradients.
        let mut slabs: Vec<Vec<_>> = (0..gradient.dim().0).map(|_| Vec::new()).collect();
        for (source, whole) in
            sums.iter_mut().enumerate().filter_map(|(source, (whole, _))| Some((source, whole.as_mut()?)))
        {
            let shape = attend.along.fold(whole.shape().into());
            let (mut rest, mut start) = (whole.view_mut().into_shape_with_order(shape).expect("the sizes agree"), 0);
            for &(_, column) in attend.parts.iter().filter(|part| part.0 == source) {
                let (part, after) = rest.split_at(Axis(3), column - start).1.split_at(Axis(3), op.width);
                slabs.iter_mut().zip(part.into_outer_iter_mut()).for_each(|(slabs, slab)| slabs.push(slab));
                (rest, start) = (after, column + op.width);
            }
        }
        let of_affines = slabs.into_par_iter().enumerate().map(|(outer, mut slabs)| {
            let mut of_affines = [(); 3].map(|()| Array2::zeros((3, op.width)));
            for inner in 0..gradient.dim().2 {
                let sequences = parts.each_ref().map(|part| part.sequence(outer, inner));
                let gradients = op.pass_back(
                    attend,
                    sequences.each_ref().map(|part| part.view()),
                    gradient.slice(s![outer, .., inner, ..]),
                );
                for (((part, gradient), slab), sum) in parts.iter().zip(gradients).zip(&mut slabs).zip(&mut of_affines)
                {
                    let raw = part.raw.slice(s![outer, .., inner, ..]);
                    *sum += &activated_gradient(raw, part.affine, gradient, slab.index_axis_mut(Axis(1), inner));
                }
            }
            of_affines
        });
        let of_affines: Vec<[Array2<F>; 3]> = of_affines.collect();
        for (index, (part, (source, _))) in parts.iter().zip(attend.parts).enumerate() {
            if let Some(sum) = &mut sums[source].1 {
                sum.slice_mut(s![.., part.columns.clone()])
                    .scaled_add(F::one(), &total(&of_affines, |shares| &shares[index]));
            }
        }
    }
}

/// The weights of each query on each key, as the mean over heads and sequences. Each side is a tensor, its affine and
/// the columns that count.
pub(crate) fn mean_weights<'a>(
    sides: [(ArrayViewD<'a, f32>, ArrayView2<'a, f32>, Range<usize>); 2],
    heads: usize,
    along: Along,
) -> Array2<f32> {
    let [queries, keys] = sides.map(|(raw, affine, columns)| Part::new(raw, Some(affine), columns, along));
    let (op, (outers, length, inners, _)) =
        (Attention { attends: Vec::new(), heads, width: queries.columns.len() }, queries.raw.dim());
    let mut sum = Array2::zeros((length, keys.raw.dim().1));
    for (outer, inner) in ndarray::indices((outers, inners)) {
        let (queries, keys) = (queries.sequence(outer, inner), keys.sequence(outer, inner));
        op.for_each_piece(along, [queries.view(), keys.view()], |rows, _, weights| {
            sum.slice_mut(s![rows, ..]).scaled_add(1.0, &weights)
        });
    }
    sum / (outers * inners * heads) as f32
}
