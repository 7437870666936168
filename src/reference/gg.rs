//! The generalized Gaussian of the ss-gVAE paper. Twins: `shaders/common/gg.wgsl`, `shaders/gg.wgsl`.

use super::{
    gamma,
    special::{digamma, lgamma, sigmoid},
};

/// Δ, the least scale.
pub const DELTA: f64 = 0.01;
/// ε, which smooths the density's peak.
pub const EPSILON: f64 = 0.001;
/// τ, under the least shape.
pub const TAU: f64 = 0.5;

/// One element's distribution.
#[derive(Clone, Copy, Debug)]
pub struct Gg {
    /// μ.
    pub mean: f64,
    /// s, from 0.03 to 55.
    pub scale: f64,
    /// ρ, from 0.7 to 4.6.
    pub shape: f64,
    scale_slope: f64,
    shape_slope: f64,
}

impl Gg {
    /// From heads (μ, α, β). Zero heads give scale 1.01 and shape 2.
    pub fn from_heads([mean, alpha, beta]: [f64; 3]) -> Self {
        let (t, s) = ((alpha / 4.0).tanh(), sigmoid(beta + std::f64::consts::LN_2));
        let (scale, shape) = ((4.0 * t).exp(), (2.0 - TAU) * (3.0 * s - 2.0).exp());
        let (scale_slope, shape_slope) = (scale * (1.0 - t * t), shape * 3.0 * s * (1.0 - s));
        Self { mean, scale: DELTA + scale, shape: TAU + shape, scale_slope, shape_slope }
    }

    /// Each element's distribution, from heads `[.., 3 · channels]`.
    pub fn all(heads: &[f64], channels: usize) -> Vec<Self> {
        let row = |row: &[f64]| -> Vec<Self> {
            (0..channels).map(|c| Self::from_heads([0, 1, 2].map(|head| row[head * channels + c]))).collect()
        };
        heads.chunks(3 * channels).flat_map(row).collect()
    }

    /// Eq. 5, with its constant.
    pub fn log_density(self, x: f64) -> f64 {
        let u = (x - self.mean) / self.scale;
        (self.shape / (2.0 * self.scale)).ln() - lgamma(1.0 / self.shape) - (u * u + EPSILON).powf(self.shape / 2.0)
    }

    /// The gradient of Eq. 5 by the heads.
    pub fn log_density_gradient(self, x: f64) -> [f64; 3] {
        let u = (x - self.mean) / self.scale;
        let base = u * u + EPSILON;
        let power = base.powf(self.shape / 2.0);
        let by_mean = power * self.shape * u / (base * self.scale);
        let by_scale = by_mean * u - 1.0 / self.scale;
        let a = 1.0 / self.shape;
        let by_shape = a + a * a * digamma(a) - 0.5 * power * base.ln();
        [by_mean, by_scale * self.scale_slope, by_shape * self.shape_slope]
    }

    /// Eq. 6, for a draw Y from Gamma(1/ρ, 1) and a random sign.
    pub fn sample(self, log_y: f64, sign: f64) -> f64 {
        self.mean + self.scale * sign * (log_y / self.shape).exp()
    }

    /// The gradient of Eq. 6 by the heads, with the draw's quantile held fixed.
    pub fn sample_gradient(self, log_y: f64, sign: f64) -> [f64; 3] {
        let a = 1.0 / self.shape;
        let unit = sign * (a * log_y).exp();
        let by_shape = -self.scale * unit * a * a * (log_y + a * gamma::log_gradient(a, log_y));
        [1.0, unit * self.scale_slope, by_shape * self.shape_slope]
    }
}

/// Lays each element's three values out as heads `[.., 3 · channels]`.
pub fn to_heads(triples: &[[f64; 3]], channels: usize) -> Vec<f64> {
    triples.chunks(channels).flat_map(|row| (0..3).flat_map(move |head| row.iter().map(move |t| t[head]))).collect()
}
