//! Running a network forwards over any number of rows.

use std::ops::Range;

use super::{Array, Mode, Network, Variable, Weights};
use crate::{
    error::{Result, ensure},
    gpu::{Gpu, Plan, Program, Stretch, block},
    kernels::Target,
    tape::Tensor,
};

/// A network for inference, with its ends.
pub(crate) struct Recording {
    pub network: Network,
    pub input: Tensor,
    pub outputs: Vec<Tensor>,
}

/// A network's plan at one size of batch.
pub(super) struct Runner {
    pub plan: Plan,
    pub input: Tensor,
    pub outputs: Vec<Tensor>,
}

/// A network on a device. A row's results never depend on its company.
pub struct Predictor {
    batch: Runner,
    /// For a row that comes alone. It reads the other's weights.
    single: Option<Runner>,
    variables: Vec<Variable>,
}

/// The variables that `outputs` need. Every other input of theirs must be `input`, or nothing would ever set it.
fn variables(network: &Network, input: Tensor, outputs: &[Tensor]) -> Result<Vec<Variable>> {
    ensure!(network.mode() == Mode::Inference, Usage, "a predictor needs a network that was recorded for inference");
    let graph = network.sound(&[&[input], outputs].concat())?;
    let variables = network.variables_of(outputs);
    for needed in graph.needed(outputs).into_iter().flat_map(|node| &node.inputs).chain(outputs) {
        let is_set = needed.id == input.id || variables.iter().any(|variable| variable.tensor.id == needed.id);
        ensure!(is_set || !graph.tensors[needed.id].is_input, Usage, "nothing would set the input {}", needed.shape);
    }
    for output in outputs {
        let fits = output.len().is_multiple_of(input.batch());
        ensure!(fits, Usage, "an output {} has no equal share for each row of {}", output.shape, input.shape);
    }
    Ok(variables)
}

impl Recording {
    /// Fails unless it was recorded without a mistake, and `weights` has all that it needs.
    pub fn check(&self, weights: &Weights) -> Result<()> {
        variables(&self.network, self.input, &self.outputs)?
            .iter()
            .try_for_each(|variable| variable.find(weights).map(drop))
    }

    pub fn program(&self, target: &Target) -> Result<Program> {
        self.network.lower(&target.for_part(self.network.parts()), &self.outputs, self.network.parts())
    }
}

impl Predictor {
    /// Prepares to compute `outputs`, each with the same number of values for every row of `input`.
    pub fn new(
        gpu: &Gpu,
        target: &Target,
        network: &Network,
        input: Tensor,
        outputs: &[Tensor],
        weights: &Weights,
    ) -> Result<Self> {
        block(Self::new_async(gpu, target, network, input, outputs, weights))
    }

    /// [`Self::new`] without blocking.
    pub async fn new_async(
        gpu: &Gpu,
        target: &Target,
        network: &Network,
        input: Tensor,
        outputs: &[Tensor],
        weights: &Weights,
    ) -> Result<Self> {
        // Weights that do not fit are refused before anything is allocated for them.
        let variables = variables(network, input, outputs)?;
        variables.iter().try_for_each(|variable| variable.find(weights).map(drop))?;
        let program = network.lower(&target.for_part(network.parts()), outputs, network.parts())?;
        let batch = Runner { plan: Plan::new_async(gpu, program).await?, input, outputs: outputs.to_vec() };
        let predictor = Self { batch, single: None, variables };
        predictor.load(weights)?;
        Ok(predictor)
    }

    /// A predictor for a network [in parts](Network::in_parts). `single` is the same network for one row, and makes such a row cost only itself.
    pub(crate) async fn of(
        gpu: &Gpu,
        target: &Target,
        batch: &Recording,
        single: Option<&Recording>,
        weights: &Weights,
    ) -> Result<Self> {
        let single = single.filter(|_| batch.input.batch() > 1);
        let target = Target { in_batch_of: single.map(|_| 1), ..target.clone() };
        let mut predictor = Self::new_async(gpu, &target, &batch.network, batch.input, &batch.outputs, weights).await?;
        if let Some(Recording { network, input, outputs }) = single {
            let target = Target { in_batch_of: Some(batch.input.batch()), ..target.for_part(batch.network.parts()) };
            let same = predictor.variables.iter().zip(network.variables_of(outputs));
            let pairs: Vec<_> = same.map(|(own, other)| (own.tensor, other.tensor)).collect();
            let plan = predictor.batch.plan.beside(network.lower(&target, outputs, 1)?, &pairs).await?;
            predictor.single = Some(Runner { plan, input: *input, outputs: outputs.clone() });
        }
        Ok(predictor)
    }

    /// Replaces the variables that are among `weights`.
    pub fn load(&self, weights: &Weights) -> Result<()> {
        for variable in self.variables.iter().filter(|variable| weights.contains_key(&variable.name)) {
            self.batch.plan.write(variable.tensor, 0, variable.find(weights)?)?;
        }
        Ok(())
    }

    /// The most rows that it takes at once.
    pub(crate) fn batch(&self) -> usize {
        self.batch.rows()
    }

    /// The plan for this many rows.
    pub(super) fn runner(&mut self, rows: usize) -> &mut Runner {
        self.single.as_mut().filter(|_| rows == 1).unwrap_or(&mut self.batch)
    }

    /// The arithmetic of its products for this many rows.
    #[cfg(test)]
    pub(crate) fn flops(&mut self, rows: usize) -> u64 {
        let runner = self.runner(rows);
        let program = runner.plan.program();
        let of_all_parts: u64 = program.dispatches.iter().map(|dispatch| dispatch.flops).sum();
        of_all_parts / program.models as u64 * rows.div_ceil(runner.input.batch()) as u64
    }

    /// Each output as a matrix, with a row for each row of `rows`.
    pub fn run(&mut self, rows: &[f32]) -> Result<Vec<Array>> {
        block(self.run_async(rows))
    }

    /// [`Self::run`] without blocking.
    pub async fn run_async(&mut self, rows: &[f32]) -> Result<Vec<Array>> {
        let width = self.batch.width();
        ensure!(rows.len().is_multiple_of(width), Usage, "{} values are not whole rows of {width}", rows.len());
        let append = |row: usize, batch: &mut Vec<f32>| {
            batch.extend(&rows[row * width..][..width]);
            Ok(())
        };
        self.run_with_async(rows.len() / width, append).await
    }

    /// [`Self::run`] for `count` rows that `append` adds to the batch one by one.
    pub fn run_with(
        &mut self,
        count: usize,
        append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
    ) -> Result<Vec<Array>> {
        block(self.run_with_async(count, append))
    }

    /// [`Self::run_with`] without blocking.
    pub async fn run_with_async(
        &mut self,
        count: usize,
        append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
    ) -> Result<Vec<Array>> {
        let runner = self.runner(count);
        let mut results = runner.no_results();
        let mut batches = Batches::new(count, append);
        while let Some(rows) = batches.queue_next(runner).await? {
            runner.read(rows.len(), &mut results).await?;
        }
        Ok(results)
    }
}

/// Rows on their way to a plan. The host prepares each batch while the device works on the one before.
pub(super) struct Batches<F> {
    count: usize,
    append: F,
    /// The rows that are in `values`.
    gathered: Range<usize>,
    values: Vec<f32>,
}

impl<F: FnMut(usize, &mut Vec<f32>) -> Result<()>> Batches<F> {
    pub fn new(count: usize, append: F) -> Self {
        Self { count, append, gathered: 0..0, values: Vec::new() }
    }

    fn gather(&mut self, runner: &Runner) -> Result<()> {
        self.gathered = self.gathered.end..self.count.min(self.gathered.end + runner.rows());
        self.values.clear();
        for (earlier, row) in self.gathered.clone().enumerate() {
            (self.append)(row, &mut self.values)?;
            let added = self.values.len().saturating_sub(earlier * runner.width());
            ensure!(added == runner.width(), Usage, "row {row} has {added} values, not {}", runner.width());
        }
        Ok(())
    }

    /// Queues the next batch, and returns its rows.
    pub async fn queue_next(&mut self, runner: &mut Runner) -> Result<Option<Range<usize>>> {
        if self.gathered.end == 0 {
            self.gather(runner)?;
        }
        let rows = self.gathered.clone();
        if rows.is_empty() {
            return Ok(None);
        }
        for (part, values) in self.values.chunks(runner.input.len()).enumerate() {
            runner.plan.write_start(runner.input, part, values)?;
        }
        runner.start(rows.len()).await?;
        self.gather(runner)?;
        Ok(Some(rows))
    }
}

impl Runner {
    /// The values in a row of the input.
    pub fn width(&self) -> usize {
        self.input.flatten().channels()
    }

    /// The rows in one batch, over all its parts.
    pub fn rows(&self) -> usize {
        self.input.batch() * self.plan.program().models
    }

    /// Queues the parts that hold the first `rows` rows.
    pub async fn start(&mut self, rows: usize) -> Result<()> {
        self.plan.run_models(1, rows.div_ceil(self.input.batch())).await
    }

    pub fn no_results(&self) -> Vec<Array> {
        self.outputs.iter().map(|output| Array::matrix(Vec::new(), output.len() / self.input.batch())).collect()
    }

    /// Waits for the batch, and appends its first `rows` rows to the results.
    pub async fn read(&self, rows: usize, results: &mut [Array]) -> Result<()> {
        let in_part = self.input.batch();
        let mut stretches = Vec::new();
        for (&tensor, result) in self.outputs.iter().zip(&*results) {
            for part in 0..rows.div_ceil(in_part) {
                stretches.push(Stretch {
                    tensor,
                    model: part,
                    words: 0..in_part.min(rows - part * in_part) * result.width(),
                });
            }
        }
        let mut values = self.plan.read_all::<f32>(&stretches).await?.into_iter();
        for result in results {
            let len = rows * result.width();
            result.values.extend(values.by_ref().take(len));
            result.shape[0] += rows;
        }
        Ok(())
    }
}
