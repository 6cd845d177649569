//! One side of a product: a matrix, and how it is read from storage.

use serde::Serialize;
use serde_json::json;

use crate::kernel::{Footprint, Operand, Slice};

/// A matrix as `shaders/product_load.wgsl` reads it. Rows and columns are those of storage.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Side {
    pub(super) slice: Slice,
    rows: usize,
    columns: usize,
    transposed: bool,
    load: Load,
    /// The second tensor of a joined matrix or a window.
    more: Option<Slice>,
    affine: Option<Slice>,
    raw: Option<Slice>,
    drops: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Load {
    Strided(Strides),
    Joined { width: usize },
    Window { width: usize, shortcut_width: usize, steps: usize, stride: usize },
    Spread { width: usize, first_tap: usize, steps: usize, stride: usize },
}

/// Where each element of a matrix lies in a slice.
#[derive(Clone, Copy, Serialize)]
pub(in crate::ops) struct Strides {
    pub start: usize,
    /// Zero for a matrix that all batches share.
    pub batch_stride: usize,
    pub row_stride: usize,
    /// The distance between two columns.
    pub step: usize,
    /// If not zero, the columns come in runs of this many, which are `segment_stride` apart.
    pub segment: usize,
    pub segment_stride: usize,
}

impl Strides {
    pub const fn rows_of(row_stride: usize) -> Self {
        Self { start: 0, batch_stride: 0, row_stride, step: 1, segment: 0, segment_stride: 0 }
    }
}

impl Side {
    /// The rows of a slice.
    pub fn of(slice: Slice) -> Self {
        Self::strided(slice, [slice.shape.rows(), slice.shape.width()], Strides::rows_of(slice.shape.width()))
    }

    /// One matrix for each index of a slice's first axis.
    pub fn batched(slice: Slice) -> Self {
        let (batch_stride, width) = (slice.shape.size() / slice.shape[0], slice.shape.width());
        Self::strided(slice, [batch_stride / width, width], Strides { batch_stride, ..Strides::rows_of(width) })
    }

    /// The matrices of `[batch, rows, columns]` side by side, so that a product over the columns sums over the batch.
    pub fn abreast(slice: Slice) -> Self {
        let [batch, rows, width] = slice.shape.axes();
        let strides = Strides { segment: width, segment_stride: rows * width, ..Strides::rows_of(width) };
        Self::strided(slice, [rows, batch * width], strides)
    }

    pub fn strided(slice: Slice, [rows, columns]: [usize; 2], strides: Strides) -> Self {
        let load = Load::Strided(strides);
        Self { slice, rows, columns, transposed: false, load, more: None, affine: None, raw: None, drops: false }
    }

    /// `[left ; right]`, of two slices of one shape.
    pub fn joined(left: Slice, right: Slice) -> Self {
        let width = left.shape.width();
        Self { columns: 2 * width, load: Load::Joined { width }, more: Some(right), ..Self::of(left) }
    }

    /// For each output step of a time convolution, three steps of `relu(signal)` and one of `shortcut`.
    pub fn window(signal: Slice, shortcut: Slice, stride: usize) -> Self {
        let ([_, _, steps, width], shortcut_width) = (signal.shape.axes(), shortcut.shape.width());
        let load = Load::Window { width, shortcut_width, steps, stride };
        let (rows, columns) = (signal.shape.rows() / stride, 3 * width + shortcut_width);
        Self { rows, columns, load, more: Some(shortcut), ..Self::of(signal) }
    }

    /// For each input step of a time convolution, the rows of `gradient` that it reached through `taps`.
    pub fn spread(gradient: Slice, taps: std::ops::Range<usize>, stride: usize) -> Self {
        let [_, _, output_steps, width] = gradient.shape.axes();
        let load = Load::Spread { width, first_tap: taps.start, steps: output_steps * stride, stride };
        Self { rows: gradient.shape.rows() * stride, columns: taps.len() * width, load, ..Self::of(gradient) }
    }

    /// Without the padding at the end of each row.
    pub fn cut_to(self, columns: usize) -> Self {
        Self { columns, ..self }
    }

    /// With batch norm and a ReLU applied, if there is an `affine` of means, scales and shifts.
    pub fn normalised(self, affine: Option<Slice>) -> Self {
        Self { affine, ..self }
    }

    /// A gradient, with what reaches `raw` through the batch's statistics added: `(raw - mean) * scale + shift`.
    pub fn corrected(self, raw: Slice, affine: Slice) -> Self {
        Self { raw: Some(raw), affine: Some(affine), ..self }
    }

    pub fn dropping(self, drops: bool) -> Self {
        Self { drops, ..self }
    }

    pub fn transposed(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    /// Its rows and columns as a factor of the product.
    pub(super) fn extents(&self) -> [usize; 2] {
        if self.transposed { [self.columns, self.rows] } else { [self.rows, self.columns] }
    }

    /// Whether storage is contiguous along the depth.
    fn is_depth_first(&self, name: &str) -> bool {
        self.transposed == (name == "b")
    }

    /// Whether a quad may lie in several places.
    fn is_scattered(&self) -> bool {
        match self.load {
            Load::Strided(strides) => strides.step != 1 || !strides.segment.is_multiple_of(4),
            Load::Joined { width } | Load::Window { width, .. } | Load::Spread { width, .. } => {
                !width.is_multiple_of(4)
            }
        }
    }

    pub(super) fn describe(&self, name: &str, copies: usize) -> serde_json::Value {
        json!({
            "name": name, "load": self.load, "depth_first": self.is_depth_first(name), "scattered": self.is_scattered(),
            "drops": self.drops, "copies": copies,
        })
    }

    /// Its tensors, for a launch whose workgroups `advance`.
    pub(super) fn operands(&self, name: &str, batches: usize, advance: Advance) -> Vec<Operand> {
        let is_aligned = |strides: Strides| {
            [strides.start, strides.batch_stride, strides.row_stride, strides.segment_stride]
                .iter()
                .all(|size| size.is_multiple_of(4))
        };
        let by_quads = !self.is_scattered() && !matches!(self.load, Load::Strided(strides) if !is_aligned(strides));
        let operand = |suffix: &str, slice: Slice| {
            let touched = match self.load {
                Load::Strided(strides) => {
                    self.rows * self.columns * if strides.batch_stride == 0 { 1 } else { batches }
                }
                _ => slice.shape.size(),
            };
            let footprint = self.footprint(name, slice, advance);
            Operand::read(format!("{name}{suffix}"), slice).by_quads_if(by_quads).within(footprint).touching(touched)
        };
        let matrices = [("", Some(self.slice)), ("_more", self.more), ("_raw", self.raw)];
        let matrices = matrices.into_iter().filter_map(|(suffix, slice)| Some(operand(suffix, slice?)));
        matrices.chain(self.affine.map(|affine| Operand::read(format!("{name}_affine"), affine).by_quads())).collect()
    }

    fn footprint(&self, name: &str, slice: Slice, advance: Advance) -> Option<Footprint> {
        let width = slice.shape.width();
        // A row of the matrix lies `row_stride / divisor` elements after the one before.
        let (row_stride, divisor, margin) = match self.load {
            Load::Strided(strides) if strides.segment == 0 && strides.start == 0 => (strides.row_stride, 1, 0),
            Load::Strided(_) => (0, 1, 0),
            Load::Joined { .. } => (width, 1, 0),
            Load::Window { stride, .. } => (width * stride, 1, width),
            Load::Spread { stride, .. } => (width, stride, 2 * width),
        };
        let by_rows = |groups, rows: usize| {
            (row_stride > 0).then(|| Footprint::each(groups, rows * row_stride).over(divisor).with_margin(margin))
        };
        match (advance, self.load, self.is_depth_first(name)) {
            (Advance::Batches { groups }, Load::Strided(strides), _) if strides.batch_stride > 0 => {
                Some(Footprint::each(groups, strides.batch_stride))
            }
            (Advance::Rows { groups, rows }, _, true) if name == "a" => by_rows(groups, rows),
            (Advance::Depth { groups, depth }, _, false) => by_rows(groups, depth),
            (
                Advance::Depth { groups, depth },
                Load::Strided(Strides { segment: segment @ 1.., segment_stride, .. }),
                true,
            ) => Some(Footprint::each(groups, depth * segment_stride).over(segment).in_whole(segment_stride)),
            _ => None,
        }
    }
}

/// What moves on after each run of `groups` workgroups.
#[derive(Clone, Copy)]
pub(super) enum Advance {
    Batches { groups: usize },
    Rows { groups: usize, rows: usize },
    Depth { groups: usize, depth: usize },
}
