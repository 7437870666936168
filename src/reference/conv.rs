//! Convolution. A filter is `[size, size, inputs, outputs]`. Twins: `shaders/gemm.wgsl`, `shaders/filter.wgsl`.

use serde::{Deserialize, Serialize};

use super::indices;

/// The shapes of a convolution. A dense layer is one of size 1 on images of one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conv {
    /// Images.
    pub batch: usize,
    /// Of the input.
    pub height: usize,
    /// Of the input.
    pub width: usize,
    /// Input channels.
    pub inputs: usize,
    /// Output channels.
    pub outputs: usize,
    /// The filter's side.
    pub size: usize,
    /// Pixels from one window to the next.
    pub stride: usize,
    /// Zeros on each side. A negative value crops, which some data gradients need.
    pub padding: isize,
}

impl Conv {
    /// A dense layer.
    pub fn dense(batch: usize, inputs: usize, outputs: usize) -> Self {
        Self { batch, height: 1, width: 1, inputs, outputs, size: 1, stride: 1, padding: 0 }
    }

    /// Whether its output has the size of its input.
    pub fn keeps_size(&self) -> bool {
        self.stride == 1 && self.size as isize == 2 * self.padding + 1
    }

    /// The input's shape.
    pub fn input(&self) -> [usize; 4] {
        [self.batch, self.height, self.width, self.inputs]
    }

    /// The output's shape.
    pub fn output(&self) -> [usize; 4] {
        let side = |side: usize| (side.saturating_add_signed(2 * self.padding) - self.size) / self.stride + 1;
        [self.batch, side(self.height), side(self.width), self.outputs]
    }

    /// The filter's shape.
    pub fn filter(&self) -> [usize; 4] {
        [self.size, self.size, self.inputs, self.outputs]
    }

    /// The convolution whose output is this one's data gradient, from the flipped filter and the output's gradient with its stride undone.
    pub fn reversed(&self) -> Self {
        let [_, height, width, _] = Self { stride: 1, ..*self }.output();
        Self {
            height,
            width,
            inputs: self.outputs,
            outputs: self.inputs,
            stride: 1,
            padding: self.size as isize - 1 - self.padding,
            ..*self
        }
    }

    /// Calls `visit(x, w, y)` with the offsets of each input value, its row of the filter, and its output pixel.
    fn each_product(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let [batch, out_height, out_width, _] = self.output();
        let source = |out: usize, tap: usize, side: usize| {
            (out * self.stride + tap).checked_add_signed(-self.padding).filter(|&at| at < side)
        };
        for (pixel, [image, out_y, out_x]) in indices([batch, out_height, out_width]).enumerate() {
            for (tap, [dy, dx]) in indices([self.size; 2]).enumerate() {
                let (Some(y), Some(x)) = (source(out_y, dy, self.height), source(out_x, dx, self.width)) else {
                    continue;
                };
                let at = ((image * self.height + y) * self.width + x) * self.inputs;
                for input in 0..self.inputs {
                    visit(at + input, (tap * self.inputs + input) * self.outputs, pixel * self.outputs);
                }
            }
        }
    }

    /// The output.
    pub fn forward(&self, x: &[f64], w: &[f64]) -> Vec<f64> {
        let mut y = vec![0.0; self.output().iter().product()];
        self.each_product(|input, row, pixel| add_scaled(&mut y[pixel..][..self.outputs], x[input], &w[row..]));
        y
    }

    /// The gradient of the filter.
    pub fn weight_gradient(&self, x: &[f64], dy: &[f64]) -> Vec<f64> {
        let mut dw = vec![0.0; self.filter().iter().product()];
        self.each_product(|input, row, pixel| add_scaled(&mut dw[row..][..self.outputs], x[input], &dy[pixel..]));
        dw
    }
}

fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// The filter whose convolution with the output's gradient is the input's gradient.
pub fn flip_filter(w: &[f64], [size, _, inputs, outputs]: [usize; 4]) -> Vec<f64> {
    let taps = size * size;
    indices([taps, outputs, inputs]).map(|[tap, o, i]| w[((taps - 1 - tap) * inputs + i) * outputs + o]).collect()
}

/// The side of a filter once upsampling is folded into it, and the shift that lines its taps up.
pub fn folded_size(size: usize) -> (usize, usize) {
    let radius = size / 2;
    (2 * radius.div_ceil(2) + 1, radius % 2)
}

/// Pairs of a weight's offset and the offset of a folded weight that it is part of.
fn folding([size, _, inputs, outputs]: [usize; 4]) -> impl Iterator<Item = (usize, usize)> {
    let (folded, shift) = folded_size(size);
    indices([size, size, inputs, outputs, 4]).enumerate().map(move |(flat, [y, x, i, o, phase])| {
        let tap = (y + phase / 2 + shift) / 2 * folded + (x + phase % 2 + shift) / 2;
        (flat / 4, ((tap * inputs + i) * 4 + phase) * outputs + o)
    })
}

/// The filter that gives, on an image, the four phases of `w` on that image upsampled.
pub fn fold_filter(w: &[f64], filter: [usize; 4]) -> Vec<f64> {
    let mut folded = vec![0.0; folded_size(filter[0]).0.pow(2) * filter[2] * 4 * filter[3]];
    folding(filter).for_each(|(from, to)| folded[to] += w[from]);
    folded
}

/// The gradient of [`fold_filter`].
pub fn fold_filter_backward(d_folded: &[f64], filter: [usize; 4]) -> Vec<f64> {
    let mut dw = vec![0.0; filter.iter().product()];
    folding(filter).for_each(|(from, to)| dw[from] += d_folded[to]);
    dw
}
