//! The engine against its f64 reference, on whichever adapter is preferred.

mod agreement;
mod faults;
mod gamma;
mod gradients;
mod misuse;
mod peer;
mod random_graphs;
mod training;
mod translation;

use crate::{
    error::Result,
    gpu::{Gpu, Plan, Program, block},
    kernels::Target,
    tape::{Tape, Tensor},
    verification::Recorded,
};

/// A device for each test, since lavapipe compiles only one shader at a time on each.
fn gpu() -> Gpu {
    thread_local!(static GPU: Gpu = Gpu::new().unwrap().checked());
    GPU.with(Gpu::clone)
}

/// Records a function of some inputs, runs it once on poisoned memory, and returns its result.
fn run<const N: usize>(
    target: &Target,
    inputs: [&[f32]; N],
    record: impl FnOnce(&mut Tape, [Tensor; N]) -> Tensor,
) -> Vec<f32> {
    let mut tape = Tape::new();
    let tensors = inputs.map(|values| tape.input([values.len()]));
    let output = record(&mut tape, tensors);
    let mut plan = Plan::new(&gpu(), tape.lower(target, &[output], 1).unwrap()).unwrap();
    tensors.into_iter().zip(inputs).for_each(|(tensor, values)| plan.write(tensor, 0, values).unwrap());
    plan.poison();
    plan.run(1).unwrap();
    plan.read(output, 0).unwrap()
}

fn own() -> Target {
    Target::of(&gpu())
}

/// A case's outputs and gradients, from a program of its own.
fn on_device(recorded: &Recorded, program: Program) -> Result<Vec<Vec<f64>>> {
    block(recorded.on_device(&gpu(), program))
}
