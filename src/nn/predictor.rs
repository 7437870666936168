//! Running a network forwards over any number of rows.

use anyhow::Result;

use super::{Array, Network, Variable, Weights};
use crate::{
    gpu::{Gpu, Plan},
    tape::Tensor,
};

/// A network at one batch size. The last batch is padded, so a row's results never depend on its company.
pub struct Predictor {
    plan: Plan,
    variables: Vec<Variable>,
    input: Tensor,
    outputs: Vec<Tensor>,
}

impl Predictor {
    /// Prepares to compute `outputs`, each with the same number of values for every row of `input`.
    pub fn new(gpu: &Gpu, network: &Network, input: Tensor, outputs: &[Tensor], weights: &Weights) -> Result<Self> {
        // Weights that do not fit are refused before anything is allocated for them.
        let variables = network.variables_of(outputs);
        variables.iter().try_for_each(|variable| variable.find(weights).map(drop))?;
        let plan = Plan::new(gpu, network.lower(outputs, 1)?)?;
        let predictor = Self { plan, variables, input, outputs: outputs.to_vec() };
        predictor.load(weights)?;
        Ok(predictor)
    }

    /// Replaces the variables that are among `weights`.
    pub fn load(&self, weights: &Weights) -> Result<()> {
        for variable in self.variables.iter().filter(|variable| weights.contains_key(&variable.name)) {
            self.plan.write(variable.tensor, 0, variable.find(weights)?);
        }
        Ok(())
    }

    /// The rows in one batch.
    pub fn batch(&self) -> usize {
        self.input.batch()
    }

    /// Each output as a matrix, with a row for each row of `rows`.
    pub fn run(&mut self, rows: &[f32]) -> Result<Vec<Array>> {
        let width = self.input.len() / self.batch();
        self.run_with(rows.len() / width, |row, batch| {
            batch.extend(&rows[row * width..][..width]);
            Ok(())
        })
    }

    /// The same for `count` rows that `append` adds to the batch one by one.
    pub fn run_with(
        &mut self,
        count: usize,
        mut append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
    ) -> Result<Vec<Array>> {
        let (size, mut results) = (self.batch(), vec![Vec::new(); self.outputs.len()]);
        let mut gather = |start: usize| -> Result<Vec<f32>> {
            let mut batch = Vec::new();
            (start..count.min(start + size)).try_for_each(|row| append(row, &mut batch))?;
            Ok(batch)
        };
        let mut batch = gather(0)?;
        for start in (0..count).step_by(size) {
            self.plan.write(self.input, 0, &batch);
            self.plan.run(1)?;
            // The host prepares the next batch while the device works on this one.
            batch = gather(start + size)?;
            for (result, &output) in results.iter_mut().zip(&self.outputs) {
                result.extend(&self.plan.read::<f32>(output, 0)?[..size.min(count - start) * (output.len() / size)]);
            }
        }
        Ok(results
            .into_iter()
            .zip(&self.outputs)
            .map(|(values, output)| Array::matrix(values, output.len() / size))
            .collect())
    }
}
