//! Every kernel against the reference, and every gradient rule against finite differences.

mod cases;

use cases::SAME_SIZE_CASES;
#[cfg(test)]
pub(crate) use cases::convolution;
pub(crate) use cases::{CASES, PRODUCT_CASES};

pub use crate::verification::{Build, Case, Recorded, verify};
use crate::{
    gpu::{Capabilities, Family, Limits},
    kernels::{Precision, Target, Use, gemm::Variant},
    verification::Record,
};

/// The ways to lower a tape for an adapter, which between them take every path but those of [`product_checks`].
pub(crate) fn targets(own: &Target) -> Vec<(&'static str, Target)> {
    let software = own.capabilities.software;
    let plain = Capabilities { subgroup_sizes: None, limits: Limits::WEBGPU, ..own.capabilities };
    let narrow = Capabilities { limits: Limits { groups: 40, submit_work: 1_000_000, ..Limits::WEBGPU }, ..plain };
    vec![
        ("default", own.clone()),
        if software { ("GPU forms", own.like(Family::Rdna)) } else { ("software forms", own.like(Family::Cpu)) },
        ("unfused, no subgroups", Target { fuse: false, ..Target::new(plain) }),
        ("WebGPU's limits", Target::new(narrow).like(Family::Other)),
    ]
}

/// One case on one target.
pub(crate) struct Check {
    /// Names both.
    pub name: String,
    /// How the case is lowered.
    pub target: Target,
    /// The case.
    pub record: Record,
}

fn check(way: &str, target: Target, &(case, record): &(&str, Record)) -> Check {
    Check { name: format!("{case}, {way}"), target, record }
}

/// The paths that small shapes would never be given: Winograd's convolution, skipped padding, and
/// each variant that suits the adapter, or with `all` each that it can run. The seed picks a variant's case.
pub(crate) fn product_checks(own: &Target, all: bool, seed: u64) -> Vec<Check> {
    let skipping = Target { winograd: Use::Never, skip_padding: Use::Always, ..own.clone() };
    let winograd = CASES[SAME_SIZE_CASES]
        .iter()
        .map(|case| check("Winograd", Target { winograd: Use::Always, ..own.clone() }, case));
    let skipped = CASES[SAME_SIZE_CASES].iter().take(1).map(|case| check("padding skipped", skipping.clone(), case));
    // A CPU only imitates cooperative matrices, and is never given them unasked.
    let given =
        |variant: &Variant| variant.suits(own) && !(own.capabilities.software && variant.precision() == Precision::F16);
    let variants = Variant::all(own).into_iter().filter(|variant| all || given(variant));
    let cases = CASES[..PRODUCT_CASES].iter().cycle().skip((seed % PRODUCT_CASES as u64) as usize);
    let forced = variants
        .zip(cases)
        .map(|(variant, case)| check(&variant.to_string(), Target { forced: Some(variant), ..skipping.clone() }, case));
    winograd.chain(skipped).chain(forced).collect()
}

/// What `gvae check` runs: every case in the adapter's own forms, or with `all` in every form.
pub(crate) fn checks(own: &Target, all: bool, seed: u64) -> Vec<Check> {
    let targets = targets(own).into_iter().take(if all { usize::MAX } else { 1 });
    let cases = targets.flat_map(|(way, target)| CASES.iter().map(move |case| check(way, target.clone(), case)));
    cases.chain(product_checks(own, all, seed)).collect()
}
