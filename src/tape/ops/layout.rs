//! Operations that move values without arithmetic.

use std::ops::Range;

use super::{Origin, in_fours};
use crate::{
    kernels::shader,
    reference::layout,
    tape::{Shape, Tape, Tensor},
};

impl Tape {
    /// Fills `shape` with the whole of x, again and again.
    pub fn tile(&mut self, x: Tensor, shape: impl Into<Shape>) -> Tensor {
        let (shape, len) = (shape.into(), x.len());
        assert!(shape.len().is_multiple_of(len), "cannot tile {shape} with {}", x.shape);
        if shape.len() == len {
            return x.reshape(shape);
        }
        let shader = shader!("layout", "tile", len, times => shape.len() / len).vector(in_fours(len)).cheap();
        let y = self.apply(shader, [x], shape, move |[x]| x.repeat(shape.len() / len));
        self.backward(y, move |tape, dy| [(x, tape.sum_columns(dy.reshape([shape.len() / len, len])))])
    }

    /// Fills `shape` by repeating each element of x in place.
    pub fn spread(&mut self, x: Tensor, shape: impl Into<Shape>) -> Tensor {
        let shape = shape.into();
        assert!(shape.len().is_multiple_of(x.len()), "cannot spread {} over {shape}", x.shape);
        let times = shape.len() / x.len();
        let shader = shader!("layout", "spread", times).vector(in_fours(times)).cheap();
        let y = self.apply(shader, [x], shape, move |[x]| (0..shape.len()).map(|i| x[i / times]).collect());
        self.backward(y, move |tape, dy| [(x, tape.sum_rows(dy.reshape([x.len(), times])))])
    }

    /// Adds one value to each channel.
    pub fn add_bias(&mut self, x: Tensor, bias: Tensor) -> Tensor {
        assert!(bias.len() == x.channels(), "a bias of {} does not fit {}", bias.shape, x.shape);
        if let Some(&Origin::Interleaved(phases)) = self.origins.get(&x) {
            // Added to the phases, its gradient reads what the convolution's reads, which saves storing both orders.
            let tiled = self.tile(bias, phases.shape);
            let biased = self.add(phases, tiled);
            return self.interleave(biased);
        }
        let tiled = self.tile(bias, x.shape);
        self.add(x, tiled)
    }

    /// A range of the last dimension.
    pub fn columns(&mut self, x: Tensor, range: Range<usize>) -> Tensor {
        let (whole, start, kept) = (x.channels(), range.start, range.len());
        assert!(range.end <= whole, "{} has no columns {range:?}", x.shape);
        let shader = shader!("layout", "columns", whole, start, kept, rows => x.len() / whole)
            .vector(in_fours(whole | start | kept))
            .cheap();
        let y = self.apply(shader, [x], x.shape.with_channels(kept), move |[x]| {
            x.chunks(whole).flat_map(|row| &row[start..start + kept]).copied().collect()
        });
        self.backward(y, move |tape, dy| [(x, tape.pad_columns(dy, start, whole))])
    }

    pub(super) fn pad_columns(&mut self, x: Tensor, start: usize, whole: usize) -> Tensor {
        let kept = x.channels();
        let shader = shader!("layout", "pad_columns", whole, start, kept).vector(in_fours(whole | start | kept));
        let y = self.apply(shader, [x], x.shape.with_channels(whole), move |[x]| {
            x.chunks(kept).flat_map(|row| [&vec![0.0; start], row, &vec![0.0; whole - start - kept]].concat()).collect()
        });
        self.backward(y, move |tape, dy| [(x, tape.columns(dy, start..start + kept))])
    }

    /// Colour images with a fourth channel of zeros.
    pub(super) fn widen_colour(&mut self, x: Tensor) -> Tensor {
        let shader = shader!("layout", "widen_colour").over(x.len());
        let y = self.apply(shader, [x], x.shape.with_channels(4), |[x]| {
            x.chunks(3).flat_map(|pixel| [pixel, &[0.0]].concat()).collect()
        });
        self.backward(y, move |tape, dy| [(x, tape.columns(dy, 0..3))])
    }

    /// The channels of a, then those of b.
    pub fn concatenate(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let whole = a.channels() + b.channels();
        let (left, right) = (self.pad_columns(a, 0, whole), self.pad_columns(b, a.channels(), whole));
        self.add(left, right)
    }

    /// The first `rows` entries along the first dimension.
    pub fn first_rows(&mut self, x: Tensor, rows: usize) -> Tensor {
        let shape = x.shape.with(0, rows);
        if shape == x.shape { x } else { self.columns(x.reshape([1, x.len()]), 0..shape.len()).reshape(shape) }
    }

    /// Reads x as `[.., outer, inner, run]` and swaps the middle axes.
    pub fn transpose(&mut self, x: Tensor, [outer, inner, run]: [usize; 3], shape: impl Into<Shape>) -> Tensor {
        assert!(x.len().is_multiple_of(outer * inner * run), "{} is not made of {:?}", x.shape, [outer, inner, run]);
        let shader = shader!("layout", "transpose", outer, inner, run).vector(in_fours(run));
        let y = self.apply(shader, [x], x.reshape(shape).shape, move |[x]| layout::transpose(x, [outer, inner, run]));
        self.backward(y, move |tape, dy| [(x, tape.transpose(dy, [inner, outer, run], x.shape))])
    }

    /// Nearest neighbour, twice the size. A convolution after it absorbs it.
    pub fn upsample(&mut self, x: Tensor) -> Tensor {
        let input @ [batch, height, width, channels] = x.image();
        let shader = move |entry| shader!("layout", entry, width, channels).vector(in_fours(channels));
        let output = [batch, 2 * height, 2 * width, channels];
        let y = self.apply(shader("upsample").cheap(), [x], output, move |[x]| layout::upsample(x, input));
        self.origins.insert(y, Origin::Upsampled(x));
        self.backward(y, move |tape, dy| {
            [(
                x,
                tape.apply(shader("upsample_backward"), [dy], input, move |[dy]| layout::upsample_backward(dy, input)),
            )]
        })
    }

    /// Each square image four times, turned by 0 to 3 quarters. It has no gradient.
    pub fn quarter_turns(&mut self, x: Tensor) -> Tensor {
        let input @ [batch, side, width, channels] = x.image();
        assert!(side == width, "images {} are not square", x.shape);
        let shader = shader!("layout", "quarter_turns", side, channels).vector(in_fours(channels));
        self.apply(shader, [x], x.shape.with(0, 4 * batch), move |[x]| {
            layout::quarter_turns(input).map(|source| x[source]).collect()
        })
    }

    /// The turn of each image that [`Self::quarter_turns`] makes of a batch.
    pub fn turn_labels(&mut self, batch: usize) -> Tensor {
        self.apply(shader!("layout", "turn_labels").cheap(), [], [4 * batch], move |[]| {
            [0.0, 1.0, 2.0, 3.0].repeat(batch)
        })
    }

    /// Puts `stride − 1` zeros between pixels, and zeros after the last up to this size.
    pub(super) fn dilate(&mut self, x: Tensor, stride: usize, [out_height, out_width]: [usize; 2]) -> Tensor {
        let input @ [batch, height, width, channels] = x.image();
        let output = [batch, out_height, out_width, channels];
        let shader = shader!("layout", "dilate", height, width, channels, stride, out_height, out_width);
        self.apply(shader.vector(in_fours(channels)), [x], output, move |[x]| layout::dilate(x, input, output, stride))
    }
}
