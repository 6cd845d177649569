//! Replays plans. A step only encodes a prepared list: it allocates, compiles and waits for nothing.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use super::Gpu;
use super::memory::Memory;
use crate::Result;
use crate::device::session::converted;
use crate::kernel::Limits;
use crate::plan::{Dispatch, Piece, Plan};
use crate::tape::{Real, Variable};

/// The work of one submission. A desktop resets a GPU that is busy with one for about two seconds.
const SUBMISSION_FLOPS: u64 = 60_000_000_000;

pub(in crate::device) struct Replayer {
    pub(super) gpu: Arc<Gpu>,
    pub(super) programs: Vec<Prepared>,
    memory: Memory,
    running: VecDeque<(usize, wgpu::Buffer, Option<wgpu::SubmissionIndex>)>,
}

pub(super) struct Prepared {
    pub plan: Plan,
    buffers: Vec<wgpu::Buffer>,
    bound: Vec<(wgpu::ComputePipeline, wgpu::BindGroup)>,
    /// Buffers that outputs are copied to. There are as many as there were steps in flight at once.
    staging: Vec<wgpu::Buffer>,
}

impl Prepared {
    pub fn encode(&self, dispatches: Range<usize>, pass: &mut wgpu::ComputePass) {
        for index in dispatches {
            pass.set_pipeline(&self.bound[index].0);
            pass.set_bind_group(0, &self.bound[index].1, &[]);
            pass.dispatch_workgroups(self.plan.dispatches[index].groups, 1, 1);
        }
    }

    /// The dispatches of each submission.
    pub fn submissions(&self) -> Vec<Range<usize>> {
        let (mut submissions, mut flops) = (Vec::<Range<usize>>::new(), 0);
        for (index, dispatch) in self.plan.dispatches.iter().enumerate() {
            flops += dispatch.flops;
            match submissions.last_mut() {
                Some(last) if flops <= SUBMISSION_FLOPS => last.end += 1,
                _ => {
                    submissions.push(index..index + 1);
                    flops = dispatch.flops;
                }
            }
        }
        submissions
    }
}

impl Replayer {
    pub fn new(gpu: Arc<Gpu>, limits: Limits, guarded: bool) -> Self {
        let memory = Memory::new(gpu.clone(), limits, guarded);
        Self { gpu, memory, programs: Vec::new(), running: VecDeque::new() }
    }

    pub fn write<T: Real>(&mut self, variable: &Variable, numbers: &[T]) -> Result<()> {
        self.memory.write(variable, numbers)
    }

    pub fn read<T: Real>(&mut self, variable: &Variable) -> Result<Vec<T>> {
        self.memory.read(variable)
    }

    pub fn plan(&self, program: usize) -> &Plan {
        &self.programs[program].plan
    }

    pub fn compile(&mut self, plan: Plan, budget: Option<u64>) -> Result<()> {
        let buffers = self.memory.provide(&plan.buffers, budget)?;
        let pipelines = self.gpu.pipelines(&plan.kernels, self.memory.is_guarded())?;

        let longest = plan.dispatches.iter().map(|dispatch| dispatch.uniforms.len() * 4).max().unwrap_or(4);
        let stride = longest.next_multiple_of(self.gpu.device.limits().min_uniform_buffer_offset_alignment as usize);
        let mut words = vec![0; plan.dispatches.len() * stride / 4];
        for (slot, dispatch) in words.chunks_mut(stride / 4).zip(&plan.dispatches) {
            slot[..dispatch.uniforms.len()].copy_from_slice(&dispatch.uniforms);
        }
        let uniforms = self.gpu.buffer(words.len() * 4, wgpu::BufferUsages::UNIFORM);
        self.gpu.queue.write_buffer(&uniforms, 0, bytemuck::cast_slice(&words));

        let bind = |(index, dispatch): (usize, &Dispatch)| {
            let (offset, size) = ((index * stride) as u64, NonZeroU64::new(stride as u64));
            let arguments = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &uniforms, offset, size });
            let resources = [arguments]
                .into_iter()
                .chain(dispatch.buffers.iter().map(|&buffer| buffers[buffer].as_entire_binding()));
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let pipeline = &pipelines[dispatch.kernel];
            let descriptor =
                wgpu::BindGroupDescriptor { label: Some(&dispatch.name), layout: &pipeline.layout, entries: &entries };
            (pipeline.compute.clone(), self.gpu.device.create_bind_group(&descriptor))
        };
        let bound = plan.dispatches.iter().enumerate().map(bind).collect();
        self.gpu.check()?;
        self.programs.push(Prepared { plan, buffers, bound, staging: Vec::new() });
        Ok(())
    }

    pub fn submit(&mut self, program: usize, inputs: &[&[f32]]) -> Result<()> {
        let (gpu, prepared) = (&self.gpu, &mut self.programs[program]);
        for (pieces, numbers) in prepared.plan.inputs.iter().zip(inputs) {
            let mut bytes: &[u8] = bytemuck::cast_slice(numbers);
            for piece in pieces {
                gpu.queue.write_buffer(
                    &prepared.buffers[piece.buffer],
                    piece.bytes.start as u64,
                    &bytes[..piece.bytes.len()],
                );
                bytes = &bytes[piece.bytes.len()..];
            }
        }
        let mut encoder = gpu.encoder();
        for (index, dispatches) in prepared.submissions().into_iter().enumerate() {
            if index > 0 {
                gpu.queue.submit([std::mem::replace(&mut encoder, gpu.encoder()).finish()]);
            }
            prepared.encode(dispatches, &mut encoder.begin_compute_pass(&Default::default()));
        }

        let output_bytes: usize = prepared.plan.outputs.iter().map(|pieces| length(pieces)).sum();
        let staging =
            prepared.staging.pop().unwrap_or_else(|| gpu.buffer(output_bytes.max(4), wgpu::BufferUsages::MAP_READ));
        let mut copied = 0;
        for Piece { buffer, bytes } in prepared.plan.outputs.iter().flatten() {
            encoder.copy_buffer_to_buffer(
                &prepared.buffers[*buffer],
                bytes.start as u64,
                &staging,
                copied,
                bytes.len() as u64,
            );
            copied += bytes.len() as u64;
        }
        let submission = gpu.submit_and_map(encoder, &staging);
        self.running.push_back((program, staging, submission));
        gpu.check()
    }

    pub fn receive<T: Real>(&mut self) -> Result<Option<Vec<Vec<T>>>> {
        let Some((program, staging, submission)) = self.running.pop_front() else { return Ok(None) };
        let prepared = &mut self.programs[program];
        let outputs = self.gpu.read_mapped(&staging, submission, |mut bytes| {
            let next = |pieces: &Vec<Piece>| {
                let output;
                (output, bytes) = bytes.split_at(length(pieces));
                converted::<f32, T>(bytemuck::cast_slice(output))
            };
            prepared.plan.outputs.iter().map(next).collect()
        })?;
        prepared.staging.push(staging);
        self.memory.check_guards()?;
        Ok(Some(outputs))
    }
}

fn length(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.bytes.len()).sum()
}
