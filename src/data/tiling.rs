//! Running a network of fixed input size over images of any size.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Image;
use crate::{
    nn::{Array, Predictor},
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
    /// The pixels around a window's middle.
    pub fn margin(self) -> usize {
        (self.window - self.stride) / 2
    }

    /// The cells along a side of a window's middle.
    pub fn cells(self) -> usize {
        self.stride / self.cell
    }

    /// The cells in an image.
    pub fn cells_in(self, [height, width]: [usize; 2]) -> usize {
        height * width / self.cell.pow(2)
    }

    /// The rows and columns of windows for an image.
    pub fn grid(self, size: [usize; 2]) -> [usize; 2] {
        size.map(|side| side.div_ceil(self.stride))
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

    /// Runs `predictor` on every window of these images. Each output has its values for each cell of
    /// a window's middle, with cells of the given side. It comes back as `[cell rows, cell columns, values]` for each image.
    pub fn run(self, predictor: &mut Predictor, cells: &[usize], images: &[Image]) -> Result<Vec<Vec<Array>>> {
        let corner = |index: usize| (index * self.stride) as isize - self.margin() as isize;
        let windows: Vec<_> = (images.iter())
            .flat_map(|image| {
                crate::reference::indices(self.grid(image.size())).map(move |place| (image, place.map(corner)))
            })
            .collect();
        let outputs = predictor.run_with(windows.len(), |index, batch| {
            windows[index].0.append_window(windows[index].1, self.window, batch);
            Ok(())
        })?;
        let mut first = 0;
        let stitched = images.iter().map(|image| {
            let ([rows, columns], start) = (self.grid(image.size()), first);
            first += rows * columns;
            outputs
                .iter()
                .zip(cells)
                .map(|(output, &cell)| Self { cell, ..self }.stitch(output, start, columns, image.size()))
                .collect()
        });
        Ok(stitched.collect())
    }

    fn stitch(self, output: &Array, first: usize, columns: usize, size: [usize; 2]) -> Array {
        let (cells, [height, width]) = (self.cells(), size.map(|side| side.div_ceil(self.cell)));
        let depth = output.width() / (cells * cells);
        let cell = |[y, x]: [usize; 2]| {
            &output.row(first + y / cells * columns + x / cells)[(y % cells * cells + x % cells) * depth..][..depth]
        };
        Array {
            shape: vec![height, width, depth],
            values: crate::reference::indices([height, width]).flat_map(cell).copied().collect(),
        }
    }
}
