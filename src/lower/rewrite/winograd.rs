//! Convolution by Winograd's method, where it pays: transform, multiply, and transform back.

use super::{Replacements, Rewriter};
use crate::{
    kernels::{Target, winograd},
    reference::{
        conv::Conv,
        product::{Gemm, Product},
        winograd::{Matrix, Squares, Transform, of_filter, of_tile, of_window, transposed},
    },
    tape::{
        Tape, Tensor, Window,
        graph::Node,
        op::{Op, Rewritten},
    },
};

fn tiles(conv: &Conv, margin: usize) -> Squares {
    Squares::Tiles { height: conv.height, width: conv.width, margin }
}

fn to_points(conv: &Conv, matrix: Matrix, margin: usize, channels: usize) -> Transform {
    Transform { matrix, from: tiles(conv, margin), to: Squares::Planes, squares: winograd::tiles(conv), channels }
}

fn windows_to_points(conv: &Conv, channels: usize) -> Transform {
    to_points(conv, of_window(conv.size), conv.size / 2, channels)
}

fn points_to_tiles(conv: &Conv, channels: usize) -> Transform {
    let matrix = transposed(&of_tile(conv.size));
    Transform { matrix, from: Squares::Planes, to: tiles(conv, 0), squares: winograd::tiles(conv), channels }
}

fn of_filters(conv: &Conv, matrix: Matrix) -> Transform {
    Transform { matrix, from: Squares::Planes, to: Squares::Planes, squares: conv.inputs, channels: conv.outputs }
}

fn transform(tape: &mut Tape, transform: Transform, x: Tensor) -> Tensor {
    let shape = transform.output();
    tape.compute(Rewritten::Winograd { transform, pooled: false }, &[x], shape)
}

/// One of the equal pieces of a batch.
fn piece_of(tape: &mut Tape, x: Tensor, piece: usize, pieces: usize) -> Tensor {
    let len = x.len() / pieces;
    if pieces == 1 { x } else { tape.columns(x.reshape([1, x.len()]), piece * len..(piece + 1) * len) }
}

/// Batches of images as one batch.
fn end_to_end(tape: &mut Tape, pieces: &[Tensor]) -> Tensor {
    let as_row = |piece: &Tensor| piece.reshape([1, piece.len()]);
    let joined = pieces[1..].iter().fold(as_row(&pieces[0]), |so_far, piece| tape.concatenate(so_far, as_row(piece)));
    joined.reshape(pieces[0].shape.with_batch(pieces.len() * pieces[0].batch()))
}

/// The output of a forward or a pooled product, and for a pooled one its choices.
fn forward(tape: &mut Tape, target: &Target, gemm: Gemm, x: Tensor, w: Tensor) -> Vec<Tensor> {
    let pieces = winograd::pieces(&gemm.conv, target);
    let conv = Conv { batch: gemm.conv.batch / pieces, ..gemm.conv };
    let filter = transform(tape, of_filters(&conv, of_filter(conv.size)), w);
    let (mut outputs, mut choices) = (Vec::new(), Vec::new());
    for piece in 0..pieces {
        let x = piece_of(tape, x, piece, pieces);
        let windows = transform(tape, windows_to_points(&conv, conv.inputs), x);
        let products = tape.product(winograd::products(&Gemm { conv, ..gemm }), windows, filter)[0];
        let back = points_to_tiles(&conv, conv.outputs);
        if gemm.product == Product::Pooled {
            let shape = Window::HALVE.output(conv.output()).into();
            let [y, choice] = tape.push(Rewritten::Winograd { transform: back, pooled: true }, &[products], [shape; 2]);
            outputs.push(y);
            choices.push(choice);
        } else {
            outputs.push(transform(tape, back, products));
        }
    }
    [outputs, choices].iter().filter(|pieces| !pieces.is_empty()).map(|pieces| end_to_end(tape, pieces)).collect()
}

/// The gradients of x and of w. The first is the convolution of dy with the flipped filter. That is
/// linear in the filter, and the second is its derivative there, so both start from the same windows of dy.
fn backward(tape: &mut Tape, target: &Target, whole: Conv, [x, w, dy]: [Tensor; 3]) -> Vec<Tensor> {
    let pieces = winograd::pieces(&whole, target);
    let conv = Conv { batch: whole.batch / pieces, ..whole };
    let [_, by_data, by_weights] = Gemm::directions(&conv).map(|gemm| winograd::products(&gemm));
    let mut flipping = of_filter(conv.size);
    flipping.iter_mut().for_each(|row| row.reverse());
    let filter = transform(tape, of_filters(&conv, flipping.clone()), w);
    let (mut dx, mut dw_points) = (Vec::new(), Vec::new());
    for piece in 0..pieces {
        let [x, dy] = [x, dy].map(|whole| piece_of(tape, whole, piece, pieces));
        let windows = transform(tape, windows_to_points(&conv, conv.outputs), dy);
        let dx_points = tape.product(by_data, windows, filter)[0];
        dx.push(transform(tape, points_to_tiles(&conv, conv.inputs), dx_points));
        let x_points = transform(tape, to_points(&conv, of_tile(conv.size), 0, conv.inputs), x);
        dw_points.push(tape.product(by_weights, x_points, windows)[0]);
    }
    let dw_points = dw_points[1..].iter().fold(dw_points[0], |sum, &piece| tape.add(sum, piece));
    vec![end_to_end(tape, &dx), transform(tape, of_filters(&conv, transposed(&flipping)), dw_points)]
}

pub(super) fn convolve(Rewriter { tape, target, .. }: &mut Rewriter<'_>, node: &Node<Op>) -> Option<Replacements> {
    let mut forward_if_it_pays =
        |gemm, x, w| winograd::pays(&[gemm], target).then(|| forward(tape, target, gemm, x, w));
    let results = match (&node.op, &node.inputs[..]) {
        (&Op::Conv(conv), &[x, w]) => forward_if_it_pays(Gemm::new(conv, Product::Forward), x, w)?,
        (&Op::Rewritten(Rewritten::Product(gemm)), &[x, w]) if gemm.product == Product::Pooled => {
            forward_if_it_pays(gemm, x, w)?
        }
        (&Op::ConvBackward(conv), &[x, w, dy])
            if conv.keeps_size() && winograd::pays(&Gemm::directions(&conv)[1..], target) =>
        {
            backward(tape, target, conv, [x, w, dy])
        }
        _ => return None,
    };
    Some(node.outputs.iter().copied().zip(results).collect())
}
