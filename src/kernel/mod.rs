//! Plain data that describes GPU work: what an adapter allows, and the kernels that an operation launches.

mod launch;
mod shader;
mod shape;
mod variant;

pub use launch::{Element, Footprint, Launch, Operand, Slice};
pub use shader::Shader;
pub use shape::Shape;
pub use variant::{Choices, Variant};

use serde::{Deserialize, Serialize};

/// What an adapter allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Limits {
    /// The size of the largest storage binding. A larger tensor spans several buffers.
    pub binding_bytes: usize,
    /// How many storage buffers one shader may bind.
    pub bindings: usize,
    /// The size of a workgroup's shared memory.
    pub workgroup_bytes: usize,
    /// The fewest and the most threads in a subgroup, if shaders may use subgroups.
    pub subgroup: Option<(usize, usize)>,
    /// Whether shaders may use `f16`.
    pub half: bool,
    /// The side of the adapter's cooperative matrices with f16 operands and f32 sums, if it has any.
    pub matrix_tile: Option<usize>,
    /// Whether the adapter is a CPU in disguise, which wants few threads that each do much.
    pub software: bool,
}

impl Limits {
    /// What every WebGPU device allows.
    pub const WEBGPU: Self = Self {
        binding_bytes: 128 << 20,
        bindings: 8,
        workgroup_bytes: 16 << 10,
        subgroup: None,
        half: false,
        matrix_tile: None,
        software: false,
    };

    /// A modest hardware GPU, for planning without an adapter.
    pub const HARDWARE: Self =
        Self { binding_bytes: 1 << 30, bindings: 16, workgroup_bytes: 32 << 10, half: true, ..Self::WEBGPU };
}

/// How activations and their gradients are stored. Sums and parameters are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single precision.
    #[default]
    F32,
    /// Half precision.
    F16,
}

impl Precision {
    /// The element type of an activation.
    pub fn element(self) -> Element {
        match self {
            Self::F32 => Element::F32,
            Self::F16 => Element::F16,
        }
    }
}

/// Rounds a row's width up to whole `vec4`s.
pub const fn padded(width: usize) -> usize {
    width.next_multiple_of(4)
}
