//! Random graphs: whatever is rewritten and fused, a plan gives the reference's results and gradients.

use rand::{RngExt, seq::IndexedRandom};

use super::{on_device, own};
use crate::{
    check::{self, Case, Recorded},
    gpu::Family,
    kernels::{Target, Use},
    tape::{Tensor, Window},
    verification::{compare, tolerance},
};

const MOST_VALUES: usize = 20_000;

/// Weights that keep a layer's output about as large as its input.
fn weights(case: &mut Case, shape: [usize; 4]) -> Tensor {
    let bound = (3.0 / shape[..3].iter().product::<usize>() as f64).sqrt();
    case.uniform(shape, -bound..bound)
}

/// An earlier tensor of this shape, or a new input.
fn partner(case: &mut Case, made: &[Tensor], x: Tensor) -> Tensor {
    let alike = Vec::from_iter(made.iter().copied().filter(|other| other.shape == x.shape && *other != x));
    alike.choose(&mut case.rng).copied().unwrap_or_else(|| case.uniform(x.shape, -1.0..1.0))
}

fn convolve(case: &mut Case, x: Tensor) -> Tensor {
    let size = *[1, 3, 3, 5].choose(&mut case.rng).unwrap();
    let stride = if case.rng.random_bool(0.2) { 2 } else { 1 };
    let outputs = case.channels().min(16);
    let w = weights(case, [size, size, x.channels(), outputs]);
    case.network.conv(x, w, stride, size / 2)
}

/// Applies an operation, chosen at random, to images. None if it does not fit them.
fn step(case: &mut Case, made: &[Tensor], x: Tensor) -> Option<Tensor> {
    let [batch, height, width, channels] = x.image();
    let side = height.min(width);
    Some(match case.size(0..=25) {
        0..=2 => convolve(case, x),
        3 if side >= 2 => {
            let convolved = convolve(case, x);
            let fits = convolved.image()[1].min(convolved.image()[2]) >= 2;
            if fits { case.network.max_pool(convolved, Window::HALVE) } else { convolved }
        }
        4 if 4 * x.len() < MOST_VALUES => {
            let larger = case.network.upsample(x);
            if case.rng.random_bool(0.7) { convolve(case, larger) } else { larger }
        }
        5 if side >= 2 => case.network.max_pool(x, Window { size: 3, stride: 2, padding: 1 }),
        6 if side >= 2 => {
            let window = *[Window::HALVE, Window::same(3), Window::tiling(side)].choose(&mut case.rng)?;
            case.network.mean_pool(x, window)
        }
        7 | 8 if x.len() >= 16 * channels => {
            let affine = case.uniform([2, channels], 0.5..1.0);
            let running = case.constant([2, channels], |rng, _| rng.random_range(0.5..1.0));
            if case.rng.random_bool(0.7) {
                case.network.batch_norm(x, affine, running)
            } else {
                case.network.running_norm(x, affine, running)
            }
        }
        9 | 10 => case.network.leaky_relu(x, 0.1),
        11 => {
            let bias = case.uniform([channels], -1.0..1.0);
            case.network.add_bias(x, bias)
        }
        12 | 13 => {
            let other = partner(case, made, x);
            match case.size(0..=2) {
                0 => case.network.add(x, other),
                1 => case.network.multiply(x, other),
                _ => {
                    let half = case.network.affine(other, 0.5, 0.1);
                    case.network.subtract(x, half)
                }
            }
        }
        14 => {
            let squares = case.network.square(x);
            let positive = case.network.affine(squares, 1.0, 0.5);
            case.network.power(positive, -0.5)
        }
        15 if channels > 1 => {
            let start = case.size(0..=channels - 2);
            let end = case.size(start + 1..=channels);
            case.network.columns(x, start..end)
        }
        16 => {
            let other = partner(case, made, x);
            case.network.concatenate(x, other)
        }
        17 => case.network.transpose(x, [height, width, channels], [batch, width, height, channels]),
        18 => {
            // As attention does, but for its softmax.
            let other = partner(case, made, x);
            let likeness = case.network.matmul_transposed(x, other);
            let mixed = case.network.matmul(likeness, x);
            case.network.affine(mixed, 1.0 / (width * channels) as f64, 0.0)
        }
        19 => {
            let sums = case.network.sum_rows(x);
            let means = case.network.affine(sums, batch as f64 / x.len() as f64, 1.0);
            let spread = case.network.spread(means, x.shape);
            case.network.multiply(x, spread)
        }
        20 => {
            let sums = case.network.sum_columns(x);
            let means = case.network.affine(sums, channels as f64 / x.len() as f64, 0.0);
            case.network.add_bias(x, means)
        }
        21 if 3 * x.len() < MOST_VALUES => {
            let heads = case.uniform(x.shape.with_channels(3 * channels), -0.5..0.5);
            let small = case.network.affine(x, 0.3, 0.0);
            case.network.gg_log_density(small, heads)
        }
        22 if channels > 2 => case.network.standardise(x, 0.01),
        23 => case.network.gelu(x),
        24 => case.network.softmax(x),
        25 if channels % 4 == 0 => {
            let other = partner(case, made, x);
            let [q, k] = [x, other].map(|map| map.reshape([batch, height * width, channels]));
            case.network.attention(q, k, q, channels / 4).reshape(x.shape)
        }
        _ => return None,
    })
}

/// Mostly a chain, with branches that join again, and with some of the values on the way asked for too.
fn graph(case: &mut Case) -> Vec<Tensor> {
    let shape = [case.size(1..=4), case.size(2..=10), case.size(2..=10), case.channels().min(12)];
    let mut made = vec![case.uniform(shape, -1.0..1.0)];
    let length = case.size(5..=10);
    while made.len() < length {
        let x = if case.rng.random_bool(0.8) { made[made.len() - 1] } else { *made.choose(&mut case.rng).unwrap() };
        let y = step(case, &made, x);
        made.extend(y);
    }
    let [last, other, also] = [made[length - 1], made[case.size(1..=length - 1)], made[case.size(1..=length - 1)]];
    let joined = case.network.concatenate(last.flatten(), other.flatten());
    if case.rng.random() { vec![joined, also] } else { vec![joined] }
}

fn holds_to_the_reference(seeds: std::ops::Range<u64>) {
    let mut targets = check::targets(&own());
    targets.retain(|(_, target)| target.fuse);
    targets.push(("Winograd", Target { winograd: Use::Always, ..own() }));
    targets.push((
        "padding skipped",
        Target { skip_padding: Use::Always, winograd: Use::Never, ..own().like(Family::Intel) },
    ));
    for seed in seeds {
        let (name, target) = &targets[seed as usize % targets.len()];
        let recorded = Recorded::new(target, seed, &graph);
        let program = recorded.program(1 + seed as usize % 2).unwrap();
        let mut results = [on_device(&recorded, program.clone()).unwrap(), recorded.on_reference().unwrap()];
        // A gradient that batch norm cancels is rounding alone, so each result counts as at least a share of the largest.
        let largest =
            results[1].iter().map(|result| result.iter().map(|x| x * x).sum::<f64>().sqrt()).fold(0.0, f64::max);
        results.iter_mut().flatten().for_each(|result| result.push(0.05 * largest));
        let verdict = compare(&results[0], &results[1], tolerance(target)).and_then(|()| recorded.check_gradients());
        verdict.unwrap_or_else(|error| panic!("seed {seed}, {name}: {error}\n{program}"));
    }
}

#[test]
fn random_graphs_hold_to_the_reference() {
    holds_to_the_reference(0..40);
}

#[test]
#[ignore = "slow"]
fn stress_many_random_graphs_hold_to_the_reference() {
    holds_to_the_reference(40..600);
}
