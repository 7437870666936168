//! A network, its optimiser and their plan, for one model or several side by side.

use anyhow::{Context, Result, ensure};
use rand::RngExt;

use super::{Adam, Array, Network, Schedule, Variable, Weights, rng};
use crate::{
    gpu::{Gpu, Plan},
    tape::Tensor,
};

/// Steps since [`Trainer::begin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// All of them.
    pub elapsed: usize,
    /// Those that were not finite, and so changed nothing.
    pub skipped: usize,
}

/// Trains independent copies of a network in the same dispatches.
pub struct Trainer {
    /// The step. Write the data to it, and run it.
    pub plan: Plan,
    adam: Adam,
    clock: Tensor,
    variables: Vec<Variable>,
    first_loss_scale: f32,
}

impl Trainer {
    /// Prepares `models` copies of the step that minimises `loss`.
    pub fn new(gpu: &Gpu, mut network: Network, loss: Tensor, models: usize) -> Result<Self> {
        let (variables, parameters) = (network.variables().to_vec(), network.parameters());
        let adam = Adam::record(&mut network, loss, &parameters);
        let (clock, first_loss_scale) = (network.clock(), Adam::loss_scales(network.target().precision).0);
        Ok(Self { plan: Plan::new(gpu, network.lower(&[], models)?)?, adam, clock, variables, first_loss_scale })
    }

    /// The number of trained values in one model.
    pub fn parameters(&self) -> usize {
        self.variables.iter().filter(|variable| variable.trained).map(|variable| variable.tensor.len()).sum()
    }

    /// Starts a model from `seed` and from `weights`. A variable that is not among them gets its first values.
    pub fn initialise(&self, model: usize, seed: u64, weights: &Weights) -> Result<()> {
        for variable in &self.variables {
            match weights.contains_key(&variable.name) {
                true => self.plan.write(variable.tensor, model, variable.find(weights)?),
                false => self.plan.write(variable.tensor, model, &variable.initial(seed).values),
            }
        }
        self.plan.write(self.clock, model, &[rng(seed, "device").random::<u32>(), 0]);
        Ok(())
    }

    /// Starts Adam afresh on the weights that `trainable` picks by their variable and their index in it.
    pub fn begin(&self, model: usize, schedule: Schedule, trainable: impl Fn(&Variable, usize) -> bool) {
        let (zeros, mut mask) = (vec![0.0_f32; self.adam.weights.len()], vec![0_u32; self.adam.trainable.len()]);
        self.adam.moments.iter().for_each(|&moment| self.plan.write(moment, model, &zeros));
        for (variable, offset) in self.variables.iter().filter(|variable| variable.trained).zip(&self.adam.offsets) {
            let picked = (0..variable.tensor.len()).filter(|&i| trainable(variable, i));
            picked.for_each(|i| mask[(offset + i) / 32] |= 1 << ((offset + i) % 32));
        }
        self.plan.write(self.adam.trainable, model, &mask);
        self.plan.write(self.adam.schedule, model, &schedule.values());
        self.plan.write(self.adam.state, model, &[0.0_f32; 4]);
        self.plan.write(self.adam.loss_scale, model, &[self.first_loss_scale]);
    }

    /// Waits for the device and returns a model's counts.
    pub fn counts(&self, model: usize) -> Result<Counts> {
        let state: Vec<f32> = self.plan.read(self.adam.state, model)?;
        Ok(Counts { elapsed: state[1] as usize, skipped: state[2] as usize })
    }

    /// The losses of a range of steps since [`Self::initialise`], which must be among the last [`Adam::HISTORY`].
    pub fn losses(&self, model: usize, steps: std::ops::Range<usize>) -> Result<Vec<f32>> {
        let history: Vec<f32> = self.plan.read(self.adam.history, model)?;
        Ok(steps.map(|step| history[step % Adam::HISTORY]).collect())
    }

    /// A model's variables.
    pub fn weights(&self, model: usize) -> Result<Weights> {
        self.variables.iter().map(|variable| variable.read(&self.plan, model)).collect()
    }

    fn optimiser_state(&self) -> [(&'static str, Tensor); 4] {
        let Adam { moments: [first, second], state, loss_scale, .. } = self.adam;
        [
            ("adam.first_moment", first),
            ("adam.second_moment", second),
            ("adam.state", state),
            ("adam.loss_scale", loss_scale),
        ]
    }

    /// The variables and Adam's state: all that [`Self::restore`] needs to continue with the same bits.
    pub fn snapshot(&self, model: usize) -> Result<Weights> {
        let mut snapshot = self.weights(model)?;
        for (name, tensor) in self.optimiser_state() {
            snapshot.insert(name.to_owned(), Array::vector(self.plan.read(tensor, model)?));
        }
        Ok(snapshot)
    }

    /// Continues from a snapshot, after [`Self::begin`] with the same arguments as before.
    pub fn restore(&self, model: usize, seed: u64, snapshot: &Weights) -> Result<()> {
        self.initialise(model, seed, snapshot)?;
        for (name, tensor) in self.optimiser_state() {
            let values = &snapshot.get(name).with_context(|| format!("the snapshot has no `{name}`"))?.values;
            ensure!(values.len() == tensor.len(), "the snapshot's `{name}` is of another network");
            self.plan.write(tensor, model, values);
        }
        self.plan.write(self.clock, model, &[rng(seed, "device").random::<u32>(), self.counts(model)?.elapsed as u32]);
        Ok(())
    }
}
