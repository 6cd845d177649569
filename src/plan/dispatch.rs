//! Cuts a launch into dispatches that the adapter can bind and finish in time.

use std::ops::Range;

use serde::Serialize;
use serde_json::json;

use super::Plan;
use super::memory::Layout;
use crate::kernel::{Element, Launch, Limits, Operand, Shader};
use crate::{Error, Result};

/// The most workgroups that every adapter runs along one axis.
const MOST_GROUPS: usize = 65_535;

/// A slow integrated GPU does this in a fraction of the two seconds after which a desktop resets it.
const MOST_FLOPS: usize = 40_000_000_000;

/// A shader with its template's variables: one pipeline.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// The name of the first launch that uses it.
    pub name: String,
    shader: Shader,
    context: serde_json::Value,
    /// For each storage binding, whether it may be written.
    pub(crate) writable: Vec<bool>,
}

impl Kernel {
    /// The WGSL module.
    pub fn source(&self) -> Result<String> {
        self.shader.expand(&self.context)
    }
}

/// A kernel on a range of workgroups.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The name of its launch.
    pub name: String,
    /// The key under which its variant is chosen, if it has variants.
    pub site: Option<String>,
    /// The index of its kernel in the plan.
    pub kernel: usize,
    /// The number of workgroups.
    pub groups: u32,
    /// Its arithmetic.
    pub flops: u64,
    /// The bytes that it must read and write.
    pub bytes_moved: u64,
    pub(crate) buffers: Vec<usize>,
    pub(crate) uniforms: Vec<u32>,
}

#[derive(PartialEq, Serialize)]
struct Binding {
    #[serde(skip)]
    buffer: usize,
    element: Element,
    vector: bool,
    writable: bool,
}

impl Plan {
    pub(super) fn schedule(
        &mut self,
        launch: &Launch,
        site: Option<&str>,
        layout: &Layout,
        limits: &Limits,
    ) -> Result<()> {
        let moved = |operand: &Operand| {
            let passes = usize::from(operand.reads) + usize::from(operand.writes);
            operand.touched * passes * layout.places[operand.slice.value].element.bytes()
        };
        let bytes_moved: usize = launch.operands.iter().map(moved).sum();
        let parts = launch.groups.div_ceil(MOST_GROUPS).max(launch.flops.div_ceil(MOST_FLOPS));
        let pages_at = |group| launch.operands.iter().map(|operand| pages(operand, group, layout)).collect::<Vec<_>>();

        let mut first = 0;
        while first < launch.groups {
            let pages = pages_at(first);
            // Footprints only move forward, so the groups that touch the same pages are one run.
            let mut unsure = first + 1..launch.groups.min(first + launch.groups.div_ceil(parts));
            while !unsure.is_empty() {
                let middle = unsure.start.midpoint(unsure.end);
                if pages_at(middle) == pages { unsure.start = middle + 1 } else { unsure.end = middle }
            }
            let groups = unsure.start - first;
            let (kernel, buffers, uniforms) = bind(launch, first, &pages, layout);
            if buffers.len() > limits.bindings {
                return Err(Error::TooLarge(format!(
                    "the kernel {} would bind {} buffers, of {} allowed; lower --batch-size, or use --device cpu",
                    launch.name,
                    buffers.len(),
                    limits.bindings
                )));
            }
            let is_same = |known: &Kernel| known.shader.name == kernel.shader.name && known.context == kernel.context;
            let kernel = self.kernels.iter().position(is_same).unwrap_or_else(|| {
                self.kernels.push(kernel);
                self.kernels.len() - 1
            });
            let share = |total: usize| (total as u128 * groups as u128 / launch.groups as u128) as u64;
            self.dispatches.push(Dispatch {
                name: launch.name.clone(),
                site: site.map(str::to_owned),
                kernel,
                groups: groups as u32,
                flops: share(launch.flops),
                bytes_moved: share(bytes_moved),
                buffers,
                uniforms,
            });
            first += groups;
        }
        Ok(())
    }
}

/// The pages of an operand's value that a workgroup may touch.
fn pages(operand: &Operand, group: usize, layout: &Layout) -> Range<usize> {
    let (place, size) = (&layout.places[operand.slice.value], operand.slice.shape.size());
    let span = operand.footprint.map_or(0..size, |footprint| footprint.of(group, size));
    let start = place.offset + operand.slice.offset;
    (start + span.start) / place.page_size..(start + span.end).div_ceil(place.page_size)
}

/// The kernel, buffers and uniforms of the workgroups from `first` on, whose operands touch `pages`.
fn bind(launch: &Launch, first: usize, pages: &[Range<usize>], layout: &Layout) -> (Kernel, Vec<usize>, Vec<u32>) {
    let buffers_of = |index: usize| &layout.places[launch.operands[index].slice.value].buffers[pages[index].clone()];
    // wgpu tracks whole buffers, and refuses one that a dispatch binds both read-only and writable.
    let is_written = |buffer: &usize| {
        (0..pages.len()).any(|index| launch.operands[index].writes && buffers_of(index).contains(buffer))
    };

    let mut bindings: Vec<Binding> = Vec::new();
    let mut uniforms = launch.uniforms.clone();
    uniforms.push(("first_group".into(), Element::U32, first as u32));
    let (mut operands, mut has) = (Vec::new(), serde_json::Map::new());
    for (index, operand) in launch.operands.iter().enumerate() {
        let place = &layout.places[operand.slice.value];
        let (element, vector) = (place.element, operand.vector);
        let mut slot_of = |buffer: &usize| {
            let binding = Binding { buffer: *buffer, element, vector, writable: is_written(buffer) };
            bindings.iter().position(|known| *known == binding).unwrap_or_else(|| {
                bindings.push(binding);
                bindings.len() - 1
            })
        };
        let slots: Vec<usize> = buffers_of(index).iter().map(&mut slot_of).collect();
        // Kernels index the whole slice; adding this wraps around to an index into the first page bound.
        let offset = (place.offset + operand.slice.offset).wrapping_sub(pages[index].start * place.page_size);
        uniforms.push((format!("{}_offset", operand.name), Element::U32, offset as u32));
        has.insert(operand.name.clone(), true.into());
        operands.push(json!({
            "name": operand.name, "element": element, "vector": vector, "pages": slots, "page_size": place.page_size,
            "writes": operand.writes, "accumulates": operand.slice.accumulates,
        }));
    }

    let declared: Vec<_> =
        uniforms.iter().map(|(name, element, _)| json!({"name": name, "element": element})).collect();
    let mut context = json!({
        "constants": launch.constants, "uniforms": declared, "bindings": bindings, "operands": operands, "has": has,
        "half": bindings.iter().any(|binding| binding.element == Element::F16),
    });
    launch.constants.iter().for_each(|(&name, &size)| context[name] = size.into());
    launch.options.iter().for_each(|(name, option)| context[name] = option.clone());
    let writable = bindings.iter().map(|binding| binding.writable).collect();
    (
        Kernel { name: launch.name.clone(), shader: launch.shader, context, writable },
        bindings.iter().map(|binding| binding.buffer).collect(),
        uniforms.iter().map(|&(.., bits)| bits).collect(),
    )
}
