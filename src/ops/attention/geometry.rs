//! How each variant lays attention over threads.

use crate::kernel::{Limits, Variant};

/// A workgroup takes some heads of some sequences. For each, `lanes` threads hold `held` positions each, and the
/// positions on the other side stream past in tiles.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub heads: usize,
    pub sequences: usize,
    pub lanes: usize,
    pub held: usize,
    pub tile: usize,
    /// How many workgroups it takes to hold all positions.
    pub blocks: usize,
    /// The quads of workgroup memory.
    pub scratch: usize,
}

impl Geometry {
    /// `lengths` are those of the held side and of the streamed one, and `staged` is the quads of a streamed position.
    pub fn new(
        variant: Variant,
        limits: &Limits,
        heads: usize,
        head_size: usize,
        lengths: [usize; 2],
        staged: usize,
    ) -> Self {
        let (threads, held_quads) = match variant {
            Variant::Wide => (8, 12),
            Variant::Plain => (64, 1),
            Variant::Fine => (192, 4),
            _ => (128, 8),
        };
        let most_held = (held_quads / head_size.div_ceil(4)).max(1);
        let budget = limits.workgroup_bytes.min(24 << 10) / 16;
        let fewest_tile = lengths[1].next_multiple_of(4).min(16);
        // Idle threads and idle registers cost alike; a streamed position's loads cost about as much as one held more.
        let shapes = (1..=most_held).flat_map(|held| (1..=threads).map(move |lanes| (held, lanes)));
        let candidates = shapes.map(|(held, lanes)| {
            let slots = (threads / lanes).min(budget / (staged * fewest_tile)).max(1);
            let heads = (1..=heads.min(slots)).rev().find(|part| heads.is_multiple_of(*part)).unwrap_or(1);
            let sequences = slots / heads;
            let tile =
                (budget / (staged * heads * sequences) / 4 * 4).clamp(4, lengths[1].next_multiple_of(4).min(128));
            let scratch = (tile * staged * heads * sequences).max(lanes * heads * sequences);
            Self { heads, sequences, lanes, held, tile, blocks: lengths[0].div_ceil(lanes * held), scratch }
        });
        let subgroup = if variant == Variant::Wide { 8 } else { 32 };
        let cost = |geometry: &Self| {
            let slots = geometry.heads * geometry.sequences;
            let work = geometry.threads().next_multiple_of(subgroup) * (geometry.held + 1) + 3 * slots;
            geometry.blocks * work * 1024 / slots
        };
        candidates.min_by_key(cost).expect("there is at least one shape")
    }

    pub fn threads(&self) -> usize {
        self.heads * self.sequences * self.lanes
    }
}
