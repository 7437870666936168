//! The first use of an adapter and driver: each form of kernel runs once, and the verdict is kept in the cache.

use anyhow::{Context, Result};

use super::{Case, verify};
use crate::{
    files,
    gpu::Gpu,
    kernels::{Precision, Target, Use},
    progress::Progress,
    reference::pool::Window,
    tape::Tensor,
};

/// A fast path's name, and how to do without it.
type FastPath = (&'static str, fn(&mut Target));

/// Each comes after those that it needs.
const FAST_PATHS: [FastPath; 7] = [
    ("fusion", |target| target.fuse = false),
    ("sharing dispatches", |target| target.share_dispatches = false),
    ("moving vectors as 64-bit pairs", |target| target.capabilities.paired_loads = false),
    ("skipping padding", |target| target.skip_padding = Use::Never),
    ("Winograd's convolution", |target| target.winograd = Use::Never),
    ("the use of subgroups", |target| {
        (target.capabilities.subgroup_sizes, target.subgroup_sums, target.precision) = (None, false, Precision::F32);
    }),
    ("f16", |target| target.precision = Precision::F32),
];

fn without(target: &Target, off: &[impl AsRef<str>]) -> Target {
    let mut target = target.clone();
    for (name, turn_off) in FAST_PATHS {
        if off.iter().any(|other| other.as_ref() == name) {
            turn_off(&mut target);
        }
    }
    target
}

fn encoder_block(case: &mut Case) -> Vec<Tensor> {
    let (x, w) = (case.exact([16, 2, 4, 16]), case.exact([3, 3, 16, 16]));
    let (affine, running) = (case.uniform([2, 16], 0.5..1.5), case.constant([2, 16], |_, _| 1.0));
    let convolved = case.network.conv(x, w, 1, 1);
    let pooled = case.network.max_pool(convolved, Window::HALVE);
    let normalised = case.network.batch_norm(pooled, affine, running);
    vec![case.network.leaky_relu(normalised, 0.1)]
}

fn convolution(case: &mut Case) -> Vec<Tensor> {
    let (x, w) = (case.exact([1, 4, 8, 8]), case.exact([3, 3, 8, 8]));
    vec![case.network.conv(x, w, 1, 1)]
}

fn draws_and_distances(case: &mut Case) -> Vec<Tensor> {
    let [heads, points, bias] = [[2, 3 * 600], [600, 24], [1, 24]].map(|shape| case.constant(shape, Case::fraction));
    let [z, ..] = case.network.gg_sample(heads);
    let densities = case.network.gg_log_density(z, heads);
    vec![case.network.sum_rows(densities), case.network.least_of_dense(z, points, bias)]
}

/// Runs each probe by `run`, with every path that `target` allows forced upon its small shapes.
fn probe(target: &Target, run: &dyn Fn(&Target, super::Build<'_>) -> Result<()>) -> Result<()> {
    let forced = |usage| if usage == Use::Never { Use::Never } else { Use::Always };
    let direct = Target { winograd: Use::Never, skip_padding: forced(target.skip_padding), ..target.clone() };
    // Scoring is in f32, whatever training is in.
    let single = Target { precision: Precision::F32, ..direct.clone() };
    run(&single, &encoder_block)?;
    run(&single, &draws_and_distances)?;
    run(&Target { winograd: forced(target.winograd), ..single }, &convolution)?;
    if target.precision == Precision::F16 { run(&direct, &encoder_block) } else { Ok(()) }
}

/// The fast paths with which `passes` fails. It is an error if it fails without any.
fn faulty_paths(target: &Target, passes: impl Fn(&Target) -> Result<()>) -> Result<Vec<&'static str>> {
    if passes(target).is_ok() {
        return Ok(Vec::new());
    }
    let mut off = FAST_PATHS.map(|(name, _)| name).to_vec();
    passes(&without(target, &off))?;
    for (name, _) in FAST_PATHS {
        let fewer: Vec<_> = off.iter().copied().filter(|&other| other != name).collect();
        if passes(&without(target, &fewer)).is_ok() {
            off = fewer;
        }
    }
    Ok(off)
}

/// `target` less any fast path that gives wrong results on this adapter, or an error if the plain kernels do.
/// The first call for an adapter, driver and version takes a few seconds, and later ones read its verdict.
pub fn verified(gpu: &Gpu, target: &Target, progress: &dyn Progress) -> Result<Target> {
    let (adapter, has) = (gpu.adapter(), target.capabilities);
    let choices = format!("{:?}", (has, target.precision, target.subgroup_sums));
    let path = files::adapter_file("verified", &format!("{adapter} {choices}")).ok();
    let remembered =
        path.as_ref().and_then(|path| serde_json::from_slice::<Vec<String>>(&std::fs::read(path).ok()?).ok());
    let off = match remembered {
        Some(off) => off,
        None => {
            progress.note("verifying the kernels on this adapter, which is done once");
            let off = faulty_paths(target, |target| probe(target, &|target, build| verify(gpu, target, 0, build)))
                .with_context(|| format!("{adapter} fails with even the plainest kernels, so nothing is trained or scored on it. Try another driver, or another adapter of `gvae devices`"))?;
            // Without a cache, the only loss is that this is done each time.
            path.iter().for_each(|path| drop(files::replace(path, serde_json::json!(off).to_string())));
            off.into_iter().map(String::from).collect()
        }
    };
    off.iter().for_each(|name| progress.note(&format!("{name} is turned off, since it fails on this adapter")));
    Ok(without(target, &off))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verification::{Recorded, compare, oracle, tolerance};

    /// The verdict on a device whose compiler turns some text into another.
    fn verdict(right: &str, wrong: &str) -> Result<Vec<&'static str>> {
        let gpu = Gpu::new()?;
        let run = |target: &Target, build: crate::verification::Build<'_>| {
            let recorded = Recorded::new(target, 0, build);
            let mut program = recorded.program(1)?;
            program.dispatches.iter_mut().for_each(|dispatch| dispatch.source = dispatch.source.replace(right, wrong));
            compare(&recorded.run(&gpu, program)?, &oracle(0, build), tolerance(target))
        };
        faulty_paths(&Target::of(&gpu), |target| probe(target, &run))
    }

    #[test]
    fn a_fast_path_that_is_wrong_is_turned_off_alone() {
        assert_eq!(verdict("fma(vec4f(t[0]), x0_0", "fma(vec4f(t[1]), x0_0").unwrap(), ["Winograd's convolution"]);
    }

    #[test]
    fn a_fast_path_that_does_not_compile_is_turned_off_alone() {
        assert_eq!(verdict("subgroupAdd", "subgroupMistake").unwrap(), ["the use of subgroups"]);
    }

    #[test]
    fn a_wrong_plain_kernel_is_an_error() {
        assert!(verdict("inverseSqrt(variance", "sqrt(variance").unwrap_err().to_string().contains("is off by"));
    }
}
