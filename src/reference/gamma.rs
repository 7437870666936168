//! Gamma(a, 1) draws and their implicit gradient, for log Y. Twin: `shaders/common/gamma.wgsl`.

use super::{
    random::{self, Key},
    special::{digamma, lgamma},
};

const TERMS: u32 = 300;

/// The logarithm of a draw, by Marsaglia and Tsang's method.
pub fn log_draw(a: f64, mut key: Key) -> f64 {
    let d = if a < 1.0 { a + 1.0 } else { a } - 1.0 / 3.0;
    loop {
        let u = random::uniform(key);
        let x = random::to_normal(u[0], u[1]);
        let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
        if v > 0.0 && u[2].ln() < 0.5 * x * x + d * (1.0 - v + v.ln()) {
            return (d * v).ln() + if a < 1.0 { u[3].ln() / a } else { 0.0 };
        }
        key[2] += 1 << 16;
    }
}

/// `Σ yᵏ / ((a + 1)…(a + k))`, and its derivative by a.
fn series(a: f64, y: f64) -> (f64, f64) {
    let (mut term, mut harmonic, mut sum, mut slope) = (1.0, 0.0, 1.0, 0.0);
    for k in (1..=TERMS).map(f64::from) {
        term *= y / (a + k);
        harmonic += 1.0 / (a + k);
        sum += term;
        slope -= term * harmonic;
    }
    (sum, slope)
}

/// P(a, y), the share of draws below y.
pub fn cdf(a: f64, log_y: f64) -> f64 {
    series(a, log_y.exp()).0 * (a * log_y - log_y.exp() - lgamma(a + 1.0)).exp()
}

/// The log Y at which [`cdf`] is `quantile`, by bisection.
pub fn log_quantile(a: f64, quantile: f64) -> f64 {
    let (mut low, mut high) = (-700.0, 5.0);
    for _ in 0..64 {
        let middle = 0.5 * (low + high);
        *if cdf(a, middle) < quantile { &mut low } else { &mut high } = middle;
    }
    low
}

/// d(log Y)/da with the quantile held fixed.
pub fn log_gradient(a: f64, log_y: f64) -> f64 {
    let y = log_y.exp();
    if y <= a.max(1.0) {
        let (sum, slope) = series(a, y);
        return -(slope + sum * (log_y - digamma(a + 1.0))) / a;
    }
    let (mut t, mut slope) = (y + f64::from(2 * TERMS + 1) - a, -1.0);
    for k in (1..=TERMS).rev().map(f64::from) {
        let n = k * (k - a);
        slope = -1.0 + k / t + n * slope / (t * t);
        t = y + 2.0 * k - 1.0 - a - n / t;
    }
    (log_y - digamma(a) - slope / t) / t
}
