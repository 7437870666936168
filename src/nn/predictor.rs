//! Running a network forwards over any number of rows.

use anyhow::Result;

use super::{Array, Network, Variable, Weights};
use crate::{
    gpu::{Gpu, Plan},
    tape::Tensor,
};

/// A network at one batch size. Its kernels are the same however few rows there are, so a row's results never depend on its company.
pub struct Predictor {
    pub(super) plan: Plan,
    variables: Vec<Variable>,
    pub(super) input: Tensor,
    pub(super) outputs: Vec<Tensor>,
}

impl Predictor {
    /// Prepares to compute `outputs`, each with the same number of values for every row of `input`.
    pub fn new(gpu: &Gpu, network: &Network, input: Tensor, outputs: &[Tensor], weights: &Weights) -> Result<Self> {
        // Weights that do not fit are refused before anything is allocated for them.
        let variables = network.variables_of(outputs);
        variables.iter().try_for_each(|variable| variable.find(weights).map(drop))?;
        let plan = Plan::new(gpu, network.lower(outputs, network.parts())?)?;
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

    /// The rows in one batch, over all its [parts](Network::in_parts).
    pub fn batch(&self) -> usize {
        self.input.batch() * self.plan.program().models
    }

    /// Each output as a matrix, with a row for each row of `rows`.
    pub fn run(&mut self, rows: &[f32]) -> Result<Vec<Array>> {
        let width = self.input.flatten().channels();
        self.run_with(rows.len() / width, |row, batch| {
            batch.extend(&rows[row * width..][..width]);
            Ok(())
        })
    }

    /// The same for `count` rows that `append` adds to the batch one by one.
    pub fn run_with(
        &mut self,
        count: usize,
        append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
    ) -> Result<Vec<Array>> {
        let mut results = self.no_results();
        self.each_batch(count, append, |predictor, rows| predictor.read(rows.len(), &mut results))?;
        Ok(results)
    }

    /// Queues each batch, and then gives `take` its rows.
    pub(super) fn each_batch(
        &mut self,
        count: usize,
        mut append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
        mut take: impl FnMut(&Self, std::ops::Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let size = self.batch();
        let mut gather = |start: usize| -> Result<Vec<f32>> {
            let mut batch = Vec::new();
            (start..count.min(start + size)).try_for_each(|row| append(row, &mut batch))?;
            Ok(batch)
        };
        let mut batch = gather(0)?;
        for start in (0..count).step_by(size) {
            for (part, values) in batch.chunks(self.input.len()).enumerate() {
                self.plan.write(self.input, part, values);
            }
            self.start(size.min(count - start))?;
            // The host prepares the next batch while the device works on this one.
            batch = gather(start + size)?;
            take(self, start..count.min(start + size))?;
        }
        Ok(())
    }

    /// Queues the parts that hold the first `rows` rows.
    pub(super) fn start(&mut self, rows: usize) -> Result<()> {
        self.plan.run_models(1, rows.div_ceil(self.input.batch()))
    }

    pub(super) fn no_results(&self) -> Vec<Array> {
        self.outputs.iter().map(|output| Array::matrix(Vec::new(), output.len() / self.input.batch())).collect()
    }

    /// Waits for the batch, and appends its first `rows` rows to the results.
    pub(super) fn read(&self, rows: usize, results: &mut [Array]) -> Result<()> {
        let in_part = self.input.batch();
        let parts = |(output, result): (&Tensor, &Array)| {
            let (output, width) = ((*output).into(), result.width());
            (0..rows.div_ceil(in_part)).map(move |part| (output, part, in_part.min(rows - part * in_part) * width))
        };
        let mut values =
            self.plan.read_all::<f32>(&Vec::from_iter(self.outputs.iter().zip(&*results).flat_map(parts)))?.into_iter();
        for result in results {
            let len = rows * result.width();
            result.values.extend(values.by_ref().take(len));
            result.shape[0] += rows;
        }
        Ok(())
    }
}
