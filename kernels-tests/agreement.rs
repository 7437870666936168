//! Kernels against the reference, and the reference's gradients against finite differences.

use gvae::{
    bench::{ProductBench, Workload},
    check::{self, CASES, Case, PRODUCT_CASES, Recorded},
    kernels::{Target, gemm::Variant},
    methods::Model,
};
use rand::RngExt;

use crate::{GPU, own};

fn every_operation(target: usize, seeds: std::ops::Range<u64>) {
    let (name, target) = &check::targets(&own())[target];
    for (case, build) in CASES {
        // The whole loss is the slowest to compile, and its parts have the other seeds.
        for seed in seeds.clone().take(if case.starts_with("ss-gVAE") { 1 } else { usize::MAX }) {
            check::verify(&GPU, target, seed, build)
                .unwrap_or_else(|error| panic!("{case}, {name}, seed {seed}: {error:#}"));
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

#[test]
fn every_variant_on_random_shapes() {
    for (seed, variant) in (0..).zip(Variant::all(&own())) {
        let (case, build) = &CASES[seed as usize % PRODUCT_CASES];
        let target = Target { forced: Some(variant), ..own() };
        check::verify(&GPU, &target, seed, build)
            .unwrap_or_else(|error| panic!("{variant}, {case}, seed {seed}: {error:#}"));
    }
}

#[test]
fn every_variant_at_the_papers_size() {
    let (products, variants) = (Workload::PAPER.products(&own()), Variant::all(&own()));
    for (index, gemm) in products.iter().enumerate() {
        let bench = ProductBench::new(*gemm);
        for &variant in variants.iter().skip(index).step_by(products.len()) {
            bench.verify(&GPU, &own(), variant).unwrap();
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
    let (found, expected) = (Recorded::new(&own(), 0, &build).on_device(&GPU, 1).unwrap(), check::oracle(0, &build));
    check::compare(&found[..1], &expected[..1], 1e-5).unwrap();
    // Among millions of pooling windows and ReLUs, f32 decides a few near-ties the other way, and each moves a whole gradient.
    check::compare(&found, &expected, 1e-2).unwrap();
}

#[test]
fn every_gradient_matches_finite_differences() {
    for ((case, build), seed) in CASES.iter().flat_map(|case| (0..4).map(move |seed| (case, seed))) {
        let target = Target { fuse: seed % 2 == 0, ..Target::webgpu() };
        Recorded::new(&target, seed, build)
            .check_gradients()
            .unwrap_or_else(|error| panic!("{case}, seed {seed}: {error:#}"));
    }
}

#[test]
fn the_checks_catch_a_wrong_kernel_and_a_wrong_rule() {
    let wrong = |case: &mut Case| {
        let x = case.uniform([64], 1.0..2.0);
        let shader = gvae::kernels::Shader::new(
            "#formula double(x)\n return 2.001 * $x(i);",
            "double",
            gvae::kernels::context! {},
        );
        let y = case.network.pointwise(shader, [x], |[x]| 2.0 * x);
        vec![case.network.backward(y, move |tape, dy| [(x, tape.affine(dy, 2.001, 0.0))])]
    };
    assert!(check::verify(&GPU, &own(), 0, &wrong).unwrap_err().to_string().contains("result 0 is off"));
    assert!(Recorded::new(&own(), 0, &wrong).check_gradients().is_err());
}

#[test]
#[should_panic(expected = "a matrix [5, 2] does not fit rows [3, 4]")]
fn a_shape_error_names_both_sides() {
    let mut tape = gvae::tape::Tape::new(&Target::webgpu());
    let [x, w] = [[3, 4], [5, 2]].map(|shape| tape.input(shape));
    tape.dense(x, w);
}
