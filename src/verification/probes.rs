//! The few small cases that between them use each form of kernel.

use rand::RngExt;

use super::{Case, Record};
use crate::{
    kernels::{Precision, Target, Use, gemm::Variant},
    nn::{Adam, Depth, Feed, FeedShape, Schedule},
    tape::{Tensor, Window},
};

fn encoder_block(case: &mut Case, size: usize) -> Vec<Tensor> {
    let (x, w) = (case.exact([16, 2, 4, 16]), case.exact([size, size, 16, 16]));
    let (affine, running) = (case.uniform([2, 16], 0.5..1.5), case.constant([2, 16], |_, _| 1.0));
    let convolved = case.network.conv(x, w, 1, size / 2);
    let pooled = case.network.max_pool(convolved, Window::HALVE);
    let normalised = case.network.batch_norm(pooled, affine, running);
    vec![case.network.leaky_relu(normalised, 0.1)]
}

fn convolution(case: &mut Case) -> Vec<Tensor> {
    let (x, w) = (case.exact([2, 5, 6, 8]), case.exact([3, 3, 8, 20]));
    vec![case.network.conv(x, w, 1, 1)]
}

/// Its rows are long enough for a whole workgroup to share one, which takes subgroup operations.
fn draws(case: &mut Case) -> Vec<Tensor> {
    let heads = case.exact([2, 3 * 1100]);
    let [z, ..] = case.network.gg_sample(heads);
    let densities = case.network.gg_log_density(z, heads);
    vec![case.network.sum_rows(densities), case.network.min_rows(densities)]
}

pub(crate) fn least_of_dense(case: &mut Case, rows: Tensor, points: Tensor, bias: Tensor) -> Tensor {
    let products = case.network.dense(rows, points);
    let biased = case.network.add_bias(products, bias);
    case.network.min_rows(biased)
}

/// A search, and a product whose sum is so long that it is always split.
fn products(case: &mut Case) -> Vec<Tensor> {
    let shapes = [[5, 8], [8, 40], [1, 40], [1, 8200], [8200, 4]];
    let [rows, points, bias, long, columns] = shapes.map(|shape| case.constant(shape, Case::fraction));
    vec![least_of_dense(case, rows, points, bias), case.network.dense(long, columns)]
}

fn transformer(case: &mut Case) -> Vec<Tensor> {
    let x = case.constant([1, 70, 8], Case::fraction);
    let normal = case.network.standardise(x, 0.1);
    let mixed = case.network.attention(normal, x, normal, 2);
    vec![case.network.gelu(mixed)]
}

pub(crate) fn adam(case: &mut Case) -> Vec<Tensor> {
    let lens = [case.size(1..=9), case.size(100..=40_000)];
    let parameters = lens.map(|len| case.constant([1, len], |rng, _| rng.random_range(-1.0..1.0)));
    let [a, b] = parameters.map(|parameter| case.network.squared_norms(parameter));
    let loss = case.network.add(a, b);
    let adam = Adam::record(&mut case.network, loss, &parameters).expect("the loss is one number");
    let schedule = Schedule { clip_norm: 50.0, weight_decay: 0.01, ..Schedule::cosine(0.5, 100) };
    let schedule = schedule.values(Precision::F32).expect("the settings are in range");
    case.set(adam.schedule, |_, i| f64::from(schedule[i]));
    case.set(adam.state, |_, i| [30.0, 32.0, 2.0, 7.0][i]);
    case.set(adam.loss_scale, |_, _| 1.0);
    case.set(adam.trainable, |rng, _| f64::from(rng.random::<u32>()));
    let moments = [adam.first_moment, adam.second_moment];
    moments.into_iter().for_each(|moment| _ = case.set(moment, |rng, _| rng.random_range(0.001..0.1)));
    [&parameters[..], &moments, &[adam.state, adam.history, case.network.clock()]].concat()
}

pub(crate) fn feed(case: &mut Case) -> Vec<Tensor> {
    let ([height, width], channels, jitter) =
        ([case.size(5..=13), case.size(5..=13)], case.size(1..=3), case.size(0..=3) as u32);
    let (batch, side, spots, samples) = (case.size(6..=20), 4 * case.size(2..=8), 11, height * width * channels);
    let mut outputs = Vec::new();
    for depth in [Depth::U8, Depth::U16(16_383), Depth::F32] {
        let shape = FeedShape { batch, side, channels, depth, bytes: spots * samples * depth.bytes(), spots, jitter };
        let (feed, cell_labels) = Feed::record(&mut case.network, shape).with_blemishes(&mut case.network, 4);
        case.set(feed.pixels, |rng, _| {
            f64::from(if depth == Depth::F32 { rng.random::<f32>().to_bits() } else { rng.random() })
        });
        case.set(feed.spots, |rng, i| {
            [i / 4 * samples, height, width, rng.random_range(0..height) << 16 | (width / 2)][i % 4] as f64
        });
        case.set(feed.quota, |_, i| [8.0, 3.0, 3.0, 2.0][i]);
        outputs.extend([feed.windows, feed.labels, feed.picks, cell_labels]);
    }
    outputs
}

/// Each probe, with every path that `target` allows forced upon its small shapes.
/// `thorough` adds every tile and the largest shaders, which a software adapter takes too long to compile.
pub(super) fn all(target: &Target, thorough: bool) -> Vec<(Target, Record)> {
    let forced = |usage| if usage == Use::Never { Use::Never } else { Use::Always };
    let direct = Target { winograd: Use::Never, skip_padding: forced(target.skip_padding), ..target.clone() };
    // Scoring is in f32, whatever training is in.
    let single = Target { precision: Precision::F32, ..direct.clone() };
    let block: Record = if thorough { |case| encoder_block(case, 5) } else { |case| encoder_block(case, 3) };
    let mut probes = Vec::from([block, draws, products, transformer, adam].map(|probe| (single.clone(), probe)));
    probes.push((Target { winograd: forced(target.winograd), ..single.clone() }, block));
    if target.precision == Precision::F16 {
        probes.push((direct, block));
    }
    if thorough {
        probes.push((single.clone(), feed));
        let used = |variant: &Variant| {
            variant.suits(target) && [Precision::F32, target.precision].contains(&variant.precision())
        };
        for variant in Variant::all(target).into_iter().filter(used) {
            probes.push((Target { forced: Some(variant), ..single.clone() }, convolution));
        }
    }
    probes
}
