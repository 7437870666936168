//! The kernel baselines: SSAD (Görnitz et al. 2013), and the one-class SVM, which is SSAD without labels.
//!
//! The dual is to minimise ½ Σ aᵢaⱼyᵢyⱼkᵢⱼ with 0 ≤ a ≤ C, Σ yᵢaᵢ = 1, and Σ aᵢ ≥ κ over the
//! labelled points, which here are outliers (y = −1). In b = y·a it is ½ bᵀKb with Σ b = 1, and
//! every feasible move is a sum of transfers from one b to another.

use rayon::prelude::*;

use crate::{nn::Array, stats::pairwise};

const TOLERANCE: f32 = 1e-5;
const MOST_TRANSFERS: usize = 100_000;

/// A weighted sum of RBF kernels.
#[derive(Clone, Debug)]
pub struct KernelScore {
    /// The points whose weight is not zero.
    pub support: Array,
    /// b for each.
    pub weights: Vec<f32>,
    /// The kernel is exp(−gamma · squared distance).
    pub gamma: f32,
}

/// Solves the dual for b. The first `unlabelled` points have the bound `cost`; the rest are outliers, with C = κ = 1.
pub fn solve(kernel: &Array, unlabelled: usize, cost: f32) -> Vec<f32> {
    let count = kernel.shape[0];
    let (labelled, kappa) = (count - unlabelled, f32::from(count > unlabelled));
    let bounds = |i: usize| if i < unlabelled { (0.0, cost) } else { (-1.0, 0.0) };
    let mut b: Vec<f32> = (0..count)
        .map(|i| if i < unlabelled { (1.0 + kappa) / unlabelled as f32 } else { -kappa / labelled as f32 })
        .collect();
    let mut gradient: Vec<f32> = kernel.rows().map(|row| row.iter().zip(&b).map(|(k, b)| k * b).sum()).collect();
    // How far the outliers' total weight is over κ.
    let mut slack = 0.0;
    for _ in 0..MOST_TRANSFERS {
        let by_gradient = |i: &usize, j: &usize| gradient[*i].total_cmp(&gradient[*j]);
        let kinds = [0..unlabelled, unlabelled..count];
        let takers = kinds.clone().map(|kind| kind.filter(|&i| b[i] < bounds(i).1).min_by(by_gradient));
        let givers = kinds.map(|kind| kind.filter(|&i| b[i] > bounds(i).0).max_by(by_gradient));
        let pairs =
            takers.into_iter().flatten().flat_map(|to| givers.into_iter().flatten().map(move |from| (to, from)));
        let uses_slack = |&(to, from): &(usize, usize)| to >= unlabelled && from < unlabelled;
        let gap = |&(to, from): &(usize, usize)| gradient[from] - gradient[to];
        let best = pairs.filter(|pair| slack > 0.0 || !uses_slack(pair)).max_by(|a, b| gap(a).total_cmp(&gap(b)));
        let Some(pair @ (to, from)) = best.filter(|pair| gap(pair) > TOLERANCE) else { break };
        let room =
            (bounds(to).1 - b[to]).min(b[from] - bounds(from).0).min(if uses_slack(&pair) { slack } else { f32::MAX });
        let amount = (gap(&pair) / (2.0 - 2.0 * kernel.row(to)[from]).max(1e-12)).min(room);
        (b[to], b[from]) = (b[to] + amount, b[from] - amount);
        slack += amount * (f32::from(from >= unlabelled) - f32::from(to >= unlabelled));
        gradient
            .iter_mut()
            .zip(kernel.row(to).iter().zip(kernel.row(from)))
            .for_each(|(g, (to, from))| *g += amount * (to - from));
    }
    b
}

impl KernelScore {
    /// Fits to `points`, whose [`pairwise`] distances are given. The other arguments are those of [`solve`].
    pub fn fit(points: &Array, distances: &Array, gamma: f32, unlabelled: usize, cost: f32) -> Self {
        let kernel = Array::matrix(
            distances.values.par_iter().map(|distance| (-gamma * distance).exp()).collect(),
            distances.width(),
        );
        let b = solve(&kernel, unlabelled, cost);
        let used = || (0..b.len()).filter(|&i| b[i] != 0.0);
        Self { support: points.select(used()), weights: used().map(|i| b[i]).collect(), gamma }
    }

    /// Higher is more abnormal.
    pub fn scores(&self, points: &Array) -> Vec<f32> {
        let score = |squares: &[f32]| {
            -squares.iter().zip(&self.weights).map(|(square, b)| b * (-self.gamma * square).exp()).sum::<f32>()
        };
        pairwise(points, &self.support).values.par_chunks(self.weights.len()).map(score).collect()
    }
}
