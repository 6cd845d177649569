//! Handles to numbers that live on a device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::kernel::Shape;

/// A handle to contiguous, row-major numbers on a tape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) value: usize,
    pub(crate) offset: usize,
    pub(crate) shape: Shape,
}

impl Tensor {
    /// The extents.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The same numbers under another shape. It costs nothing.
    #[track_caller]
    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        assert_eq!(shape.size(), self.shape.size(), "cannot reshape {:?} to {shape:?}", self.shape);
        Self { shape, ..self }
    }

    /// A range of the first axis. It costs nothing.
    #[track_caller]
    pub fn narrow(self, range: Range<usize>) -> Self {
        assert!(range.start < range.end && range.end <= self.shape[0], "{range:?} is no part of {:?}", self.shape);
        let stride = self.shape.size() / self.shape[0];
        Self { offset: self.offset + range.start * stride, shape: self.shape.with(0, range.len()), ..self }
    }

    /// One index of the first axis, without that axis. It costs nothing.
    #[track_caller]
    pub fn at(self, index: usize) -> Self {
        self.narrow(index..index + 1).reshape(&self.shape[1..])
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.offset..self.offset + self.shape.size()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.value == other.value && self.offset < other.span().end && other.offset < self.span().end
    }
}

/// Numbers that stay on the device between steps, such as parameters or a series. They start as zeros.
///
/// Every tape that names a variable sees the same numbers, within one [`Session`](crate::device::Session).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    id: u64,
    shape: Shape,
}

impl Variable {
    /// A variable unlike any other.
    pub fn new(shape: impl Into<Shape>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), shape: shape.into() }
    }

    /// The extents.
    pub fn shape(&self) -> Shape {
        self.shape
    }
}

/// Where a value's numbers come from, and so how long its memory is taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// Computed within a step. Its memory is reused once it has been read for the last time.
    Step,
    Input,
    Constant(Arc<[u32]>),
    Variable(Variable),
}
