//! Every variant, translated for every back end, and lowered within each vendor's limits.

use naga::{
    back::{hlsl, msl, spv},
    valid::{self, ValidationFlags, Validator},
};

use crate::{
    bench::Workload,
    check::{CASES, PRODUCT_CASES, Recorded},
    gpu::{Capabilities, Family, Limits, Program},
    kernels::{Precision, Target, gemm::Variant},
};

fn vendor(family: Family, processors: usize, subgroup_sizes: (usize, usize), matrix_tile: Option<usize>) -> Target {
    let kibibytes = if family == Family::Nvidia { 48 } else { 32 };
    Target::new(Capabilities {
        software: family.is_software(),
        family,
        processors,
        subgroup_sizes: Some(subgroup_sizes),
        matrix_tile,
        paired_loads: family.is_software(),
        timestamps: true,
        limits: Limits { shared_bytes: kibibytes << 10, bindings: 16, ..Limits::WEBGPU },
    })
}

/// An H100, a Radeon RX 7900, Vega, an Arc, an M1, lavapipe on two kinds of CPU, and WebGPU's defaults.
pub fn vendors() -> [Target; 8] {
    [
        vendor(Family::Nvidia, 132, (32, 32), Some(16)),
        vendor(Family::Rdna, 96, (32, 64), Some(16)),
        vendor(Family::Gcn, 8, (64, 64), None),
        vendor(Family::Intel, 24, (8, 32), None),
        vendor(Family::Apple, 8, (32, 32), Some(8)),
        vendor(Family::Cpu, 4, (8, 8), Some(8)),
        vendor(Family::WideCpu, 4, (8, 8), Some(8)),
        Target::webgpu(),
    ]
}

pub fn step(workload: Workload, target: &Target) -> Program {
    let (mut network, _, _, loss) = workload.record();
    let parameters = network.parameters();
    crate::nn::Adam::record(&mut network, loss, &parameters).unwrap();
    network.lower(target, &[], 1).unwrap()
}

pub fn translate(program: &Program, limits: Limits, matrix_tile: Option<usize>) {
    for dispatch in &program.dispatches {
        let (label, source) = (&dispatch.label, &dispatch.source);
        let module =
            naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        let info = Validator::new(ValidationFlags::all(), valid::Capabilities::all())
            .validate(&module)
            .unwrap_or_else(|error| panic!("{label}: {error:?}"));
        let shared =
            module.global_variables.iter().filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
        let bytes: u32 = shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).sum();
        assert!(
            bytes as usize <= limits.shared_bytes
                && dispatch.bindings.len() <= limits.bindings
                && module.entry_points[0].workgroup_size[0] <= 256,
            "{label}"
        );

        spv::write_vec(&module, &info, &spv::Options { lang_version: (1, 6), ..Default::default() }, None)
            .unwrap_or_else(|error| panic!("{label}: {error}"));
        // Metal's cooperative matrices are 8 x 8, and DX12 has none.
        let matrices = source.contains("coop_mat");
        if !matrices || matrix_tile == Some(8) {
            let options = msl::Options { lang_version: (3, 0), ..Default::default() };
            msl::write_string(&module, &info, &options, &Default::default())
                .unwrap_or_else(|error| panic!("{label}: {error}"));
        }
        if !matrices {
            let (mut text, options) =
                (String::new(), hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() });
            hlsl::Writer::new(&mut text, &options, &Default::default())
                .write(&module, &info, None)
                .unwrap_or_else(|error| panic!("{label}: {error}"));
        }
        assert!(!writes_a_lane_by_index(&module), "{label}: FXC rejects a store to vector[i]");
    }
}

fn writes_a_lane_by_index(module: &naga::Module) -> bool {
    let functions = module.functions.iter().map(|(_, function)| function);
    functions.into_iter().any(|function| {
        let indexes_a_local = |expression: &naga::Expression| matches!(expression, naga::Expression::Access { base, .. } if matches!(function.expressions[*base], naga::Expression::LocalVariable(_)));
        function.expressions.iter().any(|(_, expression)| indexes_a_local(expression))
    })
}

#[test]
fn every_variant_translates_to_spirv_msl_and_hlsl() {
    let mut seen = Vec::new();
    for target in vendors() {
        let has = target.capabilities;
        for (_, build) in CASES {
            translate(&Recorded::new(&target, 1, build).program(2).unwrap(), has.limits, has.matrix_tile);
        }
        for variant in Variant::all(&target).into_iter().filter(|variant| !seen.contains(variant)).collect::<Vec<_>>() {
            let forced = Target { forced: Some(variant), ..target.clone() };
            for (_, build) in &CASES[PRODUCT_CASES - 2..PRODUCT_CASES] {
                translate(
                    &Recorded::new(&forced, seen.len() as u64, build).program(1).unwrap(),
                    has.limits,
                    has.matrix_tile,
                );
            }
            seen.push(variant);
        }
    }
}

#[test]
fn the_detector_of_dynamic_local_indexing_works() {
    let source = "fn f(i: u32) { var v = vec4f(); v[i] = 1.0; }";
    assert!(writes_a_lane_by_index(&naga::front::wgsl::parse_str(source).unwrap()));
}

#[test]
fn the_large_step_fits_every_vendor_and_never_mixes_matrices_with_subgroup_sums() {
    for target in vendors().iter().map(|target| target.with_precision(Precision::F16).unwrap_or(target.clone())) {
        let program = step(Workload::LARGE, &target);
        translate(&program, target.capabilities.limits, target.capabilities.matrix_tile);
        assert!(program.buffers.iter().all(|&words| words <= Limits::WEBGPU.page_words));
        assert!(program.dispatches.iter().all(|dispatch| dispatch.grid.iter().all(|&groups| groups <= 65_535)));
        assert!(
            !program
                .dispatches
                .iter()
                .any(|dispatch| dispatch.source.contains("coopMultiplyAdd") && dispatch.source.contains("subgroupAdd"))
        );
    }
}
