//! The stages that each method is trained in, and its tuning on validation data.

use serde::{Deserialize, Serialize};

use super::{Fitted, ImageTerm, LatentTerm, Learner, Loss, Method, Model, Phase, Session, Spot};
use crate::{
    data::ImageStore,
    error::{Result, ensure},
    nn::{Feed, Network, Rows, Variable},
    tape::Tensor,
};

/// The outliers' margin for each latent dimension. A narrow one can be met by shrinking the scale, which leaves ‖μ‖ as it was.
const MARGIN: f64 = 8.0;

/// What every method may spend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// Steps, over all stages, for one value of η.
    pub steps: usize,
    /// Images in a step.
    pub batch: usize,
    /// The peak learning rate.
    pub rate: f32,
    /// The values of η, the inliers' weight in Eq. 7, that validation chooses among. They are high:
    /// a low η wins on validation outliers, which are of the labelled kind, and loses on other kinds.
    pub etas: Vec<f32>,
    /// The most pixels that an image is moved at random.
    pub jitter: u32,
}

impl Budget {
    /// The paper's batch and no extras, for this many steps.
    pub fn new(steps: usize) -> Self {
        Self { steps, batch: 128, rate: 2e-3, etas: vec![0.95, 0.85], jitter: 0 }
    }

    /// A phase that spends it all on every weight, with inliers only.
    pub fn phase<'a>(&self, label: &'a str, model: &Model, loss: Loss<'a>) -> Phase<'a> {
        let Self { steps, batch, rate, jitter, .. } = *self;
        Phase { rate, batch, jitter, ..Phase::new(label, loss, model.architecture.side, steps) }
    }
}

/// One training's data.
#[derive(Clone, Debug)]
pub struct Trial {
    /// What it trains on.
    pub learner: Learner,
    /// The normal and the abnormal spots that it is tuned on. Without both, it gets each setting's first value.
    pub validation: [Vec<Spot>; 2],
}

/// Which weights a stage trains.
#[derive(Clone, Copy, PartialEq)]
enum Trained {
    AllButSpreadHeads,
    SpreadHeads,
    All,
}

/// A method's training, for any number of learners side by side.
///
/// ss-gVAE's three stages are a VAE on inliers, then the scale and shape heads, then everything
/// with the outliers. The other methods spend the same steps on the stages that they have.
pub struct Stages<'a, 'b> {
    /// The device.
    pub session: &'a mut Session<'b>,
    /// The images that the learners' spots are in.
    pub store: &'a ImageStore,
    /// The method.
    pub method: Method,
    /// The ss-gVAE that it is a setting of.
    pub full: Model,
    /// What it may spend.
    pub budget: &'a Budget,
}

impl Stages<'_, '_> {
    /// Runs a stage for its `share` of the budget. With `eta`, it takes in the labelled outliers.
    fn run(
        &mut self,
        label: &str,
        model: Model,
        (share, trained): (f64, Trained),
        eta: Option<f32>,
        learners: &mut [Learner],
    ) -> Result<()> {
        let Budget { steps, batch, rate, .. } = *self.budget;
        let inlier_weight = eta.unwrap_or(1.0);
        let is_spread = |variable: &Variable, i: usize| {
            model.is_spread_head(&variable.name, i % variable.tensor.channels(), variable.tensor.channels())
        };
        let loss = |network: &mut Network, feed: Feed, weights: Tensor| {
            model.loss_with_margin(network, [feed.windows, feed.labels, weights], MARGIN).total
        };
        let phase = Phase {
            steps: (steps as f64 * share).ceil() as usize,
            // Deep SAD's authors fine-tune far more gently than they pretrain, and it overfits otherwise.
            rate: if model.latent_term == LatentTerm::Centre { rate / 4.0 } else { rate },
            rows: Rows { synthetic: 0, outliers: if eta.is_some() { batch.div_ceil(4) } else { 0 } },
            loss_weights: [inlier_weight, 1.0 - inlier_weight],
            trainable: &|variable, i| {
                trained == Trained::All || (trained == Trained::SpreadHeads) == is_spread(variable, i)
            },
            ..self.budget.phase(label, &model, &loss)
        };
        self.session.train(self.store, &phase, learners)
    }

    /// The stages that use no labels, so that one result serves every γ.
    pub fn without_labels(&mut self, learners: &mut [Learner]) -> Result<()> {
        let model = self.method.model(self.full);
        match self.method {
            Method::Binclass => Ok(()),
            Method::SsadHybrid | Method::OcsvmHybrid => {
                self.run("autoencoder", model, (1.0, Trained::All), None, learners)
            }
            Method::DeepSad | Method::DeepSvdd => {
                let autoencoder = Method::SsDcae.model(self.full);
                self.run("autoencoder", autoencoder, (0.4, Trained::All), None, learners)?;
                for learner in learners.iter_mut().filter(|learner| learner.failure.is_none()) {
                    let centre = Fitted::new(autoencoder, learner.clone(), None).centre(self.session, self.store)?;
                    learner.weights.insert(Model::CENTRE.to_owned(), centre);
                }
                Ok(())
            }
            _ if model.image_term == ImageTerm::Gg => {
                // With the scale fixed at 1 the image term is small, and needs no weight to keep it in check.
                let plain = Model { image_weight: 1.0, ..model };
                self.run("stage 1", plain, (0.3, Trained::AllButSpreadHeads), None, learners)?;
                self.run("stage 2", model, (0.1, Trained::SpreadHeads), None, learners)
            }
            _ => self.run("stage 1", model, (0.4, Trained::AllButSpreadHeads), None, learners),
        }
    }

    /// What follows [`Self::without_labels`]. Either all the trials have labelled outliers or none has.
    pub fn finish(&mut self, trials: &[Trial]) -> Result<Vec<Fitted>> {
        let model = self.method.model(self.full);
        let labels = self.method.uses_labels() && !trials[0].learner.outliers.is_empty();
        match self.method {
            Method::Binclass => {
                ensure!(labels, Data, "binclass needs labelled outliers");
                let mut learners = learners_of(trials);
                self.run("classifier", model, (1.0, Trained::All), Some(0.5), &mut learners)?;
                Ok(learners.into_iter().map(|learner| Fitted::new(model, learner, None)).collect())
            }
            Method::SsadHybrid | Method::OcsvmHybrid => {
                let with_kernel = |trial: &Trial| {
                    let mut fitted = Fitted::new(model, trial.learner.clone(), None);
                    if trial.learner.failure.is_none() {
                        fitted.fit_kernel(self.session, self.store, &trial.validation, labels)?;
                    }
                    Ok(fitted)
                };
                trials.iter().map(with_kernel).collect()
            }
            _ => self.last_stage(model, labels, trials),
        }
    }

    /// Runs the last stage for each η, and keeps each trial's best on its validation data.
    fn last_stage(&mut self, model: Model, labels: bool, trials: &[Trial]) -> Result<Vec<Fitted>> {
        let tunable = trials.iter().all(|trial| trial.validation.iter().all(|spots| !spots.is_empty()));
        let candidates = self.budget.etas.iter().copied().map(Some).take(if tunable { usize::MAX } else { 1 });
        let etas: Vec<Option<f32>> = if labels { candidates.collect() } else { vec![None] };
        let mut best: Vec<Option<(f64, Fitted)>> = vec![None; trials.len()];
        for &eta in &etas {
            let label = eta.map_or(String::from("last stage"), |eta| format!("last stage, η {eta}"));
            let mut learners = learners_of(trials);
            self.run(&label, model, (0.6, Trained::All), eta, &mut learners)?;
            for ((best, trial), learner) in best.iter_mut().zip(trials).zip(learners) {
                let candidate = Fitted::new(model, learner, eta);
                let merit = if etas.len() > 1 {
                    candidate.validation_auc(self.session, self.store, &trial.validation)?
                } else {
                    0.0
                };
                if best.as_ref().is_none_or(|(so_far, _)| merit > *so_far) {
                    *best = Some((merit, candidate));
                }
            }
        }
        Ok(best.into_iter().flatten().map(|(_, fitted)| fitted).collect())
    }
}

fn learners_of(trials: &[Trial]) -> Vec<Learner> {
    trials.iter().map(|trial| trial.learner.clone()).collect()
}
