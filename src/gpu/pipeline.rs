//! Compiling shaders.

use anyhow::{Context, Result, bail};

use super::{Checks, Gpu};

/// Pipelines kept for reuse. A run over many shapes would otherwise grow without end.
const CACHED_PIPELINES: usize = 512;

/// A module and what it binds.
pub(super) struct Shader<'a> {
    pub label: &'a str,
    pub source: &'a str,
    /// For each storage buffer, whether the shader stores to it.
    pub written: Vec<bool>,
    /// Whether the first workgroup of a slice follows them, as a uniform.
    pub sliced: bool,
}

impl Gpu {
    /// A shader that does not compile is an error here, and leaves the device usable.
    pub(super) fn pipeline(&self, shader: &Shader<'_>) -> Result<wgpu::ComputePipeline> {
        let cache = || self.pipelines.lock().expect("no thread panics while it holds the cache");
        if let Some(pipeline) = cache().get(shader.source) {
            return Ok(pipeline.clone());
        }
        let invalid = self.device.push_error_scope(wgpu::ErrorFilter::Validation);
        let rejected = self.device.push_error_scope(wgpu::ErrorFilter::Internal);
        let pipeline = self.compile(shader);
        let errors = [pollster::block_on(rejected.pop()), pollster::block_on(invalid.pop())];
        let failed = || format!("{} cannot compile `{}`", self.adapter().name, shader.label);
        if let Some(error) = errors.into_iter().flatten().next() {
            bail!("{}: {error}", failed());
        }
        let (pipeline, mut cache) = (pipeline.with_context(failed)?, cache());
        if cache.len() == CACHED_PIPELINES {
            cache.clear();
        }
        cache.insert(shader.source.to_owned(), pipeline.clone());
        Ok(pipeline)
    }

    pub(super) fn bind<'a>(
        &self,
        pipeline: &wgpu::ComputePipeline,
        resources: impl IntoIterator<Item = wgpu::BindingResource<'a>>,
    ) -> wgpu::BindGroup {
        let entries: Vec<_> =
            (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        let layout = &pipeline.get_bind_group_layout(0);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    fn module(&self, shader: &Shader<'_>) -> Result<wgpu::ShaderModule> {
        let label = Some(shader.label);
        #[cfg(not(target_vendor = "apple"))]
        if shader.source.contains("enable wgpu_cooperative_matrix;") {
            let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
                label,
                spirv: Some(super::memory_model::translate(shader.source, self.checks)?.into()),
                entry_points: vec![wgpu::PassthroughShaderEntryPoint {
                    name: "main".into(),
                    workgroup_size: (0, 0, 0),
                }]
                .into(),
                ..Default::default()
            };
            // SAFETY: naga validated the module, and its indices are in range as below.
            return Ok(unsafe { self.device.create_shader_module_passthrough(descriptor) });
        }
        let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(shader.source.into()) };
        let checks = wgpu::ShaderRuntimeChecks::all(self.checks == Checks::On);
        // SAFETY: shapes are constants of each shader, and the kernels clamp or guard every index against them.
        Ok(unsafe { self.device.create_shader_module_trusted(descriptor, checks) })
    }

    fn compile(&self, shader: &Shader<'_>) -> Result<wgpu::ComputePipeline> {
        let label = Some(shader.label);
        let storage = shader.written.iter().map(|written| wgpu::BufferBindingType::Storage { read_only: !written });
        let entries: Vec<_> = (0..)
            .zip(storage.chain(shader.sliced.then_some(wgpu::BufferBindingType::Uniform)))
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            })
            .collect();
        let group = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&group)],
            immediate_size: 0,
        });
        Ok(self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &self.module(shader)?,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        }))
    }
}
