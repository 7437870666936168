//! Faults that other WebGPU engines have had. `translation.rs` has those that only a compiler shows.

use super::{gpu, on_device, own, run};
use crate::{
    ErrorKind,
    check::{self, CASES, Case},
    gpu::{Capabilities, Limits, Plan},
    kernels::Target,
    reference::{conv::Conv, gg::Gg},
    tape::Tape,
};

fn limited(limits: Limits) -> Target {
    Target::new(Capabilities { limits, ..own().capabilities })
}

#[test]
fn a_tensor_over_one_binding_and_over_65_535_workgroups() {
    let (len, target) = (Limits::WEBGPU.page_words + 1001, Target::webgpu());
    let x: Vec<f32> = (0..len).map(|i| (i % 4093) as f32).collect();
    let y = run(&target, [&x], |tape, [x]| {
        let y = tape.affine(x, 2.0, 1.0);
        let program = tape.lower(&target, &[y], 1).unwrap();
        assert!(program.dispatches[0].grid[1] > 1 && program.dispatches[0].bindings.len() == 4);
        y
    });
    assert!(x.iter().zip(&y).all(|(x, y)| 2.0 * x + 1.0 == *y) && y.len() == len);
}

#[test]
fn a_convolution_whose_tensors_span_pages() {
    let conv = Conv { batch: 3, height: 10, width: 12, inputs: 8, outputs: 12, size: 3, stride: 1, padding: 1 };
    let target = limited(Limits { page_words: 4096, ..Limits::WEBGPU });
    check::verify(&gpu(), &target, 1, &|case: &mut Case| check::convolution(case, conv, true)).unwrap();
}

#[test]
fn long_reductions_are_not_cut_short() {
    const LEN: usize = 3_000_001;
    let ones = vec![1.0; LEN];
    for (_, target) in &check::targets(&own())[..2] {
        assert_eq!(run(target, [&ones], |tape, [x]| tape.sum_rows(x.reshape([1, LEN]))), [LEN as f32]);
        assert_eq!(run(target, [&ones], |tape, [x]| tape.sum_columns(x.reshape([LEN, 1]))), [LEN as f32]);
        let long = &ones[..600_000];
        assert_eq!(
            run(target, [long, long], |tape, [x, w]| tape.dense(x.reshape([1, 600_000]), w.reshape([600_000, 1]))),
            [600_000.0]
        );
    }
}

#[test]
fn fusion_stops_at_the_limit_on_bindings() {
    let inputs: [Vec<f32>; 12] = std::array::from_fn(|term| vec![term as f32; 10]);
    let sum = run(&limited(Limits::WEBGPU), inputs.each_ref().map(Vec::as_slice), |tape, terms| {
        let sum = terms.into_iter().reduce(|sum, term| tape.add(sum, term)).unwrap();
        assert!(
            tape.lower(&limited(Limits::WEBGPU), &[sum], 1)
                .unwrap()
                .dispatches
                .iter()
                .all(|dispatch| dispatch.bindings.len() <= 8)
        );
        sum
    });
    assert_eq!(sum, [66.0; 10]);
}

#[test]
fn the_density_and_its_gradient_hold_at_the_mean_and_for_huge_heads() {
    let heads: Vec<f32> = [[0.5, 0.0, 0.0], [0.5, 400.0, 400.0], [0.5, -400.0, -400.0], [0.5, 1e30, -1e30]].concat();
    let expected = Gg::all(&heads.iter().map(|&head| f64::from(head)).collect::<Vec<_>>(), 1);
    let density = |tape: &mut Tape, [x, heads]: [crate::tape::Tensor; 2]| {
        tape.gg_log_density(x.reshape([4, 1]), heads.reshape([4, 3]))
    };
    for (found, gg) in run(&own(), [&[0.5; 4], &heads], density).into_iter().zip(expected) {
        assert!((f64::from(found) - gg.log_density(0.5)).abs() < 1e-4, "{found} for {gg:?}");
    }
    let gradient = run(&own(), [&[0.5; 4], &heads], |tape, inputs| {
        let y = density(tape, inputs);
        tape.gradients(y, &inputs[1..])[0]
    });
    assert!(gradient.iter().all(|slope| slope.is_finite()), "{gradient:?}");
}

#[test]
fn batch_norm_survives_a_large_mean_with_a_tiny_variance() {
    let x: Vec<f32> = (0..40_000).map(|row| 4096.0 + [-0.0625, 0.0625][row % 2]).collect();
    let y = run(&own(), [&x, &[1.0, 0.0], &[0.0, 1.0]], |tape, [x, affine, running]| {
        tape.batch_norm(x.reshape([40_000, 1]), affine.reshape([2, 1]), running.reshape([2, 1]))
    });
    assert!(y.iter().all(|y| (y.abs() - 1.0).abs() < 0.01), "{:?}", &y[..2]);
}

#[test]
fn many_steps_without_a_read_all_run() {
    let mut tape = Tape::new();
    let count = tape.input([1]);
    let shader = crate::kernels::Shader::new(
        "#elementwise count(&n)\n $store_n(i, $n(i) + 1.0);",
        "count",
        crate::kernels::context! {},
    );
    tape.record(shader.over(1), [count], [], |[n]| [vec![n[0] + 1.0]]);
    let mut plan = Plan::new(&gpu(), tape.lower(&own(), &[], 1).unwrap()).unwrap();
    plan.run(20_000).unwrap();
    assert_eq!(plan.read(count, 0).unwrap(), [20_000.0]);
    assert!(plan.time().unwrap().seconds[0] > 0.0);
}

#[test]
fn a_dispatch_too_long_for_one_submit_runs_in_slices() {
    let (len, target) = (100_003, limited(Limits { submit_work: 1 << 20, ..Limits::WEBGPU }));
    let x: Vec<f32> = (0..len).map(|i| i as f32).collect();
    let y = run(&target, [&x], |tape, [x]| {
        let y = tape.affine(x, 2.0, 1.0);
        let dispatch = tape.lower(&target, &[y], 1).unwrap().dispatches.remove(0);
        assert!(dispatch.flops == 0 && dispatch.slices >= 12, "{} slices", dispatch.slices);
        y
    });
    assert!(x.iter().zip(&y).all(|(x, y)| 2.0 * x + 1.0 == *y) && y.len() == len);
}

#[test]
fn a_shader_that_does_not_compile_leaves_the_device_usable() {
    let recorded = check::Recorded::new(&own(), 0, &CASES[1].1);
    let mut program = recorded.program(1).unwrap();
    program.dispatches[0].source += "mistake";
    let error = on_device(&recorded, program).unwrap_err();
    assert!(error.kind() == ErrorKind::Plan && error.to_string().contains("cannot compile"), "{error}");
    on_device(&recorded, recorded.program(1).unwrap()).unwrap();
}

#[test]
fn an_error_in_a_step_ends_that_plan_and_no_other() {
    let mut tape = Tape::new();
    let x = tape.input([1]);
    let y = tape.square(x);
    let sound = tape.lower(&own(), &[y], 1).unwrap();
    let mut unsound = sound.clone();
    unsound.dispatches[0].grid[0] = u32::MAX;
    let [mut sound, mut unsound] = [sound, unsound].map(|program| Plan::new(&gpu(), program).unwrap());
    sound.write(x, 0, &[3.0]).unwrap();
    for _ in 0..2 {
        assert_eq!(unsound.run(1).and_then(|()| unsound.read(y, 0)).unwrap_err().kind(), ErrorKind::Plan);
        sound.run(1).unwrap();
        assert_eq!(sound.read(y, 0).unwrap(), [9.0]);
    }
}

#[test]
fn moments_made_in_a_products_store_survive_a_large_mean_too() {
    let x: Vec<f32> = (0..4000).map(|row| 4096.0 + [-0.0625, 0.0625][row % 2]).collect();
    let halves = [[1.0; 4], [0.0; 4]].concat();
    let target = own().like(crate::gpu::Family::Rdna);
    let y = run(&target, [&x, &[1.0; 4], &halves, &halves], |tape, [x, w, affine, running]| {
        let product = tape.dense(x.reshape([4000, 1]), w.reshape([1, 4]));
        let y = tape.batch_norm(product, affine.reshape([2, 4]), running.reshape([2, 4]));
        assert!(tape.lower(&target, &[y], 1).unwrap().to_string().contains("stores through batch_moments"));
        y
    });
    assert!(y.iter().all(|y| (y.abs() - 1.0).abs() < 0.01), "{:?}", &y[..8]);
}

#[test]
fn a_lost_device_is_an_error() {
    let recorded = check::Recorded::new(&own(), 0, &CASES[0].1);
    on_device(&recorded, recorded.program(1).unwrap()).unwrap();
    gpu().destroy();
    assert_eq!(on_device(&recorded, recorded.program(1).unwrap()).unwrap_err().kind(), ErrorKind::DeviceLost);
}

#[test]
fn a_model_too_large_for_the_device_is_refused() {
    for len in [1 << 29, 1 << 40] {
        let mut tape = Tape::new();
        let x = tape.input([len]);
        let y = tape.square(x);
        assert_eq!(tape.lower(&Target::webgpu(), &[y], 1).unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
