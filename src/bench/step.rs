//! The reference training step: the same work as `benches/peers/torch_step.py`.

use std::time::Instant;

use rand::RngExt;
use serde::Serialize;
use serde_json::json;

use crate::{
    error::{Result, ensure},
    gpu::{Dispatch, Gpu, Plan},
    kernels::{Precision, Target},
    methods::{Architecture, Model},
    nn::{Depth, Feed, FeedShape, Mode, Network, PackedSpot, Rows, Schedule, Trainer, Weights, rng},
    reference::product::Gemm,
    tape::Tensor,
};

const ROUNDS: usize = 5;

/// The sizes of a step.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The network's.
    pub architecture: Architecture,
    /// Images in a step, a quarter of them outliers.
    pub batch: usize,
}

impl Workload {
    /// A narrow network on grey images.
    pub const SMALL: Self = Self::new([1, 32, 8, 32, 128]);
    /// The paper's network for CIFAR-10.
    pub const PAPER: Self = Self::new([3, 32, 32, 128, 128]);
    /// Enough to fill a large GPU.
    pub const LARGE: Self = Self::new([3, 64, 64, 256, 256]);

    /// From channels, side, width, latent size and batch.
    pub const fn new([channels, side, width, latent, batch]: [usize; 5]) -> Self {
        Self { architecture: Architecture { side, channels, width, latent }, batch }
    }

    fn feed_shape(&self) -> FeedShape {
        let Architecture { side, channels, .. } = self.architecture;
        let spots = ((64 << 20) / (side * side * channels)).clamp(4, 4096);
        FeedShape {
            batch: self.batch,
            side,
            channels,
            depth: Depth::U8,
            bytes: spots * side * side * channels,
            spots,
            jitter: 0,
        }
    }

    /// The network, its feed, the weights of Eq. 7, and the loss.
    pub fn record(&self) -> (Network, Feed, Tensor, Tensor) {
        let mut network = Network::new(Mode::Training);
        let (feed, weights) = (Feed::record(&mut network, self.feed_shape()), network.input([2]));
        let model = Model { image_weight: 0.1, ..Model::ss_gvae(self.architecture) };
        let loss = model.loss(&mut network, feed.windows, feed.labels, weights).total;
        (network, feed, weights, loss)
    }

    /// The matrix products that its step runs.
    pub fn products(&self, target: &Target) -> Result<Vec<Gemm>> {
        let (mut network, _, _, loss) = self.record();
        let parameters = network.parameters();
        let gradients = network.gradients(loss, &parameters);
        network.products(target, &gradients)
    }

    /// The step for `models` models, ready to run on random images.
    pub fn trainer(&self, gpu: &Gpu, target: &Target, models: usize, seed: u64) -> Result<Trainer> {
        let ((network, feed, weights, loss), shape) = (self.record(), self.feed_shape());
        let mut trainer = Trainer::new(gpu, target, network, loss, models)?;
        let mut pixels = vec![0_u8; shape.bytes];
        rng(seed, "pixels").fill(&mut pixels[..]);
        trainer.plan.write_start(feed.pixels, 0, &pixels)?;
        let spot = |image| PackedSpot::new(image * (shape.bytes / shape.spots), [shape.side; 2], [shape.side / 2; 2]);
        let spots: Vec<_> = (0..shape.spots).map(spot).collect();
        let (inliers, outliers) = spots.split_at(shape.spots * 3 / 4);
        let schedule = Schedule { warm_up_steps: 0, final_share: 1.0, ..Schedule::cosine(1e-3, 1) };
        for model in 0..models {
            feed.assign(&trainer.plan, model, inliers, outliers, Rows { synthetic: 0, outliers: self.batch / 4 })?;
            trainer.plan.write(weights, model, &[0.8, 0.2])?;
            trainer.initialise(model, seed.wrapping_add(model as u64), &Weights::new())?;
            trainer.begin(model, schedule, |_, _| true)?;
        }
        Ok(trainer)
    }
}

/// The time of a step.
#[derive(Clone, Debug, Serialize)]
pub struct StepTime {
    /// Wall clock with the device drained: the median of five rounds, after one to warm up.
    pub step_ms: f64,
    /// From before the device was opened to the end of the first step.
    pub first_step_s: f64,
    /// The adapter's description.
    pub adapter: String,
    /// Whether that is the CPU.
    pub software: bool,
    /// Of matrix products.
    pub precision: Precision,
    /// Trained values in one model.
    pub parameters: usize,
    /// Models in each step.
    pub models: usize,
    /// Dispatches in each step.
    pub dispatches: usize,
    /// The last step's.
    pub loss: f32,
    /// All buffers together.
    pub peak_bytes: u64,
}

/// Times a trainer that was made since `start`. Each round has `steps` steps, or about half a second's worth.
pub fn time_step(
    gpu: &Gpu,
    trainer: &mut Trainer,
    precision: Precision,
    start: Instant,
    steps: Option<usize>,
) -> Result<StepTime> {
    let mut round = |steps: usize| -> Result<f64> {
        let start = Instant::now();
        trainer.plan.run(steps)?;
        trainer.plan.finish()?;
        Ok(start.elapsed().as_secs_f64() / steps as f64)
    };
    round(1)?;
    let first_step_s = start.elapsed().as_secs_f64();
    let steps = steps.unwrap_or(((0.5 / round(1)?) as usize).clamp(3, 500));
    let mut rounds = (0..=ROUNDS).map(|_| round(steps)).collect::<Result<Vec<_>>>()?.split_off(1);
    rounds.sort_by(f64::total_cmp);
    let counts = trainer.counts(0)?;
    ensure!(counts.elapsed > 0, WrongResult, "the device counted no step, so it is not running the shaders");
    let loss = trainer.losses(0, counts.elapsed - 1..counts.elapsed)?[0];
    // A skipped step does less work, so it must not count as a fast one.
    ensure!(
        loss.is_finite() && counts.skipped == 0,
        WrongResult,
        "{} of {} steps were not finite",
        counts.skipped,
        counts.elapsed
    );
    let program = trainer.plan.program();
    Ok(StepTime {
        step_ms: 1e3 * rounds[ROUNDS / 2],
        first_step_s,
        adapter: gpu.adapter().to_string(),
        software: gpu.adapter().capabilities.software,
        precision,
        parameters: trainer.parameters(),
        models: program.models,
        dispatches: program.dispatches.len(),
        loss,
        peak_bytes: program.bytes(),
    })
}

/// One step as a timeline in the Trace Event format, which Perfetto opens. Dispatches are timed apart and laid end to end.
pub fn trace(plan: &Plan) -> Result<serde_json::Value> {
    let (timings, mut now) = (plan.time()?, 0.0);
    let event = |(dispatch, seconds): (&Dispatch, &f64)| {
        let (start, microseconds) = (now, 1e6 * seconds);
        now += microseconds;
        let details = json!({ "kernels": dispatch.details, "grid": dispatch.grid, "flops": dispatch.flops, "bytes": dispatch.bytes });
        json!({ "name": dispatch.label, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": microseconds, "args": details })
    };
    let events: Vec<_> = plan.program().dispatches.iter().zip(&timings.seconds).map(event).collect();
    Ok(json!({ "traceEvents": events, "otherData": { "clock": timings.clock } }))
}
