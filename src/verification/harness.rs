//! A kernel against the reference, and a gradient rule against finite differences.
//!
//! A case records operations on a [`Case`], which draws its shapes and values from a seed. The
//! oracle is that tape as it was recorded, before any rewrite, run in f64.

use rand::RngExt;

use crate::{
    error::{Result, bail, ensure, error},
    gpu::{Gpu, Plan, Program, block},
    kernels::{Precision, Target},
    nn::{Mode, Network, Rng, rng},
    tape::{Shape, Tensor, Values},
};

/// A sign or a maximum that is decided by less than this share of its input's size may go the other way on a correct device.
const CLOSE_CALL: f64 = 1e-4;
/// The most times that a case's values are drawn in search of ones with no close call.
const DRAWS: u64 = 64;
/// A case with more values than this has close calls in every draw.
const MOST_VALUES_TO_REDRAW: usize = 200_000;

/// Records the operations to be checked, and returns their outputs.
pub type Build<'a> = &'a dyn Fn(&mut Case) -> Vec<Tensor>;

/// The same, for a list of cases.
pub type Record = fn(&mut Case) -> Vec<Tensor>;

/// A network under test, with the values of its inputs.
pub struct Case {
    /// Record the operations here.
    pub network: Network,
    /// For shapes.
    pub(crate) rng: Rng,
    values_rng: Rng,
    inputs: Vec<(Tensor, Vec<f64>)>,
    differentiated: Vec<Tensor>,
}

impl Case {
    /// A size from the range.
    pub(crate) fn size(&mut self, range: std::ops::RangeInclusive<usize>) -> usize {
        self.rng.random_range(range)
    }

    /// A number of channels that takes the vec4 paths as often as not.
    pub(crate) fn channels(&mut self) -> usize {
        if self.rng.random() { 4 * self.size(1..=10) } else { self.size(1..=19) }
    }

    /// Gives an input its values, which are rounded to what the device can hold.
    pub(crate) fn set(&mut self, tensor: Tensor, mut value: impl FnMut(&mut Rng, usize) -> f64) -> Tensor {
        let round = self.network.is_float(tensor);
        let values = (0..tensor.len()).map(|i| value(&mut self.values_rng, i));
        self.inputs.push((tensor, values.map(|value| if round { f64::from(value as f32) } else { value }).collect()));
        tensor
    }

    /// An input with no gradient.
    pub fn constant(&mut self, shape: impl Into<Shape>, value: impl FnMut(&mut Rng, usize) -> f64) -> Tensor {
        let tensor = self.network.input(shape);
        self.set(tensor, value)
    }

    /// An input whose gradient is checked too.
    pub fn input(&mut self, shape: impl Into<Shape>, value: impl FnMut(&mut Rng, usize) -> f64) -> Tensor {
        let tensor = self.constant(shape, value);
        self.differentiated.push(tensor);
        tensor
    }

    /// A multiple of 1/256 from −1 to 1. f16 holds it exactly, and also the sum of four.
    pub(crate) fn fraction(rng: &mut Rng, _: usize) -> f64 {
        f64::from(rng.random_range(-256..=256)) / 256.0
    }

    /// An input of such fractions, whose gradient is checked too.
    pub(crate) fn exact(&mut self, shape: impl Into<Shape>) -> Tensor {
        self.input(shape, Self::fraction)
    }

    /// An input whose gradient is checked too, uniform in a range.
    pub fn uniform(&mut self, shape: impl Into<Shape>, range: std::ops::Range<f64>) -> Tensor {
        self.input(shape, |rng, _| range.start + (range.end - range.start) * rng.random::<f64>())
    }
}

/// A case with its gradients recorded.
pub struct Recorded {
    case: Case,
    target: Target,
    /// The outputs, each weighted at random, summed.
    objective: Option<Tensor>,
    outputs: Vec<Tensor>,
    gradients: Vec<Tensor>,
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

impl Recorded {
    /// Records a case for `target`. One seed gives the same shapes and values on every target.
    ///
    /// The values are drawn again until the reference makes no close call. A ReLU or a pool that is
    /// decided by rounding moves a whole gradient, and no tolerance could tell that from a fault.
    pub fn new(target: &Target, seed: u64, build: Build<'_>) -> Self {
        let mut widest = Self::drawn(target, seed, 0, build);
        if widest.case.inputs.iter().map(|(_, values)| values.len()).sum::<usize>() > MOST_VALUES_TO_REDRAW {
            return widest;
        }
        // A mistake in the case is the same in every draw, and whatever is done with it next reports that.
        let margin =
            |drawn: &Self| drawn.case.network.closest_call(drawn.values(), &drawn.outputs).unwrap_or(f64::INFINITY);
        let mut widest_margin = margin(&widest);
        for draw in 1..DRAWS {
            if widest_margin >= CLOSE_CALL {
                break;
            }
            let next = Self::drawn(target, seed, draw, build);
            let next_margin = margin(&next);
            if next_margin > widest_margin {
                (widest, widest_margin) = (next, next_margin);
            }
        }
        widest
    }

    fn drawn(target: &Target, seed: u64, draw: u64, build: Build<'_>) -> Self {
        let (network, values_rng) = (Network::new(Mode::Training), rng(seed, &format!("values {draw}")));
        let mut case =
            Case { network, rng: rng(seed, "case"), values_rng, inputs: Vec::new(), differentiated: Vec::new() };
        let clock = case.network.clock();
        case.set(clock, |rng, _| f64::from(rng.random_range(0..1000)));
        let outputs = build(&mut case);
        for variable in case.network.variables().to_vec() {
            if case.inputs.iter().any(|(tensor, _)| *tensor == variable.tensor) {
                continue;
            }
            let initial = variable.initial(seed).values;
            case.set(variable.tensor, |rng, i| f64::from(initial[i]) + rng.random_range(-0.02..0.02));
            case.differentiated.extend(variable.trained.then_some(variable.tensor));
        }
        let objective = outputs.first().filter(|_| !case.differentiated.is_empty()).map(|&first| {
            let weights = case.constant(first.shape, |rng, _| {
                f64::from(rng.random_range(1..=8)) / if rng.random() { 8.0 } else { -8.0 }
            });
            case.network.multiply(first, weights)
        });
        let gradients =
            objective.map_or_else(Vec::new, |objective| case.network.gradients(objective, &case.differentiated));
        Self { case, target: target.clone(), objective, outputs, gradients }
    }

    fn results(&self) -> Vec<Tensor> {
        [&self.outputs[..], &self.gradients].concat()
    }

    fn values(&self) -> Values {
        let mut values = Values::default();
        self.case.inputs.iter().for_each(|(tensor, contents)| values.set(*tensor, contents.clone()));
        values
    }

    /// Its program, for `models` copies.
    pub fn program(&self, models: usize) -> Result<Program> {
        self.case.network.lower(&self.target, &self.results(), models)
    }

    /// The values of its inputs, in the order that they were set.
    #[cfg(test)]
    pub(crate) fn inputs(&self) -> &[(Tensor, Vec<f64>)] {
        &self.case.inputs
    }

    /// The network, for its variables.
    #[cfg(test)]
    pub(crate) fn network(&self) -> &Network {
        &self.case.network
    }

    /// The outputs, then the gradients, by the f64 reference.
    pub(crate) fn on_reference(&self) -> Result<Vec<Vec<f64>>> {
        let values = self.case.network.evaluate(self.values(), &self.results(), None)?;
        Ok(self.results().iter().map(|&result| values[result].to_vec()).collect())
    }

    /// The same from the device, as the last model of its [`Self::program`], with all outputs poisoned first.
    pub(crate) async fn on_device(&self, gpu: &Gpu, program: Program) -> Result<Vec<Vec<f64>>> {
        let (network, models) = (&self.case.network, program.models);
        let mut plan = Plan::new_async(gpu, program).await?;
        for model in 0..models {
            // The other models get other floats, so that reading their memory shows.
            let gain = (models - model) as f32;
            for (tensor, values) in &self.case.inputs {
                let bits = |&value: &f64| {
                    if network.is_float(*tensor) { (value as f32 * gain).to_bits() } else { value as u32 }
                };
                plan.write_start(*tensor, model, &values.iter().map(bits).collect::<Vec<_>>())?;
            }
        }
        plan.poison();
        plan.run_async(1).await?;
        let mut results = Vec::new();
        for result in self.results() {
            let value =
                |float: f32| if network.is_float(result) { f64::from(float) } else { f64::from(float.to_bits()) };
            results.push(plan.read_async(result, models - 1).await?.into_iter().map(value).collect());
        }
        Ok(results)
    }

    /// Runs its program, which may have been edited, and compares all the results with the oracle's.
    pub(crate) async fn verify(&self, gpu: &Gpu, program: Program) -> Result<()> {
        ensure!(!self.outputs.is_empty(), Usage, "the case has no outputs");
        compare(&self.on_device(gpu, program).await?, &self.on_reference()?, tolerance(&self.target))
    }

    /// Checks each input's gradient, in the reference, against a central difference along a random direction.
    pub fn check_gradients(&self) -> Result<()> {
        const STEP: f64 = 1e-7;
        let objective = self.objective.ok_or_else(|| error!(Usage, "the case has no input with a gradient"))?;
        let (network, mut rng) = (&self.case.network, rng(0, "direction"));
        let base = network.evaluate(self.values(), &[&self.results()[..], &[objective]].concat(), None)?;
        for (index, (&input, &gradient)) in self.case.differentiated.iter().zip(&self.gradients).enumerate() {
            let direction: Vec<f64> = (0..input.len()).map(|_| rng.random_range(-1.0..1.0)).collect();
            let moved = |step: f64| {
                let mut values = self.values();
                values.set(input, values[input].iter().zip(&direction).map(|(x, d)| x + step * d).collect());
                network.evaluate(values, &[objective], Some(&base)).map(|values| values[objective].iter().sum::<f64>())
            };
            let numeric = (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP);
            let analytic: f64 = base[gradient].iter().zip(&direction).map(|(g, d)| g * d).sum();
            let rounding = 1e-14 * norm(base[objective].iter().copied()) / STEP;
            ensure!(
                (numeric - analytic).abs() <= 1e-5 * norm(base[gradient].iter().copied()) + rounding,
                WrongResult,
                "input {index} {}: the gradient gives {analytic}, finite differences {numeric}",
                input.shape
            );
        }
        Ok(())
    }
}

/// Fails unless each tensor's error is within `tolerance` of its norm, and no element's is over 30 times its share.
pub fn compare(found: &[Vec<f64>], expected: &[Vec<f64>], tolerance: f64) -> Result<()> {
    ensure!(found.len() == expected.len(), WrongResult, "{} results, not {}", found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        ensure!(
            found.len() == expected.len(),
            WrongResult,
            "result {index} has {} values, not {}",
            found.len(),
            expected.len()
        );
        let errors = || found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
        let (error, size) = (norm(errors()), norm(expected.iter().copied()) + 1e-2);
        ensure!(error <= tolerance * size, WrongResult, "result {index} is off by {:.1e} of its norm", error / size);
        let typical = size / (expected.len() as f64).sqrt();
        if let Some(at) =
            errors().zip(expected).position(|(error, value)| error > 30.0 * tolerance * typical.max(value.abs()))
        {
            bail!(WrongResult, "result {index} is {} at {at}, not {}", found[at], expected[at]);
        }
    }
    Ok(())
}

/// The error allowed in a result, as a share of its norm. f16 has 11 bits.
pub fn tolerance(target: &Target) -> f64 {
    if target.product_precision() == Precision::F16 { 2e-3 } else { 1e-4 }
}

/// Runs a case on the device as `target` lowers it, and compares all its results with the f64 reference's.
/// An odd seed runs two models side by side.
pub fn verify(gpu: &Gpu, target: &Target, seed: u64, build: Build<'_>) -> Result<()> {
    let recorded = Recorded::new(target, seed, build);
    block(recorded.verify(gpu, recorded.program(1 + seed as usize % 2)?))
}
