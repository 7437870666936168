//! Finding adapters, and what each can do.

use serde::Serialize;
use wgpu::{CooperativeScalarType, DeviceType, Features};

use super::{Family, block, chip};
use crate::error::{Result, ensure, error};

const NO_ADAPTER: &str = "no GPU adapter was found. On Linux, install the Vulkan loader and your GPU's Vulkan driver; \
    without a GPU, Mesa's software driver will do (Debian and Ubuntu: `apt install libvulkan1 mesa-vulkan-drivers`). \
    On Windows and macOS, update the graphics driver or the system";

/// The limits that a [`Program`](super::Program) has to stay within.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limits {
    /// The largest storage binding, in 32-bit words. A larger tensor is split into pages.
    pub page_words: usize,
    /// Storage buffers in one dispatch.
    pub bindings: usize,
    /// Workgroup memory in one dispatch.
    pub shared_bytes: usize,
    /// Workgroups along one axis of a grid.
    pub groups: usize,
    /// The [`Dispatch::work`](super::Dispatch::work) in one submit. Systems reset a GPU that is busy for two seconds with one.
    pub submit_work: u64,
}

/// About a quarter of a second on the slowest integrated GPUs, which have three processors where six are assumed.
const SUBMIT_WORK_PER_PROCESSOR: u64 = 4_000_000_000;

impl Limits {
    /// What every WebGPU device offers.
    pub const WEBGPU: Self = Self {
        page_words: 32 << 20,
        bindings: 8,
        shared_bytes: 16 << 10,
        groups: 65_535,
        submit_work: 6 * SUBMIT_WORK_PER_PROCESSOR,
    };

    fn of(limits: &wgpu::Limits, processors: usize) -> Self {
        let words = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31) / 4;
        Self {
            // A power of two, so that finding a word's page is a shift.
            page_words: 1 << words.ilog2(),
            // Past this, a fused shader takes longer to compile than it saves.
            bindings: limits.max_storage_buffers_per_shader_stage.min(16) as usize,
            shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            groups: limits.max_compute_workgroups_per_dimension.min(65_535) as usize,
            submit_work: processors as u64 * SUBMIT_WORK_PER_PROCESSOR,
        }
    }
}

/// The fast paths that an adapter has.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Capabilities {
    /// It runs on the CPU.
    pub software: bool,
    /// Its kind of chip.
    pub family: Family,
    /// Its compute units, multiprocessors or cores: counted on AMD and NVIDIA under Vulkan, and otherwise estimated.
    pub processors: usize,
    /// The smallest and largest subgroup, if it has subgroup operations.
    pub subgroup_sizes: Option<(usize, usize)>,
    /// The side of its f16 cooperative matrices, if it has any.
    pub matrix_tile: Option<usize>,
    /// It is software, and has 64-bit integers. A CPU moves a vec4 faster as two of those than as four words.
    pub paired_loads: bool,
    /// It can time a pass.
    pub timestamps: bool,
    /// Its limits.
    pub limits: Limits,
}

impl Capabilities {
    /// What wgpu reports, less what it is known to get wrong.
    fn corrected(mut self, backend: wgpu::Backend) -> Self {
        // wgpu gives 4 to 64 for everything under Metal.
        if self.family == Family::Apple {
            self.subgroup_sizes = self.subgroup_sizes.and(Some((32, 32)));
        // It also claims matrices for the AMD and Intel GPUs of older Macs, which have none.
        } else if backend == wgpu::Backend::Metal {
            self.matrix_tile = None;
        // A browser's compiler takes subgroup operations only after a directive that the modules do not have.
        } else if backend == wgpu::Backend::BrowserWebGpu {
            self.subgroup_sizes = None;
        }
        self
    }
}

/// A device that gvae can run on.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// Its place in [`adapters`].
    pub(crate) index: usize,
    /// The driver's name for it.
    pub(crate) name: String,
    /// Discrete, integrated, virtual or software.
    pub(crate) kind: &'static str,
    /// Vulkan, Metal or DX12.
    pub(crate) backend: String,
    /// The driver and its version.
    pub(crate) driver: String,
    /// Its fast paths.
    #[serde(flatten)]
    pub(crate) capabilities: Capabilities,
    #[serde(skip)]
    pub(super) handle: wgpu::Adapter,
}

impl std::fmt::Display for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}, {}, {})", self.name, self.kind, self.backend, self.driver)
    }
}

pub(super) const MATRIX_FEATURES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);

fn rank(kind: DeviceType) -> (u8, &'static str) {
    match kind {
        DeviceType::DiscreteGpu => (0, "discrete GPU"),
        DeviceType::IntegratedGpu => (1, "integrated GPU"),
        DeviceType::VirtualGpu => (2, "virtual GPU"),
        DeviceType::Other => (3, "GPU"),
        DeviceType::Cpu => (4, "software adapter on the CPU"),
    }
}

fn matrix_tile(adapter: &wgpu::Adapter) -> Option<usize> {
    let shapes = adapter.cooperative_matrix_properties();
    let offered = |side: &u32| {
        shapes.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [*side; 3]
                && shape.ab_type == CooperativeScalarType::F16
                && shape.cr_type == CooperativeScalarType::F32
        })
    };
    [16, 8].into_iter().find(offered).filter(|_| adapter.features().contains(MATRIX_FEATURES)).map(|side| side as usize)
}

fn processors(adapter: &wgpu::Adapter) -> usize {
    #[cfg(not(any(target_vendor = "apple", target_family = "wasm")))]
    if let Some(count) = super::processors::count(adapter) {
        return count;
    }
    chip::estimated_processors(&adapter.get_info())
}

/// Every adapter, the preferred one first. It is an error if there is none.
pub fn adapters() -> Result<Vec<Adapter>> {
    block(find_all())
}

async fn find_all() -> Result<Vec<Adapter>> {
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut handles = instance.enumerate_adapters(wgpu::Backends::PRIMARY).await;
    ensure!(!handles.is_empty(), Adapter, "{NO_ADAPTER}");
    handles.sort_by_key(|handle| rank(handle.get_info().device_type));
    let describe = |(index, handle): (usize, wgpu::Adapter)| {
        let (info, features) = (handle.get_info(), handle.features());
        let subgroup_sizes = (info.subgroup_min_size as usize, info.subgroup_max_size as usize);
        let processors = processors(&handle);
        Adapter {
            index,
            kind: rank(info.device_type).1,
            backend: format!("{:?}", info.backend),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            capabilities: Capabilities {
                software: info.device_type == DeviceType::Cpu,
                family: Family::of(&info),
                processors,
                subgroup_sizes: features.contains(Features::SUBGROUP).then_some(subgroup_sizes),
                matrix_tile: matrix_tile(&handle),
                paired_loads: info.device_type == DeviceType::Cpu && features.contains(Features::SHADER_INT64),
                timestamps: features.contains(Features::TIMESTAMP_QUERY),
                limits: Limits::of(&handle.limits(), processors),
            }
            .corrected(info.backend),
            name: info.name,
            handle,
        }
    };
    Ok(handles.into_iter().enumerate().map(describe).collect())
}

impl Adapter {
    /// The driver's name for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it runs on the CPU.
    pub fn is_software(&self) -> bool {
        self.capabilities.software
    }

    /// The adapter with this index or with this text in its description, or else the preferred one.
    pub fn find(wanted: Option<&str>) -> Result<Self> {
        block(Self::find_async(wanted))
    }

    /// [`Self::find`] without blocking.
    pub async fn find_async(wanted: Option<&str>) -> Result<Self> {
        let all = find_all().await?;
        let wanted = wanted.unwrap_or("0").to_lowercase();
        let found = match wanted.parse::<usize>() {
            Ok(index) if index < 100 => all.get(index),
            _ => all.iter().find(|adapter| adapter.to_string().to_lowercase().contains(&wanted)),
        };
        found.cloned().ok_or_else(|| {
            let list: String = all.iter().map(|adapter| format!("\n  {}: {adapter}", adapter.index)).collect();
            error!(Adapter, "no adapter matches {wanted:?}. These were found:{list}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_metal(name: &str) -> Capabilities {
        let backend = wgpu::Backend::Metal;
        let info =
            wgpu::AdapterInfo { name: name.into(), ..wgpu::AdapterInfo::new(DeviceType::IntegratedGpu, backend) };
        let reported = Capabilities {
            software: false,
            family: Family::of(&info),
            processors: chip::estimated_processors(&info),
            subgroup_sizes: Some((4, 64)),
            matrix_tile: Some(8),
            paired_loads: false,
            timestamps: true,
            limits: Limits::WEBGPU,
        };
        reported.corrected(backend)
    }

    #[test]
    fn only_apple_silicon_has_matrices_under_metal_and_its_subgroups_are_32() {
        let apple = on_metal("Apple M2 Max");
        assert_eq!((apple.matrix_tile, apple.subgroup_sizes, apple.processors), (Some(8), Some((32, 32)), 32));
        for (name, family) in [("AMD Radeon Pro 560", Family::Gcn), ("Intel(R) UHD Graphics 630", Family::Intel)] {
            let older = on_metal(name);
            assert_eq!((older.family, older.matrix_tile), (family, None));
        }
    }
}
