//! Matrix products. Twin: `shaders/gemm.wgsl`.

use serde::{Deserialize, Serialize};

use super::{
    conv::{Conv, flip_filter},
    indices,
    pool::Window,
};

/// Which operand of a product of two activations is transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Transposed {
    Neither,
    Left,
    Right,
}

/// A product for each matrix of a batch: m x k by k x n, once `transposed` is undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MatMul {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transposed: Transposed,
}

impl MatMul {
    pub fn forward(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let Self { batch, m, n, k, transposed } = *self;
        let left =
            |row: usize, step: usize| if transposed == Transposed::Left { step * m + row } else { row * k + step };
        let right = |step: usize, column: usize| {
            if transposed == Transposed::Right { column * k + step } else { step * n + column }
        };
        let sum = |[matrix, row, column]: [usize; 3]| {
            (0..k)
                .map(|step| a[matrix * m * k + left(row, step)] * b[matrix * k * n + right(step, column)])
                .sum::<f64>()
        };
        indices([batch, m, n]).map(sum).collect()
    }

    /// The same as a stack of a dense layer's products, whose three directions are the three transpositions.
    pub fn gemm(&self) -> Gemm {
        let Self { batch, m, n, k, transposed } = *self;
        let (conv, product) = match transposed {
            Transposed::Neither => (Conv::dense(m, k, n), Product::Forward),
            Transposed::Right => (Conv::dense(m, k, n), Product::DataGradient),
            Transposed::Left => (Conv::dense(k, m, n), Product::WeightGradient),
        };
        Gemm { conv, product, stack: batch }
    }
}

/// What a product computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Product {
    /// A convolution.
    Forward,
    /// A convolution whose results are max-pooled 2 x 2 before they are stored.
    Pooled,
    /// A convolution with the flipped filter, read where it lies. Its [`Conv`] is the [reversed](Conv::reversed) one.
    DataGradient,
    /// The gradient of a convolution's filter.
    WeightGradient,
    /// A dense layer with a bias, of which only the least of each row is kept.
    Nearest,
}

/// One matrix product, or a stack of them with the same shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gemm {
    /// The convolution that it belongs to.
    pub conv: Conv,
    /// Which product of that convolution it is.
    pub product: Product,
    /// How many there are. Their operands lie end to end, and so do their results.
    pub stack: usize,
}

impl Gemm {
    /// A single product.
    pub fn new(conv: Conv, product: Product) -> Self {
        Self { conv, product, stack: 1 }
    }

    /// A convolution's output, data gradient and weight gradient.
    pub fn directions(&conv: &Conv) -> [Self; 3] {
        [(conv, Product::Forward), (conv.reversed(), Product::DataGradient), (conv, Product::WeightGradient)]
            .map(|(conv, product)| Self::new(conv, product))
    }

    /// The same in a batch this many times as large.
    pub fn in_batch_of(&self, times: usize) -> Self {
        Self { conv: Conv { batch: times * self.conv.batch, ..self.conv }, ..*self }
    }

    /// The sums, before any pooling, bias or minimum.
    pub fn sums(&self, x: &[f64], b: &[f64]) -> Vec<f64> {
        let Conv { size, inputs, outputs, .. } = self.conv;
        let one = |(x, b)| match self.product {
            Product::DataGradient => self.conv.forward(x, &flip_filter(b, [size, size, outputs, inputs])),
            Product::WeightGradient => self.conv.weight_gradient(x, b),
            Product::Forward | Product::Pooled | Product::Nearest => self.conv.forward(x, b),
        };
        x.chunks(x.len() / self.stack).zip(b.chunks(b.len() / self.stack)).flat_map(one).collect()
    }

    /// What it stores, from x, b and for [`Product::Nearest`] the bias.
    pub fn results(&self, inputs: &[&[f64]]) -> Vec<Vec<f64>> {
        let sums = self.sums(inputs[0], inputs[1]);
        match self.product {
            Product::Pooled => Window::HALVE.max(&sums, self.conv.output()).into(),
            Product::Nearest => {
                let least =
                    |row: &[f64]| row.iter().zip(inputs[2]).map(|(sum, bias)| sum + bias).fold(f64::MAX, f64::min);
                vec![sums.chunks(self.conv.outputs).map(least).collect()]
            }
            Product::Forward | Product::DataGradient | Product::WeightGradient => vec![sums],
        }
    }
}
