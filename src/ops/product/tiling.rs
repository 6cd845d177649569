//! How each variant lays a product over threads.

use crate::kernel::{Launch, Limits, Variant};

/// The widest row that every variant can hold in one tile, as an epilogue that normalises rows needs.
pub(in crate::ops) const WIDEST_WHOLE_ROW: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// Threads side by side, and above each other.
    across: usize,
    down: usize,
    /// Blocks of 4 x 4 in each thread's registers.
    held_rows: usize,
    held_columns: usize,
    /// The depth of the tiles in workgroup memory, if there are any.
    staged_depth: Option<usize>,
    shuffles: bool,
    /// Whether one column of eight threads shares its loads of `b` by subgroup shuffles.
    shares_b: bool,
    /// The side of the cooperative matrices, and how many subgroups there surely are.
    cooperative: Option<(usize, usize)>,
}

impl Tiling {
    pub fn new(variant: Variant, limits: &Limits, [rows, columns, depth]: [usize; 3], whole_rows: bool) -> Self {
        let (row_quads, column_quads) = (rows.div_ceil(4), columns.div_ceil(4));
        let is_thin = rows <= 16 || columns <= 16;
        let staged_depth = Some(depth.next_power_of_two().clamp(4, 16));
        let direct = Self {
            across: 1,
            down: 1,
            held_rows: 1,
            held_columns: 1,
            staged_depth: None,
            shuffles: false,
            shares_b: false,
            cooperative: None,
        };
        let staged = Self { staged_depth, ..direct };
        let (tiling, threads) = match variant {
            Variant::Plain => (direct, 64),
            // Compiling a large block of registers would take longer than a small product ever does.
            Variant::Wide if rows * columns * depth < 1 << 16 => (direct, 8),
            // A software adapter loads lane by lane. Long rows spread the cost of `a`, and sharing spreads that of `b`.
            Variant::Wide if whole_rows || rows > 16 => {
                let held_columns = column_quads.div_ceil(columns.div_ceil(WIDEST_WHOLE_ROW));
                return Self { held_columns, down: 8, shares_b: limits.subgroup == Some((8, 8)), ..direct };
            }
            Variant::Wide => (Self { held_rows: row_quads.min(4), ..direct }, 8),
            Variant::Cooperative if !is_thin => {
                let workers = limits.subgroup.map_or(1, |(_, most)| (128 / most).clamp(1, 4));
                let cooperative = limits.matrix_tile.map(|side| (side, workers));
                return Self { across: 16, down: 8, held_rows: 2, staged_depth: Some(32), cooperative, ..direct };
            }
            // Nothing is read twice, so staging would only add barriers.
            _ if rows <= 4 => (direct, 64),
            _ if is_thin => (staged, 64),
            Variant::Fine => (staged, 256),
            _ if rows <= 64 => (Self { held_rows: 2, ..staged }, 128),
            // Tiles of 64 rows waste less of a matrix that is a few hundred rows high.
            _ => (
                Self { held_rows: 2, held_columns: 2, ..staged },
                if rows.next_multiple_of(128) * 10 > rows.next_multiple_of(64) * 11 { 64 } else { 128 },
            ),
        };
        let needed_across = column_quads.div_ceil(tiling.held_columns).next_power_of_two();
        let needed_down = row_quads.div_ceil(tiling.held_rows).next_power_of_two();
        let across = needed_across.min((WIDEST_WHOLE_ROW / 4 / tiling.held_columns).max(threads / needed_down));
        let down = (threads / across).min(needed_down).max(1);
        let fits = |&(fewest, most): &(usize, usize)| across <= fewest && (across * down).is_multiple_of(most);
        let shuffles = variant == Variant::Subgroup && whole_rows && limits.subgroup.as_ref().is_some_and(fits);
        let mut tiling = Self { across, down, shuffles, ..tiling };
        while tiling.scratch_quads() * 16 > limits.workgroup_bytes {
            tiling.staged_depth = tiling.staged_depth.map(|depth| depth / 2);
        }
        tiling
    }

    pub fn threads(&self) -> usize {
        self.across * self.down
    }

    pub fn rows(&self) -> usize {
        self.down * self.held_rows * 4
    }

    pub fn columns(&self) -> usize {
        self.across * self.held_columns * 4
    }

    /// The depth that one turn of the main loop covers.
    pub fn depth(&self) -> usize {
        self.staged_depth.unwrap_or(4)
    }

    /// How many quads each thread copies into a tile that is `extent` rows or columns long.
    pub fn copies(&self, extent: usize) -> usize {
        (extent * self.depth() / 4).div_ceil(self.threads())
    }

    fn scratch_quads(&self) -> usize {
        let tiles = self.staged_depth.filter(|_| self.cooperative.is_none());
        tiles.map_or(0, |depth| (self.rows() + self.columns()) * (depth / 4 + 1)).max(2 * self.threads())
    }

    pub fn describe(&self, launch: Launch) -> Launch {
        let matrices = self.cooperative.into_iter().flat_map(|(side, workers)| {
            [
                ("MATRIX", side),
                ("WORKERS", workers),
                ("MATRIX_ROWS", self.rows() / workers / side),
                ("MATRIX_COLUMNS", self.columns() / side),
            ]
        });
        launch
            .constants([
                ("ROW_THREADS", self.across),
                ("HELD_ROWS", self.held_rows),
                ("HELD_COLUMNS", self.held_columns),
            ])
            .constants([("TILE_DEPTH", self.depth()), ("SCRATCH", self.scratch_quads())])
            .constants(matrices)
            .option("staged", self.staged_depth.is_some())
            .option("cooperative", self.cooperative.is_some())
            .option("shuffles", self.shuffles)
            .option("shares_b", self.shares_b)
            .option("subgroups", self.shuffles || self.shares_b || self.cooperative.is_some())
    }
}
