//! Times each dispatch of a step with timestamp queries.

use std::time::Instant;

use super::Replayer;
use crate::Result;

/// When a dispatch ran, in milliseconds after the first began.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Its start.
    pub start_ms: f64,
    /// How long it took.
    pub ms: f64,
}

impl Replayer {
    pub fn time(&mut self, program: usize) -> Result<Vec<Timing>> {
        if !self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return self.time_on_the_host(program);
        }
        let (gpu, prepared) = (&self.gpu, &self.programs[program]);
        let mut resolved = Vec::new();
        for submission in prepared.submissions() {
            for first in submission.clone().step_by(wgpu::QUERY_SET_MAX_QUERIES as usize / 2) {
                let dispatches = first..submission.end.min(first + wgpu::QUERY_SET_MAX_QUERIES as usize / 2);
                let count = 2 * dispatches.len() as u32;
                let query_set = &gpu.device.create_query_set(&wgpu::QuerySetDescriptor {
                    label: None,
                    ty: wgpu::QueryType::Timestamp,
                    count,
                });
                let mut encoder = gpu.encoder();
                // One pass each, since Apple's GPUs stamp nothing finer.
                for (query, index) in (0..count).step_by(2).zip(dispatches) {
                    let (beginning_of_pass_write_index, end_of_pass_write_index) = (Some(query), Some(query + 1));
                    let stamps = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index,
                        end_of_pass_write_index,
                    };
                    let pass = wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(stamps) };
                    prepared.encode(index..index + 1, &mut encoder.begin_compute_pass(&pass));
                }
                let buffer =
                    gpu.buffer(count as usize * 8, wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC);
                encoder.resolve_query_set(query_set, 0..count, &buffer, 0);
                gpu.queue.submit([encoder.finish()]);
                resolved.push(buffer);
            }
        }
        let mut ticks: Vec<u64> = Vec::new();
        for buffer in resolved {
            ticks.extend(bytemuck::pod_collect_to_vec::<u32, u64>(&gpu.download(&buffer, 0..buffer.size() as usize)?));
        }
        let between =
            |from: u64, to: u64| to.saturating_sub(from) as f64 * f64::from(gpu.queue.get_timestamp_period()) / 1e6;
        Ok(ticks
            .chunks(2)
            .map(|pair| Timing { start_ms: between(ticks[0], pair[0]), ms: between(pair[0], pair[1]) })
            .collect())
    }

    /// Without timestamps, waits for each dispatch. That adds the time of a submission to each.
    fn time_on_the_host(&self, program: usize) -> Result<Vec<Timing>> {
        let (gpu, prepared) = (&self.gpu, &self.programs[program]);
        gpu.wait(None)?;
        let began = Instant::now();
        let time = |index: usize| {
            let (start, mut encoder) = (Instant::now(), gpu.encoder());
            prepared.encode(index..index + 1, &mut encoder.begin_compute_pass(&Default::default()));
            gpu.wait(gpu.queue.submit([encoder.finish()]))?;
            Ok(Timing { start_ms: (start - began).as_secs_f64() * 1e3, ms: start.elapsed().as_secs_f64() * 1e3 })
        };
        (0..prepared.plan.dispatches.len()).map(time).collect()
    }
}
