//! Features that need no learning: the logarithms of a cell's brightness, and of its contrast at three scales in four directions.
//!
//! An encoder's features shrink towards zero where an image is dark or flat, and there every cell is near every other.
//! In logarithms, a place that has lost half its light or its grain is as odd as one that has twice as much.

use std::f32::consts::PI;

use serde::{Deserialize, Serialize};

use crate::{
    nn::{Array, Init, Network, Weights},
    reference::indices,
    tape::{Tensor, Window},
};

/// The side of the windows that it takes, and that of their cells. It describes the 24 x 24 pixels around each of the middle four.
pub const WINDOW: usize = 32;
const CELL: usize = 8;
const REACH: usize = 3 * CELL;
const DIRECTIONS: usize = 4;

/// A pair of Gabor filters for each direction.
struct Scale {
    size: usize,
    stride: usize,
    /// The deviation of their Gaussian, in pixels.
    spread: f32,
}

const SCALES: [Scale; 3] = [
    Scale { size: 8, stride: 2, spread: 1.5 },
    Scale { size: 16, stride: 4, spread: 3.0 },
    Scale { size: 24, stride: 8, spread: 6.0 },
];
/// Radians of a filter's wave in one deviation of its Gaussian.
const TURN: f32 = 2.1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Texture {
    /// Added to each squared contrast and to each brightness, so that noise in the dark counts as nothing.
    least_energy: f64,
    least_light: f64,
    /// The logarithm is taken as (xᵖ − 1) / p, with this p.
    exponent: f64,
}

impl Scale {
    fn name(&self) -> String {
        format!("texture.{}.weight", self.size)
    }

    /// The even filters and then the odd ones. They see only grey, and nothing of an even brightness.
    fn filters(&self, channels: usize) -> Array {
        let offsets =
            Vec::from_iter(indices([self.size; 2]).map(|at| at.map(|at| at as f32 - 0.5 * (self.size - 1) as f32)));
        let bell = Vec::from_iter(offsets.iter().map(|[y, x]| (-0.5 * (y * y + x * x) / self.spread.powi(2)).exp()));
        let total: f32 = bell.iter().sum();
        let wave = |tap: usize, filter: usize| {
            let ([y, x], angle) = (offsets[tap], PI * filter as f32 / DIRECTIONS as f32);
            let phase = TURN / self.spread * (x * angle.cos() + y * angle.sin());
            if filter < DIRECTIONS { phase.cos() } else { phase.sin() }
        };
        let mean = |filter: usize| (0..bell.len()).map(|tap| bell[tap] * wave(tap, filter)).sum::<f32>() / total;
        let means = Vec::from_iter((0..2 * DIRECTIONS).map(mean));
        let weight =
            |[tap, _, filter]: [usize; 3]| bell[tap] * (wave(tap, filter) - means[filter]) / (total * channels as f32);
        let values = indices([bell.len(), channels, 2 * DIRECTIONS]).map(weight).collect();
        Array { shape: vec![self.size, self.size, channels, 2 * DIRECTIONS], values }
    }

    /// The squared contrast around each cell, in each direction.
    fn energies(&self, network: &mut Network, windows: Tensor) -> Tensor {
        let filters =
            network.state(&self.name(), [self.size, self.size, windows.channels(), 2 * DIRECTIONS], Init::ZERO);
        let responses = network.conv(windows, filters, self.stride, 0);
        let squares = network.square(responses);
        let around = Window { size: (REACH - self.size) / self.stride + 1, stride: CELL / self.stride, padding: 0 };
        let means = network.mean_pool(squares, around);
        let [even, odd] = [0, DIRECTIONS].map(|first| network.columns(means, first..first + DIRECTIONS));
        network.add(even, odd)
    }
}

impl Texture {
    pub const DEFAULT: Self = Self { least_energy: 1e-5, least_light: 0.05, exponent: 0.1 };

    /// Of its features, for images with this many.
    pub fn channels(channels: usize) -> usize {
        SCALES.len() * DIRECTIONS + 3 * channels
    }

    pub fn weights(channels: usize) -> Weights {
        SCALES.iter().map(|scale| (scale.name(), scale.filters(channels))).collect()
    }

    fn logarithm(&self, network: &mut Network, x: Tensor, least: f64, gain: f64) -> Tensor {
        let positive = network.affine(x, 1.0, least);
        let power = network.power(positive, self.exponent);
        network.affine(power, gain / self.exponent, -gain / self.exponent)
    }

    /// The mean, the highest and the lowest brightness around each cell.
    fn lights(network: &mut Network, windows: Tensor) -> [Tensor; 3] {
        let mean = network.mean_pool(windows, Window::tiling(CELL));
        let highest = network.max_pool(windows, Window::tiling(CELL));
        let negative = network.affine(windows, -1.0, 0.0);
        let darkest = network.max_pool(negative, Window::tiling(CELL));
        let lowest = network.affine(darkest, -1.0, 0.0);
        [mean, highest, lowest]
            .map(|cells| network.mean_pool(cells, Window { size: REACH / CELL, stride: 1, padding: 0 }))
    }

    pub fn features(&self, network: &mut Network, windows: Tensor) -> Tensor {
        let mut parts = Vec::new();
        for scale in &SCALES {
            let energies = scale.energies(network, windows);
            parts.push(self.logarithm(network, energies, self.least_energy, 1.0));
        }
        // A ratio of brightness counts for more than the same ratio of contrast, in grey as much as in colour.
        let gain = 4.0 / (windows.channels() as f64).sqrt();
        for light in Self::lights(network, windows) {
            parts.push(self.logarithm(network, light, self.least_light, gain));
        }
        parts.into_iter().reduce(|all, part| network.concatenate(all, part)).expect("it has parts")
    }
}
