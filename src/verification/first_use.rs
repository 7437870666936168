//! The first use of an adapter and driver: each form of kernel runs once, and the verdict is kept in the cache.

use std::{collections::BTreeMap, sync::Mutex};

use super::{Recorded, probes};
use crate::{
    error::{Context, Result},
    files,
    gpu::{Adapter, Gpu, block},
    kernels::{Precision, Target, Use},
    progress::Progress,
};

/// The verdicts that no cache could keep, as in a browser.
static UNSAVED: Mutex<BTreeMap<String, Vec<String>>> = Mutex::new(BTreeMap::new());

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

/// Runs the probes on a device of their own, so that a path which loses it takes nothing else along.
async fn try_out(adapter: &Adapter, target: &Target) -> Result<()> {
    // A browser's adapter opens only one device.
    let fresh = if cfg!(target_family = "wasm") { Adapter::find_async(None).await? } else { adapter.clone() };
    let gpu = Gpu::open_async(fresh).await?;
    for (target, probe) in probes::all(target, !adapter.capabilities.software) {
        let recorded = Recorded::new(&target, 1, &probe);
        recorded.verify(&gpu, recorded.program(2)?).await?;
    }
    Ok(())
}

/// The fast paths with which `passes` fails. It is an error if it fails without any.
async fn faulty_paths(target: &Target, passes: impl AsyncFn(&Target) -> Result<()>) -> Result<Vec<&'static str>> {
    if passes(target).await.is_ok() {
        return Ok(Vec::new());
    }
    let mut off = FAST_PATHS.map(|(name, _)| name).to_vec();
    passes(&without(target, &off)).await?;
    for (name, _) in FAST_PATHS {
        let fewer: Vec<_> = off.iter().copied().filter(|&other| other != name).collect();
        if passes(&without(target, &fewer)).await.is_ok() {
            off = fewer;
        }
    }
    Ok(off)
}

/// `target` less any fast path that gives wrong results on this adapter, or an error if the plain kernels do.
/// The first call for an adapter, driver and version takes a few seconds, and later ones read its verdict.
pub fn verified(gpu: &Gpu, target: &Target, progress: &dyn Progress) -> Result<Target> {
    block(verified_async(gpu, target, progress))
}

/// [`verified`] without blocking.
pub async fn verified_async(gpu: &Gpu, target: &Target, progress: &dyn Progress) -> Result<Target> {
    let (adapter, has) = (gpu.adapter(), target.capabilities);
    let choices = serde_json::json!([has, target.precision, target.subgroup_sums]);
    let subject = format!("{adapter} {choices}");
    let path = files::adapter_file("verified", &subject).ok();
    let unsaved = || UNSAVED.lock().expect("nothing panics while it is locked");
    let saved = || serde_json::from_slice(&std::fs::read(path.as_ref()?).ok()?).ok();
    let remembered = saved().or_else(|| unsaved().get(&subject).cloned());
    let off = match remembered {
        Some(off) => off,
        None => {
            progress.note("verifying the kernels on this adapter, which is done once");
            let off = faulty_paths(target, async |target| try_out(adapter, target).await).await
                .with_context(|| format!("{adapter} fails with even the plainest kernels, so nothing is trained or scored on it. Try another driver, or another adapter of `gvae devices`"))?;
            let off = Vec::from_iter(off.into_iter().map(String::from));
            if path.is_none_or(|path| files::replace_json(&path, &off).is_err()) {
                unsaved().insert(subject, off.clone());
            }
            off
        }
    };
    off.iter().for_each(|name| progress.note(&format!("{name} is turned off, since it fails on this adapter")));
    Ok(without(target, &off))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a device whose compiler turns some text into another.
    fn verdict(right: &str, wrong: &str) -> Result<Vec<&'static str>> {
        let gpu = Gpu::new()?;
        let passes = async |target: &Target| {
            for (target, probe) in probes::all(target, false) {
                let recorded = Recorded::new(&target, 0, &probe);
                let mut program = recorded.program(1)?;
                program
                    .dispatches
                    .iter_mut()
                    .for_each(|dispatch| dispatch.source = dispatch.source.replace(right, wrong));
                recorded.verify(&gpu, program).await?;
            }
            Ok(())
        };
        block(faulty_paths(&Target::of(&gpu), passes))
    }

    #[test]
    fn a_fast_path_that_is_wrong_is_turned_off_alone() {
        assert_eq!(verdict("(t[0]), x0_0", "(t[1]), x0_0").unwrap(), ["Winograd's convolution"]);
    }

    #[test]
    fn a_fast_path_that_does_not_compile_is_turned_off_alone() {
        assert_eq!(verdict("subgroupAdd", "subgroupMistake").unwrap(), ["the use of subgroups"]);
    }

    #[test]
    fn on_a_gpu_the_probes_hold_every_tile_and_both_subgroup_operations() {
        let mut target = Target::webgpu().like(crate::gpu::Family::Rdna);
        target.subgroup_sums = true;
        let programs =
            probes::all(&target, true).into_iter().map(|(target, probe)| Recorded::new(&target, 1, &probe).program(2));
        let shaders: String =
            programs.flat_map(|program| program.unwrap().dispatches).map(|dispatch| dispatch.source).collect();
        let tiles = crate::kernels::gemm::Variant::all(&target).into_iter().filter(|variant| variant.suits(&target));
        let forms =
            ["subgroupAdd", "subgroupMin", " splits", "winograd+pool", "of 8 to 8", "as padding", "nearest", "unpool"];
        for form in tiles.map(|variant| variant.to_string()).chain(forms.map(String::from)) {
            assert!(shaders.contains(&form), "no probe has {form}");
        }
    }

    #[test]
    fn a_wrong_plain_kernel_is_an_error() {
        assert!(verdict("inverseSqrt(variance", "sqrt(variance").unwrap_err().to_string().contains("is off by"));
    }
}
