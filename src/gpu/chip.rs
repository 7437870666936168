//! The kind and the size of a chip, which decide its default kernels.

use serde::Serialize;
use wgpu::{AdapterInfo, DeviceType};

const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;
const NVIDIA: u32 = 0x10de;

/// Chips that want the same kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// AMD up to Vega.
    Gcn,
    /// AMD since 2019.
    Rdna,
    /// Intel.
    Intel,
    /// NVIDIA.
    Nvidia,
    /// Apple silicon.
    Apple,
    /// Any other GPU.
    Other,
    /// A software adapter.
    Cpu,
    /// A software adapter on a CPU with AVX-512, which has twice the registers and gathers in one instruction.
    WideCpu,
    /// lavapipe before Mesa 26, which loads even a value that all threads share once for each.
    OldLavapipe,
}

impl Family {
    pub(super) fn of(info: &AdapterInfo) -> Self {
        // Metal gives no vendor.
        let named = |word: &str| info.name.contains(word);
        let mesa =
            info.driver_info.strip_prefix("Mesa ").and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        if info.device_type == DeviceType::Cpu && mesa.is_some_and(|major| major < 26) {
            Self::OldLavapipe
        } else if info.device_type == DeviceType::Cpu {
            if has_avx512() { Self::WideCpu } else { Self::Cpu }
        } else if info.name.starts_with("Apple") {
            Self::Apple
        } else if info.vendor == AMD || named("Radeon") {
            if info.subgroup_min_size == 32 { Self::Rdna } else { Self::Gcn }
        } else if info.vendor == INTEL || named("Intel") {
            Self::Intel
        } else if info.vendor == NVIDIA {
            Self::Nvidia
        } else {
            Self::Other
        }
    }

    /// Whether it is a software adapter.
    pub fn is_software(self) -> bool {
        matches!(self, Self::Cpu | Self::WideCpu | Self::OldLavapipe)
    }

    /// Whether a thread can have over a hundred registers, and leave enough others running to hide its waits.
    pub fn has_many_registers(self) -> bool {
        matches!(self, Self::Rdna | Self::Nvidia)
    }

    /// The compute units, multiprocessors or cores of a typical member, for where the driver does not say.
    pub fn typical_processors(self, discrete: bool) -> usize {
        match self {
            // Not the real count, or a model's bits would change with the cores that a job is given.
            _ if self.is_software() => 4,
            Self::Intel if discrete => 24,
            Self::Intel => 6,
            Self::Gcn | Self::Rdna | Self::Nvidia | Self::Other if discrete => 48,
            _ => 8,
        }
    }
}

fn has_avx512() -> bool {
    std::cfg_select! {
        target_arch = "x86_64" => std::is_x86_feature_detected!("avx512f"),
        _ => false,
    }
}

/// The size of a chip whose driver does not count its processors.
pub(super) fn estimated_processors(info: &AdapterInfo) -> usize {
    let family = Family::of(info);
    let tier = [("Pro", 2), ("Max", 4), ("Ultra", 8)].into_iter().find(|(tier, _)| info.name.ends_with(tier));
    let multiple = if family == Family::Apple { tier.map_or(1, |(_, multiple)| multiple) } else { 1 };
    multiple * family.typical_processors(info.device_type == DeviceType::DiscreteGpu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lavapipes_family_follows_its_version() {
        let family = |version: &str| {
            Family::of(&AdapterInfo {
                driver_info: version.into(),
                ..AdapterInfo::new(DeviceType::Cpu, wgpu::Backend::Vulkan)
            })
        };
        assert_eq!(family("Mesa 22.3.6 (LLVM 15.0.6)"), Family::OldLavapipe);
        assert!(matches!(family("Mesa 26.2.3 (LLVM 23.1.1)"), Family::Cpu | Family::WideCpu));
    }
}
