//! The extents of a row-major tensor.

use std::fmt;
use std::ops::Deref;

const MAX_RANK: usize = 5;

/// The extents of a row-major tensor of up to five axes. Kernels see it as `rows` of the last axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    extents: [usize; MAX_RANK],
    rank: usize,
}

impl Shape {
    /// The number of elements.
    pub fn size(&self) -> usize {
        self.iter().product()
    }

    /// The extent of the last axis.
    pub fn width(&self) -> usize {
        self[self.rank - 1]
    }

    /// The product of all extents but the last.
    pub fn rows(&self) -> usize {
        self[..self.rank - 1].iter().product()
    }

    /// This shape with another extent on one axis.
    pub fn with(mut self, axis: usize, extent: usize) -> Self {
        self.extents[..self.rank][axis] = extent;
        self
    }

    /// This shape with another extent on the last axis.
    pub fn with_width(self, width: usize) -> Self {
        self.with(self.rank - 1, width)
    }

    /// The extents as an array, to take apart in a `let`.
    ///
    /// # Panics
    /// If the shape has another number of axes.
    #[track_caller]
    pub fn axes<const RANK: usize>(&self) -> [usize; RANK] {
        assert!(self.rank == RANK, "expected a tensor of {RANK} axes, found one of shape {self:?}");
        std::array::from_fn(|axis| self[axis])
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.extents[..self.rank]
    }
}

impl From<&[usize]> for Shape {
    #[track_caller]
    fn from(axes: &[usize]) -> Self {
        assert!((1..=MAX_RANK).contains(&axes.len()), "a tensor has 1 to {MAX_RANK} axes, not those of {axes:?}");
        assert!(!axes.contains(&0), "a tensor cannot be empty, as one of shape {axes:?} would be");
        let mut extents = [0; MAX_RANK];
        extents[..axes.len()].copy_from_slice(axes);
        Self { extents, rank: axes.len() }
    }
}

impl<const RANK: usize> From<[usize; RANK]> for Shape {
    #[track_caller]
    fn from(axes: [usize; RANK]) -> Self {
        axes.as_slice().into()
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.deref().fmt(formatter)
    }
}
