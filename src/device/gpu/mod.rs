//! One wgpu device for Vulkan, Metal, DX12 and GL. Nothing outside this folder names wgpu.

mod adapter;
mod memory;
mod pipelines;
mod replay;
mod timing;

pub use adapter::Adapter;
pub(super) use replay::Replayer;
pub use timing::Timing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Error, Result};
use pipelines::Pipeline;

/// An open adapter.
pub(super) struct Gpu {
    pub adapter: Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// By their source, and whether they check bounds.
    pipelines: Mutex<HashMap<(String, bool), Pipeline>>,
    /// The first error that wgpu reported since the last look. Those after it are its echoes.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Gpu {
    pub fn open(adapter: Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features(),
            required_limits: adapter.handle.limits(),
            // SAFETY: the one experimental feature asked for is cooperative matrices. Only this crate's product kernel
            // uses them, on workgroup arrays of the tile size that the adapter lists.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.handle.request_device(&descriptor))
            .map_err(|error| Error::Device(format!("{adapter} cannot be opened: {error}; try another --device")))?;

        let failure = Arc::new(Mutex::new(None));
        let report = |failure: Arc<Mutex<Option<Error>>>| {
            move |error: Error| _ = failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error)
        };
        let (report_error, report_loss) = (report(failure.clone()), report(failure.clone()));
        device.on_uncaptured_error(Arc::new(move |error| {
            report_error(match error {
                wgpu::Error::OutOfMemory { .. } => Error::TooLarge("it ran out of memory; lower --batch-size".into()),
                other => Error::Device(format!("the GPU driver reported an error: {other}")),
            });
        }));
        device.set_device_lost_callback(move |_, message| {
            report_loss(Error::Device(format!("the GPU was lost ({message}); if that recurs, lower --batch-size")));
        });
        Ok(Self { adapter, device, queue, pipelines: Mutex::default(), failure })
    }

    /// Fails if wgpu has reported an error since the last call.
    fn check(&self) -> Result<()> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }

    /// Waits for a submission, or for all.
    fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let status = self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        self.check()?;
        status.map(drop).map_err(|error| Error::Device(format!("the GPU stopped answering: {error}")))
    }

    fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let usage = usage | wgpu::BufferUsages::COPY_DST;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        })
    }

    fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Submits `encoder`, and asks for `staging` to be mapped once it is done.
    fn submit_and_map(&self, encoder: wgpu::CommandEncoder, staging: &wgpu::Buffer) -> Option<wgpu::SubmissionIndex> {
        let submission = self.queue.submit([encoder.finish()]);
        // A failure shows when the buffer is read.
        staging.map_async(wgpu::MapMode::Read, .., drop);
        submission
    }

    /// Waits for a buffer that is being mapped, and lends its bytes.
    fn read_mapped<T>(
        &self,
        staging: &wgpu::Buffer,
        submission: Option<wgpu::SubmissionIndex>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.wait(submission)?;
        let bytes = staging.get_mapped_range(..);
        let result = read(&bytes.map_err(|error| Error::Device(format!("the GPU's results cannot be read: {error}")))?);
        staging.unmap();
        Ok(result)
    }

    /// Waits for all that has been submitted, and copies some bytes of a buffer to the host.
    fn download(&self, buffer: &wgpu::Buffer, bytes: std::ops::Range<usize>) -> Result<Vec<u32>> {
        let (staging, mut encoder) = (self.buffer(bytes.len(), wgpu::BufferUsages::MAP_READ), self.encoder());
        encoder.copy_buffer_to_buffer(buffer, bytes.start as u64, &staging, 0, bytes.len() as u64);
        self.read_mapped(&staging, self.submit_and_map(encoder, &staging), bytemuck::pod_collect_to_vec)
    }
}

#[cfg(test)]
mod tests {
    use crate::device::{Device, Kind, Selector, Session};
    use crate::kernel::{Choices, Precision};
    use crate::tape::Tape;

    #[test]
    fn a_lost_device_is_an_error_and_no_panic() {
        let (device, mut tape) = (Device::open(Selector::Gpu).unwrap(), Tape::new(Precision::F32));
        let x = tape.input([1]);
        let doubled = tape.add(x, x);
        tape.output(doubled);
        let mut session = Session::new(&device);
        let program = session.compile(tape, &Choices::default()).unwrap();
        assert_eq!(session.run::<f32>(program, &[[2.0]]).unwrap(), [[4.0]]);

        let Kind::Gpu(gpu) = &device.kind else { panic!("a GPU was asked for") };
        gpu.device.destroy();
        let error = session.run::<f32>(program, &[[2.0]]).unwrap_err();
        assert!(error.to_string().contains("was lost"), "{error}");
    }
}
