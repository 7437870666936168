//! What the kernels are being chosen for.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::gemm::Variant;
use crate::{
    error::{Result, ensure},
    gpu::{Capabilities, Family, Gpu, Limits},
};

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

/// When to use a way of saving arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Nowhere.
    Never,
    /// Where the cost model says that it is faster.
    WherePays,
    /// Wherever it applies, to test it on small shapes.
    Always,
}

/// What things cost a whole chip, in the time that one of its processors takes for a multiply-add.
pub(crate) struct Costs {
    /// Of one float from memory.
    pub load: f64,
    /// Of one float to memory.
    pub store: f64,
    /// The arithmetic of Winograd's transforms, for each value at a point.
    pub transform: f64,
    /// Draining the chip at a barrier, and filling it again.
    pub dispatch: f64,
}

/// Everything that decides a program's shaders besides its operations, and so its bits.
#[derive(Clone, Debug)]
pub struct Target {
    /// The adapter's own, or less to test another path.
    pub(crate) capabilities: Capabilities,
    /// Of matrix products.
    pub(crate) precision: Precision,
    pub(crate) fuse: bool,
    /// Whether kernels that do not depend on each other may share a dispatch.
    pub(crate) share_dispatches: bool,
    /// Whether sums across a workgroup use subgroup operations.
    pub(crate) subgroup_sums: bool,
    /// Of Winograd's convolution.
    pub(crate) winograd: Use,
    /// Of ordering a product so that whole tiles can leave out the padding.
    pub(crate) skip_padding: Use,
    /// The winners of `gvae tune`, by the key of their product.
    pub(crate) tuned: Arc<BTreeMap<String, Variant>>,
    /// One variant for every matrix product, to test or time it.
    pub(crate) forced: Option<Variant>,
    /// If set, every sum is made in the order that it has in a batch this many times as large, and in none that
    /// depends on its neighbours. Plans for two sizes of batch then give a row the same bits.
    pub(crate) in_batch_of: Option<usize>,
}

impl Target {
    /// The default variants for an open device, in f32.
    pub fn of(gpu: &Gpu) -> Self {
        Self::new(gpu.adapter().capabilities)
    }

    /// The default variants for these capabilities, in f32.
    pub(crate) fn new(capabilities: Capabilities) -> Self {
        let subgroup_sums = capabilities.subgroup_sizes.is_some();
        Self {
            capabilities,
            precision: Precision::F32,
            fuse: true,
            share_dispatches: true,
            subgroup_sums,
            winograd: Use::WherePays,
            skip_padding: Use::WherePays,
            tuned: Arc::default(),
            forced: None,
            in_batch_of: None,
        }
    }

    /// A GPU with nothing beyond WebGPU's defaults.
    pub fn webgpu() -> Self {
        let limits = Limits::WEBGPU;
        Self::new(Capabilities {
            software: false,
            family: Family::Other,
            processors: Family::Other.typical_processors(false),
            subgroup_sizes: None,
            matrix_tile: None,
            paired_loads: false,
            timestamps: false,
            limits,
        })
    }

    /// The kernels that a typical chip of another family would be given, as far as this adapter can run them.
    pub(crate) fn like(&self, family: Family) -> Self {
        let (software, discrete) = (family.is_software(), family != Family::Gcn);
        let capabilities = Capabilities {
            software,
            family,
            processors: family.typical_processors(discrete),
            paired_loads: software && self.capabilities.paired_loads,
            ..self.capabilities
        };
        Self { capabilities, tuned: Arc::default(), ..self.clone() }
    }

    /// The same at another precision, if the adapter has it.
    pub fn with_precision(&self, precision: Precision) -> Result<Self> {
        ensure!(
            precision == Precision::F32 || self.capabilities.matrix_tile.is_some(),
            Adapter,
            "f16 needs cooperative matrices, and this adapter has none; use f32"
        );
        Ok(Self { precision, ..self.clone() })
    }

    /// The same with fusion on or off. Without it each kernel is a dispatch of its own, and no operation is rewritten.
    pub fn with_fusion(&self, fuse: bool) -> Self {
        Self { fuse, ..self.clone() }
    }

    /// The same for one of `parts` parts of a batch, which share the chip.
    pub(crate) fn for_part(&self, parts: usize) -> Self {
        let processors = self.capabilities.processors.div_ceil(parts);
        Self { capabilities: Capabilities { processors, ..self.capabilities }, ..self.clone() }
    }

    pub(crate) fn batch_factor(&self) -> usize {
        self.in_batch_of.unwrap_or(1)
    }

    /// The precision that its products really have.
    pub(crate) fn product_precision(&self) -> Precision {
        self.forced.map_or(self.precision, Variant::precision)
    }

    /// The size of a workgroup. Kernels that agree on it can share a dispatch.
    pub(crate) fn threads(&self) -> usize {
        // A software adapter runs a workgroup one SIMD register at a time, so more threads only add barriers.
        if self.capabilities.software { 8 } else { 256 }
    }

    /// Roughly how many workgroups keep the adapter busy.
    pub(crate) fn busy_groups(&self) -> usize {
        4 * self.capabilities.processors
    }

    /// A CPU's were measured on lavapipe. A GPU's are those of a Radeon RX 6800's data sheet, 36 operations
    /// for each byte that it moves, with 10,000 cycles assumed for a barrier.
    pub(crate) fn costs(&self) -> Costs {
        let share = 1.0 / self.capabilities.processors as f64;
        if self.capabilities.software {
            Costs { load: 20.0 * share, store: 38.0 * share, transform: 20.0 * share, dispatch: 0.0 }
        } else {
            // AMD doubled its processors' lanes when it added matrices.
            let narrow = matches!(self.capabilities.family, Family::Gcn | Family::Rdna)
                && self.capabilities.matrix_tile.is_none();
            let lanes = if narrow { 64.0 } else { 128.0 };
            Costs { load: 72.0 * share, store: 72.0 * share, transform: 0.0, dispatch: 10_000.0 * lanes }
        }
    }
}
