//! Convolution by Winograd's method: transform, multiply, and transform back.

use crate::{
    kernels::{
        gemm::{Gemm, Product},
        winograd,
    },
    reference::{
        conv::Conv,
        pool::Window,
        winograd::{Matrix, Squares, Transform, of_filter, of_tile, of_window, transposed},
    },
    tape::{Tape, Tensor},
};

fn tiles(conv: &Conv, margin: usize) -> Squares {
    Squares::Tiles { height: conv.height, width: conv.width, margin }
}

/// A transform of the tiles of a convolution's images, which have this many channels.
fn of_images(conv: &Conv, matrix: Matrix, [from, to]: [Squares; 2], channels: usize) -> Transform {
    Transform { matrix, from, to, squares: winograd::tiles(conv), channels }
}

fn windows_to_points(conv: &Conv, channels: usize) -> Transform {
    of_images(conv, of_window(conv.size), [tiles(conv, conv.size / 2), Squares::Planes], channels)
}

fn points_to_tiles(conv: &Conv, channels: usize) -> Transform {
    of_images(conv, transposed(&of_tile(conv.size)), [Squares::Planes, tiles(conv, 0)], channels)
}

fn of_filters(conv: &Conv, matrix: Matrix) -> Transform {
    Transform { matrix, from: Squares::Planes, to: Squares::Planes, squares: conv.inputs, channels: conv.outputs }
}

impl Tape {
    fn transform(&mut self, transform: Transform, x: Tensor) -> Tensor {
        let shader = winograd::shader(&transform, false, &self.target);
        self.apply(shader, [x], transform.output(), move |[x]| transform.apply(x))
    }

    /// The output of a forward or a pooled product.
    pub(super) fn winograd(&mut self, gemm: Gemm, x: Tensor, w: Tensor) -> Tensor {
        let conv = gemm.conv;
        let filter = self.transform(of_filters(&conv, of_filter(conv.size)), w);
        let windows = self.transform(windows_to_points(&conv, conv.inputs), x);
        let products = self.product(winograd::products(&gemm), windows, filter);
        let back = points_to_tiles(&conv, conv.outputs);
        if gemm.product != Product::Pooled {
            return self.transform(back, products);
        }
        let (shader, shape) = (winograd::shader(&back, true, &self.target), Window::HALVE.output(conv.output()).into());
        self.record(shader, [products], [shape; 2], move |[products]| {
            Window::HALVE.max(&back.apply(products), conv.output())
        })[0]
    }

    /// The gradients of x and of w. The first is the convolution of dy with the flipped filter. That is
    /// linear in the filter, and the second is its derivative there, so both start from the same windows of dy.
    pub(super) fn winograd_backward(&mut self, conv: Conv, x: Tensor, w: Tensor, dy: Tensor) -> [Tensor; 2] {
        let [_, by_data, by_weights] = Gemm::directions(&conv).map(|gemm| winograd::products(&gemm));
        let mut flipping = of_filter(conv.size);
        flipping.iter_mut().for_each(|row| row.reverse());
        let filter = self.transform(of_filters(&conv, flipping.clone()), w);
        let windows = self.transform(windows_to_points(&conv, conv.outputs), dy);
        let dx_points = self.product(by_data, windows, filter);
        let dx = self.transform(points_to_tiles(&conv, conv.inputs), dx_points);
        let x_points = self.transform(of_images(&conv, of_tile(conv.size), [tiles(&conv, 0), Squares::Planes], conv.inputs), x);
        let dw_points = self.product(by_weights, x_points, windows);
        [dx, self.transform(of_filters(&conv, transposed(&flipping)), dw_points)]
    }
}
