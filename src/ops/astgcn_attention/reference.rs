//! Both attentions as the paper writes them, one sample at a time.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayView3, ArrayViewMut3, Axis, Ix1, Ix2, Ix3, Ix4, Zip, s};
use rayon::prelude::*;

use super::{Names, SPATIAL, TEMPORAL};
use crate::ops::Pattern;
use crate::ops::host::{add_product, as_rows, elements};
use crate::tape::{Host, Real};

/// `softmax(mix @ sigmoid(left @ right^T + bias))` over the rows of each column.
struct Scores<F> {
    left: Array2<F>,
    right: Array2<F>,
    gates: Array2<F>,
    /// Transposed, so that each softmax runs along memory.
    weights: Array2<F>,
}

/// The gradients of the parameters, by name, each without its padding and with the column at which it starts.
type Shares<F> = Vec<(&'static str, usize, Array2<F>)>;

fn square<'a, F: Real>(name: &str, host: &Host<'a, F>) -> ArrayView2<'a, F> {
    let padded = host.input::<Ix2>(name);
    padded.slice_move(s![.., ..padded.nrows()])
}

impl<F: Real> Scores<F> {
    fn new(left: Array2<F>, right: Array2<F>, names: &Names, host: &Host<F>) -> Self {
        let mut gates = square(names.bias, host).to_owned();
        add_product(left.view(), right.t(), gates.view_mut());
        F::sigmoid(elements(&mut gates));
        let mut weights = Array2::zeros(gates.dim());
        add_product(gates.t(), square(names.mix, host).t(), weights.view_mut());
        weights.rows_mut().into_iter().for_each(|mut column| F::softmax(elements(&mut column)));
        Self { left, right, gates, weights }
    }

    /// From the gradient of `weights`, gives those of `left` and `right`.
    fn pass_back(
        &self,
        mut gradient: Array2<F>,
        names: &Names,
        host: &Host<F>,
        shares: &mut Shares<F>,
    ) -> [Array2<F>; 2] {
        for (mut gradient, weights) in gradient.rows_mut().into_iter().zip(self.weights.rows()) {
            let mean = gradient.dot(&weights);
            gradient.zip_mut_with(&weights, |gradient, &weight| *gradient = weight * (*gradient - mean));
        }
        let mut of_sums = product(square(names.mix, host).t(), gradient.t());
        of_sums.zip_mut_with(&self.gates, |gradient, &gate| *gradient *= gate * (F::one() - gate));
        let sides = [of_sums.dot(&self.right), of_sums.t().dot(&self.left)];
        shares.extend([(names.mix, 0, product(gradient.t(), self.gates.t())), (names.bias, 0, of_sums)]);
        sides
    }
}

/// `a @ b`, in row-major order whatever theirs is.
fn product<F: Real>(a: ArrayView2<F>, b: ArrayView2<F>) -> Array2<F> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    add_product(a, b, product.view_mut());
    product
}

fn column<F>(vector: ArrayView1<F>) -> ArrayView2<F> {
    vector.insert_axis(Axis(1))
}

/// The sum of the rows of a matrix, each times its weight.
fn weighted_rows<F: Real>(weights: ArrayView1<F>, rows: ArrayView2<F>) -> Array1<F> {
    let mut sum = Array1::zeros(rows.ncols());
    Zip::from(weights).and(rows.rows()).for_each(|&weight, row| sum.scaled_add(weight, &row));
    sum
}

/// `sum += left * right^T`.
fn add_outer<F: Real>(left: ArrayView1<F>, right: ArrayView1<F>, mut sum: ndarray::ArrayViewMut2<F>) {
    Zip::from(left).and(sum.rows_mut()).for_each(|&weight, mut row| row.scaled_add(weight, &right));
}

/// `W2`, `W3` and `U3`.
fn readout<'a, F: Real>(host: &Host<'a, F>) -> (ArrayView2<'a, F>, Array1<F>, Array1<F>) {
    let (readout, steps) = (host.input::<Ix2>("readout"), host.input::<Ix1>("w1").len());
    (readout.slice_move(s![.., ..steps]), readout.column(steps).to_owned(), readout.column(steps + 1).to_owned())
}

/// The forward pass of one sample.
struct Sample<F> {
    /// `X` and `Z`, as `[steps, nodes * channels]`.
    x: Array2<F>,
    z: Array2<F>,
    /// `X` contracted with `U1`, and `Z` with `W1`.
    pooled_x: Array2<F>,
    pooled_z: Array2<F>,
    temporal: Scores<F>,
    spatial: Scores<F>,
}

impl<F: Real> Sample<F> {
    fn new(by_node: ArrayView3<F>, host: &Host<F>) -> Self {
        let ((nodes, steps, channels), (w2, w3, u3)) = (by_node.dim(), readout(host));
        let mut x = ndarray::Array3::zeros((steps, nodes, channels));
        x.assign(&by_node.permuted_axes([1, 0, 2]));
        let x = as_rows(x, steps);
        let over_channels = |signal: &Array2<F>, weights: &Array1<F>| {
            as_rows(as_rows(signal.view(), steps * nodes).dot(weights), steps)
        };

        let pooled_x = as_rows(weighted_rows(host.input("u1"), as_rows(by_node, nodes)), steps);
        let temporal =
            Scores::new(product(pooled_x.view(), host.input::<Ix2>("u2").t()), over_channels(&x, &u3), &TEMPORAL, host);
        let z = product(temporal.weights.view(), x.view());
        let pooled_z = as_rows(weighted_rows(host.input("w1"), z.view()), nodes);
        let spatial = Scores::new(pooled_z.dot(&w2), over_channels(&z, &w3).reversed_axes(), &SPATIAL, host);
        Self { x, z, pooled_x, pooled_z, temporal, spatial }
    }

    /// From the gradient of the transposed `S`, adds to that of `x`.
    fn pass_back(
        &self,
        gradient: Array2<F>,
        by_node: ArrayView3<F>,
        mut x_gradient: ArrayViewMut3<F>,
        host: &Host<F>,
    ) -> Shares<F> {
        let ((nodes, steps, channels), (w2, w3, u3), mut shares) = (by_node.dim(), readout(host), Shares::new());
        let (u1, w1, cells) = (host.input::<Ix1>("u1"), host.input::<Ix1>("w1"), steps * nodes);
        let flat = |matrix: ArrayView2<F>| Array1::from_iter(matrix.iter().copied());

        let [of_left, of_right] = self.spatial.pass_back(gradient, &SPATIAL, host, &mut shares);
        let (of_pooled, of_right) = (flat(product(of_left.view(), w2.t()).view()), flat(of_right.t()));
        let mut of_z = Array2::zeros(self.z.dim());
        add_outer(w1, of_pooled.view(), of_z.view_mut());
        add_outer(of_right.view(), w3.view(), as_rows(of_z.view_mut(), cells));
        shares.push(("readout", 0, self.pooled_z.t().dot(&of_left)));
        shares.push((
            "readout",
            steps,
            column(weighted_rows(of_right.view(), as_rows(self.z.view(), cells)).view()).to_owned(),
        ));
        shares.push(("w1", 0, as_rows(self.z.dot(&of_pooled), 1)));

        let mut of_x = product(self.temporal.weights.t(), of_z.view());
        let [of_left, of_right] =
            self.temporal.pass_back(product(of_z.view(), self.x.t()), &TEMPORAL, host, &mut shares);
        let (of_pooled, of_right) = (flat(of_left.dot(&host.input::<Ix2>("u2")).view()), flat(of_right.view()));
        add_outer(of_right.view(), u3.view(), as_rows(of_x.view_mut(), cells));
        add_outer(u1, of_pooled.view(), as_rows(x_gradient.view_mut(), nodes));
        x_gradient +=
            &of_x.to_shape((steps, nodes, channels)).expect("the sizes agree").view().permuted_axes([1, 0, 2]);
        shares.push((
            "readout",
            steps + 1,
            column(weighted_rows(of_right.view(), as_rows(self.x.view(), cells)).view()).to_owned(),
        ));
        shares.push(("u2", 0, of_left.t().dot(&self.pooled_x)));
        shares.push(("u1", 0, as_rows(as_rows(by_node, nodes).dot(&of_pooled), 1)));
        shares
    }
}

pub(super) fn forward<F: Real>(pattern: &Pattern, host: &mut Host<F>) {
    let (mut spatial, mut temporal) = (host.output::<Ix2>(SPATIAL.weights), host.output::<Ix3>(TEMPORAL.weights));
    let samples = Zip::from(host.input::<Ix4>("x").into_outer_iter())
        .and(spatial.outer_iter_mut())
        .and(temporal.outer_iter_mut());
    samples.par_for_each(|x, mut spatial, mut temporal| {
        let sample = Sample::new(x, host);
        temporal.assign(&sample.temporal.weights);
        spatial.iter_mut().zip(pattern.cells()).for_each(|(weight, (i, j))| *weight = sample.spatial.weights[(j, i)]);
    });
}

pub(super) fn backward<F: Real>(pattern: &Pattern, host: &mut Host<F>) {
    let (x, gradient, mut x_gradient) =
        (host.input::<Ix4>("x"), host.gradient::<Ix2>(SPATIAL.weights), host.gradient_of::<Ix4>("x"));
    let names = ["readout", "u1", "u2", "w1", TEMPORAL.bias, TEMPORAL.mix, SPATIAL.bias, SPATIAL.mix];
    let mut sums: std::collections::HashMap<_, _> =
        names.into_iter().map(|name| (name, host.gradient_of::<Ix2>(name))).collect();
    // A sample's shares are as large as the parameters, so only as many exist at once as there are threads.
    let at_once = rayon::current_num_threads();
    for (round, mut x_gradient) in x_gradient.axis_chunks_iter_mut(Axis(0), at_once).enumerate() {
        let samples = x_gradient.outer_iter_mut().into_par_iter().enumerate().map(|(index, x_gradient)| {
            let (x, gradient) = (x.index_axis(Axis(0), round * at_once + index), gradient.row(round * at_once + index));
            let mut dense = Array2::zeros((pattern.nodes(), pattern.nodes()));
            pattern.cells().zip(gradient).for_each(|((i, j), &gradient)| dense[(j, i)] = gradient);
            Sample::new(x, host).pass_back(dense, x, x_gradient, host)
        });
        for (name, start, share) in samples.collect::<Vec<_>>().into_iter().flatten() {
            let mut sum = sums
                .get_mut(name)
                .expect("each share is of a parameter")
                .slice_mut(s![.., start..start + share.ncols()]);
            sum += &share;
        }
    }
}
