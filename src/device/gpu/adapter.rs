//! Finding adapters, and what each allows.

use std::fmt;

use serde::Serialize;
use wgpu::{Backend, CooperativeScalarType, DeviceType, Features};

use crate::kernel::Limits;

/// A GPU, or a driver that imitates one, as one back end sees it.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// The name that its driver gives.
    pub name: String,
    /// `vulkan`, `metal`, `dx12` or `gl`.
    pub backend: &'static str,
    /// `discrete`, `integrated`, `virtual`, `software` or `other`.
    pub kind: &'static str,
    /// The driver's name and version.
    pub driver: String,
    #[serde(skip)]
    pub(super) handle: wgpu::Adapter,
}

impl Adapter {
    /// The adapters that can run compute shaders, best first. `WGPU_BACKEND` restricts the back ends.
    pub fn all() -> Vec<Self> {
        let settings = || {
            let defaults = wgpu::InstanceDescriptor::new_without_display_handle();
            // Refusing an allocation early is recoverable; running out in a submission loses the device.
            let thresholds = wgpu::MemoryBudgetThresholds { for_resource_creation: Some(95), for_device_loss: None };
            wgpu::InstanceDescriptor {
                flags: wgpu::InstanceFlags::empty(),
                memory_budget_thresholds: thresholds,
                ..defaults
            }
            .with_env()
        };
        let find = |backends: wgpu::Backends| {
            let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
                backends: settings().backends & backends,
                ..settings()
            });
            let mut adapters = pollster::block_on(instance.enumerate_adapters(backends));
            adapters.retain(|found| {
                found.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
            });
            adapters
        };
        // GL is slow to start and lists the same GPUs again, so it is only the last resort.
        let primary = find(wgpu::Backends::PRIMARY);
        let mut found = if primary.is_empty() { find(wgpu::Backends::GL) } else { primary };
        found.sort_by_key(|adapter| {
            (kind(adapter.get_info().device_type).0, adapter.get_info().backend == Backend::Dx12)
        });
        found.into_iter().map(Self::describe).collect()
    }

    fn describe(handle: wgpu::Adapter) -> Self {
        let info = handle.get_info();
        let driver = format!("{} {}", info.driver, info.driver_info).trim().to_owned();
        Self { name: info.name, backend: info.backend.to_str(), kind: kind(info.device_type).1, driver, handle }
    }

    /// What it allows.
    pub fn limits(&self) -> Limits {
        let (limits, info, features) = (self.handle.limits(), self.handle.get_info(), self.features());
        let is_usable = |tile: &&wgpu::CooperativeMatrixProperties| {
            let types = (tile.ab_type, tile.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32);
            // WGSL has square tiles of these two sizes only.
            types && [[8; 3], [16; 3]].contains(&[tile.m_size, tile.n_size, tile.k_size])
        };
        let tiles = self.handle.cooperative_matrix_properties();
        let matrix_tile = tiles.iter().filter(is_usable).map(|tile| tile.m_size as usize).max();
        let binding_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 30);
        Limits {
            // A power of two makes finding an element's page a shift.
            binding_bytes: 1 << binding_bytes.ilog2(),
            bindings: limits
                .max_storage_buffers_per_shader_stage
                .min(limits.max_buffers_and_acceleration_structures_per_shader_stage - 1)
                as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            subgroup: features
                .contains(Features::SUBGROUP)
                .then_some((info.subgroup_min_size as usize, info.subgroup_max_size as usize)),
            half: features.contains(Features::SHADER_F16),
            matrix_tile: matrix_tile.filter(|_| features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)),
            software: info.device_type == DeviceType::Cpu,
        }
    }

    /// Whether several threads gain by using it at once. GL has one context, and a software driver compiles on its queue.
    pub(crate) fn takes_threads(&self) -> bool {
        self.backend != "gl" && self.kind != "software"
    }

    /// The optional features that it has and some kernel or the profiler uses.
    pub(super) fn features(&self) -> Features {
        let wanted = Features::SUBGROUP | Features::SHADER_F16 | Features::TIMESTAMP_QUERY;
        self.handle.features() & (wanted | Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
    }
}

/// The rank and the name of a kind of adapter.
fn kind(kind: DeviceType) -> (u8, &'static str) {
    match kind {
        DeviceType::DiscreteGpu => (0, "discrete"),
        DeviceType::IntegratedGpu => (1, "integrated"),
        DeviceType::VirtualGpu => (2, "virtual"),
        DeviceType::Other => (3, "other"),
        DeviceType::Cpu => (4, "software"),
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ({}, {})", self.name, self.backend, self.driver)
    }
}
