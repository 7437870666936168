//! Operations that move values without arithmetic. Twin: `shaders/rearrange.wgsl`.

use serde::Serialize;

use super::indices;

/// The exchange of the middle axes of `[.., outer, inner, run]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Swap {
    pub outer: usize,
    pub inner: usize,
    pub run: usize,
}

impl Swap {
    pub fn undone(self) -> Self {
        Self { outer: self.inner, inner: self.outer, ..self }
    }
}

/// `kept` columns from `start` of rows that are `whole` long.
pub fn columns(x: &[f64], whole: usize, start: usize, kept: usize) -> Vec<f64> {
    x.chunks(whole).flat_map(|row| &row[start..start + kept]).copied().collect()
}

/// The reverse of [`columns`], with zeros around.
pub fn pad_columns(x: &[f64], whole: usize, start: usize, kept: usize) -> Vec<f64> {
    x.chunks(kept).flat_map(|row| [&vec![0.0; start], row, &vec![0.0; whole - start - kept]].concat()).collect()
}

/// For each value of the upsampled image, the offset of its source.
fn upsampling([batch, height, width, channels]: [usize; 4]) -> impl Iterator<Item = usize> {
    indices([batch, 2 * height, 2 * width, channels])
        .map(move |[n, y, x, c]| ((n * height + y / 2) * width + x / 2) * channels + c)
}

/// Nearest neighbour, twice the size.
pub fn upsample(x: &[f64], input: [usize; 4]) -> Vec<f64> {
    upsampling(input).map(|source| x[source]).collect()
}

/// The gradient of [`upsample`].
pub fn upsample_backward(dy: &[f64], input: [usize; 4]) -> Vec<f64> {
    let mut dx = vec![0.0; dy.len() / 4];
    upsampling(input).zip(dy).for_each(|(source, dy)| dx[source] += dy);
    dx
}

/// Swaps the middle axes of `[.., outer, inner, run]`.
pub fn transpose(x: &[f64], Swap { outer, inner, run }: Swap) -> Vec<f64> {
    let blocks = x.len() / (outer * inner * run);
    indices([blocks, inner, outer, run]).map(|[b, i, o, r]| x[((b * outer + o) * inner + i) * run + r]).collect()
}

/// Puts `stride − 1` zeros between pixels.
pub fn dilate(x: &[f64], [_, height, width, channels]: [usize; 4], output: [usize; 4], stride: usize) -> Vec<f64> {
    let value = |[n, row, column, c]: [usize; 4]| match (row % stride, column % stride) {
        (0, 0) if row / stride < height && column / stride < width => {
            x[((n * height + row / stride) * width + column / stride) * channels + c]
        }
        _ => 0.0,
    };
    indices(output).map(value).collect()
}

/// For each value of a square image's four anticlockwise quarter turns, the offset of its source.
pub fn quarter_turns([batch, side, _, channels]: [usize; 4]) -> impl Iterator<Item = usize> {
    indices([batch, 4, side, side, channels]).map(move |[image, turns, y, x, c]| {
        let (y, x) = (0..turns).fold((y, x), |(y, x), _| (x, side - 1 - y));
        ((image * side + y) * side + x) * channels + c
    })
}
