//! What is checked.

use rand::RngExt;

use super::Case;
use crate::{
    methods::{Architecture, ImageTerm, LatentTerm, Model},
    nn::{Array, Rng, Weights},
    reference::{conv::Conv, loss::OutlierPenalty, pool::Window},
    stats::mean_shift,
    tape::Tensor,
    verification::{
        Record,
        probes::{adam, feed, least_of_dense},
    },
};

/// How many of the first [`CASES`] are made of matrix products.
pub const PRODUCT_CASES: usize = 6;
/// Those whose convolutions keep an image's size.
pub const SAME_SIZE_CASES: std::ops::Range<usize> = 3..7;

/// Every operation, by name. The gradient is taken of a case's first output.
pub const CASES: &[(&str, Record)] = &[
    ("convolution", any_convolution),
    ("dense", dense),
    ("products of two activations", activations),
    ("convolution of many small images", batched_convolution),
    ("convolution and pooling", pooled_convolution),
    ("upsampling and convolution", upsampled_convolution),
    ("convolutions around batch norm", normalised_convolutions),
    ("nearest point", nearest_point),
    ("pooling", pooling),
    ("mean pooling", mean_pooling),
    ("batch norm", batch_norm),
    ("running norm", running_norm),
    ("layer norm", layer_norm),
    ("softmax and GELU", softmax_and_gelu),
    ("attention", attention),
    ("arithmetic", arithmetic),
    ("rearranging", rearranging),
    ("quarter turns", quarter_turns),
    ("reductions", reductions),
    ("lgamma and digamma", special_functions),
    ("Gamma draws", gamma_draws),
    ("GG density", gg_density),
    ("GG samples", gg_samples),
    ("one-class loss", one_class_loss),
    ("cross-entropy", cross_entropy),
    ("MeanShift by blocks", |case| neighbour_sums(case, 1..=15)),
    ("MeanShift by products", |case| neighbour_sums(case, 16..=40)),
    ("Adam", adam),
    ("feed", feed),
    ("ss-gVAE loss", whole_loss),
];

fn eighths(rng: &mut Rng, _: usize) -> f64 {
    f64::from(rng.random_range(-8..=8)) / 8.0
}

fn images(case: &mut Case, least_side: usize) -> [usize; 4] {
    [case.size(1..=4), case.size(least_side..=13), case.size(least_side..=13), case.channels()]
}

/// A convolution of given shapes, with or without 2 x 2 max-pooling.
pub fn convolution(case: &mut Case, conv: Conv, pooled: bool) -> Vec<Tensor> {
    let (x, w) = (case.exact([conv.batch, conv.height, conv.width, conv.inputs]), case.exact(conv.filter()));
    let y = case.network.conv(x, w, conv.stride, conv.padding as usize);
    vec![if pooled { case.network.max_pool(y, Window::HALVE) } else { y }]
}

fn filtered(case: &mut Case, x: Tensor, size: usize, stride: usize, padding: usize) -> Tensor {
    let outputs = case.channels();
    let w = case.exact([size, size, x.channels(), outputs]);
    case.network.conv(x, w, stride, padding)
}

fn any_convolution(case: &mut Case) -> Vec<Tensor> {
    let size = 2 * case.size(0..=3) + 1;
    let (shape, stride, padding) = (images(case, size), case.size(1..=3), case.size(0..=size));
    let x = case.exact(shape);
    vec![filtered(case, x, size, stride, padding)]
}

fn dense(case: &mut Case) -> Vec<Tensor> {
    let (rows, inputs, outputs) =
        (case.size(1..=150), case.channels() * case.size(1..=40), case.channels() * case.size(1..=4));
    let [x, w] = [[rows, inputs], [inputs, outputs]].map(|shape| case.exact(shape));
    let (bias, y) = (case.uniform([outputs], -1.0..1.0), case.network.dense(x, w));
    vec![case.network.add_bias(y, bias)]
}

/// Attention's two products, without the softmax between them. Their gradients take the third transposition.
fn activations(case: &mut Case) -> Vec<Tensor> {
    let [batch, heads, queries, keys, width] =
        [case.size(1..=3), case.size(1..=2), case.size(1..=40), case.channels(), case.channels()];
    let [q, k, v] = [queries, keys, keys].map(|rows| case.exact([batch, heads, rows, width]));
    let scores = case.network.matmul_transposed(q, k);
    vec![case.network.matmul(scores, v), scores]
}

/// Its batch and its channels are whole slices of a sum, so each of its products can skip padding.
fn batched_convolution(case: &mut Case) -> Vec<Tensor> {
    let (height, width, radius) = (case.size(2..=5), case.size(2..=5), case.size(1..=2));
    let conv = Conv {
        batch: 32,
        height,
        width,
        inputs: 32,
        outputs: 32,
        size: 2 * radius + 1,
        stride: 1,
        padding: radius as isize,
    };
    let pooled = case.rng.random();
    convolution(case, conv, pooled)
}

/// On a GPU, the sums of batch norm are made in the stores of the products on either side of it.
fn normalised_convolutions(case: &mut Case) -> Vec<Tensor> {
    let (shape, channels) = (images(case, 3), 4 << case.size(0..=2));
    let (x, w) = (case.exact(shape.map(|size| size.min(8))), case.exact([3, 3, shape[3].min(8), channels]));
    let (affine, running) =
        (case.uniform([2, channels], 0.5..1.5), case.constant([2, channels], |rng, _| rng.random()));
    let larger = if case.rng.random() { case.network.upsample(x) } else { x };
    let convolved = case.network.conv(larger, w, 1, 1);
    let normalised = case.network.batch_norm(convolved, affine, running);
    let bent = case.network.leaky_relu(normalised, 0.1);
    vec![filtered(case, bent, 3, 1, 1), running]
}

fn nearest_point(case: &mut Case) -> Vec<Tensor> {
    let (rows, width, points) = (case.size(1..=700), case.channels(), 4 * case.size(1..=300));
    let [x, w, bias] = [[rows, width], [width, points], [1, points]].map(|shape| case.constant(shape, Case::fraction));
    vec![least_of_dense(case, x, w, bias)]
}

fn pooled_convolution(case: &mut Case) -> Vec<Tensor> {
    let shape = images(case, 2);
    let x = case.exact(shape);
    let radius = case.size(1..=2);
    let y = filtered(case, x, 2 * radius + 1, 1, radius);
    vec![case.network.max_pool(y, Window::HALVE)]
}

fn upsampled_convolution(case: &mut Case) -> Vec<Tensor> {
    let (shape, radius) = (images(case, 1), case.size(0..=3));
    let x = case.exact(shape);
    let larger = case.network.upsample(x);
    vec![filtered(case, larger, 2 * radius + 1, 1, radius)]
}

fn window(case: &mut Case) -> Window {
    let size = case.size(2..=3);
    Window { size, stride: case.size(1..=3), padding: case.size(0..=size / 2) }
}

fn pooling(case: &mut Case) -> Vec<Tensor> {
    let (shape, window) = (images(case, 3), window(case));
    let x = case.uniform(shape, -1.0..1.0);
    vec![case.network.max_pool(x, window)]
}

fn mean_pooling(case: &mut Case) -> Vec<Tensor> {
    let (shape, window) = (images(case, 3), window(case));
    let x = case.input(shape, eighths);
    vec![case.network.mean_pool(x, window)]
}

fn batch_norm(case: &mut Case) -> Vec<Tensor> {
    let (rows, channels) = (case.size(3..=5000), case.channels());
    let (x, affine) = (case.uniform([rows, channels], -1.0..3.0), case.uniform([2, channels], 0.5..1.5));
    let running = case.constant([2, channels], |rng, _| rng.random());
    vec![case.network.batch_norm(x, affine, running), running]
}

fn running_norm(case: &mut Case) -> Vec<Tensor> {
    let shape = images(case, 1);
    let (x, affine) = (case.input(shape, eighths), case.uniform([2, shape[3]], -1.0..1.0));
    let running = case.constant([2, shape[3]], |rng, _| rng.random());
    vec![case.network.running_norm(x, affine, running)]
}

/// Mostly short, and now and then too long for one thread.
fn rows(case: &mut Case) -> [usize; 2] {
    if case.size(0..=3) == 0 {
        [case.size(1..=2), 4200 * case.size(3..=5)]
    } else {
        [case.size(1..=90), case.channels() * case.size(3..=12)]
    }
}

fn layer_norm(case: &mut Case) -> Vec<Tensor> {
    let shape = rows(case);
    let x = case.uniform(shape, 4.0..6.0);
    let [gain, shift] = [(); 2].map(|()| case.uniform([shape[1]], -1.0..1.0));
    vec![case.network.layer_norm(x, gain, shift, 1e-3)]
}

fn softmax_and_gelu(case: &mut Case) -> Vec<Tensor> {
    let shape = rows(case);
    let (x, tape) = (case.uniform(shape, -6.0..6.0), &mut case.network);
    let bent = tape.gelu(x);
    // Its exponentials would overflow.
    let large = tape.affine(x, 4.0, 100.0);
    vec![tape.softmax(bent), bent, tape.softmax(large)]
}

fn attention(case: &mut Case) -> Vec<Tensor> {
    let [batch, heads, queries, keys] = [2, 3, 100, 200].map(|most| case.size(1..=most));
    let width = 4 * case.size(1..=20);
    let [q, k, v] = [queries, keys, keys].map(|tokens| case.uniform([batch, tokens, heads * width], -3.0..3.0));
    vec![case.network.attention(q, k, v, heads)]
}

fn arithmetic(case: &mut Case) -> Vec<Tensor> {
    let shape = images(case, 1);
    let ([a, b], tape) = ([(); 2].map(|()| case.uniform(shape, -2.0..2.0)), &mut case.network);
    let (sum, difference) = (tape.add(a, b), tape.subtract(a, b));
    let (square, bent) = (tape.square(sum), tape.leaky_relu(difference, 0.1));
    let product = tape.multiply(square, bent);
    let positive = tape.affine(square, 1.0, 0.5);
    let (scaled, root) = (tape.affine(product, -1.5, 0.25), tape.power(positive, 0.5));
    vec![tape.add(scaled, root), bent, tape.power(square, 0.5)]
}

fn rearranging(case: &mut Case) -> Vec<Tensor> {
    let shape @ [batch, height, width, channels] = images(case, 1);
    let (other, start) = (case.channels(), case.size(0..=channels - 1));
    let (a, b) = (case.uniform(shape, -1.0..1.0), case.uniform([batch, height, width, other], -1.0..1.0));
    let tape = &mut case.network;
    let joined = tape.concatenate(a, b);
    let cut = tape.columns(joined, start..channels + other);
    let turned = tape.transpose(cut, [height, width, cut.channels()], [batch, width, height, cut.channels()]);
    let twice = tape.tile(turned, turned.shape.with_batch(2 * batch));
    let spread = tape.spread(twice, twice.shape.with_channels(4 * twice.channels()));
    vec![tape.first_rows(spread, batch + 1)]
}

fn quarter_turns(case: &mut Case) -> Vec<Tensor> {
    let [batch, side, _, channels] = images(case, 1);
    let x = case.constant([batch, side, side, channels], eighths);
    vec![case.network.quarter_turns(x), case.network.turn_labels(batch)]
}

fn reductions(case: &mut Case) -> Vec<Tensor> {
    let (long, short) = ([case.size(1..=3), 3500 * case.channels()], [case.size(1..=900), case.channels()]);
    let ([long, short], tape) = ([long, short].map(|shape| case.uniform(shape, -0.5..1.0)), &mut case.network);
    let (norms, sums) = (tape.squared_norms(long), tape.sum_columns(short));
    let mean = tape.mean(sums);
    let shifted = tape.add_bias(norms.reshape([norms.len(), 1]), mean);
    vec![shifted, tape.sum_rows(short), tape.min_rows(short), tape.min_rows(long), sums]
}

fn gamma_shapes(case: &mut Case) -> Tensor {
    let len = case.size(100..=400);
    case.input([len], |rng, _| 10_f64.powf(rng.random_range(-1.0..1.0)))
}

fn special_functions(case: &mut Case) -> Vec<Tensor> {
    let x = gamma_shapes(case);
    vec![case.network.lgamma(x), case.network.digamma(x)]
}

fn gamma_draws(case: &mut Case) -> Vec<Tensor> {
    let shapes = gamma_shapes(case);
    vec![case.network.gamma_log_draw(shapes)]
}

fn gg_density(case: &mut Case) -> Vec<Tensor> {
    let (rows, channels) = (case.size(1..=60), case.channels());
    let (x, heads) = (case.uniform([rows, channels], -1.0..1.0), case.uniform([rows, 3 * channels], -2.0..2.0));
    vec![case.network.gg_log_density(x, heads)]
}

fn gg_samples(case: &mut Case) -> Vec<Tensor> {
    let shape = [case.size(1..=20), 3 * case.channels()];
    let heads = case.uniform(shape, -4.0..4.0);
    case.network.gg_sample(heads).into()
}

fn one_class_loss(case: &mut Case) -> Vec<Tensor> {
    let rows = case.size(1..=400);
    let costs = case.uniform([rows], 0.5..4.0);
    let labels = case.constant([rows], |rng, _| f64::from(rng.random_range(-1..=1)));
    let (weights, tape) = (case.constant([2], |_, i| [0.8, 0.2][i]), &mut case.network);
    let [a, b] = [OutlierPenalty::Margin(0.5), OutlierPenalty::Reciprocal]
        .map(|penalty| tape.one_class_loss(costs, labels, weights, penalty));
    vec![tape.add(a, b), a]
}

fn cross_entropy(case: &mut Case) -> Vec<Tensor> {
    let (rows, classes) = (case.size(1..=300), case.channels() + 1);
    let logits = case.uniform([rows, classes], -6.0..6.0);
    let labels = case.constant([rows], |rng, _| f64::from(rng.random_range(-1..classes as i32)));
    vec![case.network.cross_entropy(logits, labels)]
}

fn neighbour_sums(case: &mut Case, dimensions: std::ops::RangeInclusive<usize>) -> Vec<Tensor> {
    let (dimensions, seeds, points) = (case.size(dimensions), case.size(1..=40), case.size(100..=900));
    let width = (dimensions + 1).next_multiple_of(4);
    // Runs of 64 points are near each other, so that a sphere holds some blocks whole, cuts others, and misses the rest.
    let coordinate = |rng: &mut Rng, i: usize, run: usize| match i % width {
        axis if axis < dimensions => eighths(rng, i) + if axis == 0 { (i / width / run) as f64 } else { 0.0 },
        axis => f64::from(axis == dimensions),
    };
    let points = Array::matrix((0..points * width).map(|i| coordinate(&mut case.rng, i, 64) as f32).collect(), width);
    let seeds = case.constant([seeds, width], |rng, i| coordinate(rng, i, 3));
    // Squared distances are multiples of 1/64, so none is on the sphere.
    let radius = case.constant([1], |_, _| (3.0 * dimensions as f64 + 1.0 / 128.0).sqrt());
    let mut weights = Weights::new();
    let sums = mean_shift::neighbour_sums(&mut case.network, [seeds, radius], points, &mut weights);
    for variable in case.network.variables().to_vec() {
        case.set(variable.tensor, |_, i| weights[&variable.name].values[i].into());
    }
    vec![sums]
}

fn whole_loss(case: &mut Case) -> Vec<Tensor> {
    let architecture =
        Architecture { side: 16, channels: case.size(1..=3), width: case.size(3..=4), latent: case.size(3..=8) };
    let terms = [(LatentTerm::Variational, ImageTerm::Gg), (LatentTerm::Centre, ImageTerm::Squared)];
    let (latent_term, image_term) = terms[case.size(0..=3) / 3];
    let model = Model { latent_term, image_term, draws: case.size(1..=2), ..Model::ss_gvae(architecture) };
    let x = case.constant([8, 16, 16, architecture.channels], |rng, _| rng.random());
    let (labels, weights) =
        (case.constant([8], |_, row| f64::from(row >= 6)), case.constant([2], |_, i| [0.8, 0.2][i]));
    vec![model.loss(&mut case.network, x, labels, weights).total]
}
