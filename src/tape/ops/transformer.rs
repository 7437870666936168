//! Layer norm, softmax and attention.

use crate::{
    reference::{attention::Attention, product::Transposed},
    tape::{
        Shape, Tape, Tensor,
        op::{Op, RowOp},
        require,
    },
};

/// The longest row that one workgroup takes, and the most keys.
const LONGEST_ROW: usize = 1 << 16;

impl Tape {
    /// Brings the last dimension to a mean of 0 and a variance of 1, to which `epsilon` is added first. It may be up to 65,536 long.
    pub fn standardise(&mut self, x: Tensor, epsilon: f64) -> Tensor {
        require!(self, x.channels() <= LONGEST_ROW, "the rows of {} are longer than {LONGEST_ROW}", x.shape);
        require!(self, epsilon > 0.0 && (epsilon as f32).is_normal(), "the epsilon {epsilon} is out of range");
        self.push(RowOp::Standardise { epsilon }, &[x], [x.shape, [x.as_rows().batch()].into()])[0]
    }

    /// [`Self::standardise`], and then a gain and a shift for each channel.
    pub fn layer_norm(&mut self, x: Tensor, gain: Tensor, shift: Tensor, epsilon: f64) -> Tensor {
        require!(self, gain.len() == x.channels(), "a gain of {} does not fit {}", gain.shape, x.shape);
        let standard = self.standardise(x, epsilon);
        let gains = self.tile(gain, x.shape);
        let scaled = self.multiply(standard, gains);
        self.add_bias(scaled, shift)
    }

    /// Exponentials, as shares of their sum over the last dimension, which may be up to 65,536 long.
    pub fn softmax(&mut self, x: Tensor) -> Tensor {
        require!(self, x.channels() <= LONGEST_ROW, "the rows of {} are longer than {LONGEST_ROW}", x.shape);
        self.compute(RowOp::Softmax, &[x], x.shape)
    }

    /// softmax(q kᵀ / √width) v for each of `heads`. Each tensor is `[batch, tokens, heads · width]`, with a width that is a
    /// multiple of 4 and up to 65,536 keys. The matrix of queries by keys is never stored, unless a gradient is taken.
    pub fn attention(&mut self, q: Tensor, k: Tensor, v: Tensor, heads: usize) -> Tensor {
        let (&[batch, queries, channels], &[_, keys, _]) = (q.shape.dims(), k.shape.dims()) else {
            let (q, k) = (q.shape, k.shape);
            return self.refuse(crate::error::error!(Usage, "expected [batch, tokens, channels], found {q} and {k}"));
        };
        let fits = k.shape == q.shape.with(1, keys) && v.shape == k.shape;
        require!(self, fits, "queries {} do not fit keys {} and values {}", q.shape, k.shape, v.shape);
        require!(self, keys <= LONGEST_ROW, "{} has more than {LONGEST_ROW} keys", k.shape);
        let whole = heads > 0 && channels.is_multiple_of(heads.saturating_mul(4));
        require!(self, whole, "{} is not {heads} heads of a width that is a multiple of 4", q.shape);
        let attention = Attention { batch, heads, queries, keys, width: channels / heads };
        self.compute(Op::Attention(attention), &[q, k, v], q.shape)
    }

    /// The gradients of q, k and v. The softmax is made again, and this time it is stored.
    pub(crate) fn attention_backward(&mut self, attention: Attention, inputs: [Tensor; 3], dy: Tensor) -> [Tensor; 3] {
        let Attention { batch, heads, width, .. } = attention;
        let [q, k, v, dy] = [inputs[0], inputs[1], inputs[2], dy].map(|x| {
            let tokens = x.shape.dims()[1];
            self.transpose(x, [tokens, heads, width], [batch, heads, tokens, width])
        });
        let products = self.matmul_transposed(q, k);
        let scores = self.affine(products, attention.scale(), 0.0);
        let shares = self.softmax(scores);

        let d_shares = self.matmul_transposed(dy, v);
        let d_scores = self.compute(RowOp::SoftmaxBackward, &[d_shares, shares], shares.shape);
        let d_products = self.affine(d_scores, attention.scale(), 0.0);
        let dq = self.matmul(d_products, k);
        let dk = self.matrices(d_products, q, Transposed::Left);
        let dv = self.matrices(shares, dy, Transposed::Left);
        [dq, dk, dv].map(|x| {
            let tokens = x.shape.dims()[2];
            self.transpose(x, [heads, tokens, width], Shape::from([batch, tokens, heads * width]))
        })
    }
}
