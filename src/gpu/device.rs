//! An open device: its errors and its compiled pipelines.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, bail};
use wgpu::Features;

use super::{Adapter, Dispatch, adapter::MATRIX_FEATURES};

/// Pipelines kept for reuse. A run over many shapes would otherwise grow without end.
const CACHED_PIPELINES: usize = 512;

/// Whether shaders are compiled with bounds checks and loop bounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// For tests, and for shaders under development.
    On,
    /// For speed. Every shader that runs must keep its indices in range and its loops finite.
    Off,
}

/// An open device. Clones share it.
#[derive(Clone)]
pub struct Gpu {
    adapter: Arc<Adapter>,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    checks: Checks,
    fault: Arc<OnceLock<String>>,
    pipelines: Arc<Mutex<HashMap<String, wgpu::ComputePipeline>>>,
}

impl Gpu {
    /// Opens the preferred adapter.
    pub fn new() -> Result<Self> {
        Self::open(Adapter::find(None)?, Checks::Off)
    }

    /// Opens `adapter` with its own limits and every fast path that it has.
    pub fn open(adapter: Adapter, checks: Checks) -> Result<Self> {
        let mut features = adapter.handle.features() & (Features::SUBGROUP | Features::TIMESTAMP_QUERY);
        features.set(Features::SHADER_INT64, adapter.capabilities.paired_loads);
        if adapter.capabilities.matrix_tile.is_some() {
            features |= MATRIX_FEATURES;
        }
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: adapter.handle.limits(),
            // SAFETY: the one experimental feature requested is cooperative matrices, which `check` verifies.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.handle.request_device(&descriptor))
            .with_context(|| format!("cannot open {adapter}"))?;

        // wgpu panics on an error that nothing handles. Keep the first, for the next call that returns a Result.
        let fault = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| match error {
                wgpu::Error::OutOfMemory { .. } => "it is out of memory; try a smaller batch or model".to_owned(),
                other => other.to_string(),
            });
        }));
        device.set_device_lost_callback(move |_, message| {
            on_loss.get_or_init(|| format!("the device was lost. {message}"));
        });
        Ok(Self { adapter: Arc::new(adapter), device, queue, checks, fault, pipelines: Arc::default() })
    }

    /// The adapter that this device is on.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// Gives the device up. Later work on it fails as it would after a driver reset.
    pub fn destroy(&self) {
        self.device.destroy();
    }

    pub(super) fn healthy(&self) -> Result<()> {
        match self.fault.get() {
            Some(fault) => bail!("{} failed: {fault}", self.adapter.name),
            None => Ok(()),
        }
    }

    /// Blocks until `submission` has run, or everything if there is none.
    pub(super) fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.healthy()?;
        let polled = self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        self.healthy()?;
        polled.map(drop).context("waiting for the device")
    }

    pub(super) fn buffer(&self, words: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let size = 4 * words as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    /// Reads `words` words, which `copy` puts into the staging buffer that it is given.
    pub(super) fn download<T: bytemuck::Pod>(
        &self,
        words: usize,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Result<Vec<T>> {
        let staging = self.buffer(words, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        copy(&mut encoder, &staging);
        let (sender, mapped) = std::sync::mpsc::channel();
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.wait(None)?;
        // Another thread's poll may be the one that runs the callback.
        mapped.recv()?.context("reading from the device")?;
        Ok(bytemuck::pod_collect_to_vec(&staging.get_mapped_range(..)?))
    }

    pub(super) fn pipeline(&self, dispatch: &Dispatch) -> wgpu::ComputePipeline {
        let cache = || self.pipelines.lock().expect("no thread panics while it holds the cache");
        if let Some(pipeline) = cache().get(&dispatch.source) {
            return pipeline.clone();
        }
        let pipeline = self.compile(dispatch);
        let mut cache = cache();
        if cache.len() == CACHED_PIPELINES {
            cache.clear();
        }
        cache.insert(dispatch.source.clone(), pipeline.clone());
        pipeline
    }

    fn compile(&self, dispatch: &Dispatch) -> wgpu::ComputePipeline {
        let label = Some(dispatch.label.as_str());
        let source = wgpu::ShaderSource::Wgsl(dispatch.source.as_str().into());
        let checks = wgpu::ShaderRuntimeChecks::all(self.checks == Checks::On);
        // SAFETY: shapes are constants of each shader, and the kernels clamp or guard every index against them.
        let module =
            unsafe { self.device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
        let entries: Vec<_> = (0..)
            .zip(&dispatch.bindings)
            .map(|(binding, bound)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty: wgpu::BufferBindingType::Storage { read_only: !bound.written },
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            })
            .collect();
        let group = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&group)],
            immediate_size: 0,
        });
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        })
    }
}
