//! One matrix product on its own: verified, then timed.

use rand::RngExt;

use crate::{
    error::{Context, Result},
    gpu::{Gpu, Plan, Timings},
    kernels::{Target, gemm::Variant},
    nn::rng,
    reference::{
        conv::Conv,
        product::{Gemm, Product},
    },
    tape::Tape,
    verification::compare,
};

/// The median time of each dispatch, after one run to warm up.
pub(super) fn median_times(plan: &Plan) -> Result<Timings> {
    let mut runs = (0..6).map(|_| plan.time()).collect::<Result<Vec<_>>>()?.split_off(1);
    let median = |index: usize| {
        f64::from(crate::stats::quantile(&runs.iter().map(|run| run.seconds[index] as f32).collect::<Vec<_>>(), 0.5))
    };
    runs[0].seconds = (0..runs[0].seconds.len()).map(median).collect();
    Ok(runs.swap_remove(0))
}

/// A product's operands, with enough of its result to verify a variant at any size.
pub struct ProductBench {
    gemm: Gemm,
    operands: [Vec<f32>; 2],
    expected: Vec<f64>,
}

/// Mixes each row's columns into one value, with unequal weights.
fn mixed(matrix: &[f32], columns: usize) -> Vec<f64> {
    matrix
        .chunks(columns)
        .map(|row| row.iter().zip(1..).map(|(&value, nth)| f64::from(value) * f64::from(nth).sin()).sum())
        .collect()
}

/// The first and the last image of a batch.
fn ends(batch: &[f32], images: usize) -> Vec<f64> {
    let len = batch.len() / images;
    batch[..len].iter().chain(&batch[batch.len() - len..]).map(|&value| value.into()).collect()
}

fn last_of(stack: &[f32], layers: usize) -> &[f32] {
    &stack[stack.len() - stack.len() / layers..]
}

impl ProductBench {
    /// The whole reference would take minutes on a large shape. Only the last of a stack is checked: a convolution
    /// on two of its images, and a weight gradient, which is linear in its columns, on one mix of them.
    pub fn new(gemm: Gemm) -> Self {
        let (conv, mut rng) = (gemm.conv, rng(0, "operands"));
        let right = if gemm.product == Product::WeightGradient { conv.output() } else { conv.filter() };
        let operands = [[conv.batch, conv.height, conv.width, conv.inputs], right].map(|shape| {
            let len = gemm.stack * shape.iter().product::<usize>();
            (0..len).map(|_| f32::from(rng.random_range(-8_i8..=8)) / 8.0).collect::<Vec<_>>()
        });
        let [x, b] = operands.each_ref().map(|operand| last_of(operand, gemm.stack));
        let wide = |values: &[f32]| values.iter().map(|&value| f64::from(value)).collect::<Vec<_>>();
        let two = Gemm::new(Conv { batch: 2, ..conv }, gemm.product);
        let expected = match gemm.product {
            Product::WeightGradient => Conv { outputs: 1, ..conv }.weight_gradient(&wide(x), &mixed(b, conv.outputs)),
            _ => two.results(&[&ends(x, conv.batch), &wide(b)]).remove(0),
        };
        Self { gemm, operands, expected }
    }

    /// Runs a variant once, and returns its plan if its result is right.
    pub fn verify(&self, gpu: &Gpu, target: &Target, variant: Variant) -> Result<Plan> {
        let (conv, mut tape) = (self.gemm.conv, Tape::new());
        let [x, b] = self.operands.each_ref().map(|operand| tape.input([operand.len()]));
        let y = tape.product(self.gemm, x, b)[0];
        let mut plan = Plan::new(gpu, tape.lower(&Target { forced: Some(variant), ..target.clone() }, &[y], 1)?)?;
        plan.write(x, 0, &self.operands[0])?;
        plan.write(b, 0, &self.operands[1])?;
        plan.poison();
        plan.run(1)?;
        let result: Vec<f32> = plan.read(y, 0)?;
        let result = last_of(&result, self.gemm.stack);
        let found = if self.gemm.product == Product::WeightGradient {
            mixed(result, conv.outputs)
        } else {
            ends(result, conv.batch)
        };
        compare(&[found], std::slice::from_ref(&self.expected), 1e-4)
            .with_context(|| format!("{variant} is wrong for {}", self.gemm.key()))?;
        Ok(plan)
    }

    /// Verifies a variant, and returns its time, with that of adding up its splits, and the bytes that it must move.
    pub fn time(&self, gpu: &Gpu, target: &Target, variant: Variant) -> Result<(f64, u64)> {
        let plan = self.verify(gpu, target, variant)?;
        Ok((
            median_times(&plan)?.seconds.iter().sum(),
            plan.program().slots.values().map(|slot| 4 * slot.len as u64).sum(),
        ))
    }
}
