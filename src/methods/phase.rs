//! A stretch of training, and the models that go through it.

use crate::{
    data::ImageStore,
    error::{Error, Result, error},
    nn::{Feed, FeedShape, Mode, Network, Rows, Schedule, Variable, Weights},
    tape::Tensor,
};

/// The centre of a window in a stored image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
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

/// The error for a training that gave no sound model.
pub fn diverged(reason: &str) -> Error {
    error!(Diverged, "training diverged or collapsed: {reason}. Try a lower learning rate, or more varied images")
}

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
            Some(failure) => Err(diverged(failure)),
            None => Ok(self),
        }
    }
}

/// Records the loss of a batch, given a tensor with [`Phase::loss_weights`].
pub type Loss<'a> = &'a dyn Fn(&mut Network, Feed, Tensor) -> Tensor;

/// A stretch of training with one loss and one schedule.
#[derive(Clone, Copy)]
pub struct Phase<'a> {
    /// For people, and to set its random numbers apart from other phases'.
    pub label: &'a str,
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
    pub rows: Rows,
    /// The weights of [`crate::tape::Tape::one_class_loss`].
    pub loss_weights: [f32; 2],
    pub loss: Loss<'a>,
    /// Picks the weights that change, by their variable and their index in it.
    pub trainable: &'a dyn Fn(&Variable, usize) -> bool,
}

impl<'a> Phase<'a> {
    /// A phase that trains every weight on unmoved inliers.
    pub fn new(label: &'a str, loss: Loss<'a>, side: usize, steps: usize) -> Self {
        Self {
            label,
            steps,
            rate: 2e-3,
            batch: 128,
            side,
            jitter: 0,
            rows: Rows::default(),
            loss_weights: [1.0, 0.0],
            loss,
            trainable: &|_, _| true,
        }
    }

    pub fn schedule(&self) -> Schedule {
        Schedule::cosine(self.rate, self.steps)
    }

    /// Its network, with the feed, the tensor for its loss's weights, and the loss.
    pub fn record(&self, shape: FeedShape) -> (Network, Feed, Tensor, Tensor) {
        let mut network = Network::new(Mode::Training);
        let feed = Feed::record(&mut network, shape);
        let weights = network.input([2]);
        let loss = (self.loss)(&mut network, feed, weights);
        (network, feed, weights, loss)
    }
}

/// Why a phase's result cannot be trusted, if it cannot.
pub(super) fn divergence(weights: &Weights, losses: &[f32], skipped: usize) -> Option<String> {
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
