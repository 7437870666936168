//! Whole steps: fused against unfused, alone against grouped, and steps that are not finite.

use gvae::{
    bench::Workload,
    check::compare,
    kernels::{Precision, Target},
    nn::{Counts, Init, Mode, Network, Schedule, Trainer, Weights},
};

use crate::{GPU, own};

const TINY: Workload = Workload::new([1, 16, 4, 4, 8]);

fn trained(target: &Target, models: usize, seed: u64, steps: usize) -> Trainer {
    let mut trainer = TINY.trainer(&GPU, target, models, seed).unwrap();
    trainer.plan.poison();
    trainer.plan.run(steps).unwrap();
    trainer
}

fn losses(trainer: &Trainer, steps: usize) -> Vec<Vec<f64>> {
    vec![trainer.losses(0, 0..steps).unwrap().into_iter().map(f64::from).collect()]
}

#[test]
fn the_same_seed_gives_the_same_bits_and_fusion_changes_only_rounding() {
    let [first, again, other] = [5, 5, 6].map(|seed| trained(&own(), 1, seed, 6));
    assert_eq!(first.snapshot(0).unwrap(), again.snapshot(0).unwrap());
    assert_ne!(first.weights(0).unwrap(), other.weights(0).unwrap());
    let unfused = trained(&Target { fuse: false, ..own() }, 1, 5, 6);
    compare(&losses(&first, 6), &losses(&unfused, 6), 1e-4).unwrap();
    assert!(2 * first.plan.program().dispatches.len() < unfused.plan.program().dispatches.len());
}

#[test]
fn a_model_has_the_same_bits_in_any_company() {
    let (alone, grouped) = (trained(&own(), 1, 5, 6), trained(&own(), 3, 5, 0));
    let mut grouped = grouped;
    // Model 2 takes over the lone model's seed, and its neighbour is wrecked.
    grouped.initialise(2, 5, &Weights::new()).unwrap();
    let wrecked = grouped.weights(1).unwrap().into_iter().map(|(name, mut array)| {
        array.values.fill(f32::NAN);
        (name, array)
    });
    grouped.initialise(1, 0, &wrecked.collect()).unwrap();
    grouped.plan.run(6).unwrap();
    for model in [0, 2] {
        assert_eq!(alone.snapshot(0).unwrap(), grouped.snapshot(model).unwrap());
    }
    assert_eq!(grouped.counts(1).unwrap(), Counts { elapsed: 6, skipped: 6 });
}

/// Fits y = 2x, with the loss multiplied by `gain`.
fn regression(target: &Target, gain: f64) -> (Trainer, gvae::tape::Tensor) {
    let mut network = Network::new(target, Mode::Training);
    let x = network.input([16, 16]);
    let (y, wanted) = (network.dense_layer("fit", x, 16, Init::FanIn), network.affine(x, 2.0, 0.0));
    let error = network.subtract(y, wanted);
    let squares = network.square(error);
    let mean = network.mean(squares);
    let loss = network.affine(mean, gain, 0.0);
    let trainer = Trainer::new(&GPU, network, loss, 1).unwrap();
    trainer.initialise(0, 0, &Weights::new()).unwrap();
    trainer.begin(0, Schedule::cosine(0.1, 150), |_, _| true);
    trainer.plan.write(x, 0, &(0..256).map(|i| f32::from(i % 17 == 0)).collect::<Vec<_>>());
    (trainer, x)
}

#[test]
fn a_step_that_is_not_finite_is_skipped_and_counted() {
    let (mut trainer, x) = regression(&own(), 1.0);
    trainer.plan.run(3).unwrap();
    let before = trainer.weights(0).unwrap();
    for bad in [f32::NAN, f32::INFINITY] {
        trainer.plan.write(x, 0, &[bad]);
        trainer.plan.run(1).unwrap();
    }
    assert_eq!((trainer.weights(0).unwrap(), trainer.counts(0).unwrap()), (before, Counts { elapsed: 5, skipped: 2 }));
    trainer.plan.write(x, 0, &[1.0_f32]);
    trainer.plan.run(145).unwrap();
    assert!(trainer.losses(0, 149..150).unwrap()[0] < 1e-3);
}

#[test]
fn loss_scaling_rescues_f16_from_underflow_and_overflow() {
    let Ok(half) = own().with_precision(Precision::F16) else {
        return assert!(own().capabilities.matrix_tile.is_none());
    };
    // Unscaled, the first gain's gradients are all under f16's least value; at the first scale, the second's overflow.
    for gain in [1e-6, 1e5] {
        let (mut trainer, _) = regression(&half, gain);
        trainer.begin(0, Schedule { weight_decay: 0.0, ..Schedule::cosine(0.1, 150) }, |_, _| true);
        trainer.plan.run(150).unwrap();
        let losses = trainer.losses(0, 0..150).unwrap();
        assert!(losses[149] < 0.02 * losses[0], "gain {gain}: from {} to {}", losses[0], losses[149]);
        assert_eq!(trainer.counts(0).unwrap().skipped, 0);
        assert_eq!(trainer.snapshot(0).unwrap()["adam.loss_scale"].values[0] < 1024.0, gain > 1.0);
    }
}

#[test]
fn buffers_are_reused_and_the_papers_step_has_few_dispatches() {
    for target in crate::translation::vendors() {
        let (mut network, _, _, loss) = Workload::PAPER.record(&target);
        let parameters: Vec<_> =
            network.variables().iter().filter(|variable| variable.trained).map(|variable| variable.tensor).collect();
        gvae::nn::Adam::record(&mut network, loss, &parameters);
        let program = network.lower(&[], 1).unwrap();
        let writes = program
            .dispatches
            .iter()
            .flat_map(|dispatch| &dispatch.bindings)
            .filter(|bound| bound.written && program.scratch.contains(&bound.buffer))
            .count();
        println!(
            "{:?}: {} dispatches, {} MiB",
            target.capabilities.subgroup_sizes,
            program.dispatches.len(),
            program.bytes() >> 20
        );
        assert!(program.dispatches.len() <= 75 && 3 * program.scratch.len() < 2 * writes, "{program}");
    }
}
