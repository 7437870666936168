//! Skipping the products with padding zeros. Twin: `shaders/gemm/walk.wgsl`.
//!
//! A product's rows and its sum each run over a grid: output pixels on one side and the filter's
//! taps on the other. With the images innermost, a tile's rows cover few cells of their grid, so
//! only a box of the sum's cells can meet the image.

use serde::Serialize;

use super::{Gemm, Product};

/// The two grids of a product whose pixels are ordered across the batch.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Grids {
    rows_in_cell: usize,
    /// The cells in a line of the rows' grid.
    cells_in_line: usize,
    /// The side of such a cell: 2 for a pooling window, else 1.
    cell_side: usize,
    steps_in_cell: usize,
    /// The size of the sum's grid.
    sum_height: usize,
    sum_width: usize,
}

impl Grids {
    /// None unless each slice of `depth` steps lies within one cell.
    pub fn of(gemm: &Gemm, depth: usize) -> Option<Self> {
        let (conv, [_, height, width, _]) = (gemm.conv, gemm.conv.output());
        let side = if gemm.product == Product::Pooled { 2 } else { 1 };
        let grids = if gemm.product == Product::WeightGradient {
            Self {
                rows_in_cell: conv.inputs,
                cells_in_line: conv.size,
                cell_side: 1,
                steps_in_cell: conv.batch,
                sum_height: height,
                sum_width: width,
            }
        } else {
            Self {
                rows_in_cell: conv.batch * side * side,
                cells_in_line: width / side,
                cell_side: side,
                steps_in_cell: conv.inputs,
                sum_height: conv.size,
                sum_width: conv.size,
            }
        };
        (conv.stride == 1 && conv.padding > 0 && grids.steps_in_cell.is_multiple_of(depth)).then_some(grids)
    }

    /// The steps of the sum that the rows from `first` to `last` need.
    pub fn steps(&self, gemm: &Gemm, [first, last]: [usize; 2]) -> usize {
        let place =
            |row: usize| [row / self.rows_in_cell / self.cells_in_line, row / self.rows_in_cell % self.cells_in_line];
        let ([top, left], [bottom, right]) = (place(first), place(last));
        let covered = [[top, bottom], if top == bottom { [left, right] } else { [0, self.cells_in_line - 1] }];
        let side = |axis: usize, image: usize| {
            let [low, high] = covered[axis].map(|cell| (cell * self.cell_side) as isize);
            let within = |at: isize| at.clamp(0, [self.sum_height, self.sum_width][axis] as isize - 1);
            let from = within(gemm.conv.padding - (high + self.cell_side as isize - 1));
            (within(gemm.conv.padding + image as isize - 1 - low) - from + 1) as usize
        };
        side(0, gemm.conv.height) * side(1, gemm.conv.width) * self.steps_in_cell
    }
}
