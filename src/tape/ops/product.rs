//! Convolutions and matrix products.

use super::FARTHEST;
use crate::{
    reference::{
        conv::Conv,
        product::{Gemm, MatMul, Product, Transposed},
    },
    tape::{
        Shape, Tape, Tensor,
        op::{Op, Rewritten},
        require,
    },
};

impl Tape {
    /// Convolves images `[batch, height, width, inputs]` with a filter `[size, size, inputs, outputs]`.
    pub fn conv(&mut self, x: Tensor, w: Tensor, stride: usize, padding: usize) -> Tensor {
        let [batch, height, width, channels] = x.image();
        let [size, across, inputs, outputs] = w.image();
        let usable = x.is_image() && w.is_image() && (1..=FARTHEST).contains(&stride) && padding <= FARTHEST;
        require!(
            self,
            usable && size == across && inputs == channels && size <= height.min(width) + 2 * padding,
            "a filter {} with stride {stride} and padding {padding} does not fit images {}",
            w.shape,
            x.shape
        );
        let conv = Conv { batch, height, width, inputs, outputs, size, stride, padding: padding as isize };
        self.compute(Op::Conv(conv), &[x, w], conv.output())
    }

    /// The gradients of x and of w.
    pub(crate) fn conv_backward(&mut self, conv: Conv, x: Tensor, w: Tensor, dy: Tensor) -> [Tensor; 2] {
        self.push(Op::ConvBackward(conv), &[x, w, dy], [x.shape, w.shape])
    }

    /// Multiplies each row of x, flattened, by a matrix `[inputs, outputs]`.
    pub fn dense(&mut self, x: Tensor, w: Tensor) -> Tensor {
        let (inputs, outputs) = (x.flatten().channels(), w.channels());
        require!(self, w.shape.dims() == [inputs, outputs], "a matrix {} does not fit rows {}", w.shape, x.shape);
        self.conv(x.reshape([x.batch(), 1, 1, inputs]), w.reshape([1, 1, inputs, outputs]), 1, 0).flatten()
    }

    /// a b for each pair of matrices: `[.., m, k]` by `[.., k, n]`, with the same dimensions before those.
    pub fn matmul(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.matrices(a, b, Transposed::Neither)
    }

    /// a bᵀ for each pair of matrices: `[.., m, k]` by `[.., n, k]`. Nothing is moved.
    pub fn matmul_transposed(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.matrices(a, b, Transposed::Right)
    }

    pub(crate) fn matrices(&mut self, a: Tensor, b: Tensor, transposed: Transposed) -> Tensor {
        let split = |x: Tensor, turned: bool| {
            let (batch, &[rows, columns]) = x.shape.dims().split_last_chunk()?;
            Some((batch.to_vec(), if turned { [columns, rows] } else { [rows, columns] }))
        };
        let sizes = match (split(a, transposed == Transposed::Left), split(b, transposed == Transposed::Right)) {
            (Some((batch, [m, k])), Some((other, [depth, n]))) if batch == other && k == depth => {
                Some((batch, m, n, k))
            }
            _ => None,
        };
        let Some((batch, m, n, k)) = sizes else {
            return self.refuse(crate::error::error!(Usage, "matrices {} do not fit matrices {}", a.shape, b.shape));
        };
        let shape = a.shape.with(batch.len(), m).with_channels(n);
        let batch = batch.into_iter().fold(1, usize::saturating_mul);
        self.compute(Op::MatMul(MatMul { batch, m, n, k, transposed }), &[a, b], shape)
    }

    /// One bare product of x with a filter, or with an output's gradient. For a pooled one, its choices come second.
    pub(crate) fn product(&mut self, gemm: Gemm, x: Tensor, b: Tensor) -> Vec<Tensor> {
        let (conv, op) = (gemm.conv, Rewritten::Product(gemm));
        if gemm.product == Product::Pooled {
            return self.push(op, &[x, b], [crate::tape::Window::HALVE.output(conv.output()).into(); 2]).into();
        }
        let one = if gemm.product == Product::WeightGradient { conv.filter() } else { conv.output() };
        vec![self.compute(op, &[x, b], Shape::from(one).with_batch(gemm.stack * one[0]))]
    }
}
