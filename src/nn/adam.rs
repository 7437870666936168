//! Adam over one flat buffer of parameters, with its schedule and counters on the device.

use crate::{
    kernels::{Precision, shader},
    reference::adam::{self, BETA1, BETA2, GROWTH_INTERVAL},
    tape::{Tape, Tensor},
};

/// The settings of one stretch of training: a linear warm-up, then a cosine from `rate` down.
#[derive(Clone, Copy, Debug)]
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

    /// As the shader reads it.
    pub fn values(&self) -> [f32; 6] {
        let [warm_up_steps, steps] = [self.warm_up_steps, self.steps].map(|steps| steps.max(1) as f32);
        [self.rate, warm_up_steps, steps, self.final_share, self.clip_norm, self.weight_decay]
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
    /// The first and second moment of each weight's gradient.
    pub moments: [Tensor; 2],
    /// See [`Schedule::values`].
    pub schedule: Tensor,
    /// Steps applied, elapsed and skipped, and the current run of finite ones.
    pub state: Tensor,
    /// What the loss is multiplied by, so that f16 gradients do not underflow.
    pub loss_scale: Tensor,
    /// The latest losses, step `s` at `s % HISTORY`.
    pub history: Tensor,
}

impl Adam {
    /// The length of [`Self::history`].
    pub const HISTORY: usize = 1024;

    /// The first loss scale, and the largest.
    pub fn loss_scales(precision: Precision) -> (f32, f32) {
        if precision == Precision::F16 { (1024.0, 65_536.0) } else { (1.0, 1.0) }
    }

    /// Records the gradient of a one-element `loss`, and the update of `parameters`.
    pub fn record(tape: &mut Tape, loss: Tensor, parameters: &[Tensor]) -> Self {
        assert!(loss.len() == 1, "a loss is one number, not {}", loss.shape);
        let [loss_scale, schedule, state, history] = [1, 6, 4, Self::HISTORY].map(|len| tape.input([len]));
        let gradients = tape.gradients_from(loss, loss_scale, parameters);
        let ((gradient, _), (weights, offsets)) = (tape.pack(&gradients), tape.pack(parameters));
        let ([first, second], mask) =
            ([(); 2].map(|()| tape.input(weights.shape)), tape.words([weights.len().div_ceil(32)]));
        // Only vec4s of it are ever loaded, since a pack's length is a multiple of four.
        let trainable =
            tape.apply(shader!("adam", "unpack_bits").vector(true).cheap(), [mask], weights.shape, move |[words]| {
                (0..weights.len()).map(|i| f64::from(words[i / 32] as u32 >> (i % 32) & 1)).collect()
            });

        let shader = shader!("adam", "unscaled_square").vector(true);
        let squares = tape.apply(
            shader,
            [gradient, trainable, loss_scale],
            [1, weights.len()],
            |[gradient, trainable, scale]| {
                gradient
                    .iter()
                    .zip(trainable)
                    .map(|(gradient, trainable)| (gradient * trainable / scale[0]).powi(2))
                    .collect()
            },
        );
        let squares = tape.reduce_rows(squares, false);
        let (target, clock) = (tape.target().clone(), tape.clock());
        let largest_scale = f64::from(Self::loss_scales(target.precision).1);
        let shader = shader!(
            "adam", "adam_prepare", parts => squares.len(), threads => target.threads(), beta1 => BETA1, beta2 => BETA2,
            subgroups => target.subgroup_sums, growth_interval => GROWTH_INTERVAL,
            largest_scale, history => Self::HISTORY
        );
        let inputs = [squares, loss, schedule, state, loss_scale, clock, history];
        let [step] = tape.record(shader.grid(1, target.threads()), inputs, [[5].into()], move |inputs| {
            adam::prepare(inputs, largest_scale)
        });
        let shader = shader!("adam", "adam_update", beta1 => BETA1, beta2 => BETA2).vector(true).over(weights.len());
        tape.record(shader, [gradient, trainable, step, weights, first, second], [], adam::update);
        Self { weights, offsets, trainable: mask, moments: [first, second], schedule, state, loss_scale, history }
    }
}
