//! Compiling shaders.

use std::{collections::HashMap, sync::MutexGuard};

use super::Gpu;
use crate::error::{Context, Result};

/// Pipelines kept for reuse. A run over many shapes would otherwise grow without end.
const CACHED_PIPELINES: usize = 512;

/// A WGSL module and what it binds.
pub(super) struct Module<'a> {
    pub label: &'a str,
    pub source: &'a str,
    /// For each storage buffer, whether the shader stores to it.
    pub written: Vec<bool>,
    /// Whether the first workgroup of a slice follows them, as a uniform.
    pub sliced: bool,
    /// Whether its indices are known to be in range and its loops to end.
    pub trusted: bool,
    pub has_matrices: bool,
}

impl Gpu {
    fn cache(&self) -> MutexGuard<'_, HashMap<(String, bool), wgpu::ComputePipeline>> {
        self.pipelines.lock().expect("no thread panics while it holds the cache")
    }

    /// Compiles now. The future has the verdict, which a browser gives only later.
    pub(super) fn compile(&self, module: &Module<'_>) -> impl Future<Output = Result<wgpu::ComputePipeline>> + use<'_> {
        let checked = self.checks_everything || !module.trusted;
        let key = (module.source.to_owned(), checked);
        let cached = self.cache().get(&key).cloned();
        let (pipeline, report) = self.capture(|| cached.map_or_else(|| self.pipeline(module, checked), Ok));
        if let Ok(pipeline) = &pipeline {
            let mut cache = self.cache();
            if cache.len() == CACHED_PIPELINES {
                cache.clear();
            }
            cache.insert(key.clone(), pipeline.clone());
        }
        let failure = format!("{} cannot compile `{}`", self.adapter().name, module.label);
        async move {
            let verdict = report.await.map_or(pipeline, Err);
            self.present()?;
            verdict.inspect_err(|_| _ = self.cache().remove(&key)).context(failure)
        }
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

    fn shader(&self, module: &Module<'_>, checked: bool) -> Result<wgpu::ShaderModule> {
        let label = Some(module.label);
        #[cfg(not(any(target_vendor = "apple", target_family = "wasm")))]
        if module.has_matrices {
            let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
                label,
                spirv: Some(super::memory_model::translate(module.source, checked)?.into()),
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
        let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(module.source.into()) };
        let checks = wgpu::ShaderRuntimeChecks::all(checked);
        // SAFETY: only a trusted module goes unchecked. In gvae's own, shapes are constants, and every index is
        // clamped or guarded against them. For any other, `Shader::unchecked` had its caller's promise.
        Ok(unsafe { self.device.create_shader_module_trusted(descriptor, checks) })
    }

    fn pipeline(&self, module: &Module<'_>, checked: bool) -> Result<wgpu::ComputePipeline> {
        let label = Some(module.label);
        let storage = module.written.iter().map(|written| wgpu::BufferBindingType::Storage { read_only: !written });
        let entries: Vec<_> = (0..)
            .zip(storage.chain(module.sliced.then_some(wgpu::BufferBindingType::Uniform)))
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
            module: &self.shader(module, checked)?,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: !module.trusted,
            },
            cache: None,
        }))
    }
}
