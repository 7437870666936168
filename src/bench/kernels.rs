//! Each kernel's time, against the ceilings of its adapter.

use serde::{Deserialize, Serialize};

use super::{ProductBench, Workload, product::median_times};
use crate::{
    error::Result,
    gpu::{Clock, Gpu, Plan},
    kernels::Target,
    progress::Progress,
    reference::product::Gemm,
    shader::{Feature, shader},
    tape::{Tape, Tensor},
};

/// The most that an adapter was seen to do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ceilings {
    /// f32 multiply-adds with no memory traffic, counted as two operations.
    pub gflops: f64,
    /// A large copy, counting the bytes read and written.
    pub gbytes_per_s: f64,
}

/// One variant of one kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelTime {
    /// Its name and shapes, and what was fused into it.
    pub kernel: String,
    /// Its variant, if it has several.
    pub variant: String,
    /// Whether a step uses this variant.
    pub chosen: bool,
    /// The median of five.
    pub microseconds: f64,
    /// Of its matrix product.
    pub gflops: f64,
    /// If each of its tensors were touched once.
    pub gbytes_per_s: f64,
    /// Its share of whichever ceiling it is nearer to.
    pub share: f64,
}

/// A run of `gvae bench kernels`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelTimes {
    /// The adapter's description.
    pub adapter: String,
    /// What measured the times.
    pub clock: Clock,
    /// Measured in the same run.
    pub ceilings: Ceilings,
    /// The matrix products first.
    pub kernels: Vec<KernelTime>,
}

fn ceilings(gpu: &Gpu, target: &Target) -> Result<(Ceilings, Clock)> {
    let time = |len: usize, record: &dyn Fn(&mut Tape, Tensor) -> Tensor| {
        let mut tape = Tape::new();
        let x = tape.input([len]);
        let y = record(&mut tape, x);
        let plan = Plan::new(gpu, tape.lower(target, &[y], 1)?)?;
        plan.write(x, 0, &vec![0.5; len])?;
        median_times(&plan)
    };
    let (chains, unrolled, turns, len) = (12, 16, 32, if target.capabilities.software { 1 << 19 } else { 1 << 22 });
    let arithmetic = time(len, &|tape, x| {
        let chain = move |x: f64, start: usize| (0..unrolled * turns).fold(x + start as f64, |c, _| c * x + x);
        let shader = shader!("ceiling", "multiply_adds", chains, unrolled, turns).over(len);
        tape.apply(shader, [x], x.shape, move |[x]| {
            x.iter().map(|&x| (0..chains).map(|start| chain(x, start)).sum()).collect()
        })
    })?;
    let words = target.capabilities.limits.page_words.min(64 << 20);
    let copy = time(words, &|tape, x| tape.affine(x, 1.0, 1.0))?;
    let gflops = (2 * chains * unrolled * turns * len) as f64 / arithmetic.seconds[0] / 1e9;
    Ok((Ceilings { gflops, gbytes_per_s: 8.0 * words as f64 / copy.seconds[0] / 1e9 }, copy.clock))
}

/// A kernel of a step that is not a matrix product.
pub(super) struct Other {
    pub description: String,
    pub sums_across_subgroups: bool,
    pub seconds: f64,
    pub bytes: u64,
}

pub(super) fn other_kernels(gpu: &Gpu, target: &Target, workload: Workload) -> Result<Vec<Other>> {
    let trainer = workload.trainer(gpu, &Target { share_dispatches: false, ..target.clone() }, 1, 0)?;
    let timed = trainer
        .plan
        .program()
        .dispatches
        .iter()
        .zip(median_times(&trainer.plan)?.seconds)
        .filter(|(dispatch, _)| dispatch.flops == 0);
    Ok(timed
        .map(|(dispatch, seconds)| Other {
            description: dispatch.details.concat(),
            sums_across_subgroups: dispatch.features.contains(&Feature::Subgroups),
            seconds,
            bytes: dispatch.bytes,
        })
        .collect())
}

/// Times the first `variants` variants of each product, and the other kernels of a workload if there is one.
pub fn time_kernels(
    gpu: &Gpu,
    target: &Target,
    products: &[Gemm],
    workload: Option<Workload>,
    variants: usize,
    progress: &dyn Progress,
) -> Result<KernelTimes> {
    let ((ceilings, clock), mut kernels) = (ceilings(gpu, target)?, Vec::new());
    let mut add = |kernel: String, variant: String, chosen: bool, seconds: f64, [flops, bytes]: [u64; 2]| {
        let [gflops, gbytes_per_s] = [flops, bytes].map(|count| count as f64 / seconds.max(1e-9) / 1e9);
        let share = (gflops / ceilings.gflops).max(gbytes_per_s / ceilings.gbytes_per_s);
        kernels.push(KernelTime { kernel, variant, chosen, microseconds: 1e6 * seconds, gflops, gbytes_per_s, share });
    };
    progress.begin("timing products", products.len());
    for (index, gemm) in products.iter().enumerate() {
        let (bench, chosen) = (ProductBench::new(*gemm), gemm.variant(target));
        for variant in gemm.candidates(target).into_iter().take(variants) {
            let (seconds, bytes) = bench.time(gpu, target, variant)?;
            add(gemm.key(), variant.to_string(), variant == chosen, seconds, [gemm.flops(), bytes]);
        }
        progress.advance(index + 1)?;
    }
    if let Some(workload) = workload {
        let usual = other_kernels(gpu, target, workload)?;
        let without = usual
            .iter()
            .any(|kernel| kernel.sums_across_subgroups)
            .then(|| other_kernels(gpu, &Target { subgroup_sums: false, ..target.clone() }, workload))
            .transpose()?;
        for (index, Other { description: kernel, sums_across_subgroups: subgroups, seconds, bytes }) in
            usual.into_iter().enumerate()
        {
            add(kernel.clone(), String::from(if subgroups { "subgroups" } else { "" }), true, seconds, [0, bytes]);
            if let Some(without) = without.as_ref().filter(|_| subgroups) {
                add(kernel, String::from("tree"), false, without[index].seconds, [0, bytes]);
            }
        }
    }
    Ok(KernelTimes { adapter: gpu.adapter().to_string(), clock, ceilings, kernels })
}
