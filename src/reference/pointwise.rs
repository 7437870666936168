//! Arithmetic on single elements. Twin: `shaders/pointwise.wgsl`.

use serde::Serialize;

use super::{gamma, special};

/// The least base of a power. It absorbs rounding in a difference that should be zero.
pub const LEAST_BASE: f64 = 1e-12;

/// A function of one element of each input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Pointwise {
    Copy,
    Add,
    Subtract,
    Multiply,
    /// A loss's stored slope times its gradient. It is never worth storing.
    ApplySlope,
    Affine {
        gain: f64,
        shift: f64,
    },
    Square,
    Power {
        exponent: f64,
    },
    /// Of dy and x.
    PowerBackward {
        exponent: f64,
    },
    LeakyRelu {
        slope: f64,
    },
    /// Of dy and y.
    LeakyReluBackward {
        slope: f64,
    },
    Gelu,
    /// Of dy and x.
    GeluBackward,
    Lgamma,
    Digamma,
    /// Of a shape and log Y.
    GammaLogGradient,
}

impl Pointwise {
    /// Its value for one element of each input.
    pub fn of(self, x: &[f64]) -> f64 {
        match self {
            Self::Copy => x[0],
            Self::Add => x[0] + x[1],
            Self::Subtract => x[0] - x[1],
            Self::Multiply | Self::ApplySlope => x[0] * x[1],
            Self::Affine { gain, shift } => gain * x[0] + shift,
            Self::Square => x[0] * x[0],
            Self::Power { exponent } => x[0].max(LEAST_BASE).powf(exponent),
            Self::PowerBackward { exponent } if x[1] > LEAST_BASE => x[0] * exponent * x[1].powf(exponent - 1.0),
            Self::PowerBackward { .. } => 0.0,
            Self::LeakyRelu { slope } => x[0] * if x[0] > 0.0 { 1.0 } else { slope },
            Self::LeakyReluBackward { slope } => x[0] * if x[1] > 0.0 { 1.0 } else { slope },
            Self::Gelu => x[0] * special::normal_cdf(x[0]),
            Self::GeluBackward => x[0] * (special::normal_cdf(x[1]) + x[1] * special::normal_density(x[1])),
            Self::Lgamma => special::lgamma(x[0]),
            Self::Digamma => special::digamma(x[0]),
            Self::GammaLogGradient => gamma::log_gradient(x[0], x[1]),
        }
    }

    /// Its value for every element.
    pub fn of_all(self, inputs: &[&[f64]]) -> Vec<f64> {
        let last = inputs[inputs.len() - 1];
        inputs[0].iter().zip(last).map(|(&first, &last)| self.of(&[first, last])).collect()
    }
}
