//! Running a network of fixed input size over images of any size.

use super::Image;
use crate::{
    error::Result,
    nn::{Array, Predictor},
    reference::indices,
};

/// What becomes of a window that would pass an image's edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edges {
    /// The last pixel repeats.
    Repeated,
    /// It moves back inside, for a network in which every pixel sways every cell. An image that is too small for that is mirrored.
    Inside,
}

/// Windows whose middles cover an image, edges included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cover {
    /// The height and width of a window's middle.
    pub middle: [usize; 2],
    /// The pixels around that.
    pub margin: usize,
    /// The side of the cells that results are given for. It divides the middle's sides.
    pub cell: usize,
    pub edges: Edges,
}

impl Cover {
    /// A window's height and width.
    pub fn window(self) -> [usize; 2] {
        self.middle.map(|side| side + 2 * self.margin)
    }

    /// The rows and columns of cells in a window's middle.
    pub fn cells(self) -> [usize; 2] {
        self.middle.map(|side| side / self.cell)
    }

    /// The rows and columns of windows for an image.
    pub fn grid(self, size: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| size[axis].div_ceil(self.middle[axis]))
    }

    /// The first pixel of the middle of the window at a place of the grid.
    fn corner(self, place: [usize; 2], size: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| match self.edges {
            Edges::Repeated => place[axis] * self.middle[axis],
            Edges::Inside => (place[axis] * self.middle[axis]).min(size[axis].saturating_sub(self.middle[axis])),
        })
    }

    /// For each cell of an image, row by row: the window that gives it, and its place among that window's cells.
    fn sources(self, size: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
        let ([rows, columns], across) = (self.cells(), self.grid(size)[1]);
        indices(size.map(|side| side.div_ceil(self.cell))).map(move |[y, x]| {
            let place = [y / rows, x / columns];
            let [top, left] = self.corner(place, size).map(|pixel| pixel / self.cell);
            (place[0] * across + place[1], (y - top) * columns + x - left)
        })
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
            let (image, place) = (&images[windows[index].0], windows[index].1);
            let corner = self.corner(place, image.size());
            let [rows, columns] = [0, 1].map(|axis| {
                let len = image.size()[axis];
                let pixel = |at: usize| match (self.edges, at.saturating_sub(self.margin)) {
                    (Edges::Repeated, at) => at.min(len - 1),
                    (Edges::Inside, at) => (at % (2 * len)).min(2 * len - 1 - at % (2 * len)),
                };
                Vec::from_iter((corner[axis]..corner[axis] + self.window()[axis]).map(pixel))
            });
            image.append_pixels(&rows, &columns, batch);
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
        assert!(then.margin == 0 && [[1, 1], self.cells()].contains(&then.middle), "{then:?} cannot follow {self:?}");
        let coarse = Self { cell: self.cell * then.middle[0], ..self };
        // For each second window, in the order of the images' rows: its first window, and its place in that.
        let (mut sources, mut earlier) = (Vec::new(), 0);
        for image in images {
            sources.extend(coarse.sources(image.size()).map(|(window, place)| (earlier + window, place)));
            earlier += self.grid(image.size()).iter().product::<usize>();
        }
        let mut made = sources.clone();
        made.sort_unstable();
        let runs = |window: &[(usize, usize)]| {
            window.chunk_by(|a, b| a.1 + 1 == b.1).map(|run| run[0].1..run[0].1 + run.len()).collect()
        };
        let wanted: Vec<_> = made.chunk_by(|a, b| a.0 == b.0).map(runs).collect();
        let outputs = first.run_into(second, self.cutter(images, &self.windows(images)), &wanted).await?;
        let rows = Vec::from_iter(sources.iter().map(|source| made.partition_point(|other| other < source)));
        let in_order: Vec<_> = outputs.iter().map(|output| output.select(rows.iter().copied())).collect();
        Ok(then.stitch_all(
            &in_order,
            cells,
            images.iter().map(|image| image.size().map(|side| side.div_ceil(self.cell))),
        ))
    }

    fn stitch_all(
        self,
        outputs: &[Array],
        cells: &[usize],
        sizes: impl Iterator<Item = [usize; 2]>,
    ) -> Vec<Vec<Array>> {
        let mut first = 0;
        let stitched = sizes.map(|size| {
            let start = first;
            first += self.grid(size).iter().product::<usize>();
            outputs.iter().zip(cells).map(|(output, &cell)| Self { cell, ..self }.stitch(output, start, size)).collect()
        });
        stitched.collect()
    }

    fn stitch(self, output: &Array, first: usize, size: [usize; 2]) -> Array {
        let [height, width] = size.map(|side| side.div_ceil(self.cell));
        let depth = output.width() / self.cells().iter().product::<usize>();
        let cell = |(window, place): (usize, usize)| &output.row(first + window)[place * depth..][..depth];
        Array { shape: vec![height, width, depth], values: self.sources(size).flat_map(cell).copied().collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::Depth;

    #[test]
    fn windows_stay_inside_an_image_or_mirror_it() {
        let cover = Cover { middle: [1, 4], margin: 0, cell: 1, edges: Edges::Inside };
        let cut = |len: u8| {
            let images = [Image::new([1, len.into(), 1], Depth::F32, &Vec::from_iter((0..len).map(f32::from)))];
            let (windows, mut batch) = (cover.windows(&images), Vec::new());
            (0..windows.len()).try_for_each(|index| cover.cutter(&images, &windows)(index, &mut batch)).unwrap();
            let stitched = cover.stitch(&Array::matrix(batch.clone(), 4), 0, images[0].size());
            assert_eq!(stitched.values, Vec::from_iter(images[0].values()));
            batch
        };
        assert_eq!(cut(6), [0.0, 1.0, 2.0, 3.0, 2.0, 3.0, 4.0, 5.0]);
        assert_eq!(cut(2), [0.0, 1.0, 1.0, 0.0]);
    }
}
