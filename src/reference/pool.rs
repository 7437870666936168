//! Pooling. Twin: `shaders/pool.wgsl`.

use serde::Serialize;

use super::indices;

/// A square window that slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Window {
    /// Its side.
    pub size: usize,
    /// Pixels from one place to the next.
    pub stride: usize,
    /// How far it may hang over each edge.
    pub padding: usize,
}

impl Window {
    /// Windows of this size that do not overlap.
    pub const fn tiling(size: usize) -> Self {
        Self { size, stride: size, padding: 0 }
    }

    /// Halves an image.
    pub const HALVE: Self = Self::tiling(2);

    /// Keeps an image's size, for an odd `size`.
    pub const fn same(size: usize) -> Self {
        Self { size, stride: 1, padding: size / 2 }
    }

    /// The shape after pooling.
    pub(crate) fn output(&self, [batch, height, width, channels]: [usize; 4]) -> [usize; 4] {
        let side = |side: usize| (side + 2 * self.padding - self.size) / self.stride + 1;
        [batch, side(height), side(width), channels]
    }

    /// For each output, its window's (place, offset in the input), without the padding.
    fn each(self, input: [usize; 4]) -> impl Iterator<Item = impl Iterator<Item = (usize, usize)>> {
        let [_, height, width, channels] = input;
        let source = move |out: usize, tap: usize, side: usize| {
            (out * self.stride + tap).checked_sub(self.padding).filter(|&at| at < side)
        };
        indices(self.output(input)).map(move |[image, y, x, c]| {
            indices([self.size; 2]).enumerate().filter_map(move |(place, [dy, dx])| {
                Some((
                    place,
                    ((image * height + source(y, dy, height)?) * width + source(x, dx, width)?) * channels + c,
                ))
            })
        })
    }

    /// Each window's maximum, and its place there.
    pub(crate) fn max(self, x: &[f64], input: [usize; 4]) -> [Vec<f64>; 2] {
        let better =
            |best: (f64, f64), (place, at): (usize, usize)| if x[at] > best.0 { (x[at], place as f64) } else { best };
        let (y, choice) = self.each(input).map(|window| window.fold((f64::MIN, 0.0), better)).unzip();
        [y, choice]
    }

    /// The least by which any window's maximum beats another of its values.
    pub(crate) fn narrowest_win(self, x: &[f64], input: [usize; 4]) -> f64 {
        let [best, choice] = self.max(x, input);
        let losers = self.each(input).enumerate().flat_map(|(out, window)| {
            let (best, choice) = (best[out], choice[out]);
            window.filter(move |&(place, _)| place as f64 != choice).map(move |(_, at)| best - x[at])
        });
        losers.fold(f64::INFINITY, f64::min)
    }

    /// Sends each gradient to its window's maximum.
    pub(crate) fn max_backward(self, dy: &[f64], choice: &[f64], input: [usize; 4]) -> Vec<f64> {
        let mut dx = vec![0.0; input.iter().product()];
        for (out, window) in self.each(input).enumerate() {
            window.filter(|&(place, _)| place as f64 == choice[out]).for_each(|(_, at)| dx[at] += dy[out]);
        }
        dx
    }

    /// Each window's mean, with zeros as padding.
    pub(crate) fn mean(self, x: &[f64], input: [usize; 4]) -> Vec<f64> {
        self.each(input).map(|window| window.map(|(_, at)| x[at]).sum::<f64>() / self.size.pow(2) as f64).collect()
    }

    /// Gives each value of a window an equal share of its gradient.
    pub(crate) fn mean_backward(self, dy: &[f64], input: [usize; 4]) -> Vec<f64> {
        let mut dx = vec![0.0; input.iter().product()];
        for (window, dy) in self.each(input).zip(dy) {
            window.for_each(|(_, at)| dx[at] += dy / self.size.pow(2) as f64);
        }
        dx
    }
}
