//! Anomalies among the normal training images. They are rarer than good images, so their surroundings are sparser.

use crate::{
    nn::Array,
    stats::{ascending, pairwise, projection::discriminant, quantile},
};

/// A point's sparseness is its squared distance to the neighbour that this share of the crowd is nearer than.
/// A larger share copes with more pollution, and a smaller one with more kinds of good image.
const NEIGHBOURHOOD: f64 = 0.05;
const LARGEST_CROWD: usize = 1024;
/// The share of images, the most crowded, that is taken to be good.
const CORE: f64 = 0.75;
/// The share of images, the most isolated, that shows which way anomalies lie.
const FRINGE: f64 = 0.15;
/// The labelled anomalies' say in that, against the fringe's. They are certain, but of few kinds.
const LABELLED_SHARE: f32 = 0.3;
const RIDGE: f32 = 10.0;

/// A sample of the training images' features.
pub(super) struct Crowd(Array);

impl Crowd {
    /// From points in random order.
    pub fn new(points: &Array) -> Self {
        Self(points.select((0..points.shape[0]).step_by(points.shape[0].div_ceil(LARGEST_CROWD))))
    }

    /// How isolated each point is.
    pub fn sparseness(&self, points: &Array) -> Vec<f32> {
        pairwise(points, &self.0).rows().map(|squares| quantile(squares, NEIGHBOURHOOD)).collect()
    }
}

/// The indices of the most crowded points.
pub(super) fn core(sparseness: &[f32]) -> Vec<usize> {
    ascending(sparseness).into_iter().take((CORE * sparseness.len() as f64).ceil() as usize).collect()
}

/// The direction that best tells the core of `points` from their fringe and from labelled anomalies with this mean.
pub(super) fn contrast(points: &Array, labelled: &[f32]) -> Vec<f32> {
    let sparseness = Crowd::new(points).sparseness(points);
    let fringe = ascending(&sparseness).into_iter().rev().take((FRINGE * sparseness.len() as f64).ceil() as usize);
    let (core, fringe) = (points.select(core(&sparseness)).mean_row(), points.select(fringe).mean_row());
    let shift = |at: usize| LABELLED_SHARE * labelled[at] + (1.0 - LABELLED_SHARE) * fringe[at] - core[at];
    discriminant(points, &Vec::from_iter((0..core.len()).map(shift)), RIDGE)
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::nn::rng;

    #[test]
    fn scattered_pollution_is_outside_the_core_and_turns_the_contrast() {
        // Good points vary along the first axis. The pollution lies off it along the second, and the labelled anomalies along the third.
        let mut rng = rng(0, "points");
        let point = |index: usize| {
            let off = if index < 85 { 0.0 } else { rng.random_range(3.0..20.0) };
            [rng.random_range(-1.0..1.0), off, 0.0]
        };
        let points = Array::matrix((0..100).flat_map(point).collect(), 3);
        assert!(core(&Crowd::new(&points).sparseness(&points)).iter().all(|&index| index < 85));
        let direction = contrast(&points, &[0.0, 0.0, 10.0]);
        assert!(direction[1].min(direction[2]) > 5.0 * direction[0].abs(), "{direction:?}");
    }
}
