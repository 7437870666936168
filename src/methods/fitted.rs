//! A trained method, and how it scores images.

use super::{LatentTerm, Learner, Model, Session, Spot, diverged, ssad::KernelScore};
use crate::{
    data::ImageStore,
    error::Result,
    nn::Array,
    stats::{pairwise, roc::auc},
};

/// The kernel methods are quadratic in their points, so they get a sample of at most this many.
const KERNEL_POINTS: usize = 2000;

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
    pub(super) fn new(model: Model, learner: Learner, eta: Option<f32>) -> Self {
        Self { model, learner, eta, kernel: None }
    }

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
        if !(scores.iter().all(|score| score.is_finite())) {
            return Err(diverged("some scores are not finite"));
        }
        Ok((scores, codes))
    }

    pub(super) fn validation_auc(
        &self,
        session: &Session<'_>,
        store: &ImageStore,
        validation: &[Vec<Spot>; 2],
    ) -> Result<f64> {
        if self.learner.failure.is_some() {
            return Ok(0.0);
        }
        let (scores, _) = self.assess(session, store, &validation.concat())?;
        Ok(auc(&scores[..validation[0].len()], &scores[validation[0].len()..]))
    }

    /// Deep SVDD's centre: the mean encoding, with small components pushed out, since zero weights would reach those.
    pub(super) fn centre(&self, session: &Session<'_>, store: &ImageStore) -> Result<Array> {
        let mean = self.assess(session, store, &self.learner.inliers)?.1.mean_row();
        Ok(Array::vector(mean.into_iter().map(|component| component.abs().max(0.1).copysign(component)).collect()))
    }

    /// Fits the hybrids' kernel machine to the code, choosing its width, and without labels its ν, on validation data.
    pub(super) fn fit_kernel(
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
        let (distances, held_out) = (pairwise(&points, &points), self.assess(session, store, &validation.concat())?.1);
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
