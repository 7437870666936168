//! Whatever safe code asks of the engine, it gets an error or a sound program: never a panic, or a plausible number.

use rand::{RngExt, seq::IndexedRandom};

use super::{gpu, own, translation::translate};
use crate::{
    ErrorKind, Result,
    gpu::{Gpu, Plan},
    kernels::{Precision, Shader, Target, context},
    nn::{Array, Init, Mode, Network, Predictor, Rng, Schedule, Trainer, Weights, rng},
    tape::{OutlierPenalty, Shape, Tape, Tensor, Values, Window},
};

fn size(rng: &mut Rng) -> usize {
    if rng.random_bool(0.03) {
        *[0, 1 << 16, 1 << 31, usize::MAX].choose(rng).unwrap()
    } else {
        *[1, 1, 2, 2, 3, 4, 6].choose(rng).unwrap()
    }
}

fn number(rng: &mut Rng) -> f64 {
    *[0.0, 0.1, 0.5, 1.0, 2.0, -1.0, 1e-50, 1e30, 1e300, f64::NAN].choose(rng).unwrap()
}

fn shape(rng: &mut Rng) -> Shape {
    let [a, b, c, d] = [0; 4].map(|_| size(rng));
    *[[a].into(), [a, b].into(), [a, b, c].into(), [a, b, c, d].into(), [a, b, b, d].into()].choose(rng).unwrap()
}

/// A call with no regard for its rules.
fn careless(tape: &mut Tape, made: &[Tensor], rng: &mut Rng) -> Tensor {
    let x = made[made.len() - 1];
    let [a, b] = [0; 2].map(|_| if rng.random() { *made.choose(rng).unwrap() } else { tape.input(shape(rng)) });
    let window = Window { size: size(rng), stride: size(rng), padding: size(rng) / 2 };
    match rng.random_range(0..30) {
        0 => tape.add(x, a),
        1 => tape.affine(x, number(rng), number(rng)),
        2 => tape.power(x, number(rng)),
        3 => tape.leaky_relu(x, number(rng)),
        4 => tape.fill(shape(rng), number(rng)),
        5 => tape.conv(x, a, window.stride, window.padding),
        6 => {
            let w = tape.input([window.size, window.size, x.channels(), size(rng)]);
            tape.conv(x, w, window.stride, window.padding)
        }
        7 => tape.dense(x, a),
        8 => tape.matmul(x, a),
        9 => tape.matmul_transposed(x, x),
        10 => tape.max_pool(x, window),
        11 => tape.mean_pool(x, window),
        12 => tape.upsample(x),
        13 => tape.batch_norm(x, a, b),
        14 => {
            let [affine, running] = [0; 2].map(|_| tape.input([2, x.channels()]));
            tape.batch_norm(x, affine, if rng.random() { running } else { affine })
        }
        15 => tape.tile(x, shape(rng)),
        16 => tape.spread(x, shape(rng)),
        17 => tape.columns(x, size(rng) / 2..size(rng)),
        18 => tape.concatenate(x, a),
        19 => tape.first_rows(x, size(rng)),
        20 => tape.transpose(x, [0; 3].map(|_| size(rng)), x.shape),
        21 => tape.sum_rows(x),
        22 => tape.sum_columns(x),
        23 => tape.min_rows(x),
        24 => tape.mean(x),
        25 => tape.gg_log_density(a, x),
        26 => tape.gg_sample(x)[0],
        27 => tape.cross_entropy(x, a),
        28 => tape.one_class_loss(x, x, a, OutlierPenalty::Margin(number(rng))),
        _ => x.reshape(shape(rng)),
    }
}

#[test]
fn careless_recording_gives_an_error_or_valid_shaders() {
    let (mut refused, mut lowered) = (0, 0);
    for seed in 0..3000 {
        let mut rng = rng(seed, "misuse");
        let mut tape = Tape::new();
        let mut made = vec![tape.input(shape(&mut rng))];
        for _ in 0..rng.random_range(1..=3) {
            made.push(careless(&mut tape, &made, &mut rng));
        }
        let mut wanted = vec![made[made.len() - 1]];
        if rng.random() {
            wanted.extend(tape.gradients(wanted[0], &made[..1]));
        }
        let target = if seed % 2 == 0 { Target::webgpu() } else { own() };
        let Ok(program) = tape.lower(&target, &wanted, 1) else {
            refused += 1;
            continue;
        };
        lowered += 1;
        translate(&program, target.capabilities.limits, None);
        if program.bytes() < 1 << 16 {
            tape.evaluate(Values::default(), &wanted, None).unwrap();
        }
    }
    assert!(refused > 500 && lowered > 500, "{refused} refused, {lowered} lowered");
}

#[track_caller]
fn refused<T>(result: Result<T>, message: &str) {
    let error = result.err().expect("it should be refused");
    assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(message), "{error:?}");
}

#[test]
fn a_shape_error_names_both_sides() {
    let mut tape = Tape::new();
    let [x, w] = [[3, 4], [5, 2]].map(|shape| tape.input(shape));
    let y = tape.dense(x, w);
    let later = tape.square(y);
    refused(tape.lower(&Target::webgpu(), &[later], 1), "a matrix [5, 2] does not fit rows [3, 4]");
}

#[test]
fn a_plan_refuses_what_it_does_not_hold() {
    let (mut tape, mut other) = (Tape::new(), Tape::new());
    let (x, foreign) = (tape.input([2]), other.input([2]));
    let hidden = tape.square(x);
    let y = tape.square(hidden);
    refused(tape.lower(&own(), &[foreign], 1), "another tape");
    refused(tape.lower(&own(), &[y], 0), "models");
    let mut plan = Plan::new(&gpu(), tape.lower(&own(), &[y], 1).unwrap()).unwrap();
    refused(plan.read(y, 0), "before its first step");
    refused(plan.write(x, 0, &[1.0]), "values");
    refused(plan.write(x, 0, &[1.0; 3]), "values");
    refused(plan.write(x, 1, &[1.0; 2]), "no model 1");
    refused(plan.write(y, 0, &[1.0; 2]), "input");
    refused(plan.write(foreign, 0, &[1.0; 2]), "no input");
    plan.write(x, 0, &[1.0, 2.0]).unwrap();
    plan.run(1).unwrap();
    refused(plan.read(hidden, 0), "not asked for");
    assert_eq!(plan.read(y, 0).unwrap(), [1.0, 16.0]);
}

#[test]
fn f16_without_matrices_is_an_error() {
    assert_eq!(Target::webgpu().with_precision(Precision::F16).unwrap_err().kind(), ErrorKind::Adapter);
}

#[test]
fn a_trainer_and_a_predictor_refuse_what_would_give_a_plausible_number() {
    let layer = |mode: Mode| {
        let mut network = Network::new(mode);
        let x = network.input([2, 3]);
        let y = network.dense_layer("layer", x, 1, Init::FanIn);
        let loss = network.mean(y);
        (network, [x, y, loss])
    };
    let (network, [.., loss]) = layer(Mode::Training);
    let mut trainer = Trainer::new(&gpu(), &own(), network, loss, 1).unwrap();
    refused(trainer.weights(0), "initialise");
    refused(trainer.initialise(1, 0, &Weights::new()), "no model 1");
    refused(trainer.begin(0, Schedule::cosine(f32::NAN, 10), |_, _| true), "");
    trainer.initialise(0, 0, &Weights::new()).unwrap();
    trainer.begin(0, Schedule::cosine(0.1, 10), |_, _| true).unwrap();
    refused(trainer.losses(0, 0..1), "are kept");
    let weights = trainer.weights(0).unwrap();

    let (network, [x, y, _]) = layer(Mode::Training);
    refused(Predictor::new(&gpu(), &own(), &network, x, &[y], &weights), "inference");
    let (network, [x, y, loss]) = layer(Mode::Inference);
    refused(Predictor::new(&gpu(), &own(), &network, x, &[loss], &weights), "no equal share");
    for wrong in [Weights::new(), Weights::from([("layer.weight".into(), Array::new(&[1, 3], vec![0.0; 3]).unwrap())])]
    {
        assert_eq!(Predictor::new(&gpu(), &own(), &network, x, &[y], &wrong).err().unwrap().kind(), ErrorKind::Model);
    }
    refused(Predictor::new(&gpu(), &own(), &network, x, &[y], &weights).unwrap().run(&[0.0; 4]), "whole rows");
    refused(Array::new(&[2, 2], vec![0.0; 3]), "do not fill");
}

#[test]
fn a_custom_shader_is_bounds_checked_with_all_that_it_is_fused_with() {
    let wild = || {
        Shader::new("#elementwise wild(x) -> y\n $store_y(i * 100000000u, $x(i + 400000000u));", "wild", context! {})
            .over(64)
    };
    let program = |shader: Shader| {
        let mut tape = Tape::new();
        let x = tape.input([64]);
        let squares = tape.square(x);
        let y = tape.apply(shader, [squares], [64], |[x]| x.to_vec());
        tape.lower(&own(), &[y], 1).unwrap()
    };
    let trusts_it =
        |shader| program(shader).dispatches.iter().any(|dispatch| dispatch.trusted && dispatch.label.contains("wild"));
    // SAFETY: this program is never run.
    assert!(trusts_it(unsafe { wild().unchecked() }) && !trusts_it(wild()));
    // Not the tests' own device, which checks every shader.
    let mut plan = Plan::new(&Gpu::new().unwrap(), program(wild())).unwrap();
    plan.run(1).unwrap();
    plan.finish().unwrap();
}

#[test]
fn a_mistake_in_a_custom_shader_is_an_error_that_names_it() {
    for (source, message) in [
        ("#formula other(x)\n return $x(i);", "`f`"),
        ("#formula f(x, y)\n return $x(i);", "inputs and outputs"),
        ("#formula f(x)\n return {{ missing }};", "`f`"),
        ("#formula f(x)\n return $MISSING;", "MISSING"),
        ("#formula f(x)\n#import nothing\n return $x(i);", "nothing"),
        ("#elementwise f(x) -> y\n $store_y(i, $x(i));", "Shader::over"),
    ] {
        let mut tape = Tape::new();
        let x = tape.input([4]);
        let y = tape.pointwise(Shader::new(source, "f", context! {}), [x], |[x]| x);
        refused(tape.lower(&Target::webgpu(), &[y], 1), message);
    }
}
