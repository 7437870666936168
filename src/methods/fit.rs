//! How each method is trained, tuned on validation data, and scored.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Diverged, ImageTerm, LatentTerm, Learner, Model, Phase, Session, Spot,
    ssad::{KernelScore, pairwise},
};
use crate::{
    data::ImageStore,
    nn::{Array, Feed, Network, Variable},
    stats::roc::auc,
    tape::Tensor,
};

/// The kernel methods are quadratic in their points, so they get a sample of at most this many.
const KERNEL_POINTS: usize = 2000;

/// The share of its weight that the generalized-Gaussian image term keeps once outliers join.
const LABELLED_IMAGE_SHARE: f64 = 0.3;

/// A way to detect anomalies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// What `gvae train` does without options: ss-gVAE's network, scored in several ways at once.
    Default,
    /// The paper's method, scored by the norm of the latent mean.
    SsGvae,
    /// ss-gVAE with a squared norm in place of the variational latent term.
    A1,
    /// A1 with a squared error in place of the image's generalized Gaussian.
    A2,
    /// A2 without the latent term.
    A3,
    /// A2 without the decoder.
    A4,
    /// Deep SAD.
    DeepSad,
    /// Deep SVDD, which uses no labels.
    DeepSvdd,
    /// SSAD on an autoencoder's code.
    SsadHybrid,
    /// A one-class SVM on an autoencoder's code, which uses no labels.
    OcsvmHybrid,
    /// An autoencoder that is also trained to reconstruct outliers badly.
    SsDcae,
    /// A binary classifier, which needs labels.
    Binclass,
}

impl std::fmt::Display for Method {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Method {
    /// Whether it trains on labelled outliers.
    pub fn uses_labels(self) -> bool {
        !matches!(self, Self::DeepSvdd | Self::OcsvmHybrid)
    }

    /// Its network and final loss, as settings of ss-gVAE's.
    pub fn model(self, full: Model) -> Model {
        use {ImageTerm::*, LatentTerm::*};
        let (latent_term, image_term, biases) = match self {
            Self::Default | Self::SsGvae => (Variational, Gg, true),
            Self::A1 => (SquaredNorm, Gg, true),
            Self::A2 => (SquaredNorm, Squared, true),
            Self::A3 => (Free, Squared, true),
            // With biases, a constant encoding would be a perfect one.
            Self::A4 => (SquaredNorm, Absent, false),
            Self::DeepSad | Self::DeepSvdd => (Centre, Absent, false),
            Self::SsadHybrid | Self::OcsvmHybrid | Self::SsDcae => (Free, Squared, false),
            Self::Binclass => (Classes, Absent, true),
        };
        Model {
            latent_term,
            image_term,
            biases,
            image_weight: if image_term == Gg { full.image_weight } else { 1.0 },
            ..full
        }
    }
}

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
    pub fn phase<'a>(
        &self,
        label: &'a str,
        model: &'a Model,
        loss: &'a dyn Fn(&mut Network, Feed, Tensor) -> Tensor,
    ) -> Phase<'a> {
        let Self { steps, batch, rate, jitter, .. } = *self;
        Phase { rate, batch, jitter, ..Phase::new(label, model, loss, model.architecture.side, steps) }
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

/// A trained method.
#[derive(Clone, Debug)]
pub struct Fitted {
    /// Its network.
    pub model: Model,
    /// Its weights and history.
    pub learner: Learner,
    /// The η that validation chose, if it had labels.
    pub eta: Option<f32>,
    kernel: Option<KernelScore>,
}

impl Fitted {
    /// The score and the encoding of the window at each spot.
    pub fn assess(&self, session: &Session<'_>, store: &ImageStore, spots: &[Spot]) -> Result<(Vec<f32>, Array)> {
        let (model, windows) = (self.model, (spots, self.model.architecture.side));
        let mut outputs = session.predict(store, windows, &self.learner.sound()?.weights, |network, x| {
            let mean = model.encode(network, x).mean;
            let score = match model.latent_term {
                LatentTerm::Free => {
                    let decoded = model.decode(network, mean);
                    let costs = model.sample_costs(network, x, decoded);
                    network.sum_rows(costs)
                }
                LatentTerm::Classes => {
                    let [inlier, outlier] = [0, 1].map(|class| network.columns(mean, class..class + 1));
                    network.subtract(outlier, inlier)
                }
                _ => model.squared_distances(network, mean),
            };
            vec![score, mean]
        })?;
        let (codes, scores) = (outputs.remove(1), outputs.remove(0).values);
        let scores = self.kernel.as_ref().map_or(scores, |kernel| kernel.scores(&codes));
        ensure!(scores.iter().all(|score| score.is_finite()), Diverged("some scores are not finite".into()));
        Ok((scores, codes))
    }

    fn validation_auc(&self, session: &Session<'_>, store: &ImageStore, validation: &[Vec<Spot>; 2]) -> Result<f64> {
        if self.learner.failure.is_some() {
            return Ok(0.0);
        }
        let (scores, _) = self.assess(session, store, &validation.concat())?;
        Ok(auc(&scores[..validation[0].len()], &scores[validation[0].len()..]))
    }

    /// Deep SVDD's centre: the mean encoding, with small components pushed out, since zero weights would reach those.
    fn place_centre(&mut self, session: &Session<'_>, store: &ImageStore) -> Result<()> {
        let centre = self.assess(session, store, &self.learner.inliers)?.1.mean_row();
        let centre = centre.into_iter().map(|component| component.abs().max(0.1).copysign(component)).collect();
        self.learner.weights.insert(Model::CENTRE.to_owned(), Array::vector(centre));
        Ok(())
    }

    /// Fits the hybrids' kernel machine to the code, choosing its width, and without labels its ν, on validation data.
    fn fit_kernel(
        &mut self,
        session: &Session<'_>,
        store: &ImageStore,
        validation: &[Vec<Spot>; 2],
        labels: bool,
    ) -> Result<()> {
        let Learner { inliers, outliers, .. } = &self.learner;
        let every = (inliers.len() + outliers.len()).div_ceil(KERNEL_POINTS);
        let [inliers, outliers] = [&inliers[..], if labels { outliers } else { &[] }]
            .map(|spots| spots.iter().copied().step_by(every).collect::<Vec<_>>());
        let points = self.assess(session, store, &[&inliers[..], &outliers].concat())?.1;
        let (distances, held_out) = (pairwise(&points), self.assess(session, store, &validation.concat())?.1);
        // The grid of widths is for codes of unit size.
        let unit = (distances.values.len() as f64
            / distances.values.iter().map(|&distance| f64::from(distance)).sum::<f64>().max(1e-12))
            as f32;
        let costs = if outliers.is_empty() {
            [0.1, 0.5].map(|nu| 1.0 / (nu * inliers.len() as f32)).to_vec()
        } else {
            vec![1.0]
        };
        let mut best = f64::MIN;
        for (gamma, cost) in
            (-7..=2).flat_map(|power| costs.iter().map(move |&cost| (8.0 * unit * 2_f32.powi(power), cost)))
        {
            let kernel = KernelScore::fit(&points, &distances, gamma, inliers.len(), cost);
            let scores = kernel.scores(&held_out);
            let merit = auc(&scores[..validation[0].len()], &scores[validation[0].len()..]);
            if merit > best || self.kernel.is_none() {
                (best, self.kernel) = (merit, Some(kernel));
            }
        }
        Ok(())
    }
}

/// Which weights a stage trains.
#[derive(Clone, Copy, PartialEq)]
enum Trained {
    AllButSpreadHeads,
    SpreadHeads,
    All,
}

struct Stages<'a, 'b> {
    session: &'a mut Session<'b>,
    store: &'a ImageStore,
    budget: &'a Budget,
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
            model.loss(network, feed.windows, feed.labels, weights).total
        };
        let phase = Phase {
            steps: (steps as f64 * share).ceil() as usize,
            // Deep SAD's authors fine-tune far more gently than they pretrain, and it overfits otherwise.
            rate: if model.latent_term == LatentTerm::Centre { rate / 4.0 } else { rate },
            rows: [0, if eta.is_some() { batch / 4 } else { 0 }],
            loss_weights: [inlier_weight, 1.0 - inlier_weight],
            trainable: &|variable, i| {
                trained == Trained::All || (trained == Trained::SpreadHeads) == is_spread(variable, i)
            },
            ..self.budget.phase(label, &model, &loss)
        };
        self.session.train(self.store, &phase, learners)
    }
}

/// Trains a method on each trial, side by side. Either all the trials have labelled outliers or none has.
///
/// ss-gVAE's three stages are a VAE on inliers, then the scale and shape heads, then everything
/// with the outliers. The other methods spend the same steps on the stages that they have.
pub fn fit(
    session: &mut Session<'_>,
    store: &ImageStore,
    method: Method,
    full: Model,
    budget: &Budget,
    trials: &[Trial],
) -> Result<Vec<Fitted>> {
    let (model, labels) = (method.model(full), method.uses_labels() && !trials[0].learner.outliers.is_empty());
    ensure!(labels || method != Method::Binclass, "binclass needs labelled outliers");
    let mut learners: Vec<Learner> = trials.iter().map(|trial| trial.learner.clone()).collect();
    let wrap = |model, eta, learners: Vec<Learner>| {
        learners.into_iter().map(|learner| Fitted { model, learner, eta, kernel: None }).collect::<Vec<_>>()
    };
    let autoencoder = Method::SsDcae.model(full);
    let mut stages = Stages { session, store, budget };
    match method {
        Method::Binclass => {
            stages.run("classifier", model, (1.0, Trained::All), Some(0.5), &mut learners)?;
            return Ok(wrap(model, None, learners));
        }
        Method::SsadHybrid | Method::OcsvmHybrid => {
            stages.run("autoencoder", model, (1.0, Trained::All), None, &mut learners)?;
            let mut fitted = wrap(model, None, learners);
            for (fitted, trial) in fitted.iter_mut().zip(trials).filter(|(fitted, _)| fitted.learner.failure.is_none())
            {
                fitted.fit_kernel(session, store, &trial.validation, labels)?;
            }
            return Ok(fitted);
        }
        Method::DeepSad | Method::DeepSvdd => {
            stages.run("autoencoder", autoencoder, (0.4, Trained::All), None, &mut learners)?;
            let mut pretrained = wrap(autoencoder, None, learners);
            for fitted in pretrained.iter_mut().filter(|fitted| fitted.learner.failure.is_none()) {
                fitted.place_centre(stages.session, store)?;
            }
            learners = pretrained.into_iter().map(|fitted| fitted.learner).collect();
        }
        _ if model.image_term == ImageTerm::Gg => {
            // With the scale fixed at 1 the image term is small, and needs no weight to keep it in check.
            stages.run(
                "stage 1",
                Model { image_weight: 1.0, ..model },
                (0.3, Trained::AllButSpreadHeads),
                None,
                &mut learners,
            )?;
            stages.run("stage 2", model, (0.1, Trained::SpreadHeads), None, &mut learners)?;
        }
        _ => stages.run("stage 1", model, (0.4, Trained::AllButSpreadHeads), None, &mut learners)?,
    }

    let tunable = trials.iter().all(|trial| trial.validation.iter().all(|spots| !spots.is_empty()));
    let etas: Vec<Option<f32>> = if labels {
        budget.etas.iter().copied().map(Some).take(if tunable { usize::MAX } else { 1 }).collect()
    } else {
        vec![None]
    };
    let mut best: Vec<Option<(f64, Fitted)>> = vec![None; trials.len()];
    for &eta in &etas {
        let (mut candidates, label) =
            (learners.clone(), eta.map_or(String::from("last stage"), |eta| format!("last stage, η {eta}")));
        // Labelled outliers shape the latent space only if the image term does not fill it with detail.
        let eased = if labels && model.image_term == ImageTerm::Gg { LABELLED_IMAGE_SHARE } else { 1.0 };
        stages.run(
            &label,
            Model { image_weight: eased * model.image_weight, ..model },
            (0.6, Trained::All),
            eta,
            &mut candidates,
        )?;
        for ((best, trial), candidate) in best.iter_mut().zip(trials).zip(wrap(model, eta, candidates)) {
            let merit =
                if etas.len() > 1 { candidate.validation_auc(stages.session, store, &trial.validation)? } else { 0.0 };
            if best.as_ref().is_none_or(|(so_far, _)| merit > *so_far) {
                *best = Some((merit, candidate));
            }
        }
    }
    Ok(best.into_iter().flatten().map(|(_, fitted)| fitted).collect())
}
