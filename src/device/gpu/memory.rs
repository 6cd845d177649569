//! The buffers of a session: its variables, and a pool that all its programs share.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::Gpu;
use crate::device::session::converted;
use crate::kernel::Limits;
use crate::plan::{self, pages};
use crate::tape::{Home, Real, Variable};
use crate::{Error, Result};

const GUARD_BYTES: usize = 256;

/// NaN as an f32 and as two f16, so that reading what was never written spoils the result.
const POISON: u32 = 0x7fff_7fff;

pub(super) struct Memory {
    gpu: Arc<Gpu>,
    limits: Limits,
    variables: HashMap<Variable, Vec<wgpu::Buffer>>,
    pool: Vec<wgpu::Buffer>,
    /// In a guarded session, each buffer with the byte at which its guard values start.
    guards: Option<Vec<(wgpu::Buffer, usize)>>,
}

impl Memory {
    pub fn new(gpu: Arc<Gpu>, limits: Limits, guarded: bool) -> Self {
        Self { gpu, limits, variables: HashMap::new(), pool: Vec::new(), guards: guarded.then(Vec::new) }
    }

    pub fn is_guarded(&self) -> bool {
        self.guards.is_some()
    }

    pub fn write<T: Real>(&mut self, variable: &Variable, numbers: &[T]) -> Result<()> {
        for (buffer, numbers) in self.variable(variable)?.iter().zip(numbers.chunks(self.limits.binding_bytes / 16 * 4))
        {
            self.gpu.queue.write_buffer(buffer, 0, bytemuck::cast_slice(&converted::<T, f32>(numbers)));
            // Waiting frees the copy on its way, so a large variable is not held twice.
            self.gpu.wait(self.gpu.queue.submit([]))?;
        }
        Ok(())
    }

    pub fn read<T: Real>(&mut self, variable: &Variable) -> Result<Vec<T>> {
        let mut numbers = Vec::with_capacity(variable.shape().size());
        for (buffer, page) in self.variable(variable)?.iter().zip(pages(variable.shape().size() * 4, &self.limits)) {
            numbers.extend(converted::<f32, T>(bytemuck::cast_slice(&self.gpu.download(buffer, 0..page.len())?)));
        }
        Ok(numbers)
    }

    /// Finds or makes each buffer that a plan needs. If memory runs out, it gives back what it took.
    pub fn provide(&mut self, needs: &[plan::Buffer], budget: Option<u64>) -> Result<Vec<wgpu::Buffer>> {
        let pooled = self.pool.len();
        self.try_to_provide(needs, budget).inspect_err(|_| {
            self.pool.drain(pooled..).for_each(|buffer| buffer.destroy());
            _ = self.gpu.wait(None);
        })
    }

    fn try_to_provide(&mut self, needs: &[plan::Buffer], budget: Option<u64>) -> Result<Vec<wgpu::Buffer>> {
        // The buffers of earlier plans count too, whether or not this one can use them.
        let lasting = needs.iter().filter(|need| need.home != Home::Step).map(|need| need.bytes as u64);
        let mut taken: u64 = lasting.chain(self.pool.iter().map(wgpu::Buffer::size)).sum();
        let mut free = if self.is_guarded() { Vec::new() } else { self.pool.clone() };
        free.sort_by_key(|buffer| Reverse(buffer.size()));
        let mut buffers = Vec::new();
        for need in needs {
            buffers.push(match &need.home {
                Home::Variable(variable) => {
                    let mut pages = pages(variable.shape().size() * 4, &self.limits);
                    self.variable(variable)?.swap_remove(pages.position(|page| page == need.page).unwrap_or_default())
                }
                Home::Constant(bits) => {
                    let buffer = self.allocate(need.page.len(), false)?;
                    self.gpu.queue.write_buffer(&buffer, 0, &bytemuck::cast_slice(bits)[need.page.clone()]);
                    buffer
                }
                Home::Input => self.allocate(need.page.len(), false)?,
                Home::Step => match free.iter().rposition(|buffer| buffer.size() >= need.bytes as u64) {
                    Some(smallest) => free.remove(smallest),
                    None => {
                        taken += need.bytes as u64;
                        plan::check_budget(taken, budget)?;
                        let buffer = self.allocate(need.page.len(), true)?;
                        self.pool.push(buffer.clone());
                        self.clear_early(&buffer);
                        buffer
                    }
                },
            });
        }
        Ok(buffers)
    }

    /// wgpu would clear a new buffer in the first step. Asked now, the device does so while the host compiles.
    fn clear_early(&self, buffer: &wgpu::Buffer) {
        if !self.is_guarded() {
            let mut encoder = self.gpu.encoder();
            encoder.clear_buffer(buffer, 0, None);
            self.gpu.queue.submit([encoder.finish()]);
        }
    }

    /// Fails if a kernel has written past the end of a buffer.
    pub fn check_guards(&self) -> Result<()> {
        for (buffer, start) in self.guards.iter().flatten() {
            if self.gpu.download(buffer, *start..buffer.size() as usize)?.iter().any(|&word| word != POISON) {
                return Err(Error::Device(format!("a kernel wrote past the end of a buffer of {start} bytes")));
            }
        }
        Ok(())
    }

    fn variable(&mut self, variable: &Variable) -> Result<Vec<wgpu::Buffer>> {
        if !self.variables.contains_key(variable) {
            let buffers = pages(variable.shape().size() * 4, &self.limits).map(|page| self.allocate(page.len(), false));
            let buffers = buffers.collect::<Result<_>>()?;
            self.variables.insert(*variable, buffers);
        }
        Ok(self.variables[variable].clone())
    }

    fn allocate(&mut self, bytes: usize, is_written_first: bool) -> Result<wgpu::Buffer> {
        let size = bytes.next_multiple_of(16) + if self.is_guarded() { GUARD_BYTES } else { 0 };
        let buffer = self.gpu.buffer(size, wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
        self.gpu.check()?;
        if let Some(guards) = &mut self.guards {
            let guard = bytes.next_multiple_of(4);
            let start = if is_written_first { 0 } else { guard };
            self.gpu.queue.write_buffer(&buffer, start as u64, bytemuck::cast_slice(&vec![POISON; (size - start) / 4]));
            guards.push((buffer.clone(), guard));
        }
        Ok(buffer)
    }
}
