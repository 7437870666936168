//! An open device.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use wgpu::Features;

use super::{Adapter, adapter::MATRIX_FEATURES, block};
use crate::error::{Result, bail, error};

/// An open device. Clones share it.
#[derive(Clone)]
pub struct Gpu {
    adapter: Arc<Adapter>,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// Whether gvae's own shaders get bounds checks too.
    pub(super) checks_everything: bool,
    /// Why it was lost, if it was.
    loss: Arc<OnceLock<String>>,
    /// By their source, and whether they have bounds checks.
    pub(super) pipelines: Arc<Mutex<HashMap<(String, bool), wgpu::ComputePipeline>>>,
}

impl Gpu {
    /// Opens the preferred adapter.
    pub fn new() -> Result<Self> {
        block(Self::new_async())
    }

    /// [`Self::new`] without blocking.
    pub async fn new_async() -> Result<Self> {
        Self::open_async(Adapter::find_async(None).await?).await
    }

    /// Opens `adapter` with its own limits and every fast path that it has.
    pub fn open(adapter: Adapter) -> Result<Self> {
        block(Self::open_async(adapter))
    }

    /// [`Self::open`] without blocking.
    pub async fn open_async(adapter: Adapter) -> Result<Self> {
        let has = adapter.capabilities;
        let mut features = Features::empty();
        features.set(Features::SUBGROUP, has.subgroup_sizes.is_some());
        features.set(Features::TIMESTAMP_QUERY, has.timestamps);
        features.set(Features::SHADER_INT64, has.paired_loads);
        if has.matrix_tile.is_some() {
            features |= MATRIX_FEATURES | (adapter.handle.features() & Features::PASSTHROUGH_SHADERS);
        }
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: adapter.handle.limits(),
            // SAFETY: the one experimental feature requested is cooperative matrices, which only gvae's own shaders may use.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let opened = adapter.handle.request_device(&descriptor).await;
        let (device, queue) = opened.map_err(|error| error!(Adapter, "cannot open {adapter}: {error}"))?;

        let loss = Arc::new(OnceLock::new());
        let noted = loss.clone();
        device.set_device_lost_callback(move |_, message| _ = noted.set(message));
        Ok(Self {
            adapter: Arc::new(adapter),
            device,
            queue,
            checks_everything: false,
            loss,
            pipelines: Arc::default(),
        })
    }

    /// The same device, with bounds checks in every shader.
    #[cfg(test)]
    pub(crate) fn checked(self) -> Self {
        Self { checks_everything: true, ..self }
    }

    /// The adapter that this device is on.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// Gives the device up. Later work on it fails as it would after a driver reset.
    pub fn destroy(&self) {
        _ = self.loss.set(String::from("It was given up"));
        self.device.destroy();
    }

    /// Fails if the device is gone.
    pub(super) fn present(&self) -> Result<()> {
        match self.loss.get() {
            Some(cause) => bail!(DeviceLost, "{} failed: the device was lost. {cause}", self.adapter.name),
            None => Ok(()),
        }
    }

    pub(super) fn buffer(&self, words: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let size = 4 * words as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }
}
