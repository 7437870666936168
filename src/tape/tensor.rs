//! Shapes, and handles to the tensors on a tape.

use crate::gpu::Handle;

/// What a tensor's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `f32`.
    Float,
    /// `u32`.
    Word,
    /// Whole numbers under 256, four to a word. Shaders see floats, and store them four at a time.
    Byte,
}

/// Up to four dimensions, the last one contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    dims: [usize; 4],
    rank: usize,
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(given: [usize; N]) -> Self {
        const { assert!(N >= 1 && N <= 4, "a shape has one to four dimensions") };
        Self { dims: std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)), rank: N }
    }
}

#[expect(clippy::len_without_is_empty, reason = "no tensor is empty")]
impl Shape {
    /// The dimensions.
    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank]
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.dims.iter().fold(1, |len, &dim| dim.saturating_mul(len))
    }

    /// The same with another size along one axis.
    pub fn with(mut self, axis: usize, size: usize) -> Self {
        self.dims[axis] = size;
        self
    }

    /// The same with another last dimension.
    pub fn with_channels(self, channels: usize) -> Self {
        self.with(self.rank - 1, channels)
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.dims())
    }
}

/// A value on a [`Tape`](super::Tape). It holds no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub(super) id: usize,
    /// Its dimensions.
    pub shape: Shape,
}

#[expect(clippy::len_without_is_empty, reason = "no tensor is empty")]
impl Tensor {
    /// The number of values.
    pub fn len(self) -> usize {
        self.shape.len()
    }

    /// The first dimension.
    pub fn batch(self) -> usize {
        self.shape.dims[0]
    }

    /// The last dimension.
    pub fn channels(self) -> usize {
        self.shape.dims[self.shape.rank - 1]
    }

    /// `[batch, height, width, channels]`.
    pub fn image(self) -> [usize; 4] {
        assert!(self.shape.rank == 4, "expected [batch, height, width, channels], found {}", self.shape);
        self.shape.dims
    }

    /// The same values with other dimensions, at no cost.
    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        assert!(shape.len() == self.len(), "cannot reshape {} to {shape}", self.shape);
        Self { shape, ..self }
    }

    /// As `[batch, everything else]`.
    pub fn flatten(self) -> Self {
        self.reshape([self.batch(), self.len() / self.batch()])
    }

    /// As `[everything else, channels]`.
    pub fn as_rows(self) -> Self {
        self.reshape([self.len() / self.channels(), self.channels()])
    }
}

impl From<Tensor> for Handle {
    fn from(tensor: Tensor) -> Self {
        Self(tensor.id)
    }
}
