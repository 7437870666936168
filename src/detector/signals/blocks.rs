//! The search that compares each block of an image's cells with the same block of each good image.

use super::OfImage;
use crate::{
    data::Image,
    detector::{Design, bank::Recipe, graph::Output},
    error::{Result, ensure},
    nn::{Array, Weights},
    onnx::{Builder, FLOAT, Value},
    stats::nearest::ABSENT,
};

pub struct Blocks {
    /// The name of its arrays.
    pub bank: &'static str,
    /// Rows and columns of blocks.
    pub grid: [usize; 2],
}

impl Blocks {
    /// A bank of at most so many images.
    pub fn recipe(&self, images: usize) -> Recipe {
        Recipe { pooled: Some(self.grid), ..Recipe::even(self.bank, Output::Cells, images) }
    }

    fn name(&self, kind: &str) -> String {
        format!("{}.{kind}", self.bank)
    }

    /// The bank's columns that hold an entry that may be found.
    fn present(&self, weights: &Weights) -> Vec<usize> {
        let biases = &weights[&self.name("bias")].values;
        (0..biases.len()).filter(|&column| biases[column] < ABSENT).collect()
    }
}

impl OfImage for Blocks {
    fn check(&self, design: &Design, weights: &Weights) -> Result<()> {
        let width = self.grid.iter().fold(design.dimensions, |width, &side| width.saturating_mul(side));
        let shapes = ["weight", "bias"].map(|kind| weights.get(&self.name(kind)).map(Array::shape));
        let fits = matches!(shapes, [Some(&[rows, columns]), Some(&[biases])] if rows == width && rows > 0 && columns == biases);
        ensure!(
            fits && !self.present(weights).is_empty(),
            Model,
            "`{}` is missing or does not fit its cells",
            self.bank
        );
        Ok(())
    }

    fn map(&self, weights: &Weights, cells: &Image) -> Array {
        let (bank, present) = (&weights[&self.name("weight")], self.present(weights));
        let blocks = cells.to_array().pooled(self.grid);
        let nearest = |(block, rows): (&[f32], &[f32])| {
            let mut squares = vec![0.0_f32; bank.width()];
            for (value, row) in block.iter().zip(rows.chunks(bank.width())) {
                // A bank holds its entries times −2.
                squares.iter_mut().zip(row).for_each(|(square, entry)| *square += (value + 0.5 * entry).powi(2));
            }
            present.iter().map(|&column| squares[column]).reduce(f32::min).unwrap_or(0.0).sqrt()
        };
        let pairs = blocks.values.chunks(cells.channels).zip(bank.values.chunks(cells.channels * bank.width()));
        Array::matrix(pairs.map(nearest).collect(), self.grid[1])
    }

    fn export(&self, g: &Builder, weights: &Weights, cells: &Value) -> Value {
        let (bank, present, [rows, columns]) = (&weights[&self.name("weight")], self.present(weights), self.grid);
        let entries = Vec::from_iter(bank.rows().flat_map(|row| present.iter().map(|&column| -0.5 * row[column])));
        let entries = g.constant(FLOAT, &[rows * columns, bank.shape[0] / (rows * columns), present.len()], &entries);
        let blocks = g.resized(cells, &g.list(&[rows as i64, columns as i64]), true);
        let apart = g.op("Sub", &[&g.reshape(&blocks, &[(rows * columns) as i64, -1, 1]), &entries]);
        let squares = g.op("ReduceSum", &[&g.op("Mul", &[&apart, &apart]), &g.list(&[1])]);
        g.reshape(&g.op("Sqrt", &[&g.op("ReduceMin", &[&squares, &g.list(&[2])])]), &[rows as i64, columns as i64, 1])
    }
}
