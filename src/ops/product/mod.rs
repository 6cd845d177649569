//! Launches of the one product shader, which does most of the arithmetic of every operation.

mod side;
mod tiling;

pub(super) use side::{Side, Strides};
pub(super) use tiling::WIDEST_WHOLE_ROW;

use super::dropout::Dropout;
use super::sums::Sums;
use crate::kernel::{Element, Footprint, Launch, Operand, Shader, Slice, Variant};
use crate::tape::Launcher;
use side::Advance;
use tiling::Tiling;

const SHADER: Shader = Shader { name: "product.wgsl", source: include_str!("../../../shaders/product.wgsl") };

/// Two workgroups for each multiprocessor of the largest GPUs. More would move more partial results than they gain.
const ENOUGH_GROUPS: usize = 264;

/// Bounds the rounding error of a running sum, and keeps loops within what every driver runs to their end.
const DEEPEST_SPLIT: usize = 8192;

/// What happens to a product's sums after the additions. `shaders/product_store.wgsl` has the equations.
#[derive(Clone, Copy, Default)]
pub(super) enum Finish {
    #[default]
    Store,
    Relu,
    Sigmoid,
    /// A ReLU, then layer norm. `kept` takes what lies between the two, and each row's mean and inverse spread.
    LayerNorm {
        gain: Slice,
        offset: Slice,
        epsilon: f64,
        kept: Option<(Slice, Slice)>,
    },
    /// Blends the halves of a joined left side by the sigmoid, which `kept` takes.
    Blend {
        kept: Option<Slice>,
    },
    /// Also gives each tile's column means and squared deviations.
    Moments,
    ReluGradient {
        input: Slice,
    },
    SigmoidGradient {
        output: Slice,
    },
    /// Adds the gradient that reaches one half of a blend directly.
    BlendGradient {
        gradient: Slice,
        gate: Slice,
        complement: bool,
    },
    /// Adds the gradient of `[sample, step, channel]` that was pooled over the nodes with `weights`.
    PoolGradient {
        weights: Slice,
        gradient: Slice,
    },
    /// Passes back through a ReLU and batch norm. Also gives each tile's share of the gradient of `affine`.
    BatchNormGradient {
        raw: Slice,
        affine: Slice,
    },
}

/// `a @ b`, for one pair of matrices or a batch.
#[derive(Default)]
pub(super) struct Product {
    name: String,
    sides: Option<[Side; 2]>,
    batches: usize,
    bias: Option<Slice>,
    tables: Option<(Slice, Slice)>,
    addend: Option<Slice>,
    dropout: Option<(Dropout, Slice)>,
    drops_output: bool,
    finish: Finish,
}

/// What a product's epilogue found for each tile of `rows` rows.
pub(super) struct TileResults {
    pub partials: Slice,
    pub rows: usize,
}

impl Product {
    #[track_caller]
    pub fn new(name: impl Into<String>, a: Side, b: Side) -> Self {
        assert_eq!(a.extents()[1], b.extents()[0], "the sides of a product differ in depth");
        Self { sides: Some([a, b]), ..Self::empty(name) }
    }

    /// A product of nothing: just the additions and the finish.
    pub fn empty(name: impl Into<String>) -> Self {
        Self { name: name.into(), batches: 1, ..Self::default() }
    }

    pub fn batches(self, batches: usize) -> Self {
        Self { batches, ..self }
    }

    /// Adds each row of `bias` to every row.
    pub fn bias(self, bias: impl Into<Option<Slice>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Adds a row of each table to each row `(step, node)`.
    pub fn tables(self, nodes_and_steps: Option<(Slice, Slice)>) -> Self {
        Self { tables: nodes_and_steps, ..self }
    }

    /// Adds one matrix to that of every batch.
    pub fn addend(self, addend: impl Into<Option<Slice>>) -> Self {
        Self { addend: addend.into(), ..self }
    }

    /// Supplies the mask of a side that is dropping or, if `drops_output`, of the output.
    pub fn dropout(self, dropout_and_seed: Option<(Dropout, Slice)>, drops_output: bool) -> Self {
        Self { dropout: dropout_and_seed, drops_output: drops_output && dropout_and_seed.is_some(), ..self }
    }

    pub fn finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Writes the product to `out`, whose rows may be padded.
    pub fn store(self, out: Slice, gpu: &mut Launcher) -> Option<TileResults> {
        let extents = self.extents().unwrap_or([out.shape.rows(), out.shape.width(), 0]);
        let tiling = self.tiling(extents, [extents[1], extents[2]], gpu);
        let per_tile = match self.finish {
            Finish::Moments => Some(2),
            Finish::BatchNormGradient { .. } => Some(3),
            _ => None,
        };
        let partials = per_tile.map(|sums| gpu.scratch([extents[0].div_ceil(tiling.rows()), sums, extents[1]]));
        let launch = self.launch(extents, tiling, extents[2], out);
        gpu.launch(launch.with(partials.map(|partials| Operand::write("partials", partials).by_quads())));
        partials.map(|partials| TileResults { partials, rows: tiling.rows() })
    }

    /// For a small output of a great depth: splits the depth among workgroups, and leaves adding up to `sums`.
    /// `out` is one matrix for each batch, or their sum. Each row of `b_sums` takes the sum of the rows of `b`.
    pub fn reduce(self, out: Slice, b_sums: Option<Slice>, sums: &mut Sums, gpu: &mut Launcher) {
        let extents @ [rows, columns, depth] = self.extents().expect("only a product with sides has a depth to split");
        let tiling = self.tiling(extents, [rows, columns], gpu);
        let tiles = self.batches * rows.div_ceil(tiling.rows()) * columns.div_ceil(tiling.columns());
        let wanted = if gpu.limits().software { 8 } else { ENOUGH_GROUPS };
        let split_depth = depth.div_ceil(wanted.div_ceil(tiles)).clamp(64, DEEPEST_SPLIT).next_multiple_of(32);
        let splits = depth.div_ceil(split_depth);

        let stride = if out.shape.width() == crate::kernel::padded(columns) { out.shape.width() } else { columns };
        let matrices = splits * self.batches;
        let out = if out.shape.size() == matrices * rows * stride {
            out.reshape([matrices * rows, stride])
        } else {
            let partials = gpu.scratch([matrices * rows, stride]);
            sums.add(partials.reshape([partials.shape.size() / out.shape.size(), out.shape.size()]), out);
            partials
        };
        let b_sums = b_sums.map(|totals| {
            if totals.shape.rows() == 1 && matrices == 1 {
                return totals;
            }
            let (partials, totals) = (gpu.scratch([matrices, columns]), totals.reshape([totals.shape.rows(), columns]));
            (0..totals.shape[0]).for_each(|row| sums.add(partials, totals.narrow(row..row + 1)));
            partials
        });
        let launch = self.launch(extents, tiling, split_depth, out);
        gpu.launch(launch.with(b_sums.map(|b_sums| Operand::write("b_sums", b_sums).by_quads())));
    }

    fn extents(&self) -> Option<[usize; 3]> {
        self.sides.map(|[a, b]| [a.extents()[0], b.extents()[1], a.extents()[1]])
    }

    fn tiling(&self, extents: [usize; 3], site: [usize; 2], gpu: &mut Launcher) -> Tiling {
        // Cooperative matrices round both sides to f16, which only activations and their weights are meant to bear.
        let is_half = self.sides.iter().flatten().any(|side| gpu.element(side.slice) == Element::F16);
        let variant = match gpu.variant(&self.name, &site) {
            Variant::Cooperative if !is_half => Variant::Tiled,
            variant => variant,
        };
        Tiling::new(variant, gpu.limits(), extents, matches!(self.finish, Finish::LayerNorm { .. }))
    }

    fn launch(&self, [rows, columns, depth]: [usize; 3], tiling: Tiling, split_depth: usize, out: Slice) -> Launch {
        let (row_tiles, column_tiles) = (rows.div_ceil(tiling.rows()), columns.div_ceil(tiling.columns()));
        let (tiles, splits) = (row_tiles * column_tiles, depth.div_ceil(split_depth.max(1)).max(1));
        let stride = out.shape.size() / (splits * self.batches * rows);
        let (advance, footprint) = match (self.batches, splits) {
            (1, 1) => (
                Advance::Rows { groups: column_tiles, rows: tiling.rows() },
                Footprint::each(column_tiles, tiling.rows() * stride),
            ),
            (1, _) => (Advance::Depth { groups: tiles, depth: split_depth }, Footprint::each(tiles, rows * stride)),
            _ => (Advance::Batches { groups: splits * tiles }, Footprint::each(tiles, rows * stride)),
        };
        // The splits of a batch run together, but are stored apart.
        let footprint = (self.batches == 1 || splits == 1).then_some(footprint);
        let like_out = |operand: Operand| operand.by_quads_if(stride.is_multiple_of(4)).within(footprint);
        let row = |name: &str, slice: Slice| Operand::read(name, slice).by_quads();

        let mut launch = Launch::new(&self.name, SHADER, self.batches * splits * tiles, tiling.threads())
            .constants([("COLUMNS", columns), ("OUTPUT_STRIDE", stride)])
            .constants(self.bias.map(|bias| ("BIAS_ROWS", bias.shape.rows())))
            .size("rows", rows)
            .size("row_tiles", row_tiles)
            .size("batches", self.batches)
            .size("depth", depth)
            .size("splits", splits)
            .size("split_depth", split_depth)
            .option("ragged_depth", !depth.is_multiple_of(tiling.depth()))
            .option("drops", self.drops_output)
            .with(like_out(Operand::write("out", out)))
            .with(self.bias.map(|bias| row("bias", bias)))
            .with(self.addend.map(|addend| row("addend", addend).within(footprint.filter(|_| self.batches == 1))))
            .flops(2 * self.batches * rows * columns * depth);
        let mut described = Vec::new();
        for (side, (name, extent)) in self.sides.iter().flatten().zip([("a", tiling.rows()), ("b", tiling.columns())]) {
            launch = launch.with(side.operands(name, self.batches, advance));
            described.push(side.describe(name, tiling.copies(extent)));
        }
        if let Some((nodes, steps)) = self.tables {
            launch = launch
                .with([row("node_table", nodes), row("step_table", steps)])
                .constants([("NODES", nodes.shape.rows())]);
        }
        if let Some((dropout, seed)) = self.dropout {
            launch = dropout.describe(launch, seed);
        }
        self.finish.describe(tiling.describe(launch).option("sides", described), like_out)
    }
}

impl Finish {
    /// Adds the finish to a launch. `like_out` marks an operand that is laid out as the output is.
    fn describe(self, launch: Launch, like_out: impl Fn(Operand) -> Operand) -> Launch {
        let row = |name: &str, slice: Slice| Operand::read(name, slice).by_quads();
        let gate = |slice: Slice| like_out(Operand::read("gate", slice));
        let keep = |slice: Slice| like_out(Operand::write("kept", slice));
        let (name, launch) = match self {
            Self::Store => ("store", launch),
            Self::Relu => ("relu", launch),
            Self::Sigmoid => ("sigmoid", launch),
            Self::LayerNorm { gain, offset, epsilon, kept } => {
                let kept =
                    kept.into_iter().flat_map(|(rows, moments)| [keep(rows), Operand::write("moments", moments)]);
                (
                    "layer_norm",
                    launch.with([row("gain", gain), row("offset", offset)]).with(kept).real("epsilon", epsilon),
                )
            }
            Self::Blend { kept } => ("blend", launch.with(kept.map(keep))),
            Self::Moments => ("moments", launch),
            Self::ReluGradient { input } => ("relu_gradient", launch.with(gate(input))),
            Self::SigmoidGradient { output } => ("sigmoid_gradient", launch.with(gate(output))),
            Self::BlendGradient { gradient, gate: shares, complement } => {
                let operands = [gate(shares), like_out(Operand::read("blend_gradient", gradient))];
                ("blend_gradient", launch.with(operands).option("complement", complement))
            }
            Self::PoolGradient { weights, gradient } => {
                let operands = [row("pool_weights", weights), row("pool_gradient", gradient)];
                (
                    "pool_gradient",
                    launch.with(operands).constants([("NODES", weights.shape.size()), ("STEPS", gradient.shape[1])]),
                )
            }
            Self::BatchNormGradient { raw, affine } => {
                ("batch_norm_gradient", launch.with([gate(raw), row("affine", affine)]))
            }
        };
        launch.option("finish", name)
    }
}
