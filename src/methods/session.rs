//! Running phases of training: progress, checkpoints, and the verdict on each learner.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Checkpoint, stream::Stream};
use crate::{
    data::ImageStore,
    gpu::Gpu,
    kernels::{Precision, Target},
    nn::{Adam, Array, Feed, FeedShape, Mode, Network, Predictor, Schedule, Trainer, Variable, Weights},
    progress::Progress,
    tape::Tensor,
    verification::verified,
};

/// How long the device runs between two looks at its progress.
const SLICE: Duration = Duration::from_millis(250);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(15);
const PIXELS_AT_ONCE: usize = 1 << 19;
const LOSSES: &str = "losses";

/// The centre of a window in a stored image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    /// The image's index in its store.
    pub image: usize,
    /// Row and column.
    pub centre: [usize; 2],
}

impl Spot {
    /// The middle of every image of a store.
    pub fn everything(store: &ImageStore) -> Vec<Self> {
        Self::middles(store, &Vec::from_iter(0..store.len()))
    }

    /// The middles of images.
    pub fn middles(store: &ImageStore, images: &[usize]) -> Vec<Self> {
        images.iter().map(|&image| Self { image, centre: store.size(image).map(|side| side / 2) }).collect()
    }
}

/// The error for a training that gave no sound model, with the reason.
#[derive(Debug)]
pub struct Diverged(pub String);

impl std::fmt::Display for Diverged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "training diverged or collapsed: {}. Try a lower learning rate, or more varied images", self.0)
    }
}

impl std::error::Error for Diverged {}

/// One model in training, with its data.
#[derive(Clone, Debug, Default)]
pub struct Learner {
    /// Fixes its first weights, its batches and its noise.
    pub seed: u64,
    /// Where its unlabelled windows come from.
    pub inliers: Vec<Spot>,
    /// Where its labelled outliers come from.
    pub outliers: Vec<Spot>,
    /// Its variables so far.
    pub weights: Weights,
    /// The loss at each step of each phase so far.
    pub losses: Vec<(String, Vec<f32>)>,
    /// Why it is of no use, if it diverged.
    pub failure: Option<String>,
}

impl Learner {
    /// Fails if it diverged.
    pub fn sound(&self) -> Result<&Self> {
        match &self.failure {
            Some(failure) => bail!(Diverged(failure.clone())),
            None => Ok(self),
        }
    }
}

/// A stretch of training with one loss and one schedule.
#[derive(Clone, Copy)]
pub struct Phase<'a> {
    /// For people, and to set its random numbers apart from other phases'.
    pub label: &'a str,
    /// Whatever else the loss depends on. A checkpoint is used only if this is the same.
    pub settings: &'a dyn std::fmt::Debug,
    /// Of Adam.
    pub steps: usize,
    /// The peak learning rate.
    pub rate: f32,
    /// Windows in a step.
    pub batch: usize,
    /// A window's side.
    pub side: usize,
    /// The most pixels that a window is moved at random.
    pub jitter: u32,
    /// The synthetic rows and the outlier rows of a batch.
    pub rows: [usize; 2],
    /// The weights of [`crate::tape::Tape::one_class_loss`].
    pub loss_weights: [f32; 2],
    /// Records the loss of a batch, given a tensor with those weights.
    pub loss: &'a dyn Fn(&mut Network, Feed, Tensor) -> Tensor,
    /// Picks the weights that change, by their variable and their index in it.
    pub trainable: &'a dyn Fn(&Variable, usize) -> bool,
}

impl<'a> Phase<'a> {
    /// A phase that trains every weight on unmoved inliers.
    pub fn new(
        label: &'a str,
        settings: &'a dyn std::fmt::Debug,
        loss: &'a dyn Fn(&mut Network, Feed, Tensor) -> Tensor,
        side: usize,
        steps: usize,
    ) -> Self {
        Self {
            label,
            settings,
            steps,
            rate: 2e-3,
            batch: 128,
            side,
            jitter: 0,
            rows: [0, 0],
            loss_weights: [1.0, 0.0],
            loss,
            trainable: &|_, _| true,
        }
    }
}

/// A device at work for a user.
pub struct Session<'a> {
    /// The device.
    pub gpu: &'a Gpu,
    /// For training. Scoring uses the same in f32.
    pub target: Target,
    /// Who is told of the work.
    pub progress: &'a dyn Progress,
    /// Where to keep unfinished training, if anywhere.
    pub checkpoint: Option<Checkpoint>,
    /// The most bytes of images on the device at once. A larger collection streams through.
    pub image_budget: usize,
}

impl<'a> Session<'a> {
    /// With the default kernels, and no checkpoint. They are [`verified`] first, and on an adapter that fails all work is an error.
    pub fn new(gpu: &'a Gpu, progress: &'a dyn Progress) -> Self {
        let target = verified(gpu, &Target::of(gpu), progress).unwrap_or_else(|error| {
            gpu.condemn(format!("{error:#}"));
            Target::of(gpu)
        });
        Self::with_target(gpu, target, progress)
    }

    /// With these kernels as they are.
    pub fn with_target(gpu: &'a Gpu, target: Target, progress: &'a dyn Progress) -> Self {
        Self { gpu, target, progress, checkpoint: None, image_budget: 256 << 20 }
    }

    /// An empty network for scoring, which is always in f32.
    pub fn inference(&self) -> Network {
        self.inference_in_parts(1)
    }

    /// The same, as [`Network::in_parts`] makes it.
    pub fn inference_in_parts(&self, parts: usize) -> Network {
        Network::in_parts(&Target { precision: Precision::F32, ..self.target.clone() }, parts)
    }

    /// Computes what `record` records, for a window of this side at each spot.
    pub fn predict(
        &self,
        store: &ImageStore,
        (spots, side): (&[Spot], usize),
        weights: &Weights,
        record: impl FnOnce(&mut Network, Tensor) -> Vec<Tensor>,
    ) -> Result<Vec<Array>> {
        let mut network = self.inference();
        let batch = (PIXELS_AT_ONCE / side.pow(2)).clamp(1, 128);
        let x = network.input([batch, side, side, store.channels]);
        let outputs = record(&mut network, x);
        self.progress.begin("encoding", spots.len());
        let mut last: Option<(usize, crate::data::Image)> = None;
        Predictor::new(self.gpu, &network, x, &outputs, weights)?.run_with(spots.len(), |index, batch| {
            let Spot { image, centre } = spots[index];
            let kept = last.take().filter(|(kept, _)| *kept == image);
            let (_, pixels) = last.insert(kept.map_or_else(|| store.get(image).map(|pixels| (image, pixels)), Ok)?);
            pixels.append_window(centre.map(|at| at as isize - side as isize / 2), side, batch);
            self.progress.advance(index + 1)
        })
    }

    /// Takes every learner through a phase, side by side in the same dispatches.
    pub fn train(&mut self, store: &ImageStore, phase: &Phase<'_>, learners: &mut [Learner]) -> Result<()> {
        let stream = Stream::new(store, learners, self.image_budget);
        let (bytes, sites) = stream.capacity();
        let Phase { batch, side, jitter, steps, .. } = *phase;
        let mut network = Network::new(&self.target, Mode::Training);
        let feed = Feed::record(
            &mut network,
            FeedShape { batch, side, channels: store.channels, depth: store.depth, bytes, sites, jitter },
        );
        let loss_weights = network.input([2]);
        let loss = (phase.loss)(&mut network, feed, loss_weights);
        let mut trainer = Trainer::new(self.gpu, network, loss, learners.len())?;

        let mut losses = vec![Vec::new(); learners.len()];
        let keys: Vec<String> = learners.iter().map(|learner| self.key(store, phase, learner)).collect();
        for (model, learner) in learners.iter().enumerate() {
            let seed = rand::RngExt::random(&mut crate::nn::rng(learner.seed, phase.label));
            trainer.initialise(model, seed, &learner.weights)?;
            trainer.begin(model, Schedule::cosine(phase.rate, steps), phase.trainable);
            trainer.plan.write(loss_weights, model, &phase.loss_weights);
            if let Some(checkpoint) = &mut self.checkpoint
                && let Some(snapshot) = checkpoint.find(&keys[model], self.progress)?
            {
                trainer.restore(model, seed, snapshot)?;
                losses[model] = snapshot.get(LOSSES).map(|array| array.values.clone()).unwrap_or_default();
            }
        }

        self.progress.begin(phase.label, steps);
        let (mut done, mut slice, mut loaded, mut saved_at) = (losses[0].len(), 1, None, Instant::now());
        while done < steps {
            let ((chunk, stay_ends), started) = (stream.at(done, steps), Instant::now());
            if loaded.replace(chunk) != Some(chunk) {
                stream.load(chunk, &trainer.plan, &feed, phase.rows)?;
            }
            let end = stay_ends.min(done + slice);
            trainer.plan.run(end - done)?;
            for (model, losses) in losses.iter_mut().enumerate() {
                losses.extend(trainer.losses(model, done..end)?);
            }
            slice =
                (((end - done) as f64 * SLICE.div_duration_f64(started.elapsed())) as usize).clamp(1, Adam::HISTORY);
            done = end;
            let verdict = self.progress.advance(done);
            if let Some(checkpoint) = &mut self.checkpoint
                && (verdict.is_err() || done == steps || saved_at.elapsed() > CHECKPOINT_INTERVAL)
            {
                assert!(learners.len() == 1, "a checkpoint serves one learner at a time");
                let mut snapshot = trainer.snapshot(0)?;
                snapshot.insert(LOSSES.to_owned(), Array::vector(losses[0].clone()));
                checkpoint.save(&keys[0], snapshot)?;
                saved_at = Instant::now();
            }
            verdict?;
        }

        for (model, (learner, losses)) in learners.iter_mut().zip(losses).enumerate() {
            let skipped = trainer.counts(model)?.skipped;
            learner.weights.extend(trainer.weights(model)?);
            let failure =
                divergence(&learner.weights, &losses, skipped).map(|why| format!("in {}, {why}", phase.label));
            if skipped > 0 && failure.is_none() {
                self.progress
                    .note(&format!("{}: skipped {skipped} of {steps} steps that were not finite", phase.label));
            }
            learner.failure = learner.failure.take().or(failure);
            learner.losses.push((phase.label.to_owned(), losses));
        }
        Ok(())
    }

    /// A hash of what a learner's result depends on, but for the adapter: a run may finish on another.
    fn key(&self, store: &ImageStore, phase: &Phase<'_>, learner: &Learner) -> String {
        if self.checkpoint.is_none() {
            return String::new();
        }
        let Phase { label, settings, steps, rate, batch, side, jitter, rows, loss_weights, .. } = phase;
        let settings = (label, settings, steps, rate, batch, side, jitter, rows, loss_weights, self.target.precision);
        let mut hasher = blake3::Hasher::new();
        hasher.update(
            format!("{:?}", (settings, store.fingerprint(), learner.seed, &learner.inliers, &learner.outliers))
                .as_bytes(),
        );
        learner.weights.values().for_each(|array| _ = hasher.update(bytemuck::cast_slice(&array.values)));
        hasher.finalize().to_hex()[..32].to_owned()
    }
}

/// Why a phase's result cannot be trusted, if it cannot.
fn divergence(weights: &Weights, losses: &[f32], skipped: usize) -> Option<String> {
    let finite: Vec<f32> = losses.iter().copied().filter(|loss| loss.is_finite()).collect();
    if skipped * 10 > losses.len() || finite.is_empty() {
        return Some(format!("{skipped} of {} steps were not finite", losses.len()));
    }
    let (first, last) = (finite[0], crate::stats::quantile(&finite[finite.len() * 9 / 10..], 0.5));
    if last > first + 10.0 * (first.abs() + 100.0) {
        return Some(format!("the loss rose from {first:.3e} to {last:.3e}"));
    }
    weights
        .iter()
        .find(|(_, array)| !array.values.iter().all(|value| value.is_finite()))
        .map(|(name, _)| format!("`{name}` is not finite"))
}
