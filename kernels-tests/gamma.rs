//! The samplers' distributions, and the implicit gradient against mpmath.

use super::{own, run};
use crate::reference::{gamma, gg::Gg, random, special::lgamma};

const DRAWS: usize = 50_000;

/// Kolmogorov and Smirnov's statistic, scaled so that 1.95 is passed once in a thousand times.
fn distance_from_uniform(mut quantiles: Vec<f64>) -> f64 {
    quantiles.sort_by(f64::total_cmp);
    let count = quantiles.len() as f64;
    quantiles
        .iter()
        .enumerate()
        .map(|(rank, quantile)| (quantile - (rank as f64 + 0.5) / count).abs())
        .fold(0.0, f64::max)
        * count.sqrt()
}

#[test]
fn gamma_draws_follow_the_distribution_and_their_gradient_averages_one() {
    for shape in [0.1_f32, 0.5, 1.0, 1.4, 10.0] {
        let (shapes, a) = (vec![shape; DRAWS], f64::from(shape));
        let draws = run(&own(), [&shapes], |tape, [shapes]| tape.gamma_log_draw(shapes));
        let distance = |a: f64| distance_from_uniform(draws.iter().map(|&log_y| gamma::cdf(a, log_y.into())).collect());
        assert!(distance(a) < 1.95, "shape {shape}: {}", distance(a));
        assert!(distance(1.05 * a) > 1.95, "the test cannot tell shape {shape} from one 5% larger");

        let slopes = run(&own(), [&shapes, &draws], |tape, [shapes, draws]| tape.gamma_log_gradient(shapes, draws));
        let mean =
            draws.iter().zip(slopes).map(|(log_y, slope)| f64::from(log_y.exp() * slope)).sum::<f64>() / DRAWS as f64;
        assert!((mean - 1.0).abs() < 0.04, "shape {shape}: the mean of dY/da is {mean}");
    }
}

#[test]
fn the_gamma_gradient_is_within_1e_4_of_mpmath() {
    let table: Vec<[f64; 3]> = serde_json::from_str(include_str!("gamma_gradient.json")).unwrap();
    let [shapes, draws] = [0, 1].map(|column| table.iter().map(|row| row[column] as f32).collect::<Vec<_>>());
    let slopes = run(&own(), [&shapes, &draws], |tape, [shapes, draws]| tape.gamma_log_gradient(shapes, draws));
    let mut worst = 0.0_f64;
    for (&[a, log_y, expected], slope) in table.iter().zip(slopes) {
        assert!((gamma::log_gradient(a, log_y) / expected - 1.0).abs() < 1e-10, "the reference at ({a}, {log_y})");
        worst = worst.max((f64::from(slope) / expected - 1.0).abs());
        assert!(slope.is_finite() && worst < 1e-4, "at ({a}, {log_y}): {slope}, not {expected}");
    }
    println!("largest relative error: {worst:.1e}");
}

#[test]
fn gg_samples_have_the_closed_form_divergence_and_both_signs() {
    let heads = [0.7, -0.5, -1.0];
    let z = run(&own(), [&heads.map(|head| head as f32).repeat(DRAWS)], |tape, [heads]| {
        tape.gg_sample(heads.reshape([DRAWS, 3]))[0]
    });
    let (gg, half_log_tau) = (Gg::from_heads(heads), 0.5 * std::f64::consts::TAU.ln());
    let (a, mean_of) =
        (1.0 / gg.shape, |f: &dyn Fn(f64) -> f64| z.iter().map(|&z| f(z.into())).sum::<f64>() / DRAWS as f64);
    let variance = gg.scale.powi(2) * (lgamma(3.0 * a) - lgamma(a)).exp();
    let expected = 0.5 * (gg.mean.powi(2) + variance) + half_log_tau - a - (2.0 * gg.scale * a).ln() - lgamma(a);
    assert!((mean_of(&|z| 0.5 * z * z + half_log_tau + gg.log_density(z)) - expected).abs() < 0.015);
    assert!((mean_of(&|z| f64::from(z > gg.mean)) - 0.5).abs() < 0.01);
}

#[test]
fn a_shuffle_visits_every_index_once_and_changes_each_epoch() {
    for count in [1, 2, 3, 16, 17, 1000] {
        let epoch = |epoch| (0..count).map(|index| random::shuffled(index, count, [7, epoch, 0])).collect::<Vec<_>>();
        let mut sorted = epoch(0);
        sorted.sort_unstable();
        assert_eq!(sorted, Vec::from_iter(0..count));
        assert!(count < 16 || (epoch(0) != epoch(1) && epoch(0) != sorted));
    }
}
