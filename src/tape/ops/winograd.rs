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

    fn piece(&mut self, x: Tensor, piece: usize, pieces: usize) -> Tensor {
        let len = x.len() / pieces;
        if pieces == 1 { x } else { self.columns(x.reshape([1, x.len()]), piece * len..(piece + 1) * len) }
    }

    /// Batches of images as one batch.
    fn end_to_end(&mut self, pieces: Vec<Tensor>) -> Tensor {
        let shape = pieces[0].shape.with(0, pieces.len() * pieces[0].batch());
        let rows = pieces.into_iter().map(|piece| piece.reshape([1, piece.len()]));
        rows.reduce(|a, b| self.concatenate(a, b)).expect("there is a piece").reshape(shape)
    }

    /// The output of a forward or a pooled product, and for a pooled one its choices.
    pub(super) fn winograd(&mut self, gemm: Gemm, x: Tensor, w: Tensor) -> (Tensor, Option<Tensor>) {
        let pieces = winograd::pieces(&gemm.conv, &self.target);
        let conv = Conv { batch: gemm.conv.batch / pieces, ..gemm.conv };
        let filter = self.transform(of_filters(&conv, of_filter(conv.size)), w);
        let (mut outputs, mut choices) = (Vec::new(), Vec::new());
        for piece in 0..pieces {
            let x = self.piece(x, piece, pieces);
            let windows = self.transform(windows_to_points(&conv, conv.inputs), x);
            let products = self.product(winograd::products(&Gemm { conv, ..gemm }), windows, filter);
            let back = points_to_tiles(&conv, conv.outputs);
            if gemm.product == Product::Pooled {
                let (shader, shape) =
                    (winograd::shader(&back, true, &self.target), Window::HALVE.output(conv.output()));
                let [y, choice] = self.record(shader, [products], [shape.into(); 2], move |[products]| {
                    Window::HALVE.max(&back.apply(products), conv.output())
                });
                outputs.push(y);
                choices.push(choice);
            } else {
                outputs.push(self.transform(back, products));
            }
        }
        (self.end_to_end(outputs), (!choices.is_empty()).then(|| self.end_to_end(choices)))
    }

    /// The gradients of x and of w. The first is the convolution of dy with the flipped filter. That is
    /// linear in the filter, and the second is its derivative there, so both start from the same windows of dy.
    pub(super) fn winograd_backward(&mut self, whole: Conv, x: Tensor, w: Tensor, dy: Tensor) -> [Tensor; 2] {
        let pieces = winograd::pieces(&whole, &self.target);
        let conv = Conv { batch: whole.batch / pieces, ..whole };
        let [_, by_data, by_weights] = Gemm::directions(&conv).map(|gemm| winograd::products(&gemm));
        let mut flipping = of_filter(conv.size);
        flipping.iter_mut().for_each(|row| row.reverse());
        let filter = self.transform(of_filters(&conv, flipping.clone()), w);
        let (mut dx, mut dw_points) = (Vec::new(), Vec::new());
        for piece in 0..pieces {
            let [x, dy] = [x, dy].map(|whole| self.piece(whole, piece, pieces));
            let windows = self.transform(windows_to_points(&conv, conv.outputs), dy);
            let dx_points = self.product(by_data, windows, filter);
            dx.push(self.transform(points_to_tiles(&conv, conv.inputs), dx_points));
            let tiles_to_points = of_images(&conv, of_tile(conv.size), [tiles(&conv, 0), Squares::Planes], conv.inputs);
            let x_points = self.transform(tiles_to_points, x);
            dw_points.push(self.product(by_weights, x_points, windows));
        }
        let dw_points = dw_points.into_iter().reduce(|a, b| self.add(a, b)).expect("there is a piece");
        [self.end_to_end(dx), self.transform(of_filters(&conv, transposed(&flipping)), dw_points)]
    }
}
