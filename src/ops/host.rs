//! What the CPU references share.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array, ArrayBase, ArrayView2, ArrayViewMut2, Data, Dimension, Ix2};

use crate::tape::Real;

/// How many rows one task takes. It depends on nothing but `rows`, so sums come out the same on any number of threads.
pub(super) fn task_rows(rows: usize) -> usize {
    (rows / 256).max(256)
}

/// `sum += a @ b`.
pub(super) fn add_product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>, mut sum: ArrayViewMut2<F>) {
    general_mat_mul(F::one(), &a, &b, F::one(), &mut sum);
}

/// `product = a @ b`.
pub(super) fn set_product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>, mut product: ArrayViewMut2<F>) {
    general_mat_mul(F::one(), &a, &b, F::zero(), &mut product);
}

/// The sum of the arrays that `part` picks from each task's results, in the tasks' order.
pub(super) fn total<T, F: Real, D: Dimension>(results: &[T], part: impl Fn(&T) -> &Array<F, D>) -> Array<F, D> {
    results[1..].iter().fold(part(&results[0]).clone(), |sum, result| sum + part(result))
}

/// A contiguous array as `rows` rows.
#[track_caller]
pub(super) fn as_rows<S: Data, D: Dimension>(array: ArrayBase<S, D>, rows: usize) -> ArrayBase<S, Ix2> {
    let width = array.len() / rows;
    array.into_shape_with_order((rows, width)).expect("the array is contiguous")
}

/// The elements of a contiguous array.
#[track_caller]
pub(super) fn elements<F, D: Dimension>(array: &mut ndarray::ArrayRef<F, D>) -> &mut [F] {
    array.as_slice_memory_order_mut().expect("the array is contiguous")
}

/// `sum += weight * row`.
pub(super) fn add_scaled<F: Real>(sum: &mut [F], weight: F, row: &[F]) {
    sum.iter_mut().zip(row).for_each(|(sum, &value)| *sum += weight * value);
}

pub(super) fn dot<F: Real>(left: &[F], right: &[F]) -> F {
    ndarray::aview1(left).dot(&ndarray::aview1(right))
}

pub(super) fn relu<F: Real>(x: F) -> F {
    if x > F::zero() { x } else { F::zero() }
}

/// `value` where `gate` is positive, else zero: the gradient of a ReLU.
pub(super) fn where_positive<F: Real>(gate: F, value: F) -> F {
    if gate > F::zero() { value } else { F::zero() }
}
