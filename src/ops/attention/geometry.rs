//! How each variant lays attention over threads.

use crate::kernel::{Launch, Limits, Variant};

/// A wider head does not fit a thread's registers, and is cut into pieces on neighbouring threads.
const WIDEST_PIECE: usize = 16;
const MOST_PIECES: usize = 16;

/// A workgroup takes some pieces of heads of some sequences. For each, `lanes` threads hold `held` positions each, and
/// the positions on the other side stream past in tiles.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    /// The pieces of a head, those of all heads, and those that a workgroup takes.
    pieces: usize,
    all_pieces: usize,
    across: usize,
    piece_size: usize,
    pub sequences: usize,
    lanes: usize,
    held: usize,
    tile: usize,
    /// How many workgroups it takes to hold all positions.
    pub blocks: usize,
    /// The quads of workgroup memory.
    scratch: usize,
    /// Whether the pieces' scores are added by shuffles, and not through workgroup memory.
    shuffles: bool,
}

impl Geometry {
    pub fn new(
        variant: Variant,
        limits: &Limits,
        [queries, keys, heads, head_size]: [usize; 4],
        backward: bool,
    ) -> Self {
        let subgroup = limits.subgroup.filter(|_| variant != Variant::Plain);
        let most_pieces = subgroup.map_or(MOST_PIECES, |(fewest, _)| fewest.min(MOST_PIECES));
        let pieces = head_size
            .div_ceil(WIDEST_PIECE)
            .next_power_of_two()
            .min(most_pieces)
            .min(1 << head_size.trailing_zeros().saturating_sub(2));
        let (all_pieces, piece_size, shuffles) = (heads * pieces, head_size / pieces, pieces > 1 && subgroup.is_some());
        let (threads, subgroup, held_quads) = match variant {
            Variant::Wide => (8 * pieces, 8, 12),
            Variant::Plain => (64, 32, 1),
            Variant::Fine => (192, 32, 4),
            _ => (128, 32, 8),
        };
        // The gradient holds each side in turn, and streams a quad of statistics beside each query.
        let (held_side, streamed) = if backward { (queries.max(keys), queries.max(keys)) } else { (queries, keys) };
        let staged = 2 * piece_size.div_ceil(4) + usize::from(backward);
        let budget = limits.workgroup_bytes.min(24 << 10) / 16 - if pieces > 1 && !shuffles { threads } else { 0 };
        let longest_tile = streamed.next_multiple_of(4).min(128);

        let most_held = (held_quads / piece_size.div_ceil(4)).max(1);
        let shapes = (1..=most_held).flat_map(|held| (1..=threads / pieces).map(move |lanes| (held, lanes)));
        let candidates = shapes.map(|(held, lanes)| {
            let most_heads = ((threads / lanes).min(budget / (staged * longest_tile.min(16))) / pieces).max(1);
            let own_heads = (1..=heads.min(most_heads)).rev().find(|part| heads.is_multiple_of(*part)).unwrap_or(1);
            let (across, sequences) = (own_heads * pieces, most_heads / own_heads);
            let tile = (budget / (staged * across * sequences) / 4 * 4).clamp(4, longest_tile);
            let (blocks, scratch) = (held_side.div_ceil(lanes * held), (tile * staged).max(lanes) * across * sequences);
            Self { pieces, all_pieces, across, piece_size, sequences, lanes, held, tile, blocks, scratch, shuffles }
        });
        // Idle threads and idle registers cost alike; a streamed position's loads cost about as much as one held more.
        let cost = |geometry: &Self| {
            let slots = geometry.across * geometry.sequences;
            let work = geometry.threads().next_multiple_of(subgroup) * (geometry.held + 1) + 3 * slots;
            geometry.blocks * work * 1024 / slots
        };
        candidates.min_by_key(cost).expect("there is at least one shape")
    }

    pub fn threads(&self) -> usize {
        self.across * self.sequences * self.lanes
    }

    /// The workgroups that work on the same sequences.
    pub fn groups(&self) -> usize {
        self.blocks * self.all_pieces / self.across
    }

    pub fn describe(&self, launch: Launch) -> Launch {
        launch
            .constants([("HEADS", self.all_pieces), ("PIECES", self.pieces), ("HEAD_SIZE", self.piece_size)])
            .constants([("QUADS", self.piece_size.div_ceil(4)), ("ROW_THREADS", self.across)])
            .constants([("SEQUENCES", self.sequences), ("LANES", self.lanes), ("HELD", self.held)])
            .constants([("TILE", self.tile), ("BLOCKS", self.blocks), ("SCRATCH", self.scratch)])
            .option("subgroups", self.shuffles)
    }
}
