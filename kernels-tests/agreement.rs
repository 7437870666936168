//! Kernels against the reference, and the reference's gradients against finite differences.

use rand::RngExt;

use super::{gpu, on_device, own};
use crate::{
    bench::{ProductBench, Workload},
    check::{self, CASES, Case, Check, Recorded},
    gpu::Family,
    kernels::{Precision, Target, Use, gemm::Variant},
    methods::Model,
    verification::{Record, compare},
};

fn every_operation(target: usize, seeds: std::ops::Range<u64>) {
    let (name, target) = &check::targets(&own())[target];
    for (case, build) in CASES {
        // The whole loss is the slowest to compile, and its parts have the other seeds.
        for seed in seeds.clone().take(if case.starts_with("ss-gVAE") { 1 } else { usize::MAX }) {
            check::verify(&gpu(), target, seed, build)
                .unwrap_or_else(|error| panic!("{case}, {name}, seed {seed}: {error}"));
        }
    }
}

#[test]
fn every_operation_in_this_adapters_forms() {
    every_operation(0, 0..3);
}

#[test]
fn every_operation_in_the_other_kind_of_adapters_forms() {
    every_operation(1, 4..6);
}

#[test]
fn every_operation_unfused_and_without_subgroups() {
    every_operation(2, 6..7);
}

#[test]
fn every_operation_within_webgpus_limits() {
    every_operation(3, 7..8);
}

fn variants_on_random_shapes(half: usize) {
    let checks = (0..).zip(check::product_checks(&own(), true, 0));
    for (seed, Check { name, target, record }) in checks.skip(half).step_by(2) {
        check::verify(&gpu(), &target, seed, &record).unwrap_or_else(|error| panic!("{name}, seed {seed}: {error}"));
    }
}

// In halves, for two cores.
#[test]
fn even_variants_on_random_shapes() {
    variants_on_random_shapes(0);
}

#[test]
fn odd_variants_on_random_shapes() {
    variants_on_random_shapes(1);
}

fn named(case: &str) -> Record {
    CASES.iter().find(|(name, _)| *name == case).unwrap().1
}

fn verify_case(name: &str, target: &Target, seed: u64) {
    check::verify(&gpu(), target, seed, &named(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
}

#[test]
fn winograd_in_a_gpus_forms() {
    let target = Target { winograd: Use::Always, ..own().like(Family::Intel) };
    verify_case("convolution and pooling", &target, 0);
    verify_case("convolutions around batch norm", &target, 1);
}

#[test]
fn amds_f16_layout_with_skipped_padding_and_hosted_sums() {
    let Ok(target) = own().like(Family::Rdna).with_precision(Precision::F16) else {
        return assert!(own().capabilities.matrix_tile.is_none());
    };
    let target = Target { skip_padding: Use::Always, ..target };
    verify_case("convolution of many small images", &target, 0);
    verify_case("convolutions around batch norm", &target, 0);
}

#[test]
fn every_variant_at_the_papers_size() {
    let (products, variants) = (Workload::PAPER.products(&own()).unwrap(), Variant::all(&own()));
    for (index, gemm) in products.iter().enumerate() {
        let bench = ProductBench::new(*gemm);
        for &variant in variants.iter().skip(index).step_by(products.len()) {
            bench.verify(&gpu(), &own(), variant).unwrap();
        }
    }
}

#[test]
fn the_whole_loss_and_its_gradients_at_the_papers_size() {
    let build = |case: &mut Case| {
        let x = case.constant([128, 32, 32, 3], |rng, _| rng.random());
        let (labels, weights) =
            (case.constant([128], |_, row| f64::from(row >= 96)), case.constant([2], |_, i| [0.8, 0.2][i]));
        vec![Model::ss_gvae(Workload::PAPER.architecture).loss(&mut case.network, x, labels, weights).total]
    };
    let recorded = Recorded::new(&own(), 0, &build);
    let (found, expected) =
        (on_device(&recorded, recorded.program(1).unwrap()).unwrap(), recorded.on_reference().unwrap());
    compare(&found[..1], &expected[..1], 1e-5).unwrap();
    // Among millions of pooling windows and ReLUs, f32 decides a few near-ties the other way, and each moves a whole gradient.
    compare(&found, &expected, 1e-2).unwrap();
}

#[test]
fn every_gradient_matches_finite_differences() {
    let without = ["nearest point", "quarter turns", "MeanShift by blocks", "MeanShift by products", "Adam", "feed"];
    for (case, build) in CASES {
        for seed in 0..4 {
            match Recorded::new(&Target::webgpu(), seed, build).check_gradients() {
                Err(error) if without.contains(case) => assert!(error.to_string().contains("no input with a gradient")),
                verdict => verdict.unwrap_or_else(|error| panic!("{case}, seed {seed}: {error}")),
            }
        }
    }
}

#[test]
fn the_checks_catch_a_wrong_kernel_and_a_wrong_rule() {
    let wrong = |case: &mut Case| {
        let x = case.uniform([64], 1.0..2.0);
        let shader = crate::kernels::Shader::new(
            "#formula double(x)\n return 2.001 * $x(i);",
            "double",
            crate::kernels::context! {},
        );
        let y = case.network.pointwise(shader, [x], |[x]| 2.0 * x);
        vec![case.network.backward(y, move |tape, dy| [(x, tape.affine(dy, 2.001, 0.0))])]
    };
    assert!(check::verify(&gpu(), &own(), 0, &wrong).unwrap_err().to_string().contains("result 0 is off"));
    assert!(Recorded::new(&own(), 0, &wrong).check_gradients().is_err());
}

/// A case, a text in its shaders, and a slip in that text.
const PLANTED_FAULTS: [(&str, &str, &str); 9] = [
    ("convolution and pooling", "bottom > top", "bottom < top"),
    ("convolution of many small images", " - box.y) *", " - box.y) * 0u *"),
    ("convolutions around batch norm", "a.count * share * apart", "share * apart"),
    ("nearest point", "least0 = min(", "least0 = max("),
    ("arithmetic", "_SLOPE = 0.1;", "_SLOPE = 0.101;"),
    ("Gamma draws", "1.0 - s / 6.0", "1.0 - s / 6.01"),
    ("MeanShift by blocks", "dot(farthest, vec4f(1.0)) <= limit", "dot(nearest, vec4f(1.0)) <= limit"),
    ("MeanShift by products", " <= ", " > "),
    ("Adam", "_EPSILON = 1e-8", "_EPSILON = 1e-2"),
];

#[test]
fn each_planted_fault_is_caught_by_its_case() {
    let target = Target { skip_padding: Use::Always, winograd: Use::Never, ..own() };
    for (case, right, wrong) in PLANTED_FAULTS {
        let build = &named(case);
        let recorded = Recorded::new(&target, 0, build);
        let verdict = |program| crate::gpu::block(recorded.verify(&gpu(), program));
        let mut program = recorded.program(1).unwrap();
        verdict(program.clone()).unwrap();
        program.dispatches.iter_mut().for_each(|dispatch| dispatch.source = dispatch.source.replace(right, wrong));
        assert_eq!(
            verdict(program).map_err(|error| error.kind()),
            Err(crate::ErrorKind::WrongResult),
            "{case} with `{wrong}`"
        );
    }
}

#[test]
fn a_case_is_drawn_again_until_no_relu_is_decided_by_rounding() {
    // Half of all draws have an input within a millionth of zero.
    let relu = |case: &mut Case| {
        let x = case.input([7], |rng, _| if rng.random_bool(0.1) { 1e-6 } else { 1.0 });
        vec![case.network.leaky_relu(x, 0.0)]
    };
    assert!((0..20).all(|seed| Recorded::new(&Target::webgpu(), seed, &relu).on_reference().unwrap()[0] == [1.0; 7]));
}
