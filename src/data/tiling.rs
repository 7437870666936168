//! Running a network of fixed input size over images of any size.

use serde::{Deserialize, Serialize};

use super::Image;
use crate::{
    error::{Result, ensure},
    nn::{Array, Predictor},
    reference::indices,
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

    /// Each window of these images, as the image's index and the window's row and column.
    fn windows(self, images: &[Image]) -> Vec<(usize, [usize; 2])> {
        let of_image =
            |(index, image): (usize, &Image)| indices(self.grid(image.size())).map(move |place| (index, place));
        images.iter().enumerate().flat_map(of_image).collect()
    }

    /// Appends a window to a batch, by its index.
    fn cutter(self, images: &[Image], windows: &[(usize, [usize; 2])]) -> impl Fn(usize, &mut Vec<f32>) -> Result<()> {
        move |index, batch| {
            let (image, place) = windows[index];
            let corner = place.map(|index| (index * self.stride) as isize - self.margin() as isize);
            images[image].append_window(corner, self.window, batch);
            Ok(())
        }
    }

    /// Runs `predictor` on every window of these images. Each output has its values for each cell of
    /// a window's middle, with cells of the given side. It comes back as `[cell rows, cell columns, values]` for each image.
    pub async fn run(self, predictor: &mut Predictor, cells: &[usize], images: &[Image]) -> Result<Vec<Vec<Array>>> {
        let windows = self.windows(images);
        let outputs = predictor.run_with_async(windows.len(), self.cutter(images, &windows)).await?;
        Ok(self.stitch_all(&outputs, cells, images.iter().map(Image::size)))
    }

    /// The same as [`Self::run`] with `first`, and then with `second` on the maps that this gives, which stay on the device.
    /// A window of `then` is one cell, or else all of a whole image's.
    pub async fn run_both(
        self,
        first: &mut Predictor,
        (then, second): (Self, &mut Predictor),
        cells: &[usize],
        images: &[Image],
    ) -> Result<Vec<Vec<Array>>> {
        assert!(then.margin() == 0 && [1, self.cells()].contains(&then.window), "{then:?} cannot follow {self:?}");
        let sizes: Vec<_> = images.iter().map(|image| image.size().map(|side| side.div_ceil(self.cell))).collect();
        let (windows, side) = (self.windows(images), self.cells() / then.window);
        // The rows and columns of the second windows within a first one. None is past its image's edge.
        let within = |&(image, place): &(usize, [usize; 2])| {
            [0, 1].map(|axis| side.min(then.grid(sizes[image])[axis] - place[axis] * side))
        };
        let wanted = |window| {
            let [rows, columns] = within(window);
            (0..rows).map(|row| row * side..row * side + columns).collect()
        };
        let wanted: Vec<_> = windows.iter().map(wanted).collect();
        let outputs = first.run_into(second, self.cutter(images, &windows), &wanted).await?;
        let places = windows.iter().flat_map(|window @ &(image, [top, left])| {
            indices(within(window)).map(move |[row, column]| (image, top * side + row, left * side + column))
        });
        let mut order: Vec<_> = places.zip(0..).collect();
        order.sort_unstable();
        let in_order: Vec<_> = outputs.iter().map(|output| output.select(order.iter().map(|&(_, row)| row))).collect();
        Ok(then.stitch_all(&in_order, cells, sizes.into_iter()))
    }

    fn stitch_all(
        self,
        outputs: &[Array],
        cells: &[usize],
        sizes: impl Iterator<Item = [usize; 2]>,
    ) -> Vec<Vec<Array>> {
        let mut first = 0;
        let stitched = sizes.map(|size| {
            let ([rows, columns], start) = (self.grid(size), first);
            first += rows * columns;
            outputs
                .iter()
                .zip(cells)
                .map(|(output, &cell)| Self { cell, ..self }.stitch(output, start, columns, size))
                .collect()
        });
        stitched.collect()
    }

    fn stitch(self, output: &Array, first: usize, columns: usize, size: [usize; 2]) -> Array {
        let (cells, [height, width]) = (self.cells(), size.map(|side| side.div_ceil(self.cell)));
        let depth = output.width() / (cells * cells);
        let cell = |[y, x]: [usize; 2]| {
            &output.row(first + y / cells * columns + x / cells)[(y % cells * cells + x % cells) * depth..][..depth]
        };
        Array { shape: vec![height, width, depth], values: indices([height, width]).flat_map(cell).copied().collect() }
    }
}
