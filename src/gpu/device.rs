//! An open device: its features and its errors.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, bail};
use wgpu::Features;

use super::{Adapter, adapter::MATRIX_FEATURES};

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
    pub(super) checks: Checks,
    fault: Arc<OnceLock<String>>,
    pub(super) pipelines: Arc<Mutex<HashMap<String, wgpu::ComputePipeline>>>,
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
            features |= MATRIX_FEATURES | (adapter.handle.features() & Features::PASSTHROUGH_SHADERS);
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

    /// Makes all later work on the device fail for this reason.
    #[cfg(feature = "detector")]
    pub(crate) fn condemn(&self, reason: String) {
        self.fault.get_or_init(|| reason);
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
}
