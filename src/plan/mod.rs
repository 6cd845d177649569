//! From a tape to a schedule: a pure function of the tape, the adapter's limits and the variant choices.
//!
//! A [`Plan`] knows its dispatches, arithmetic, bytes moved and memory before anything is allocated.

mod dispatch;
mod memory;

pub use dispatch::{Dispatch, Kernel};
pub(crate) use memory::{Buffer, Piece, pages};

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytesize::ByteSize;

use crate::kernel::{Choices, Launch, Limits};
use crate::tape::{Home, Tape, Tensor};
use crate::{Error, Result};
use memory::Layout;

/// What a plan is made for.
#[derive(Clone, Debug)]
pub struct Target {
    /// What the adapter allows.
    pub limits: Limits,
    /// The variant of each launch.
    pub choices: Choices,
    /// Whether to give each value a buffer of its own, so that a test can put guard values after it.
    pub guarded: bool,
}

impl Target {
    /// The untuned choices within some limits.
    pub fn new(limits: Limits) -> Self {
        Self { limits, choices: Choices::default(), guarded: false }
    }
}

/// The dispatches of one step, in order, and the buffers that they bind.
pub struct Plan {
    /// The distinct shaders.
    pub kernels: Vec<Kernel>,
    /// The dispatches.
    pub dispatches: Vec<Dispatch>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) inputs: Vec<Vec<Piece>>,
    pub(crate) outputs: Vec<Vec<Piece>>,
}

impl Plan {
    /// Plans a tape. It fails if a kernel needs more bindings than the limits allow.
    pub fn new(tape: &Tape, target: &Target) -> Result<Self> {
        let mut lowered = tape.lower(&target.limits, &target.choices);
        if let Some(value) = lowered.values.iter().find(|value| u32::try_from(value.size).is_err()) {
            return Err(Error::TooLarge(format!(
                "a tensor of {} numbers is more than a shader can index; lower --batch-size",
                value.size
            )));
        }
        let is_variable = lowered.values.iter().map(|value| matches!(value.home, Home::Variable(_))).collect();
        drop_unread(&mut lowered.launches, is_variable, &tape.outputs);
        let launches: Vec<&Launch> = lowered.launches.iter().map(|(launch, _)| launch).collect();
        let layout = Layout::new(&lowered.values, &launches, tape, target);
        let mut plan = Self {
            kernels: Vec::new(),
            dispatches: Vec::new(),
            inputs: tape.inputs.iter().map(|input| layout.pieces(input)).collect(),
            outputs: tape.outputs.iter().map(|output| layout.pieces(output)).collect(),
            buffers: Vec::new(),
        };
        for (launch, site) in &lowered.launches {
            plan.schedule(launch, site.as_deref(), &layout, &target.limits)?;
        }
        Ok(Self { buffers: layout.buffers, ..plan })
    }

    /// This plan, unless it needs more memory than a budget allows.
    pub fn within(self, budget: Option<u64>) -> Result<Self> {
        check_budget(self.peak_bytes(), budget).map(|()| self)
    }

    /// A hash of its shaders and sizes, which changes whenever its speed or its results could.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.kernels.iter().for_each(|kernel| kernel.source().ok().hash(&mut hasher));
        self.dispatches.iter().for_each(|dispatch| (dispatch.kernel, dispatch.groups).hash(&mut hasher));
        hasher.finish()
    }

    /// The arithmetic of a step. A multiply-add counts as two, and recomputation counts.
    pub fn flops(&self) -> u64 {
        self.dispatches.iter().map(|dispatch| dispatch.flops).sum()
    }

    /// The bytes that the dispatches must read and write, counting each element once for each dispatch.
    pub fn bytes_moved(&self) -> u64 {
        self.dispatches.iter().map(|dispatch| dispatch.bytes_moved).sum()
    }

    /// The device memory of all buffers, variables included.
    pub fn peak_bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.bytes as u64).sum()
    }
}

pub(crate) fn check_budget(bytes: u64, budget: Option<u64>) -> Result<()> {
    budget.filter(|&budget| budget < bytes).map_or(Ok(()), |budget| {
        let [bytes, budget] = [bytes, budget].map(|count| ByteSize(count).display().si());
        Err(Error::TooLarge(format!(
            "a step needs {bytes} of the {budget} at hand; lower --batch-size, or try --precision f16"
        )))
    })
}

/// For each output of a tape, the names of the launches that it depends on.
pub(crate) fn launches_behind(tape: &Tape, target: &Target) -> Vec<BTreeSet<String>> {
    let lowered = tape.lower(&target.limits, &target.choices);
    let behind = |output: &Tensor| {
        let mut launches = lowered.launches.clone();
        drop_unread(&mut launches, vec![false; lowered.values.len()], &[*output]);
        launches.into_iter().map(|(launch, _)| launch.name).collect()
    };
    tape.outputs.iter().map(behind).collect()
}

/// Drops the launches that neither the `outputs` nor the values that are `needed` depend on.
fn drop_unread<Site>(launches: &mut Vec<(Launch, Site)>, mut needed: Vec<bool>, outputs: &[Tensor]) {
    outputs.iter().for_each(|output| needed[output.value] = true);
    launches.reverse();
    launches.retain(|(launch, _)| {
        let is_live = launch.operands.iter().any(|operand| operand.writes && needed[operand.slice.value]);
        for operand in launch.operands.iter().filter(|operand| is_live && operand.reads) {
            needed[operand.slice.value] = true;
        }
        is_live
    });
    launches.reverse();
}
