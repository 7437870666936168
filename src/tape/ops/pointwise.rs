//! Arithmetic on single elements.

use super::in_fours;
use crate::{
    kernels::{Shader, shader},
    reference::special,
    tape::{Shape, Tape, Tensor},
};

impl Tape {
    /// Records a formula whose inputs and output have one shape, with its twin for one element.
    pub fn pointwise<const N: usize>(
        &mut self,
        shader: Shader,
        inputs: [Tensor; N],
        reference: impl Fn([f64; N]) -> f64 + 'static,
    ) -> Tensor {
        let shape = inputs[0].shape;
        for other in inputs {
            assert!(other.shape == shape, "`{}` needs equal shapes, and has {shape} and {}", shader.name, other.shape);
        }
        let vector = shader.vector && in_fours(shape.len());
        self.apply(shader.vector(vector), inputs, shape, move |values| {
            (0..shape.len()).map(|i| reference(values.map(|input| input[i]))).collect()
        })
    }

    /// A constant.
    pub fn fill(&mut self, shape: impl Into<Shape>, value: f64) -> Tensor {
        let shape = shape.into();
        let shader = shader!("pointwise", "fill", value).vector(in_fours(shape.len())).cheap();
        self.apply(shader, [], shape, move |[]| vec![value; shape.len()])
    }

    pub(in crate::tape) fn copy(&mut self, x: Tensor) -> Tensor {
        self.pointwise(shader!("pointwise", "copy").vector(true), [x], |[x]| x)
    }

    /// a + b.
    pub fn add(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let y = self.pointwise(shader!("pointwise", "add").vector(true), [a, b], |[a, b]| a + b);
        self.backward(y, move |_, dy| [(a, dy), (b, dy)])
    }

    /// a − b.
    pub fn subtract(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let y = self.pointwise(shader!("pointwise", "subtract").vector(true), [a, b], |[a, b]| a - b);
        self.backward(y, move |tape, dy| [(a, dy), (b, tape.affine(dy, -1.0, 0.0))])
    }

    /// a · b, element by element.
    pub fn multiply(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let y = self.pointwise(shader!("pointwise", "multiply").vector(true), [a, b], |[a, b]| a * b);
        self.backward(y, move |tape, dy| [(a, tape.multiply(dy, b)), (b, tape.multiply(dy, a))])
    }

    /// gain · x + shift.
    pub fn affine(&mut self, x: Tensor, gain: f64, shift: f64) -> Tensor {
        let y =
            self.pointwise(shader!("pointwise", "affine", gain, shift).vector(true), [x], move |[x]| gain * x + shift);
        self.backward(y, move |tape, dy| [(x, tape.affine(dy, gain, 0.0))])
    }

    /// x².
    pub fn square(&mut self, x: Tensor) -> Tensor {
        let y = self.pointwise(shader!("pointwise", "square").vector(true), [x], |[x]| x * x);
        self.backward(y, move |tape, dy| {
            let half = tape.multiply(dy, x);
            [(x, tape.affine(half, 2.0, 0.0))]
        })
    }

    /// x to a power, for x ≥ 0. It has no gradient.
    pub fn power(&mut self, x: Tensor, exponent: f64) -> Tensor {
        self.pointwise(shader!("pointwise", "power", exponent).vector(true), [x], move |[x]| {
            x.max(1e-12).powf(exponent)
        })
    }

    /// x where it is positive, else `slope` · x. A slope of 0 is ReLU.
    pub fn leaky_relu(&mut self, x: Tensor, slope: f64) -> Tensor {
        assert!(slope >= 0.0, "the gradient takes the sign from the output, so the slope cannot be {slope}");
        let gain = move |x: f64| if x > 0.0 { 1.0 } else { slope };
        let y = self.pointwise(shader!("pointwise", "leaky_relu", slope).vector(true), [x], move |[x]| x * gain(x));
        self.decides(|x| x.iter().fold(f64::INFINITY, |least, x| x.abs().min(least)));
        self.backward(y, move |tape, dy| {
            let shader = shader!("pointwise", "leaky_relu_backward", slope).vector(true);
            [(x, tape.pointwise(shader, [dy, y], move |[dy, y]| dy * gain(y)))]
        })
    }

    /// ln Γ(x), for x > 0.
    pub fn lgamma(&mut self, x: Tensor) -> Tensor {
        let y = self.pointwise(shader!("pointwise", "lgamma"), [x], |[x]| special::lgamma(x));
        self.backward(y, move |tape, dy| {
            let slope = tape.digamma(x);
            [(x, tape.multiply(dy, slope))]
        })
    }

    /// ψ(x), for x > 0. It has no gradient.
    pub fn digamma(&mut self, x: Tensor) -> Tensor {
        self.pointwise(shader!("pointwise", "digamma"), [x], |[x]| special::digamma(x))
    }
}
