//! Gives each value a place: whole buffers, reused by lifetime, and several for a value that one cannot bind.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use super::Target;
use crate::kernel::{Element, Launch, Limits, Operand};
use crate::tape::{Home, Tape, Tensor, Value};

/// Buffers are whole `vec4<f32>`s long.
const ALIGNMENT: usize = 16;

/// A buffer that a plan needs.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub bytes: usize,
    pub home: Home,
    /// Which bytes of its value it holds, unless it is reused.
    pub page: Range<usize>,
}

/// Some bytes of a buffer.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub buffer: usize,
    pub bytes: Range<usize>,
}

/// The byte ranges into which a value is cut so that each fits a binding.
pub(crate) fn pages(bytes: usize, limits: &Limits) -> impl Iterator<Item = Range<usize>> + use<> {
    let page = page_bytes(limits);
    (0..bytes).step_by(page).map(move |start| start..bytes.min(start + page))
}

fn page_bytes(limits: &Limits) -> usize {
    limits.binding_bytes / ALIGNMENT * ALIGNMENT
}

/// Where a value lives: `offset` elements into `buffers`, which hold `page_size` elements each.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub buffers: Vec<usize>,
    pub offset: usize,
    pub page_size: usize,
    pub element: Element,
}

pub(super) struct Layout {
    pub buffers: Vec<Buffer>,
    pub places: Vec<Place>,
}

/// Values that share their buffers. Mostly there is one.
#[derive(Clone, Default)]
struct Household {
    members: Vec<(usize, usize)>,
    bytes: usize,
}

impl Layout {
    pub fn new(values: &[Value], launches: &[&Launch], tape: &Tape, target: &Target) -> Self {
        let lifetimes = lifetimes(values.len(), launches, tape);
        let place = |value: &Value| Place {
            buffers: Vec::new(),
            offset: 0,
            page_size: page_bytes(&target.limits) / value.element.bytes(),
            element: value.element,
        };
        let mut layout = Self { buffers: Vec::new(), places: values.iter().map(place).collect() };

        let mut requests = Vec::new();
        for household in households(values, launches, &target.limits) {
            let used = || household.members.iter().filter_map(|&(value, _)| lifetimes[value].clone());
            let (first, last) = (used().map(|span| *span.start()).min(), used().map(|span| *span.end()).max());
            let (Some(first), Some(last)) = (first, last) else { continue };
            for (index, page) in pages(household.bytes, &target.limits).enumerate() {
                requests.push((household.members.clone(), index, page, first..=last));
            }
        }
        // Largest first, so that a buffer is never larger than its first tenant.
        requests.sort_by_key(|(_, index, page, _)| (Reverse(page.len()), *index));

        let mut tenants: Vec<Vec<RangeInclusive<usize>>> = Vec::new();
        for (members, _, page, lifetime) in requests {
            let home = &values[members[0].0].home;
            let is_apart =
                |other: &RangeInclusive<usize>| other.end() < lifetime.start() || lifetime.end() < other.start();
            let is_free =
                |&buffer: &usize| layout.buffers[buffer].home == Home::Step && tenants[buffer].iter().all(is_apart);
            let reused = (0..tenants.len()).rev().find(is_free).filter(|_| *home == Home::Step && !target.guarded);
            let buffer = reused.unwrap_or_else(|| {
                layout.buffers.push(Buffer { bytes: page.len().next_multiple_of(ALIGNMENT), home: home.clone(), page });
                tenants.push(Vec::new());
                tenants.len() - 1
            });
            tenants[buffer].push(lifetime);
            for (value, byte) in members {
                layout.places[value].buffers.push(buffer);
                layout.places[value].offset = byte / values[value].element.bytes();
            }
        }
        layout
    }

    /// The bytes of a tensor, buffer by buffer.
    pub fn pieces(&self, tensor: &Tensor) -> Vec<Piece> {
        let place = &self.places[tensor.value];
        let (start, end) = (place.offset + tensor.offset, place.offset + tensor.span().end);
        let piece = |page: usize| {
            let byte =
                |at: usize| at.saturating_sub(page * place.page_size).min(place.page_size) * place.element.bytes();
            Piece { buffer: place.buffers[page], bytes: byte(start)..byte(end) }
        };
        (start / place.page_size..end.div_ceil(place.page_size)).map(piece).collect()
    }
}

/// The first and the last launch during which each value must be kept, if it is used at all.
fn lifetimes(values: usize, launches: &[&Launch], tape: &Tape) -> Vec<Option<RangeInclusive<usize>>> {
    let uses = launches
        .iter()
        .enumerate()
        .flat_map(|(time, launch)| launch.operands.iter().map(move |operand| (operand.slice.value, time)));
    let at_the_end = tape.inputs.iter().chain(&tape.outputs).map(|tensor| (tensor.value, launches.len()));
    let mut lifetimes = vec![None; values];
    for (value, time) in uses.chain(at_the_end) {
        let lifetime: &mut Option<RangeInclusive<usize>> = &mut lifetimes[value];
        *lifetime = Some(lifetime.as_ref().map_or(time, |known| *known.start())..=time);
    }
    lifetimes
}

/// Where a launch has more operands than the adapter has bindings, moves its smallest ones in together.
fn households(values: &[Value], launches: &[&Launch], limits: &Limits) -> Vec<Household> {
    let alone = |(index, value): (usize, &Value)| Household {
        members: vec![(index, 0)],
        bytes: value.size * value.element.bytes(),
    };
    let mut households: Vec<Household> = values.iter().enumerate().map(alone).collect();
    let mut household_of: Vec<usize> = (0..values.len()).collect();
    for launch in launches {
        loop {
            let binding = |operand: &Operand| {
                let household = household_of[operand.slice.value];
                (households[household].bytes, household, values[household].element, operand.vector)
            };
            let mut bindings: Vec<_> = launch.operands.iter().map(binding).collect();
            bindings.sort_unstable();
            bindings.dedup();
            // A dispatch of a large tensor mostly binds one of its buffers, but two where it crosses from one to the next.
            let crossings = bindings.iter().filter(|binding| binding.0 > page_bytes(limits)).count();
            if bindings.len() + crossings <= limits.bindings {
                break;
            }
            bindings.retain(|&(_, household, ..)| values[household].home == Home::Step);
            let pair = bindings.iter().enumerate().find_map(|(index, &(bytes, host, element, vector))| {
                let fits = |other: usize| other + bytes + ALIGNMENT <= page_bytes(limits);
                let guest =
                    bindings[..index].iter().find(|other| (other.2, other.3) == (element, vector) && fits(other.0))?;
                Some((host, guest.1))
            });
            let Some((host, guest)) = pair else { break };
            let (moving, start) =
                (std::mem::take(&mut households[guest]), households[host].bytes.next_multiple_of(ALIGNMENT));
            for (value, byte) in moving.members {
                household_of[value] = host;
                households[host].members.push((value, start + byte));
            }
            households[host].bytes = start + moving.bytes;
        }
    }
    households
}
