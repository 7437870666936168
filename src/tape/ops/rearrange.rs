//! Operations that move values without arithmetic.

use std::ops::Range;

use crate::{
    reference::rearrange::Swap,
    tape::{Shape, Tape, Tensor, op::Rearrange, require},
};

impl Tape {
    /// Fills `shape` with the whole of x, again and again.
    pub fn tile(&mut self, x: Tensor, shape: impl Into<Shape>) -> Tensor {
        let shape = shape.into();
        require!(self, shape.len().is_multiple_of(x.len()), "cannot tile {shape} with {}", x.shape);
        if shape.len() == x.len() { x.reshape(shape) } else { self.compute(Rearrange::Tile, &[x], shape) }
    }

    /// Fills `shape` by repeating each element of x in place.
    pub fn spread(&mut self, x: Tensor, shape: impl Into<Shape>) -> Tensor {
        let shape = shape.into();
        require!(self, shape.len().is_multiple_of(x.len()), "cannot spread {} over {shape}", x.shape);
        self.compute(Rearrange::Spread, &[x], shape)
    }

    /// Adds one value to each channel.
    pub fn add_bias(&mut self, x: Tensor, bias: Tensor) -> Tensor {
        require!(self, bias.len() == x.channels(), "a bias of {} does not fit {}", bias.shape, x.shape);
        let tiled = self.tile(bias, x.shape);
        self.add(x, tiled)
    }

    /// A range of the last dimension.
    pub fn columns(&mut self, x: Tensor, range: Range<usize>) -> Tensor {
        require!(self, !range.is_empty() && range.end <= x.channels(), "{} has no columns {range:?}", x.shape);
        self.compute(Rearrange::Columns { start: range.start }, &[x], x.shape.with_channels(range.len()))
    }

    /// x as the columns from `start` of rows that are `whole` long, with zeros around.
    pub(crate) fn pad_columns(&mut self, x: Tensor, start: usize, whole: usize) -> Tensor {
        self.compute(Rearrange::PadColumns { start }, &[x], x.shape.with_channels(whole))
    }

    /// The channels of a, then those of b.
    pub fn concatenate(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let fits = a.shape.with_channels(1) == b.shape.with_channels(1);
        require!(self, fits, "cannot join the channels of {} and {}", a.shape, b.shape);
        let whole = a.channels().saturating_add(b.channels());
        let left = self.pad_columns(a, 0, whole);
        let right = self.pad_columns(b, a.channels(), whole);
        self.add(left, right)
    }

    /// The first `rows` entries along the first dimension.
    pub fn first_rows(&mut self, x: Tensor, rows: usize) -> Tensor {
        require!(self, (1..=x.batch()).contains(&rows), "{} does not have {rows} rows", x.shape);
        let shape = x.shape.with_batch(rows);
        if shape == x.shape { x } else { self.columns(x.reshape([1, x.len()]), 0..shape.len()).reshape(shape) }
    }

    /// Reads x as `[.., outer, inner, run]`, swaps the middle axes, and gives the result `shape`.
    pub fn transpose(&mut self, x: Tensor, [outer, inner, run]: [usize; 3], shape: impl Into<Shape>) -> Tensor {
        let (block, shape) = (Shape::from([outer, inner, run]), shape.into());
        require!(self, x.len().is_multiple_of(block.len()), "{} is not made of {block}", x.shape);
        require!(self, shape.len() == x.len(), "cannot transpose {} to {shape}", x.shape);
        self.compute(Rearrange::Transpose(Swap { outer, inner, run }), &[x], shape)
    }

    /// Images at twice the size, by their nearest neighbours. A convolution after it absorbs it.
    pub fn upsample(&mut self, x: Tensor) -> Tensor {
        require!(self, x.is_image(), "expected [batch, height, width, channels], found {}", x.shape);
        let [batch, height, width, channels] = x.image();
        self.compute(Rearrange::Upsample, &[x], [batch, height.saturating_mul(2), width.saturating_mul(2), channels])
    }

    /// Each square image four times, turned by 0 to 3 quarters. It has no gradient.
    pub(crate) fn quarter_turns(&mut self, x: Tensor) -> Tensor {
        let [batch, height, width, _] = x.image();
        require!(self, x.is_image() && height == width, "images {} are not square", x.shape);
        self.compute(Rearrange::QuarterTurns, &[x], x.shape.with_batch(4 * batch))
    }

    /// The turn of each image that [`Self::quarter_turns`] makes of a batch.
    pub(crate) fn turn_labels(&mut self, batch: usize) -> Tensor {
        self.compute(Rearrange::TurnLabels, &[], [4 * batch])
    }
}
