//! Looking at a model's attention.

use ndarray::{ArrayView2, ArrayViewD};

use crate::ops::{Activation, Along, Pattern, mean_weights};
use crate::tape::Tensor;

/// What the positions of an attention are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Over {
    /// Sensors attend to sensors.
    Sensors,
    /// Steps attend to steps. Both count through a window's history and then its horizon: position `p` of the queries
    /// is step `first + p * stride`.
    Steps {
        /// The first step of the queries, and that of the keys.
        first: [usize; 2],
        /// How many steps one position stands for.
        stride: usize,
    },
}

/// One attention layer's weights for one window. Where there are several heads or sequences, it is their mean.
#[derive(Clone, Debug, PartialEq)]
pub struct AttentionMap {
    /// The layer, as the weights name it.
    pub layer: String,
    /// What attends.
    pub over: Over,
    /// The position that attends, the one that it attends to, and the weight. ASTGCN's spatial attention lists only the
    /// pairs that its graph convolution uses.
    pub weights: Vec<(u32, u32, f32)>,
}

/// The attention layers of a forward pass.
#[derive(Default)]
pub struct Probes(Vec<(String, Over, Probe)>);

enum Probe {
    Stored(Tensor, Pattern),
    /// The queries and keys, each with its first column.
    Recomputed {
        sides: Box<[(Activation, usize); 2]>,
        width: usize,
        heads: usize,
        along: Along,
    },
}

impl Probes {
    /// Notes weights that lie on a pattern, in which column `j` attends to row `i`.
    pub fn stored(&mut self, layer: String, over: Over, weights: Tensor, pattern: &Pattern) {
        self.0.push((layer, over, Probe::Stored(weights, pattern.clone())));
    }

    /// Notes multi-head attention by its normalised queries and keys, which are `width` columns from the one given.
    pub fn recomputed(
        &mut self,
        layer: String,
        over: Over,
        sides: [(Activation, usize); 2],
        [width, heads]: [usize; 2],
        along: Along,
    ) {
        self.0.push((layer, over, Probe::Recomputed { sides: sides.into(), width, heads, along }));
    }

    /// The tensors that [`maps`](Self::maps) needs.
    pub(super) fn tensors(&self) -> impl Iterator<Item = Tensor> {
        self.0.iter().flat_map(|(.., probe)| match probe {
            Probe::Stored(weights, _) => vec![*weights],
            Probe::Recomputed { sides, .. } => {
                sides.iter().flat_map(|(side, _)| [Some(side.raw), side.affine]).flatten().collect()
            }
        })
    }

    /// The maps of a batch of one, from the numbers of the [`tensors`](Self::tensors).
    pub(super) fn maps(self, numbers: &[Vec<f32>]) -> Vec<AttentionMap> {
        let mut numbers = numbers.iter().map(Vec::as_slice);
        let mut next = || numbers.next().expect("each tensor was read");
        let map = |(layer, over, probe)| {
            let weights = match probe {
                Probe::Stored(_, pattern) => {
                    pattern.cells().zip(next()).map(|((i, j), &weight)| (j as u32, i as u32, weight)).collect()
                }
                Probe::Recomputed { sides, width, heads, along } => {
                    let sides = sides.map(|(side, first)| {
                        let raw = ArrayViewD::from_shape(&side.raw.shape()[..], next()).expect("the sizes agree");
                        let affine =
                            ArrayView2::from_shape((3, side.raw.shape().width()), next()).expect("the sizes agree");
                        (raw, affine, first..first + width)
                    });
                    let weights = mean_weights(sides, heads, along);
                    weights.indexed_iter().map(|((query, key), &weight)| (query as u32, key as u32, weight)).collect()
                }
            };
            AttentionMap { layer, over, weights }
        };
        self.0.into_iter().map(map).collect()
    }
}
