//! No gradient is zero for want of a rule, or because its tensor was fused away.

use super::{gpu, own, run};
use crate::{
    ErrorKind,
    check::{Case, verify},
    kernels::{Shader, Target, context},
    nn::{Filter, Init, Mode, Network, Schedule, Trainer, Weights},
    tape::{Tape, Tensor, Window},
};

#[test]
fn a_classifier_that_ends_in_a_mean_pool_trains_its_first_layer() {
    let mut network = Network::new(Mode::Training);
    let (x, labels) = (network.input([2, 4, 4, 1]), network.input([2]));
    let features = network.conv_layer("first", x, Filter::square(3), 4, Init::FanIn);
    let pooled = network.mean_pool(features, Window::tiling(4));
    let logits = network.dense_layer("head", pooled, 2, Init::FanIn);
    let costs = network.cross_entropy(logits, labels);
    let loss = network.mean(costs);
    let mut trainer = Trainer::new(&gpu(), &own(), network, loss, 1).unwrap();
    trainer.initialise(0, 0, &Weights::new()).unwrap();
    let first_only = |variable: &crate::nn::Variable, _| variable.name == "first.weight";
    trainer.begin(0, Schedule { weight_decay: 0.0, ..Schedule::cosine(0.1, 60) }, first_only).unwrap();
    trainer.plan.write(x, 0, &[[1.0; 16], [-1.0; 16]].concat()).unwrap();
    trainer.plan.write(labels, 0, &[0.0, 1.0]).unwrap();
    trainer.plan.run(60).unwrap();
    let losses = trainer.losses(0, 0..60).unwrap();
    assert!(losses[59] < 0.05 * losses[0], "{losses:?}");
}

#[test]
fn a_convolutions_output_has_its_gradient_though_a_pool_follows() {
    let x = [1.0, 4.0, 2.0, 3.0];
    let found = run(&own(), [&x, &[2.0]], |tape, [x, w]| {
        let y = tape.conv(x.reshape([1, 2, 2, 1]), w.reshape([1; 4]), 1, 0);
        let pooled = tape.max_pool(y, Window::HALVE);
        let loss = tape.square(pooled);
        tape.gradients(loss, &[y])[0]
    });
    assert_eq!(found, [0.0, 16.0, 0.0, 0.0]);
}

#[test]
fn a_batch_norm_layer_can_be_used_twice() {
    let twice = |case: &mut Case| {
        let x = case.uniform([9, 4], -1.0..1.0);
        let first = case.network.norm_layer("shared", x, true);
        let squares = case.network.square(first);
        vec![case.network.norm_layer("shared", squares, true)]
    };
    crate::check::Recorded::new(&own(), 0, &twice).check_gradients().unwrap();
    verify(&gpu(), &own(), 0, &twice).unwrap();
}

fn formula(source: &str) -> Shader {
    Shader::new(source, "f", context! {})
}

#[test]
fn an_operation_without_a_rule_refuses_to_be_differentiated() {
    let operations: [fn(&mut Tape, Tensor) -> Tensor; 8] = [
        // The running statistics follow x, in place.
        |tape, x| {
            let [affine, running, other] = [[2, 3]; 3].map(|shape| tape.input(shape));
            tape.batch_norm(x, affine, running);
            tape.running_norm(other, affine, running)
        },
        // They have changed by the time that the rule would read them.
        |tape, x| {
            let [affine, running, other] = [[2, 3]; 3].map(|shape| tape.input(shape));
            let y = tape.running_norm(x, affine, running);
            let z = tape.batch_norm(other, affine, running);
            tape.add(y, z)
        },
        Tape::min_rows,
        Tape::digamma,
        |tape, x| tape.pointwise(formula("#formula f(x)\n return $x(i);"), [x], |[x]| x),
        |tape, x| tape.gg_sample(x)[1],
        |tape, x| {
            let logits = tape.input([6, 2]);
            tape.cross_entropy(logits, x)
        },
        // A gradient's own gradient, where the backward operation has no rule.
        |tape, x| {
            let y = tape.leaky_relu(x, 0.1);
            let loss = tape.square(y);
            tape.gradients(loss, &[x])[0]
        },
    ];
    for (index, operation) in operations.into_iter().enumerate() {
        let mut tape = Tape::new();
        let x = tape.input([2, 3]);
        let y = operation(&mut tape, x);
        tape.lower(&Target::webgpu(), &[y], 1).unwrap();
        let dx = tape.gradients(y, &[x]);
        let error = tape.lower(&Target::webgpu(), &dx, 1).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains("no gradient"), "{index}: {error}");
    }
}

#[test]
fn an_input_whose_name_ends_in_a_digit_is_itself() {
    let difference = |case: &mut Case| {
        let [x, x1] = [0, 1].map(|_| case.constant([8], Case::fraction));
        let shader = formula("#formula f(x, x1)\n return $x(i) - 2.0 * $x1(i);");
        vec![case.network.pointwise(shader, [x, x1], |[x, x1]| x - 2.0 * x1)]
    };
    verify(&gpu(), &own(), 0, &difference).unwrap();
}
