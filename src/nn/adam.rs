//! Adam over one flat buffer of parameters, with its schedule and counters on the device.

use crate::{
    error::{Result, ensure},
    kernels::Precision,
    tape::{Tape, Tensor, op::AdamOp},
};

/// The fields of the tensor `step`. Twin: `shaders/common/adam.wgsl`.
const STEP_FIELDS: usize = 5;
const SCHEDULE_FIELDS: usize = 7;

/// Counts of steps, as the shader has them.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct State {
    pub applied: f32,
    pub elapsed: f32,
    pub skipped: f32,
    /// The current run of finite ones.
    pub streak: f32,
}

/// The settings of one stretch of training: a linear warm-up, then a cosine from `rate` down.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Schedule {
    /// The peak learning rate.
    pub rate: f32,
    /// The length of the warm-up.
    pub warm_up_steps: usize,
    /// The length of the cosine.
    pub steps: usize,
    /// The last rate as a share of the peak; 1 keeps it constant.
    pub final_share: f32,
    /// The largest norm of the whole gradient.
    pub clip_norm: f32,
    /// The weight of the L2 penalty.
    pub weight_decay: f32,
}

impl Schedule {
    /// Decays to almost nothing over `steps`, with the ss-gVAE paper's weight decay.
    pub fn cosine(rate: f32, steps: usize) -> Self {
        Self { rate, warm_up_steps: (steps / 10).min(20), steps, final_share: 0.02, clip_norm: 1e3, weight_decay: 5e-7 }
    }

    /// As the shader reads it, with the largest loss scale.
    pub(crate) fn values(&self, precision: Precision) -> Result<[f32; SCHEDULE_FIELDS]> {
        let Self { rate, final_share, clip_norm, weight_decay, .. } = *self;
        let usable = [rate, final_share, weight_decay].iter().all(|value| (0.0..f32::INFINITY).contains(value))
            && clip_norm > 0.0;
        ensure!(usable, Usage, "{self:?} has a setting that is negative or not finite");
        let [warm_up_steps, steps] = [self.warm_up_steps, self.steps].map(|steps| steps.max(1) as f32);
        let largest_scale = if precision == Precision::F16 { 65_536.0 } else { 1.0 };
        Ok([rate, warm_up_steps, steps, final_share, clip_norm.min(f32::MAX), weight_decay, largest_scale])
    }
}

/// The tensors of an optimiser that has been recorded.
#[derive(Clone, Debug)]
pub struct Adam {
    /// All parameters, end to end.
    pub weights: Tensor,
    /// Where each parameter starts in `weights`.
    pub offsets: Vec<usize>,
    /// Words with a bit for each weight, set if it may change.
    pub trainable: Tensor,
    /// Of each weight's gradient.
    pub first_moment: Tensor,
    /// Of each weight's gradient.
    pub second_moment: Tensor,
    /// See [`Schedule::values`].
    pub schedule: Tensor,
    /// See [`State`].
    pub state: Tensor,
    /// What the loss is multiplied by, so that f16 gradients do not underflow.
    pub loss_scale: Tensor,
    /// The latest losses, step `s` at `s % HISTORY`.
    pub history: Tensor,
}

impl Adam {
    /// The length of [`Self::history`].
    pub const HISTORY: usize = 1024;

    pub fn first_loss_scale(precision: Precision) -> f32 {
        if precision == Precision::F16 { 1024.0 } else { 1.0 }
    }

    /// Records the gradient of a one-element `loss`, and the update of `parameters`.
    pub fn record(tape: &mut Tape, loss: Tensor, parameters: &[Tensor]) -> Result<Self> {
        tape.sound(&[loss])?;
        ensure!(loss.len() == 1, Usage, "a loss is one number, not {}", loss.shape);
        ensure!(!parameters.is_empty(), Usage, "the network has no parameters to train");
        let loss_scale = tape.input([1]);
        let schedule = tape.input([SCHEDULE_FIELDS]);
        let state = tape.input([size_of::<State>() / 4]);
        let history = tape.input([Self::HISTORY]);
        let gradients = tape.gradients_from(loss, loss_scale, parameters);
        let (gradient, _) = tape.pack(&gradients);
        let (weights, offsets) = tape.pack(parameters);
        let first_moment = tape.input(weights.shape);
        let second_moment = tape.input(weights.shape);
        let trainable = tape.words([weights.len().div_ceil(32)]);
        let clock = tape.clock();

        let mask = tape.compute(AdamOp::UnpackBits, &[trainable], weights.shape);
        let squares = tape.compute(AdamOp::UnscaledSquare, &[gradient, mask, loss_scale], [1, weights.len()]);
        let step =
            tape.compute(AdamOp::Prepare, &[squares, loss, schedule, state, loss_scale, clock, history], [STEP_FIELDS]);
        tape.push(AdamOp::Update, &[gradient, mask, step, weights, first_moment, second_moment], []);
        Ok(Self { weights, offsets, trainable, first_moment, second_moment, schedule, state, loss_scale, history })
    }
}
