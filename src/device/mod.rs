//! Where tapes run: a GPU replays a [`Plan`](crate::plan::Plan), and the CPU walks the tape through the references.

mod cpu;
mod gpu;
mod session;

pub use gpu::{Adapter, Timing};
pub use session::{Program, Session};

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::kernel::Limits;
use crate::plan::Target;
use crate::{Error, Result};
use gpu::Gpu;

/// Which device to open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selector {
    /// The best hardware adapter or, without one, the CPU device, which is faster than a software adapter.
    #[default]
    Auto,
    /// The CPU device.
    Cpu,
    /// The best adapter, software included.
    Gpu,
    /// The adapter with this index in [`Adapter::all`].
    Index(usize),
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            index => index.parse().map(Self::Index).map_err(|_| {
                Error::Invalid(format!(
                    "`{text}` is no device: use auto, cpu, gpu or an index from `greenwave devices`"
                ))
            }),
        }
    }
}

/// A GPU or the CPU. Clones are handles to the same device.
#[derive(Clone)]
pub struct Device {
    kind: Kind,
    limits: Option<Limits>,
    guarded: bool,
}

#[derive(Clone)]
enum Kind {
    Gpu(Arc<Gpu>),
    Cpu,
    Oracle,
}

impl Device {
    /// Opens a device.
    pub fn open(selector: Selector) -> Result<Self> {
        let index = match selector {
            Selector::Cpu => return Ok(Self::cpu()),
            Selector::Auto | Selector::Gpu => 0,
            Selector::Index(index) => index,
        };
        let mut adapters = Adapter::all();
        if selector == Selector::Auto && adapters.first().is_none_or(|best| best.limits().software) {
            return Ok(Self::cpu());
        }
        if adapters.is_empty() {
            let remedy = "install a Vulkan driver (on Debian or Ubuntu, mesa-vulkan-drivers), or use --device cpu";
            return Err(Error::Device(format!("no GPU adapter was found: {remedy}")));
        }
        if index >= adapters.len() {
            return Err(Error::Device(format!("there is no adapter {index}: `greenwave devices` lists them")));
        }
        let gpu = Gpu::open(adapters.swap_remove(index))?;
        Ok(Self { limits: Some(gpu.adapter.limits()), kind: Kind::Gpu(Arc::new(gpu)), guarded: false })
    }

    /// The CPU, in f32.
    pub fn cpu() -> Self {
        Self { kind: Kind::Cpu, limits: None, guarded: false }
    }

    /// The CPU in f64: what the other devices are checked against.
    pub fn oracle() -> Self {
        Self { kind: Kind::Oracle, ..Self::cpu() }
    }

    /// The adapter, unless this is the CPU.
    pub fn adapter(&self) -> Option<&Adapter> {
        if let Kind::Gpu(gpu) = &self.kind { Some(&gpu.adapter) } else { None }
    }

    /// What plans for this device must keep within, unless it is the CPU.
    pub fn limits(&self) -> Option<Limits> {
        self.limits
    }

    /// What plans for this device are made for. The CPU follows no plan, but needs about as much memory as one would.
    pub fn target(&self) -> Target {
        Target::new(self.limits.unwrap_or(Limits { bindings: usize::MAX, ..Limits::HARDWARE }))
    }

    /// The same device, pretending to allow less than it does.
    pub fn limited(&self, restrict: impl FnOnce(Limits) -> Limits) -> Self {
        Self { limits: self.limits.map(restrict), ..self.clone() }
    }

    /// The same device, for tests. Each value gets a buffer of its own, full of NaN and followed by guard values, and a
    /// step fails if it changes one.
    pub fn guarded(&self) -> Self {
        Self { guarded: true, ..self.clone() }
    }

    /// The memory that is free now, where that can be known: on a device that uses the host's.
    pub fn free_bytes(&self) -> Option<u64> {
        let mut system = self.limits.is_none_or(|limits| limits.software).then(sysinfo::System::new)?.ok()?;
        system.refresh_memory();
        let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        Some(system.available_memory().min(in_container))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            Kind::Gpu(gpu) => gpu.adapter.fmt(formatter),
            Kind::Cpu => write!(formatter, "CPU ({} threads)", rayon::current_num_threads()),
            Kind::Oracle => write!(formatter, "CPU in f64"),
        }
    }
}
