//! Whole steps: fused against unfused, alone against grouped, and steps that are not finite.

use super::{gpu, own};
use crate::{
    bench::Workload,
    data::{Cover, Edges, Image, Tiling},
    gpu::{Dispatch, block},
    kernels::{Precision, Target},
    nn::{Counts, Depth, Filter, Init, Mode, Network, Predictor, Schedule, Trainer, Weights},
    reference::pool::Window,
    verification::compare,
};

const TINY: Workload = Workload::new([1, 16, 4, 4, 8]);

fn trained(target: &Target, models: usize, seed: u64, steps: usize) -> Trainer {
    let mut trainer = TINY.trainer(&gpu(), target, models, seed).unwrap();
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
fn regression(target: &Target, gain: f64) -> (Trainer, crate::tape::Tensor) {
    let mut network = Network::new(Mode::Training);
    let x = network.input([16, 16]);
    let (y, wanted) = (network.dense_layer("fit", x, 16, Init::FanIn), network.affine(x, 2.0, 0.0));
    let error = network.subtract(y, wanted);
    let squares = network.square(error);
    let mean = network.mean(squares);
    let loss = network.affine(mean, gain, 0.0);
    let mut trainer = Trainer::new(&gpu(), target, network, loss, 1).unwrap();
    trainer.initialise(0, 0, &Weights::new()).unwrap();
    trainer.begin(0, Schedule::cosine(0.1, 150), |_, _| true).unwrap();
    trainer.plan.write(x, 0, &(0..256).map(|i| f32::from(i % 17 == 0)).collect::<Vec<_>>()).unwrap();
    (trainer, x)
}

#[test]
fn a_step_that_is_not_finite_is_skipped_and_counted() {
    let (mut trainer, x) = regression(&own(), 1.0);
    trainer.plan.run(3).unwrap();
    let before = trainer.weights(0).unwrap();
    for bad in [f32::NAN, f32::INFINITY] {
        trainer.plan.write_start(x, 0, &[bad]).unwrap();
        trainer.plan.run(1).unwrap();
    }
    assert_eq!((trainer.weights(0).unwrap(), trainer.counts(0).unwrap()), (before, Counts { elapsed: 5, skipped: 2 }));
    trainer.plan.write_start(x, 0, &[1.0_f32]).unwrap();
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
        trainer.begin(0, Schedule { weight_decay: 0.0, ..Schedule::cosine(0.1, 150) }, |_, _| true).unwrap();
        trainer.plan.run(150).unwrap();
        let losses = trainer.losses(0, 0..150).unwrap();
        assert!(losses[149] < 0.02 * losses[0], "gain {gain}: from {} to {}", losses[0], losses[149]);
        assert_eq!(trainer.counts(0).unwrap().skipped, 0);
        assert_eq!(trainer.snapshot(0).unwrap()["adam.loss_scale"].values[0] < 1024.0, gain > 1.0);
    }
}

#[test]
fn the_papers_step_is_within_its_budgets_on_every_vendor() {
    for target in super::translation::vendors() {
        let program = super::translation::step(Workload::PAPER, &target);
        let total = |count: fn(&Dispatch) -> u64| program.dispatches.iter().map(count).sum::<u64>();
        assert!(total(|dispatch| dispatch.flops) <= 26_000_000_000, "{program}");
        assert!(total(|dispatch| dispatch.partial_bytes) <= 40 << 20, "{program}");
        assert!(program.bytes() <= 105 << 20, "{program}");
        // A dispatch costs a CPU nothing, so Winograd's passes are many there. With only eight bindings, less is fused.
        let most = match target.capabilities {
            has if has.software => 110,
            has if has.limits.bindings == 8 => 75,
            _ => 48,
        };
        assert!(program.dispatches.len() <= most, "{program}");
        let bindings = program.dispatches.iter().flat_map(|dispatch| &dispatch.bindings);
        let writes = bindings.filter(|bound| bound.written && program.scratch.contains(&bound.page.buffer)).count();
        assert!(3 * program.scratch.len() < 2 * writes, "{} buffers for {writes} results", program.scratch.len());
    }
}

#[test]
fn a_predictor_in_parts_gives_a_row_the_same_bits_in_any_company_and_follows_its_weights() {
    let mut network = Network::in_parts(3);
    let x = network.input([2, 4, 4, 4]);
    let larger = network.upsample(x);
    let y = network.conv_layer("layer", larger, Filter::square(3), 4, Init::FanIn);
    let weights: Weights =
        network.variables().iter().map(|variable| (variable.name.clone(), variable.initial(0))).collect();
    let mut predictor = Predictor::new(&gpu(), &own(), &network, x, &[y], &weights).unwrap();
    let rows: Vec<f32> = (0..11 * 64).map(|i| (i as f32).sin()).collect();
    let together = predictor.run(&rows).unwrap().remove(0);
    assert_eq!(together.shape, [11, 256]);
    for (row, expected) in rows.chunks(64).zip(together.rows()) {
        assert_eq!(predictor.run(row).unwrap()[0].values, expected);
    }

    // The folded filter is kept from run to run, and must follow the weights.
    let mut doubled = weights;
    doubled.values_mut().flat_map(|array| &mut array.values).for_each(|weight| *weight *= 2.0);
    predictor.load(&doubled).unwrap();
    assert_eq!(predictor.run(&rows).unwrap()[0].values, Vec::from_iter(together.values.iter().map(|y| 2.0 * y)));
}

#[test]
fn features_that_stay_on_the_device_give_what_they_give_through_the_host() {
    let (tiling, cell) = (Tiling { window: 24, stride: 16, cell: 4 }, Tiling { window: 1, stride: 1, cell: 1 });
    let mut first = Network::in_parts(2);
    let windows = first.input([2, 24, 24, 1]);
    let pooled = first.mean_pool(windows, Window::tiling(4));
    let features = tiling.middle(&mut first, pooled);
    let mut second = Network::in_parts(3);
    let cells = second.input([5, 1, 1, 1]);
    let squares = second.square(cells);
    let [mut first, mut second] =
        [(&first, windows, features), (&second, cells, squares)].map(|(network, input, output)| {
            Predictor::new(&gpu(), &own(), network, input, &[output], &Weights::new()).unwrap()
        });

    let image = |[height, width]: [usize; 2]| {
        Image::new([height, width, 1], Depth::F32, &Vec::from_iter((0..height * width).map(|i| (i as f32).sin())))
    };
    let images = [[40, 20], [8, 8], [16, 52]].map(image);
    let cell = cell.cover();
    for cover in [Edges::Repeated, Edges::Inside].map(|edges| Cover { edges, ..tiling.cover() }) {
        let maps = block(cover.run(&mut first, &[4], &images)).unwrap().into_iter().flatten();
        let maps: Vec<_> = maps.map(|map| Image::from_array(&map)).collect();
        let through_host = block(cell.run(&mut second, &[1], &maps)).unwrap();
        assert_eq!(block(cover.run_both(&mut first, (cell, &mut second), &[1], &images)).unwrap(), through_host);
    }
}
