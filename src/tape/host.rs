//! What an operation sees of its tensors when it runs on the CPU.

use std::collections::HashMap;

use ndarray::{Array, ArrayD, ArrayView, ArrayViewMut, Dimension, IntoDimension};

use super::op::Port;
use super::{Real, Role};
use crate::kernel::Shape;

/// What a forward pass keeps for its gradient, by name.
pub(crate) type Arrays<F> = HashMap<&'static str, ArrayD<F>>;

/// Memory between uses. Fresh pages cost more than most of the arithmetic done on them.
#[derive(Default)]
pub(crate) struct Spares<F>(HashMap<usize, Vec<Vec<F>>>);

impl<F: Real> Spares<F> {
    /// Memory that holds anything.
    pub fn take(&mut self, size: usize) -> Vec<F> {
        self.0.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| vec![F::zero(); size])
    }

    pub fn give(&mut self, numbers: Vec<F>) {
        if !numbers.is_empty() {
            self.0.entry(numbers.len()).or_default().push(numbers);
        }
    }
}

/// The tensors of one operation, as arrays.
///
/// Each method returns an array of as many axes as its type `D` asks for: leading axes are merged, or added.
pub struct Host<'a, F> {
    pub(crate) reads: Vec<(Port, &'a [F])>,
    pub(crate) writes: Vec<(Port, &'a mut [F])>,
    pub(crate) unread: Vec<&'static str>,
    pub(crate) saved: &'a Arrays<F>,
    pub(crate) saving: Arrays<F>,
    pub(crate) spares: &'a mut Spares<F>,
}

impl<'a, F: Real> Host<'a, F> {
    /// An input or, in the backward pass, also an output.
    #[track_caller]
    pub fn input<D: Dimension>(&self, name: &str) -> ArrayView<'a, F, D> {
        self.try_input(name).unwrap_or_else(|| panic!("the operation has no input called {name}"))
    }

    /// An optional input.
    pub fn try_input<D: Dimension>(&self, name: &str) -> Option<ArrayView<'a, F, D>> {
        self.read(name, false)
    }

    /// An output, which holds anything and must be written whole; or a state. Each can be taken once.
    #[track_caller]
    pub fn output<D: Dimension>(&mut self, name: &str) -> ArrayViewMut<'a, F, D> {
        self.try_output(name).unwrap_or_else(|| panic!("the operation has no output called {name}"))
    }

    /// An optional output or state or, in the backward pass, the gradient of an optional input.
    pub fn try_output<D: Dimension>(&mut self, name: &str) -> Option<ArrayViewMut<'a, F, D>> {
        let index = self.writes.iter().position(|(port, _)| port.name == name)?;
        let (port, numbers) = self.writes.swap_remove(index);
        if port.role == (Role::InputGradient { accumulates: false }) {
            numbers.fill(F::zero());
        }
        ArrayViewMut::from_shape(folded::<D>(port.tensor.shape), numbers).ok()
    }

    /// The gradient of an output.
    #[track_caller]
    pub fn gradient<D: Dimension>(&self, name: &str) -> ArrayView<'a, F, D> {
        self.read(name, true).unwrap_or_else(|| panic!("the operation has no output called {name}"))
    }

    /// The gradient of an input, to add to. Each can be taken once.
    #[track_caller]
    pub fn gradient_of<D: Dimension>(&mut self, name: &str) -> ArrayViewMut<'a, F, D> {
        self.try_output(name).unwrap_or_else(|| panic!("the operation has no differentiable input called {name}"))
    }

    /// Whether anything reads the gradient of an input. If not, an operation may save itself the work.
    pub fn needs_gradient_of(&self, name: &str) -> bool {
        !self.unread.contains(&name)
    }

    /// Adds `contribution` to the gradient of an input, unless that is optional and absent.
    pub fn add_gradient<D: Dimension>(&mut self, name: &str, contribution: &Array<F, D>) {
        if let Some(mut gradient) = self.try_output::<D>(name) {
            gradient += contribution;
        }
    }

    /// An array that holds anything, on memory that is reused once it is saved or recycled.
    pub fn scratch<E: IntoDimension>(&mut self, shape: E) -> Array<F, E::Dim> {
        let shape = shape.into_dimension();
        let numbers = self.spares.take(shape.size());
        Array::from_shape_vec(shape, numbers).expect("the memory was taken for this shape")
    }

    /// Gives the memory of an array back.
    pub fn recycle<D: Dimension>(&mut self, array: Array<F, D>) {
        self.spares.give(array.into_raw_vec_and_offset().0);
    }

    /// Keeps an array for the backward pass.
    pub fn save<D: Dimension>(&mut self, name: &'static str, array: Array<F, D>) {
        self.saving.insert(name, array.into_dyn());
    }

    /// An array that the forward pass kept.
    #[track_caller]
    pub fn saved<D: Dimension>(&self, name: &str) -> ArrayView<'a, F, D> {
        let array = self.saved.get(name).and_then(|array| array.view().into_dimensionality().ok());
        array.unwrap_or_else(|| panic!("the forward pass saved no such array as {name}"))
    }

    fn read<D: Dimension>(&self, name: &str, gradient: bool) -> Option<ArrayView<'a, F, D>> {
        let (port, numbers) =
            self.reads.iter().find(|(port, _)| port.name == name && port.role.is_gradient() == gradient)?;
        ArrayView::from_shape(folded::<D>(port.tensor.shape), numbers).ok()
    }
}

fn folded<D: Dimension>(shape: Shape) -> D {
    let rank = D::NDIM.unwrap_or(shape.len());
    let mut axes = D::zeros(rank);
    axes.slice_mut().fill(1);
    for (from_last, extent) in shape.iter().rev().enumerate() {
        axes[(rank - 1).saturating_sub(from_last)] *= extent;
    }
    axes
}
