//! The second half of an ASTGCN block, as one product with an epilogue.

use ndarray::{Array2, ArrayView3, ArrayViewMut3, Axis, Ix2, Ix3, Zip, s};
use rayon::prelude::*;

use super::LayerNorm;
use super::host::{as_rows, relu, set_product, task_rows, total, where_positive};
use super::layer_norm;
use super::product::{Finish, Product, Side, Strides, WIDEST_WHOLE_ROW};
use super::sums::Sums;
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

/// `layer_norm(relu(conv(relu(signal)) + shortcut(x)))`, where the convolution has three taps along the steps.
#[derive(Clone, Copy, Debug)]
pub struct TimeConv {
    /// `[3 * signal channels + x channels, filters]`: the taps from earliest to latest, then the shortcut.
    pub weight: Tensor,
    /// `[2, filters]`: the convolution's bias and the shortcut's.
    pub biases: Tensor,
    /// The layer norm.
    pub norm: LayerNorm,
    /// How many input steps make one output step.
    pub stride: usize,
}

impl TimeConv {
    /// Records the layer on two tensors of `[batch, nodes, steps, channels]`.
    #[track_caller]
    pub fn record(self, tape: &mut Tape, signal: Tensor, x: Tensor) -> Tensor {
        let ([batch, nodes, steps, channels], [inputs, filters]) = (signal.shape().axes(), self.weight.shape().axes());
        assert_eq!(
            x.shape().with_width(channels),
            signal.shape(),
            "the signal and the shortcut differ in more than channels"
        );
        assert_eq!(inputs, 3 * channels + x.shape().width(), "the weight has a row for each tap and channel");
        assert_eq!(*self.biases.shape(), [2, filters], "a time convolution has two rows of biases");
        assert!(steps.is_multiple_of(self.stride), "a stride of {} does not divide {steps} steps", self.stride);
        let call =
            Call::new().input("signal", signal).input("x", x).input("weight", self.weight).input("biases", self.biases);
        let call = self.norm.declare(call, filters).activation("y", [batch, nodes, steps / self.stride, filters]);
        tape.record(TimeConvOp { stride: self.stride }, call)[0]
    }
}

struct TimeConvOp {
    stride: usize,
}

impl TimeConvOp {
    /// For each tap of each output step that lies inside the input: the output step, the tap and the input step.
    fn taps(&self, steps: usize) -> impl Iterator<Item = (usize, usize, usize)> {
        let taps = (0..steps / self.stride).flat_map(|output| (0..3).map(move |tap| (output, tap)));
        taps.filter_map(move |(output, tap)| {
            Some((output, tap, (output * self.stride + tap).checked_sub(1).filter(|&step| step < steps)?))
        })
    }

    /// What each output step of some sequences reads, as one row.
    fn windows<F: Real>(&self, signal: ArrayView3<F>, x: ArrayView3<F>) -> Array2<F> {
        let (sequences, steps, width) = signal.dim();
        let mut windows = ndarray::Array3::zeros((sequences, steps / self.stride, 3 * width + x.dim().2));
        for (output, tap, step) in self.taps(steps) {
            let window = windows.slice_mut(s![.., output, tap * width..(tap + 1) * width]);
            Zip::from(window).and(signal.index_axis(Axis(1), step)).for_each(|window, &signal| *window = relu(signal));
        }
        windows.slice_mut(s![.., .., 3 * width..]).assign(&x.slice(s![.., ..;self.stride, ..]));
        as_rows(windows, sequences * steps / self.stride)
    }

    /// The transpose of [`windows`](Self::windows).
    fn spread<F: Real>(
        &self,
        of_windows: ArrayView3<F>,
        signal: ArrayView3<F>,
        mut of_signal: ArrayViewMut3<F>,
        mut of_x: ArrayViewMut3<F>,
    ) {
        let (_, steps, width) = signal.dim();
        for (output, tap, step) in self.taps(steps) {
            Zip::from(of_signal.index_axis_mut(Axis(1), step))
                .and(signal.index_axis(Axis(1), step))
                .and(of_windows.slice(s![.., output, tap * width..(tap + 1) * width]))
                .for_each(|sum, &signal, &gradient| *sum += where_positive(signal, gradient));
        }
        of_x.slice_mut(s![.., ..;self.stride, ..]).scaled_add(F::one(), &of_windows.slice(s![.., .., 3 * width..]));
    }
}

impl Op for TimeConvOp {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (signal, x, mut y) = (host.input::<Ix3>("signal"), host.input::<Ix3>("x"), host.output::<Ix3>("y"));
        let (bias, mut rectified) = (host.input::<Ix2>("biases").sum_axis(Axis(0)), host.scratch(y.dim()));
        let task = task_rows(y.dim().0 * y.dim().1).div_ceil(y.dim().1);
        let tasks =
            y.axis_chunks_iter_mut(Axis(0), task).into_par_iter().zip(rectified.axis_chunks_iter_mut(Axis(0), task));
        tasks.enumerate().for_each(|(index, (y, rectified))| {
            let part = s![index * task..index * task + y.dim().0, .., ..];
            let windows = self.windows(signal.slice(part), x.slice(part));
            let mut rectified = as_rows(rectified, windows.nrows());
            set_product(windows.view(), host.input("weight"), rectified.view_mut());
            rectified.zip_mut_with(&bias, |sum, &bias| *sum = relu(*sum + bias));
            layer_norm::normalise(rectified.view(), as_rows(y, windows.nrows()), host);
        });
        host.save("rectified", rectified);
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let (signal, x, weight) = (host.input::<Ix3>("signal"), host.input::<Ix3>("x"), host.input::<Ix2>("weight"));
        let (rectified, gradient) = (host.saved::<Ix3>("rectified"), host.gradient::<Ix3>("y"));
        let (mut of_signal, mut of_x) = (host.gradient_of::<Ix3>("signal"), host.gradient_of::<Ix3>("x"));
        let (sequences, steps, _) = gradient.dim();
        let task = task_rows(sequences * steps).div_ceil(steps);
        let tasks =
            of_signal.axis_chunks_iter_mut(Axis(0), task).into_par_iter().zip(of_x.axis_chunks_iter_mut(Axis(0), task));
        let shares = tasks.enumerate().map(|(index, (of_signal, of_x))| {
            let (part, rows) = (s![index * task..index * task + of_x.dim().0, .., ..], of_x.dim().0 * steps);
            let rectified = as_rows(rectified.slice(part), rows);
            let mut of_sums = Array2::zeros(rectified.dim());
            let of_norm =
                layer_norm::pass_back(rectified, as_rows(gradient.slice(part), rows), of_sums.view_mut(), host);
            of_sums.zip_mut_with(&rectified, |gradient, &rectified| *gradient = where_positive(rectified, *gradient));
            let mut of_windows = ndarray::Array3::zeros((rows / steps, steps, weight.nrows()));
            set_product(of_sums.view(), weight.t(), as_rows(of_windows.view_mut(), rows));
            self.spread(of_windows.view(), signal.slice(part), of_signal, of_x);
            (self.windows(signal.slice(part), x.slice(part)).t().dot(&of_sums), of_sums.sum_axis(Axis(0)), of_norm)
        });
        let shares: Vec<_> = shares.collect();
        host.add_gradient("weight", &total(&shares, |share| &share.0));
        host.add_gradient("biases", &total(&shares, |share| &share.1).insert_axis(Axis(0)));
        host.add_gradient("gain", &total(&shares, |share| &share.2[0]));
        host.add_gradient("offset", &total(&shares, |share| &share.2[1]));
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (y, windows) = (gpu.tensor("y"), Side::window(gpu.tensor("signal"), gpu.tensor("x"), self.stride));
        let product = Product::new("time_conv", windows, Side::of(gpu.tensor("weight"))).bias(gpu.tensor("biases"));
        let rectified = gpu.activation(y.shape);
        gpu.save("rectified", rectified);
        if y.shape.width() <= WIDEST_WHOLE_ROW {
            let kept = gpu.trains().then(|| (rectified, gpu.saved_scratch("moments", [y.shape.rows(), 2])));
            let (gain, offset) = (gpu.tensor("gain"), gpu.tensor("offset"));
            product.finish(Finish::LayerNorm { gain, offset, epsilon: layer_norm::EPSILON, kept }).store(y, gpu);
        } else {
            product.finish(Finish::Relu).store(rectified, gpu);
            layer_norm::launch_forward(rectified, gpu);
        }
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let (signal, x, weight, rectified) =
            (gpu.tensor("signal"), gpu.tensor("x"), gpu.tensor("weight"), gpu.saved("rectified"));
        let (width, filters) = (signal.shape.width(), weight.shape.width());
        let (gradient, mut sums) = (gpu.activation(rectified.shape), Sums::default());
        layer_norm::launch_backward(rectified, gradient, true, &mut sums, gpu);
        Product::new(
            "time_conv.weight_gradient",
            Side::window(signal, x, self.stride).transposed(),
            Side::of(gradient),
        )
        .reduce(gpu.gradient_of("weight"), Some(gpu.gradient_of("biases")), &mut sums, gpu);
        let taps = Strides { segment: filters, segment_stride: width * filters, ..Strides::rows_of(filters) };
        let taps = Side::strided(weight, [width, 3 * filters], taps);
        Product::new("time_conv.signal_gradient", Side::spread(gradient, 0..3, self.stride), taps.transposed())
            .finish(Finish::ReluGradient { input: signal })
            .store(gpu.gradient_of("signal"), gpu);
        let shortcut = Side::of(weight.narrow(3 * width..weight.shape[0]));
        Product::new("time_conv.shortcut_gradient", Side::spread(gradient, 1..2, self.stride), shortcut.transposed())
            .store(gpu.gradient_of("x"), gpu);
        sums.launch("time_conv", gpu);
    }
}
