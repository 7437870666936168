//! A device at work: phases of training, with their progress and checkpoints.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{Checkpoint, Learner, Phase, Spot, checkpoint::Key, phase::divergence, stream::Stream};
use crate::{
    data::ImageStore,
    error::{Result, ensure},
    gpu::Gpu,
    kernels::{Precision, Target},
    nn::{Adam, Array, FeedShape, Network, Predictor, Trainer, Weights},
    progress::Progress,
    tape::Tensor,
    verification::verified,
};

/// How long the device runs between two looks at its progress.
const SLICE: Duration = Duration::from_millis(250);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(15);
const PIXELS_AT_ONCE: usize = 1 << 19;
const LOSSES: &str = "losses";

/// A device at work for a user.
pub struct Session<'a> {
    pub(crate) gpu: &'a Gpu,
    /// An error if the adapter failed its verification.
    target: Result<Target>,
    pub(crate) progress: &'a dyn Progress,
    checkpoint: Option<Checkpoint>,
    /// The most bytes of images on the device at once. A larger collection streams through.
    pub(crate) image_budget: usize,
}

impl<'a> Session<'a> {
    /// With the default kernels, and no checkpoint. They are verified on the adapter's first use, and
    /// if it fails, all of the session's work is an error.
    pub fn new(gpu: &'a Gpu, progress: &'a dyn Progress) -> Self {
        Self { target: verified(gpu, &Target::of(gpu), progress), ..Self::with_target(gpu, Target::of(gpu), progress) }
    }

    /// With these kernels as they are.
    pub(crate) fn with_target(gpu: &'a Gpu, target: Target, progress: &'a dyn Progress) -> Self {
        Self { gpu, target: Ok(target), progress, checkpoint: None, image_budget: 256 << 20 }
    }

    /// Keeps unfinished training in `MODEL.checkpoint`, and continues from what is there. With `required`,
    /// a checkpoint that is damaged or from another run of this version is an error, and not something to replace.
    pub fn checkpoint_beside(&mut self, model: &Path, required: bool) -> Result<()> {
        self.checkpoint = Some(Checkpoint::beside(model, required, self.progress)?);
        Ok(())
    }

    /// Deletes the checkpoint, once the model is saved.
    pub fn discard_checkpoint(&mut self) {
        self.checkpoint.take().into_iter().for_each(Checkpoint::discard);
    }

    /// The kernels for training.
    pub(crate) fn target(&self) -> Result<Target> {
        self.target.clone()
    }

    /// The kernels for scoring, which is always in f32.
    pub(crate) fn scoring_target(&self) -> Result<Target> {
        self.target()?.with_precision(Precision::F32)
    }

    /// Computes what `record` records, for a window of this side at each spot.
    pub(crate) fn predict(
        &self,
        store: &ImageStore,
        (spots, side): (&[Spot], usize),
        weights: &Weights,
        record: impl FnOnce(&mut Network, Tensor) -> Vec<Tensor>,
    ) -> Result<Vec<Array>> {
        let mut network = Network::in_parts(1);
        let batch = (PIXELS_AT_ONCE / side.pow(2)).clamp(1, 128);
        let x = network.input([batch, side, side, store.channels]);
        let outputs = record(&mut network, x);
        self.progress.begin("encoding", spots.len());
        let mut last: Option<(usize, crate::data::Image)> = None;
        Predictor::new(self.gpu, &self.scoring_target()?, &network, x, &outputs, weights)?.run_with(
            spots.len(),
            |index, batch| {
                let Spot { image, centre } = spots[index];
                let kept = last.take().filter(|(kept, _)| *kept == image);
                let (_, pixels) = last.insert(kept.map_or_else(|| store.get(image).map(|pixels| (image, pixels)), Ok)?);
                pixels.append_window(centre.map(|at| at as isize - side as isize / 2), side, batch);
                self.progress.advance(index + 1)
            },
        )
    }

    /// Takes every learner through a phase, side by side in the same dispatches.
    pub(crate) fn train(&mut self, store: &ImageStore, phase: &Phase<'_>, learners: &mut [Learner]) -> Result<()> {
        ensure!(self.checkpoint.is_none() || learners.len() == 1, Usage, "a checkpoint serves one learner at a time");
        let target = self.target()?;
        let stream = Stream::new(store, learners, self.image_budget)?;
        let (bytes, spots) = stream.capacity();
        let Phase { batch, side, jitter, steps, .. } = *phase;
        let shape = FeedShape { batch, side, channels: store.channels, depth: store.depth, bytes, spots, jitter };
        let (network, feed, loss_weights, loss) = phase.record(shape);
        let key = self
            .checkpoint
            .as_ref()
            .map(|_| Key::new(phase, &network, store, &learners[0], target.precision))
            .transpose()?;
        let mut trainer = Trainer::new(self.gpu, &target, network, loss, learners.len())?;

        let mut losses = vec![Vec::new(); learners.len()];
        for (model, learner) in learners.iter().enumerate() {
            let seed = rand::RngExt::random(&mut crate::nn::rng(learner.seed, phase.label));
            trainer.initialise(model, seed, &learner.weights)?;
            trainer.begin(model, phase.schedule(), phase.trainable)?;
            trainer.plan.write(loss_weights, model, &phase.loss_weights)?;
            if let Some((checkpoint, key)) = self.checkpoint.as_mut().zip(key.as_ref())
                && let Some(snapshot) = checkpoint.find(key, self.progress)?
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
            if let Some((checkpoint, key)) = self.checkpoint.as_mut().zip(key.as_ref())
                && (verdict.is_err() || done == steps || saved_at.elapsed() > CHECKPOINT_INTERVAL)
            {
                let mut snapshot = trainer.snapshot(0)?;
                snapshot.insert(LOSSES.to_owned(), Array::vector(losses[0].clone()));
                checkpoint.save(key, snapshot)?;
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
}
