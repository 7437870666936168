//! Choosing variants by timing them, and keeping the choice for an adapter and its driver.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{ProductBench, Workload, kernels::other_kernels};
use crate::{
    error::{Context, Result, error},
    files,
    gpu::Gpu,
    kernels::{Precision, Target, gemm::Variant},
    progress::Progress,
    reference::product::Gemm,
};

/// A variant has to be this much faster to replace the default, or noise would decide.
const MARGIN: f64 = 0.97;

/// What `gvae tune` found on one adapter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The default for training.
    pub precision: Precision,
    /// Whether sums across a workgroup are faster without subgroup operations.
    pub tree_sums: bool,
    /// The fastest variant of each product that was timed.
    pub variants: BTreeMap<String, Variant>,
}

impl Tuning {
    /// Its file. A new driver gets a new one.
    pub fn path(gpu: &Gpu) -> Result<PathBuf> {
        files::adapter_file("tuning", &gpu.adapter().to_string())
    }

    /// The stored one, if there is one.
    pub fn load(gpu: &Gpu) -> Result<Option<Self>> {
        let Some(path) = Self::path(gpu).ok().filter(|path| path.exists()) else { return Ok(None) };
        files::read_json(&path).context("delete the tuning, or run `gvae tune`")
    }

    /// Stores it.
    pub fn save(&self, gpu: &Gpu) -> Result<()> {
        files::replace_json(&Self::path(gpu)?, self)
    }

    /// The target with these choices.
    pub fn target(&self, gpu: &Gpu) -> Result<Target> {
        let default = Target::of(gpu);
        Target {
            tuned: Arc::new(self.variants.clone()),
            subgroup_sums: default.subgroup_sums && !self.tree_sums,
            ..default
        }
        .with_precision(self.precision)
    }
}

/// Verifies and times the first `variants` variants of each product at `precision`, and adds the winners to `tuning`.
/// A variant that gives a wrong result on this adapter is reported, and cannot win.
pub fn tune(
    gpu: &Gpu,
    tuning: &mut Tuning,
    products: &[Gemm],
    precision: Precision,
    variants: usize,
    progress: &dyn Progress,
) -> Result<()> {
    let target = Target::of(gpu).with_precision(precision)?;
    progress.begin(&format!("tuning {precision} products"), products.len());
    for (index, gemm) in products.iter().enumerate() {
        let (bench, mut best) = (ProductBench::new(*gemm), None::<(f64, Variant)>);
        for variant in gemm.candidates(&target).into_iter().take(variants) {
            match bench.time(gpu, &target, variant) {
                Ok((seconds, _)) if best.is_none_or(|(so_far, _)| seconds < MARGIN * so_far) => {
                    best = Some((seconds, variant))
                }
                Ok(_) => {}
                Err(error) => progress.note(&format!("{error}")),
            }
        }
        tuning.variants.insert(
            gemm.tuning_key(precision),
            best.ok_or_else(|| error!(WrongResult, "no variant works for {}", gemm.key()))?.1,
        );
        progress.advance(index + 1)?;
    }
    if precision == Precision::F32 && target.subgroup_sums {
        let with = other_kernels(gpu, &target, Workload::SMALL)?;
        let without = other_kernels(gpu, &Target { subgroup_sums: false, ..target }, Workload::SMALL)?;
        tuning.tree_sums = with
            .iter()
            .zip(without)
            .filter(|(with, _)| with.sums_across_subgroups)
            .map(|(with, without)| MARGIN * with.seconds - without.seconds)
            .sum::<f64>()
            > 0.0;
    }
    Ok(())
}
