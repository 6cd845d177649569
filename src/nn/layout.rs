//! Where a model's named tensors lie in two flat buffers: one that is trained, and one that is not.

use std::collections::BTreeMap;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::Result;
use crate::error::{ensure, invalid};
use crate::kernel::{Shape, padded};

/// A model's tensors, under the names and in the shapes of its authors' checkpoints.
pub type Weights = BTreeMap<String, ArrayD<f32>>;

/// How a tensor starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    /// One number throughout.
    Constant(f32),
    /// Uniform between two numbers.
    Uniform(f32, f32),
}

impl Init {
    /// Zeros.
    pub const ZEROS: Self = Self::Constant(0.0);

    /// Uniform on `±bound`.
    pub fn within(bound: f64) -> Self {
        Self::Uniform(-bound as f32, bound as f32)
    }

    /// Glorot's uniform distribution.
    pub fn glorot(fan_in: usize, fan_out: usize) -> Self {
        Self::within((6.0 / (fan_in + fan_out) as f64).sqrt())
    }
}

/// A tensor as kernels want it. It may hold several named tensors, transposed or padded.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(super) is_trained: bool,
    pub(super) offset: usize,
    pub(super) shape: Shape,
}

impl Parameter {
    /// All of it.
    pub fn whole(self) -> View {
        let stride = |axis: usize| self.shape[axis + 1..].iter().product();
        self.view(0, (0..self.shape.len()).map(|axis| (self.shape[axis], stride(axis))))
    }

    /// Some columns of a matrix or a vector.
    pub fn columns(self, first: usize, count: usize) -> View {
        let mut view = self.whole();
        view.offset += first;
        *view.extents.last_mut().expect("a shape has an axis") = count;
        View { shape: view.extents.clone(), ..view }
    }

    /// A matrix with its rows and columns swapped, as PyTorch stores a dense layer.
    #[track_caller]
    pub fn transposed(self) -> View {
        let [rows, columns] = self.shape.axes();
        self.view(0, [(columns, 1), (rows, columns)])
    }

    /// The elements from `start` on, along axes that are each an extent and a stride.
    #[track_caller]
    pub fn view(self, start: usize, axes: impl IntoIterator<Item = (usize, usize)>) -> View {
        let (extents, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let last: usize = extents.iter().zip(&strides).map(|(extent, stride)| (extent - 1) * stride).sum();
        assert!(start + last < self.shape.size(), "a view reaches past its parameter of {:?}", self.shape);
        View { is_trained: self.is_trained, offset: self.offset + start, shape: extents.clone(), extents, strides }
    }
}

/// The part of a [`Parameter`] that has a name.
#[derive(Clone, Debug)]
pub struct View {
    is_trained: bool,
    offset: usize,
    extents: Vec<usize>,
    strides: Vec<usize>,
    shape: Vec<usize>,
}

impl View {
    /// The same elements in the same order, under another shape.
    #[track_caller]
    pub fn reshape(self, shape: &[usize]) -> Self {
        assert_eq!(
            shape.iter().product::<usize>(),
            self.shape.iter().product::<usize>(),
            "cannot reshape {:?} to {shape:?}",
            self.shape
        );
        Self { shape: shape.to_vec(), ..self }
    }

    fn of<'a, T>(&self, buffer: &'a [T]) -> ArrayViewD<'a, T> {
        ArrayViewD::from_shape(IxDyn(&self.extents).strides(IxDyn(&self.strides)), &buffer[self.offset..])
            .expect("it was checked")
    }

    fn of_mut<'a>(&self, buffer: &'a mut [f32]) -> ArrayViewMutD<'a, f32> {
        let shape = IxDyn(&self.extents).strides(IxDyn(&self.strides));
        ArrayViewMutD::from_shape(shape, &mut buffer[self.offset..]).expect("a view does not overlap itself")
    }
}

/// A model's tensors. Elements that have no name stay zero.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The sizes of the fixed buffer and of the trained one.
    sizes: [usize; 2],
    named: Vec<(String, View, Init)>,
}

impl Layout {
    /// Declares a trained tensor.
    pub fn add(&mut self, name: impl Into<String>, shape: impl Into<Shape>, init: Init) -> Parameter {
        let parameter = self.reserve(shape);
        self.name(name, parameter.whole(), init);
        parameter
    }

    /// Declares a trained tensor whose parts are [named](Self::name) one by one.
    pub fn reserve(&mut self, shape: impl Into<Shape>) -> Parameter {
        self.place(true, shape.into())
    }

    /// As [`reserve`](Self::reserve), for a tensor that the optimiser leaves alone, such as moving statistics.
    pub fn reserve_fixed(&mut self, shape: impl Into<Shape>) -> Parameter {
        self.place(false, shape.into())
    }

    /// Names a part of a reserved tensor.
    pub fn name(&mut self, name: impl Into<String>, view: View, init: Init) {
        self.named.push((name.into(), view, init));
    }

    /// How many numbers are trained.
    pub fn trained_count(&self) -> usize {
        self.named
            .iter()
            .filter(|(_, view, _)| view.is_trained)
            .map(|(_, view, _)| view.extents.iter().product::<usize>())
            .sum()
    }

    /// The name and the shape of each tensor.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.named.iter().map(|(name, view, _)| (name.as_str(), view.shape.as_slice()))
    }

    /// The weights that training starts from.
    pub fn initial(&self, seed: u64) -> Weights {
        let mut random = Pcg64::seed_from_u64(seed);
        let draw = |(name, view, init): &(String, View, Init)| {
            let array = ArrayD::from_shape_simple_fn(view.shape.clone(), || match *init {
                Init::Constant(number) => number,
                Init::Uniform(low, high) => low + (high - low) * random.random::<f32>(),
            });
            (name.clone(), array)
        };
        self.named.iter().map(draw).collect()
    }

    /// The tensors in the trained buffer or in the fixed one, or in any that is laid out alike, such as the gradients.
    pub fn unpack<T: Clone>(&self, is_trained: bool, buffer: &[T]) -> BTreeMap<String, ArrayD<T>> {
        let named = self.named.iter().filter(|(_, view, _)| view.is_trained == is_trained);
        named
            .map(|(name, view, _)| {
                (name.clone(), view.of(buffer).to_shape(&view.shape[..]).expect("the sizes agree").into_owned())
            })
            .collect()
    }

    /// The size of the trained buffer or of the fixed one. Neither is ever empty.
    pub(super) fn size(&self, is_trained: bool) -> usize {
        self.sizes[usize::from(is_trained)].max(4)
    }

    pub(super) fn pack(&self, is_trained: bool, weights: &Weights) -> Result<Vec<f32>> {
        let mut buffer = vec![0.0; self.size(is_trained)];
        for (name, view, _) in self.named.iter().filter(|(_, view, _)| view.is_trained == is_trained) {
            let array = weights.get(name).ok_or_else(|| invalid!("the weights lack the tensor {name}"))?;
            ensure!(
                array.shape() == view.shape,
                "the tensor {name} is of shape {:?}, but the model needs {:?}",
                array.shape(),
                view.shape
            );
            view.of_mut(&mut buffer).assign(&array.to_shape(&view.extents[..]).expect("the sizes agree"));
        }
        Ok(buffer)
    }

    fn place(&mut self, is_trained: bool, shape: Shape) -> Parameter {
        let size = &mut self.sizes[usize::from(is_trained)];
        let offset = std::mem::replace(size, *size + padded(shape.size()));
        Parameter { is_trained, offset, shape }
    }
}
