//! What the kernels are being chosen for.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::gemm::Variant;
use crate::gpu::{Capabilities, Gpu, Limits};

/// The precision of the operands of matrix products. Sums, weights and everything else are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Strict single precision.
    #[default]
    F32,
    /// Half precision, on cooperative matrices.
    F16,
}

impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::F32 { "f32" } else { "f16" })
    }
}

/// Everything that decides a program's shaders besides its operations, and so its bits.
#[derive(Clone, Debug)]
pub struct Target {
    /// The adapter's own, or less to test another path.
    pub capabilities: Capabilities,
    /// Of matrix products.
    pub precision: Precision,
    /// Without fusion, each operation is a dispatch of its own and none is rewritten.
    pub fuse: bool,
    /// Whether kernels that do not depend on each other may share a dispatch.
    pub share_dispatches: bool,
    /// Whether sums across a workgroup use subgroup operations.
    pub subgroup_sums: bool,
    /// The winners of `gvae tune`, by [`Gemm::key`](super::gemm::Gemm::key).
    pub tuned: Arc<BTreeMap<String, Variant>>,
    /// One variant for every matrix product, to test or time it.
    pub forced: Option<Variant>,
}

impl Target {
    /// The default variants for an open device, in f32.
    pub fn of(gpu: &Gpu) -> Self {
        Self::new(gpu.adapter().capabilities)
    }

    /// The default variants for these capabilities, in f32.
    pub fn new(capabilities: Capabilities) -> Self {
        let subgroup_sums = capabilities.subgroup_sizes.is_some();
        Self {
            capabilities,
            precision: Precision::F32,
            fuse: true,
            share_dispatches: true,
            subgroup_sums,
            tuned: Arc::default(),
            forced: None,
        }
    }

    /// A GPU with nothing beyond WebGPU's defaults.
    pub fn webgpu() -> Self {
        let limits = Limits::WEBGPU;
        Self::new(Capabilities {
            software: false,
            subgroup_sizes: None,
            matrix_tile: None,
            paired_loads: false,
            timestamps: false,
            limits,
        })
    }

    /// The same at another precision, if the adapter has it.
    pub fn with_precision(&self, precision: Precision) -> Result<Self> {
        ensure!(
            precision == Precision::F32 || self.capabilities.matrix_tile.is_some(),
            "f16 needs cooperative matrices, and this adapter has none; use f32"
        );
        Ok(Self { precision, ..self.clone() })
    }

    /// The size of a workgroup. Kernels that agree on it can share a dispatch.
    pub fn threads(&self) -> usize {
        // A software adapter runs a workgroup one SIMD register at a time, so more threads only add barriers.
        if self.capabilities.software { 8 } else { 256 }
    }

    /// Roughly how many workgroups keep the adapter busy.
    pub(crate) fn busy_groups(&self) -> usize {
        if self.capabilities.software { 16 } else { 256 }
    }
}
