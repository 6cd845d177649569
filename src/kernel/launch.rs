//! One run of a kernel over a number of workgroups, before it is given buffers.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use super::{Shader, Shape};

/// How a buffer stores its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    /// Single precision.
    F32,
    /// Half precision, which accessors convert from and to f32.
    F16,
    /// Indices.
    U32,
}

impl Element {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        if self == Self::F16 { 2 } else { 4 }
    }
}

/// A contiguous part of a value on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub(crate) value: usize,
    pub(crate) offset: usize,
    /// The extents of the part.
    pub shape: Shape,
    /// Whether writes add to what is there, as those to a gradient that already has a contribution do.
    pub accumulates: bool,
}

impl Slice {
    /// The same elements under another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        assert_eq!(shape.size(), self.shape.size(), "cannot reshape {:?} to {shape:?}", self.shape);
        Self { shape, ..self }
    }

    /// A range of the first axis.
    pub fn narrow(self, range: Range<usize>) -> Self {
        let offset = self.offset + range.start * (self.shape.size() / self.shape[0]);
        Self { offset, shape: self.shape.with(0, range.len()), ..self }
    }

    /// The same elements, for a later launch to add to what an earlier one wrote.
    pub fn accumulating(self) -> Self {
        Self { accumulates: true, ..self }
    }

    /// Whether every row is a whole number of aligned `vec4`s.
    pub fn is_aligned(&self) -> bool {
        self.offset.is_multiple_of(4) && self.shape.width().is_multiple_of(4)
    }
}

/// Which elements of an operand each workgroup may touch: every run of `groups` workgroups moves `elements` further.
///
/// The planner needs it only for a tensor that spans several buffers, to bind just those that a dispatch touches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Footprint {
    groups: usize,
    /// It may be a fraction, such as half the rows of a tile.
    elements: f64,
    margin: usize,
    unit: usize,
}

impl Footprint {
    /// Each run of `groups` workgroups touches the next `elements`, and no others.
    pub fn each(groups: usize, elements: usize) -> Self {
        Self { groups, elements: elements as f64, margin: 0, unit: 1 }
    }

    /// The same, moving on only by `1 / divisor` of that.
    pub fn over(self, divisor: usize) -> Self {
        Self { elements: self.elements / divisor as f64, ..self }
    }

    /// The same, reaching `margin` elements further on either side.
    pub fn with_margin(self, margin: usize) -> Self {
        Self { margin, ..self }
    }

    /// The same, reaching all of each `unit` elements, such as a sample, that it touches at all.
    pub fn in_whole(self, unit: usize) -> Self {
        Self { unit, ..self }
    }

    /// For a launch [`per_item`](Launch::per_item) in which each run of `items` touches the next `elements`.
    pub fn of_items(items: usize, elements: usize) -> Self {
        Self::each(1, Launch::ITEMS_PER_GROUP * elements).over(items).in_whole(elements)
    }

    pub(crate) fn of(&self, group: usize, size: usize) -> Range<usize> {
        let run = (group / self.groups) as f64;
        let start = ((run * self.elements) as usize).saturating_sub(self.margin) / self.unit * self.unit;
        let end = (((run + 1.0) * self.elements).ceil() as usize + self.margin).next_multiple_of(self.unit);
        start.min(size - 1)..end.min(size)
    }
}

/// A slice as one launch uses it, under the name that the shader calls it by.
#[derive(Clone, Debug)]
pub struct Operand {
    pub(crate) name: String,
    pub(crate) slice: Slice,
    pub(crate) reads: bool,
    pub(crate) writes: bool,
    pub(crate) vector: bool,
    pub(crate) footprint: Option<Footprint>,
    pub(crate) touched: usize,
}

impl Operand {
    /// An operand that the shader reads with `name(at)`.
    pub fn read(name: impl Into<String>, slice: Slice) -> Self {
        let (slice, touched) = (Slice { accumulates: false, ..slice }, slice.shape.size());
        Self { name: name.into(), slice, reads: true, writes: false, vector: false, footprint: None, touched }
    }

    /// An operand that the shader writes with `set_name(at, value)`.
    pub fn write(name: impl Into<String>, slice: Slice) -> Self {
        Self { slice, reads: slice.accumulates, writes: true, ..Self::read(name, slice) }
    }

    /// An operand that the shader both reads and writes.
    pub fn update(name: impl Into<String>, slice: Slice) -> Self {
        Self { writes: true, ..Self::read(name, slice) }
    }

    /// Promises that `name4(at, lanes)` and `set_name4(at, lanes, value)` are only called on columns that are
    /// multiples of four, and `set_name` never. If the slice is aligned, each is then one `vec4` access.
    pub fn by_quads(self) -> Self {
        self.by_quads_if(true)
    }

    /// As [`by_quads`](Self::by_quads), if the promise holds.
    pub fn by_quads_if(self, holds: bool) -> Self {
        Self { vector: holds && self.slice.is_aligned(), ..self }
    }

    /// Says which elements each workgroup touches. Without a footprint, any may touch all.
    pub fn within(self, footprint: impl Into<Option<Footprint>>) -> Self {
        Self { footprint: footprint.into(), ..self }
    }

    /// Says that the launch touches only so many elements, for the count of bytes moved.
    pub fn touching(self, touched: usize) -> Self {
        Self { touched, ..self }
    }
}

/// One run of a kernel. The planner may split it between any two workgroups, so those must not depend on each other.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) name: String,
    pub(crate) shader: Shader,
    pub(crate) groups: usize,
    pub(crate) flops: usize,
    pub(crate) operands: Vec<Operand>,
    pub(crate) constants: BTreeMap<&'static str, usize>,
    pub(crate) options: serde_json::Map<String, serde_json::Value>,
    pub(crate) uniforms: Vec<(String, Element, u32)>,
}

impl Launch {
    /// Runs `shader` on `groups` workgroups of `threads` threads, which it knows as `THREADS`.
    pub fn new(name: impl Into<String>, shader: Shader, groups: usize, threads: usize) -> Self {
        let constants = BTreeMap::from([("THREADS", threads)]);
        let (operands, options, uniforms) = Default::default();
        Self { name: name.into(), shader, groups, flops: 0, operands, constants, options, uniforms }
    }

    /// Runs one thread for each of `items`, which the shader knows as `args.items`.
    pub fn per_item(name: impl Into<String>, shader: Shader, items: usize) -> Self {
        Self::new(name, shader, items.div_ceil(Self::ITEMS_PER_GROUP), Self::ITEMS_PER_GROUP).size("items", items)
    }

    /// The threads in a workgroup of [`per_item`](Self::per_item).
    pub const ITEMS_PER_GROUP: usize = 128;

    /// Adds an operand, several, or an optional one. The template can ask for it as `has.name`.
    pub fn with(mut self, operands: impl IntoIterator<Item = Operand>) -> Self {
        self.operands.extend(operands);
        self
    }

    /// Compiles sizes into the shader, as `u32` constants that the template sees too.
    pub fn constants(mut self, constants: impl IntoIterator<Item = (&'static str, usize)>) -> Self {
        self.constants.extend(constants);
        self
    }

    /// Sets a variable of the template.
    pub fn option(mut self, name: &str, value: impl Serialize) -> Self {
        self.options.insert(name.to_owned(), serde_json::json!(value));
        self
    }

    /// Passes a count as `args.name`, so that other counts can use the same pipeline.
    pub fn size(mut self, name: impl Into<String>, count: usize) -> Self {
        self.uniforms.push((name.into(), Element::U32, count as u32));
        self
    }

    /// Passes a number as `args.name`.
    pub fn real(mut self, name: impl Into<String>, number: f64) -> Self {
        self.uniforms.push((name.into(), Element::F32, (number as f32).to_bits()));
        self
    }

    /// Records the arithmetic, in which a multiply-add counts as two.
    pub fn flops(self, flops: usize) -> Self {
        Self { flops, ..self }
    }
}

impl IntoIterator for Operand {
    type Item = Self;
    type IntoIter = std::iter::Once<Self>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::once(self)
    }
}
