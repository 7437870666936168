//! The first step: fitting the extractor's and the signals' networks to the known images.

mod features;
mod lesson;
pub mod spots;

use std::cell::OnceCell;

pub use lesson::Lesson;

use super::{
    Design, Known, Options,
    signals::{Brief, Signal},
};
use crate::{
    data::ImageStore,
    error::Result,
    methods::{Budget, Learner, Method, Phase, Session, Spot, Stages, Trial},
    nn::{Array, Weights},
};

/// What learning leaves.
pub struct Learned {
    pub design: Design,
    /// Those that proved worth keeping.
    pub signals: Vec<Signal>,
    pub weights: Weights,
    /// The loss at each step of each phase.
    pub losses: Vec<(String, Vec<f32>)>,
    /// The η that validation chose, if it chose one.
    pub eta: Option<f32>,
}

/// What an extractor or a signal has to learn with.
pub struct Learning<'a, 'b> {
    session: &'a mut Session<'b>,
    pub brief: Brief<'a>,
    pub known: &'a Known,
    /// Those that were proposed.
    pub signals: &'a [Signal],
    /// The weights so far, and the spots that the next phase trains on.
    pub learner: Learner,
    eta: Option<f32>,
    summaries: OnceCell<Array>,
}

pub fn learn(session: &mut Session<'_>, design: Design, options: &Options, known: &Known) -> Result<Learned> {
    let brief = Brief::new(&design, options, known);
    let proposed = brief.signals();
    let learner = Learner { seed: options.seed, ..Learner::default() };
    let mut learning =
        Learning { session, brief, known, signals: &proposed, learner, eta: None, summaries: OnceCell::new() };
    design.extractor.learn(&mut learning)?;
    let mut signals = Vec::new();
    for signal in &proposed {
        if signal.learn(&mut learning)? {
            signals.push(signal.clone());
        }
    }
    let Learning { learner: Learner { mut weights, losses, .. }, eta, .. } = learning;
    if let Some((pretrained, backbone)) = options.pretrained.as_ref().zip(design.extractor.backbone()) {
        weights.extend(pretrained.weights_of(backbone));
    }
    Ok(Learned { design, signals, weights, losses, eta })
}

impl<'a> Learning<'a, '_> {
    pub fn design(&self) -> &'a Design {
        self.brief.design
    }

    /// What a network may spend on the training images' windows.
    pub fn budget(&self) -> Budget {
        let windows_in = |&image: &usize| {
            self.design().tiling.cover().grid(self.known.images.store.size(image)).iter().product::<usize>()
        };
        self.brief.options.budget(self.design(), self.known.training.iter().map(windows_in).sum())
    }

    /// The paper's three stages, on the learner's spots in `store`.
    pub fn three_stages(&mut self, store: &ImageStore, budget: &Budget, validation: [Vec<Spot>; 2]) -> Result<()> {
        let mut stages =
            Stages { full: self.design().model, session: self.session, store, method: Method::SsGvae, budget };
        stages.without_labels(std::slice::from_mut(&mut self.learner))?;
        let fitted = stages.finish(&[Trial { learner: self.learner.clone(), validation }])?.remove(0);
        self.learner = fitted.learner.sound()?.clone();
        self.eta = fitted.eta;
        Ok(())
    }

    /// Trains on the learner's spots in the known images.
    pub fn train(&mut self, phase: &Phase<'_>) -> Result<()> {
        self.session.train(&self.known.images.store, phase, std::slice::from_mut(&mut self.learner))?;
        self.learner.sound().map(drop)
    }

    /// [`Self::train`] with only these whole images as the inliers.
    pub fn train_on(&mut self, images: &[usize], phase: &Phase<'_>) -> Result<()> {
        let others = std::mem::replace(&mut self.learner.inliers, Spot::middles(&self.known.images.store, images));
        self.train(phase)?;
        self.learner.inliers = others;
        Ok(())
    }

    /// Spends a whole budget on a lesson.
    pub fn take(&mut self, lesson: &Lesson<'_>) -> Result<()> {
        self.train(&lesson.phase(self.design(), &self.budget()))
    }
}
