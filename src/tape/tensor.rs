//! Shapes, and handles to the tensors on a tape.

use serde::Serialize;

/// No tensor has this many values: shaders index them with signed 32-bit integers.
pub(crate) const TOO_MANY_VALUES: usize = 1 << 31;

/// Up to four dimensions, the last one contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Shape {
    /// Those past the rank are 1.
    dims: [usize; 4],
    rank: usize,
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(given: [usize; N]) -> Self {
        const { assert!(N >= 1 && N <= 4, "a shape has one to four dimensions") };
        Self { dims: std::array::from_fn(|axis| given.get(axis).map_or(1, |&size| size.min(TOO_MANY_VALUES))), rank: N }
    }
}

fn product(dims: &[usize]) -> usize {
    dims.iter().fold(1, |len, &dim| dim.saturating_mul(len))
}

#[expect(clippy::len_without_is_empty, reason = "no tensor is empty")]
impl Shape {
    /// The dimensions.
    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank]
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        product(&self.dims)
    }

    /// The same with another first dimension.
    pub fn with_batch(self, batch: usize) -> Self {
        self.with(0, batch)
    }

    /// The same with another last dimension.
    pub fn with_channels(self, channels: usize) -> Self {
        self.with(self.rank - 1, channels)
    }

    pub(crate) fn with(mut self, axis: usize, size: usize) -> Self {
        self.dims[axis] = size.min(TOO_MANY_VALUES);
        self
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.dims())
    }
}

/// Tells a tensor from every other of any tape, whatever its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorKey {
    pub tape: u64,
    pub id: usize,
}

/// A value on a [`Tape`](super::Tape). It holds no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Tensor {
    #[serde(skip)]
    pub(super) tape: u64,
    pub(crate) id: usize,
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

    /// The same values with other dimensions, at no cost. If they do not fit, the tape says so where it is used.
    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        Self { shape: shape.into(), ..self }
    }

    /// As `[batch, everything else]`.
    pub fn flatten(self) -> Self {
        self.reshape([self.batch(), product(&self.shape.dims[1..])])
    }

    /// As `[everything else, channels]`.
    pub fn as_rows(self) -> Self {
        self.reshape([product(&self.shape.dims[..self.shape.rank - 1]), self.channels()])
    }

    /// `[batch, height, width, channels]`, if it [`Self::is_image`].
    pub(crate) fn image(self) -> [usize; 4] {
        self.shape.dims
    }

    pub(crate) fn is_image(self) -> bool {
        self.shape.rank == 4
    }

    pub(crate) fn key(self) -> TensorKey {
        TensorKey { tape: self.tape, id: self.id }
    }
}
