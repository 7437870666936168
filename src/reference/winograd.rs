//! Winograd's convolution, for tiles of 4 x 4 outputs. Twin: `shaders/winograd.wgsl`.
//!
//! A convolution is a product of polynomials, so it can be made from their values at a few points:
//! `Y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A`. Summed over the input channels, each ⊙ is a matrix product. A
//! tile then takes 36 products in place of 144 with a 3 x 3 filter, and 64 in place of 400 with a 5 x 5.

use serde::Serialize;

use super::indices;

/// The side of a tile of outputs.
pub const TILE: usize = 4;
/// The points besides ∞. Small numbers and their reciprocals lose the fewest digits.
const POINTS: [f64; 7] = [0.0, 1.0, -1.0, 2.0, -0.5, -2.0, 0.5];

/// A matrix, as its rows.
pub type Matrix = Vec<Vec<f64>>;

/// The side of the window of inputs that a tile sees, which is also the number of points.
pub fn window(size: usize) -> usize {
    TILE + size - 1
}

fn finite_points(size: usize) -> &'static [f64] {
    &POINTS[..window(size) - 1]
}

/// Evaluates a polynomial with `terms` coefficients at each point. Its value at ∞ is its last coefficient.
fn evaluation(size: usize, terms: usize) -> Matrix {
    let powers = |point: &f64| (0..terms).map(|power| point.powi(power as i32)).collect();
    finite_points(size).iter().map(powers).chain([(1..=terms).map(|term| f64::from(term == terms)).collect()]).collect()
}

/// A, from a tile to the points.
pub fn of_tile(size: usize) -> Matrix {
    evaluation(size, TILE)
}

/// G, from a filter to the points. It takes the denominators of Lagrange's interpolation.
pub fn of_filter(size: usize) -> Matrix {
    let mut matrix = evaluation(size, size);
    for (row, point) in matrix.iter_mut().zip(finite_points(size)) {
        let denominator: f64 =
            finite_points(size).iter().filter(|&other| other != point).map(|other| point - other).product();
        row.iter_mut().for_each(|value| *value /= denominator);
    }
    matrix
}

/// Bᵀ, from a window to the points. Each row is the polynomial that is zero at all the other finite points.
pub fn of_window(size: usize) -> Matrix {
    let row = |own: usize| {
        let mut polynomial: Vec<f64> = (0..window(size)).map(|power| f64::from(power == 0)).collect();
        for (_, root) in finite_points(size).iter().enumerate().filter(|&(other, _)| other != own) {
            let shifted = [0.0].iter().chain(&polynomial);
            polynomial = shifted.zip(&polynomial).map(|(lower, same)| lower - root * same).collect();
        }
        polynomial
    };
    (0..window(size)).map(row).collect()
}

/// The transpose.
pub fn transposed(matrix: &Matrix) -> Matrix {
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

/// Where the small squares that are transformed lie in a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Squares {
    /// `[side, side, squares, channels]`: a filter, or the operands of the products.
    Planes,
    /// A square for each tile of some images, with zeros past their edges.
    Tiles {
        /// Of an image.
        height: usize,
        /// Of an image.
        width: usize,
        /// The pixels that a square takes in on each side of its tile.
        margin: usize,
    },
}

/// `T X Tᵀ` for each of many small squares X, in each channel.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Transform {
    /// T.
    pub matrix: Matrix,
    /// Where the input's squares are.
    pub from: Squares,
    /// Where the output's are.
    pub to: Squares,
    /// In each channel.
    pub squares: usize,
    /// The last dimension of both tensors.
    pub channels: usize,
}

impl Transform {
    /// The output's shape.
    pub fn output(&self) -> [usize; 4] {
        match self.to {
            Squares::Planes => [self.matrix.len(), self.matrix.len(), self.squares, self.channels],
            Squares::Tiles { height, width, .. } => {
                [self.squares / (height.div_ceil(TILE) * width.div_ceil(TILE)), height, width, self.channels]
            }
        }
    }

    /// The offset of the first channel at one place of a square, unless that is past an edge.
    fn offset(&self, squares: Squares, side: usize, [square, row, column]: [usize; 3]) -> Option<usize> {
        let Squares::Tiles { height, width, margin } = squares else {
            return Some(((row * side + column) * self.squares + square) * self.channels);
        };
        let [down, across] = [height, width].map(|side| side.div_ceil(TILE));
        let y = (square / across % down * TILE + row).checked_sub(margin).filter(|&y| y < height)?;
        let x = (square % across * TILE + column).checked_sub(margin).filter(|&x| x < width)?;
        Some(((square / (down * across) * height + y) * width + x) * self.channels)
    }

    /// The output.
    pub fn apply(&self, x: &[f64]) -> Vec<f64> {
        let (to, from) = (self.matrix.len(), self.matrix[0].len());
        let mut y = vec![0.0; self.output().iter().product()];
        for [square, i, j, row, column] in indices([self.squares, to, to, from, from]) {
            let source = self.offset(self.from, from, [square, row, column]);
            if let Some((source, destination)) = source.zip(self.offset(self.to, to, [square, i, j])) {
                let weight = self.matrix[i][row] * self.matrix[j][column];
                (0..self.channels).for_each(|channel| y[destination + channel] += weight * x[source + channel]);
            }
        }
        y
    }
}
