//! Arithmetic on single elements.

use crate::{
    reference::pointwise::Pointwise,
    tape::{Shape, Tape, Tensor, op::Op, require},
};

/// Whether a shader can hold a constant.
fn is_finite(value: f64) -> bool {
    (value as f32).is_finite()
}

impl Tape {
    pub(crate) fn elementwise(&mut self, op: Pointwise, inputs: &[Tensor]) -> Tensor {
        let shape = inputs[0].shape;
        for other in inputs {
            require!(self, other.shape == shape, "{op:?} needs equal shapes, and has {shape} and {}", other.shape);
        }
        self.compute(op, inputs, shape)
    }

    /// A constant.
    pub fn fill(&mut self, shape: impl Into<Shape>, value: f64) -> Tensor {
        require!(self, is_finite(value), "the constant {value} is not finite");
        self.compute(Op::Fill(value), &[], shape)
    }

    /// a + b.
    pub fn add(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.elementwise(Pointwise::Add, &[a, b])
    }

    /// a − b.
    pub fn subtract(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.elementwise(Pointwise::Subtract, &[a, b])
    }

    /// a · b, element by element.
    pub fn multiply(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.elementwise(Pointwise::Multiply, &[a, b])
    }

    /// gain · x + shift.
    pub fn affine(&mut self, x: Tensor, gain: f64, shift: f64) -> Tensor {
        require!(self, is_finite(gain) && is_finite(shift), "the gain {gain} or the shift {shift} is not finite");
        self.elementwise(Pointwise::Affine { gain, shift }, &[x])
    }

    /// x².
    pub fn square(&mut self, x: Tensor) -> Tensor {
        self.elementwise(Pointwise::Square, &[x])
    }

    /// x to a power. An x under 10⁻¹² counts as that.
    pub fn power(&mut self, x: Tensor, exponent: f64) -> Tensor {
        require!(self, is_finite(exponent), "the exponent {exponent} is not finite");
        self.elementwise(Pointwise::Power { exponent }, &[x])
    }

    /// x where it is positive, else `slope` · x. A slope of 0 is ReLU.
    pub fn leaky_relu(&mut self, x: Tensor, slope: f64) -> Tensor {
        let usable = slope >= 0.0 && is_finite(slope);
        require!(self, usable, "the gradient takes the sign from the output, so the slope cannot be {slope}");
        self.elementwise(Pointwise::LeakyRelu { slope }, &[x])
    }

    /// x · Φ(x), where Φ is the standard normal's distribution function.
    pub fn gelu(&mut self, x: Tensor) -> Tensor {
        self.elementwise(Pointwise::Gelu, &[x])
    }

    /// ln Γ(x), for x > 0.
    pub fn lgamma(&mut self, x: Tensor) -> Tensor {
        self.elementwise(Pointwise::Lgamma, &[x])
    }

    /// ψ(x), for x > 0. It has no gradient.
    pub fn digamma(&mut self, x: Tensor) -> Tensor {
        self.elementwise(Pointwise::Digamma, &[x])
    }
}
