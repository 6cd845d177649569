//! Compiles kernels, in parallel and each only once.

use std::sync::PoisonError;

use rayon::prelude::*;

use super::Gpu;
use crate::Result;
use crate::plan::Kernel;

#[derive(Clone)]
pub(super) struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

impl Gpu {
    pub(super) fn pipelines(&self, kernels: &[Kernel], checked: bool) -> Result<Vec<Pipeline>> {
        let cache = || self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        let pipeline = |kernel: &Kernel| {
            let key = (kernel.source()?, checked);
            if let Some(known) = cache().get(&key) {
                return Ok(known.clone());
            }
            let pipeline = self.compile(kernel, &key.0, checked);
            self.check()?;
            cache().insert(key, pipeline.clone());
            Ok(pipeline)
        };
        // A thread that waits long for GL's one context gives up.
        match self.adapter.backend {
            "gl" => kernels.iter().map(pipeline).collect(),
            _ => kernels.par_iter().with_max_len(1).map(pipeline).collect(),
        }
    }

    fn compile(&self, kernel: &Kernel, source: &str, checked: bool) -> Pipeline {
        let label = Some(kernel.name.as_str());
        let storage = kernel.writable.iter().map(|writable| wgpu::BufferBindingType::Storage { read_only: !writable });
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> =
            (0..).zip([wgpu::BufferBindingType::Uniform].into_iter().chain(storage)).map(entry).collect();
        let layout =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };

        let checks = wgpu::ShaderRuntimeChecks { bounds_checks: checked, ..wgpu::ShaderRuntimeChecks::unchecked() };
        let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
        // SAFETY: every loop in a kernel counts up to a size, and every index is derived from the shapes that the
        // recording function checked, or clamped to them. The case table runs each kernel between guard values.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let compute = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline { compute, layout }
    }
}
