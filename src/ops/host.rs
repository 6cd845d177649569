//! What the CPU references share.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array, Array2, ArrayBase, ArrayView2, ArrayViewMut2, Axis, Data, Dimension, Ix2};

use crate::tape::Real;

/// The elements from which a product's right side is split, and the fewest columns of a part.
const SHARED_MATRIX: usize = 1 << 18;
const NARROWEST_SHARE: usize = 128;

/// How many rows one task takes. It depends on nothing but `rows`, so sums come out the same on any number of threads.
pub(super) fn task_rows(rows: usize) -> usize {
    (rows / 256).max(256)
}

/// `sum += a @ b`.
pub(super) fn add_product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>, sum: ArrayViewMut2<F>) {
    multiply(a, b, F::one(), sum);
}

/// `product = a @ b`.
pub(super) fn set_product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>, product: ArrayViewMut2<F>) {
    multiply(a, b, F::zero(), product);
}

/// `a @ b`.
pub(super) fn product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>) -> Array2<F> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    set_product(a, b, product.view_mut());
    product
}

/// Whether a product with this on its right is shared out among threads by columns. Few rows make few tasks.
pub(super) fn is_wide<F>(matrix: ArrayView2<F>) -> bool {
    matrix.len() >= SHARED_MATRIX && matrix.ncols() >= 2 * NARROWEST_SHARE
}

/// `result = a @ b + kept * result`.
fn multiply<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>, kept: F, mut result: ArrayViewMut2<F>) {
    if !is_wide(b) {
        return general_mat_mul(F::one(), &a, &b, kept, &mut result);
    }
    let half = (b.ncols() / 2).next_multiple_of(NARROWEST_SHARE);
    let ((left, right), (of_left, of_right)) = (b.split_at(Axis(1), half), result.split_at(Axis(1), half));
    rayon::join(|| multiply(a, left, kept, of_left), || multiply(a, right, kept, of_right));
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
