//! A network, its optimiser and their plan, for one model or several side by side.

use std::ops::Range;

use rand::RngExt;

use super::{Adam, Array, Network, Schedule, Variable, Weights, adam::State, rng};
use crate::{
    error::{Result, ensure, error},
    gpu::{Gpu, Plan, Stretch, block},
    kernels::{Precision, Target},
    tape::Tensor,
};

/// Steps since [`Trainer::begin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// All of them.
    pub elapsed: usize,
    /// Those that were not finite, and so changed nothing.
    pub skipped: usize,
}

/// Which of the two calls that a model needs it has had.
#[derive(Clone, Copy, Default)]
struct Readiness {
    initialised: bool,
    begun: bool,
}

/// Trains independent copies of a network in the same dispatches.
pub struct Trainer {
    /// The step. Write the data to it, and run it.
    pub plan: Plan,
    adam: Adam,
    clock: Tensor,
    variables: Vec<Variable>,
    precision: Precision,
    /// For each model.
    readiness: Vec<Readiness>,
}

impl Trainer {
    /// Prepares `models` copies of the step that minimises `loss`. Each needs [`Self::initialise`] and [`Self::begin`].
    pub fn new(gpu: &Gpu, target: &Target, network: Network, loss: Tensor, models: usize) -> Result<Self> {
        block(Self::new_async(gpu, target, network, loss, models))
    }

    /// [`Self::new`] without blocking.
    pub async fn new_async(
        gpu: &Gpu,
        target: &Target,
        mut network: Network,
        loss: Tensor,
        models: usize,
    ) -> Result<Self> {
        let (variables, parameters) = (network.variables().to_vec(), network.parameters());
        let adam = Adam::record(&mut network, loss, &parameters)?;
        let clock = network.clock();
        let plan = Plan::new_async(gpu, network.lower(target, &[], models)?).await?;
        Ok(Self {
            plan,
            adam,
            clock,
            variables,
            precision: target.precision,
            readiness: vec![Readiness::default(); models],
        })
    }

    /// The number of trained values in one model.
    pub fn parameters(&self) -> usize {
        self.variables.iter().filter(|variable| variable.trained).map(|variable| variable.tensor.len()).sum()
    }

    fn set_clock(&self, model: usize, seed: u64, step: usize) -> Result<()> {
        self.plan.write_start(self.clock, model, &[rng(seed, "device").random::<u32>(), step as u32])
    }

    /// Starts a model from `seed` and from `weights`. A variable that is not among them gets its first values.
    pub fn initialise(&mut self, model: usize, seed: u64, weights: &Weights) -> Result<()> {
        for variable in &self.variables {
            match weights.contains_key(&variable.name) {
                true => self.plan.write(variable.tensor, model, variable.find(weights)?)?,
                false => self.plan.write(variable.tensor, model, &variable.initial(seed).values)?,
            }
        }
        self.set_clock(model, seed, 0)?;
        self.readiness[model].initialised = true;
        Ok(())
    }

    /// Starts Adam afresh on the weights that `trainable` picks by their variable and their index in it.
    pub fn begin(
        &mut self,
        model: usize,
        schedule: Schedule,
        trainable: impl Fn(&Variable, usize) -> bool,
    ) -> Result<()> {
        let Self { plan, adam, .. } = self;
        plan.write(adam.schedule, model, &schedule.values(self.precision)?)?;
        let zeros = vec![0.0; adam.weights.len()];
        plan.write(adam.first_moment, model, &zeros)?;
        plan.write(adam.second_moment, model, &zeros)?;
        let mut mask = vec![0_u32; adam.trainable.len()];
        for (variable, offset) in self.variables.iter().filter(|variable| variable.trained).zip(&adam.offsets) {
            let picked = (0..variable.tensor.len()).filter(|&i| trainable(variable, i));
            picked.for_each(|i| mask[(offset + i) / 32] |= 1 << ((offset + i) % 32));
        }
        plan.write_start(adam.trainable, model, &mask)?;
        plan.write_start(adam.state, model, &[State::default()])?;
        plan.write(adam.loss_scale, model, &[Adam::first_loss_scale(self.precision)])?;
        self.readiness[model].begun = true;
        Ok(())
    }

    /// Some tensors of a model that is in training, end to end.
    async fn read<T: bytemuck::Pod>(&self, model: usize, tensors: impl IntoIterator<Item = Tensor>) -> Result<Vec<T>> {
        let ready = self.readiness.get(model).is_some_and(|model| model.initialised && model.begun);
        ensure!(ready, Usage, "model {model} has not had both `initialise` and `begin`");
        let stretches =
            Vec::from_iter(tensors.into_iter().map(|tensor| Stretch { tensor, model, words: 0..tensor.len() }));
        self.plan.read_all(&stretches).await
    }

    /// Waits for the device and returns a model's counts.
    pub fn counts(&self, model: usize) -> Result<Counts> {
        block(self.counts_async(model))
    }

    /// [`Self::counts`] without blocking.
    pub async fn counts_async(&self, model: usize) -> Result<Counts> {
        let state: State = self.read(model, [self.adam.state]).await?[0];
        Ok(Counts { elapsed: state.elapsed as usize, skipped: state.skipped as usize })
    }

    /// The losses of a range of steps since [`Self::initialise`], which must be among the last 1,024.
    pub fn losses(&self, model: usize, steps: Range<usize>) -> Result<Vec<f32>> {
        block(self.losses_async(model, steps))
    }

    /// [`Self::losses`] without blocking.
    pub async fn losses_async(&self, model: usize, steps: Range<usize>) -> Result<Vec<f32>> {
        let words: Vec<u32> = self.read(model, [self.clock, self.adam.history]).await?;
        let (clock, history) = words.split_at(self.clock.len());
        let done = clock[1] as usize;
        let kept = done.saturating_sub(Adam::HISTORY)..done;
        ensure!(
            kept.start <= steps.start && steps.end <= kept.end,
            Usage,
            "the losses of steps {kept:?} are kept, not {steps:?}"
        );
        Ok(steps.map(|step| f32::from_bits(history[step % Adam::HISTORY])).collect())
    }

    async fn arrays(&self, model: usize, named: Vec<(String, Tensor)>) -> Result<Weights> {
        let tensors = Vec::from_iter(named.iter().map(|&(_, tensor)| tensor));
        let mut values = self.read::<f32>(model, tensors).await?.into_iter();
        let array = |(name, tensor): (String, Tensor)| {
            (name, Array { shape: tensor.shape.dims().to_vec(), values: values.by_ref().take(tensor.len()).collect() })
        };
        Ok(named.into_iter().map(array).collect())
    }

    fn named_variables(&self) -> Vec<(String, Tensor)> {
        self.variables.iter().map(|variable| (variable.name.clone(), variable.tensor)).collect()
    }

    /// A model's variables.
    pub fn weights(&self, model: usize) -> Result<Weights> {
        block(self.weights_async(model))
    }

    /// [`Self::weights`] without blocking.
    pub async fn weights_async(&self, model: usize) -> Result<Weights> {
        self.arrays(model, self.named_variables()).await
    }

    fn optimiser_state(&self) -> Vec<(String, Tensor)> {
        let Adam { first_moment, second_moment, state, loss_scale, .. } = self.adam;
        let tensors = [
            ("first_moment", first_moment),
            ("second_moment", second_moment),
            ("state", state),
            ("loss_scale", loss_scale),
        ];
        tensors.map(|(name, tensor)| (format!("adam.{name}"), tensor)).into()
    }

    /// The variables and Adam's state: all that [`Self::restore`] needs to continue with the same bits.
    pub(crate) fn snapshot(&self, model: usize) -> Result<Weights> {
        block(self.arrays(model, [self.named_variables(), self.optimiser_state()].concat()))
    }

    /// Continues from a snapshot, after [`Self::begin`] with the same arguments as before.
    pub(crate) fn restore(&mut self, model: usize, seed: u64, snapshot: &Weights) -> Result<()> {
        self.initialise(model, seed, snapshot)?;
        for (name, tensor) in self.optimiser_state() {
            let saved = snapshot.get(&name).filter(|saved| saved.values.len() == tensor.len());
            let saved = saved.ok_or_else(|| error!(Model, "the snapshot has no `{name}` of this network"))?;
            self.plan.write(tensor, model, &saved.values)?;
        }
        self.set_clock(model, seed, self.counts(model)?.elapsed)
    }
}
