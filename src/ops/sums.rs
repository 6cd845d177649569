//! The second stage of reductions. An operation collects its partial results, and one dispatch adds them all up.

use serde_json::json;

use crate::kernel::{Footprint, Launch, Operand, Shader, Slice};
use crate::tape::Launcher;

const SHADER: Shader = Shader { name: "sum.wgsl", source: include_str!("../../shaders/sum.wgsl") };

/// Partial results that wait to be added up.
#[derive(Default)]
#[must_use = "nothing is added up until the sums are launched"]
pub(super) struct Sums(Vec<Job>);

struct Job {
    partials: Slice,
    total: Slice,
    start: usize,
    rows: usize,
    width: usize,
    total_column: usize,
}

impl Sums {
    /// Asks for the sum of `partials` over their first axis.
    pub fn add(&mut self, partials: Slice, total: Slice) {
        self.add_part(partials, 0, total);
    }

    /// As [`add`](Self::add), of the elements from `start` on in each partial result.
    pub fn add_part(&mut self, partials: Slice, start: usize, total: Slice) {
        self.add_columns(partials, start, total, 0..total.shape.width());
    }

    /// As [`add_part`](Self::add_part), into some columns of the total.
    pub fn add_columns(&mut self, partials: Slice, start: usize, total: Slice, columns: std::ops::Range<usize>) {
        let partials = partials.reshape([partials.shape[0], partials.shape.size() / partials.shape[0]]);
        self.0.push(Job {
            partials,
            total,
            start,
            rows: total.shape.rows(),
            width: columns.len(),
            total_column: columns.start,
        });
    }

    pub fn launch(self, name: &str, gpu: &mut Launcher) {
        let threads = if gpu.limits().software { 32 } else { 256 };
        // Large jobs may span several buffers each, and gain nothing from company.
        let is_large = |job: &Job| job.partials.shape.size() * 4 > gpu.limits().binding_bytes / 2;
        let (large, small): (Vec<_>, Vec<_>) = self.0.into_iter().partition(is_large);
        for jobs in large.chunks(1).chain(small.chunks(6)) {
            let mut launch = Launch::new(format!("{name}.sum"), SHADER, 0, threads);
            let mut described = Vec::new();
            for (index, job) in jobs.iter().enumerate() {
                let [parts, part_stride] = job.partials.shape.axes();
                let quads = job.rows * job.width.div_ceil(4);
                // More strips shorten each thread's chain of loads, until the threads already fill the GPU.
                let wanted =
                    if gpu.limits().software { parts.div_ceil(8192) } else { (parts / 4).min(131_072 / quads) };
                let strips = wanted.next_power_of_two().min(threads / 4);
                let groups = quads.div_ceil(threads / strips);
                let by_quads = [job.width, job.start, job.total_column].iter().all(|size| size.is_multiple_of(4));
                let is_plain = jobs.len() == 1 && by_quads && job.width == job.total.shape.width();
                let footprint = is_plain.then(|| Footprint::each(1, threads / strips * 4));
                let size = job.rows * job.width;
                let (first, flops) = (launch.groups, launch.flops + parts * size);
                launch.groups += groups;
                launch = launch
                    .with(
                        Operand::read(format!("partials{index}_"), job.partials)
                            .by_quads_if(by_quads)
                            .touching(parts * size),
                    )
                    .with(
                        Operand::write(format!("total{index}_"), job.total)
                            .by_quads_if(by_quads)
                            .touching(size)
                            .within(footprint),
                    )
                    .size(format!("first{index}"), first)
                    .size(format!("groups{index}"), groups)
                    .size(format!("parts{index}"), parts)
                    .size(format!("rows{index}"), job.rows)
                    .size(format!("part_stride{index}"), part_stride)
                    .flops(flops);
                described.push(json!({
                    "strips": strips, "width": job.width, "start": job.start,
                    "total_stride": job.total.shape.width(), "total_column": job.total_column,
                }));
            }
            gpu.launch(launch.option("jobs", described));
        }
    }
}
