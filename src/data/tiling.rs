//! The square windows of a convolutional network, as a model file has them.

use serde::{Deserialize, Serialize};

use super::{Cover, Edges};
use crate::{
    error::{Result, ensure},
    tape::{Tape, Tensor},
};

/// Overlapping square windows whose middles tile an image, edges included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiling {
    /// A window's side.
    pub window: usize,
    /// The side of its middle, and the distance to the next.
    pub stride: usize,
    /// The side of the cells that results are given for. It divides the stride.
    pub cell: usize,
}

impl Tiling {
    /// Fails unless its windows have whole cells in their middles, and in their margins.
    pub fn check(self) -> Result<()> {
        let Self { window, stride, cell } = self;
        let ordered = 1 <= cell && cell <= stride && stride <= window && window <= 4096;
        ensure!(
            ordered && stride.is_multiple_of(cell) && (window - stride).is_multiple_of(2 * cell),
            Model,
            "{self:?} covers no image"
        );
        Ok(())
    }

    /// The pixels around a window's middle.
    pub fn margin(self) -> usize {
        (self.window - self.stride) / 2
    }

    /// The cells along a side of a window's middle.
    pub fn cells(self) -> usize {
        self.stride / self.cell
    }

    /// How they cover an image.
    pub fn cover(self) -> Cover {
        Cover { middle: [self.stride; 2], margin: self.margin(), cell: self.cell, edges: Edges::Repeated }
    }

    /// Records the cutting of the middle from a map that covers a whole window.
    pub fn middle(self, tape: &mut Tape, map: Tensor) -> Tensor {
        let [batch, side, _, channels] = map.image();
        let (start, kept) = (side * self.margin() / self.window, side * self.stride / self.window);
        if start == 0 {
            return map;
        }
        let narrow =
            tape.columns(map.reshape([batch, side, side * channels]), start * channels..(start + kept) * channels);
        let row = kept * channels;
        tape.columns(narrow.flatten(), start * row..(start + kept) * row).reshape([batch, kept, kept, channels])
    }
}
