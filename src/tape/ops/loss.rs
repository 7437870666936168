//! Losses over a batch.

use crate::{
    kernels::shader,
    reference::loss::{self, OutlierPenalty},
    tape::{Tape, Tensor},
};

impl Tape {
    /// Gives a loss its rule from the slopes that its kernel stored.
    fn with_slopes(&mut self, loss: Tensor, input: Tensor, slopes: Tensor) -> Tensor {
        self.backward(loss, move |tape, d| {
            let spread = tape.spread(d, slopes.shape);
            let product = shader!("pointwise", "multiply").vector(true).cheap();
            [(input, tape.pointwise(product, [slopes, spread], |[slope, d]| slope * d))]
        })
    }

    /// Eq. 7 for one cost per row. `labels` are those of [`loss`], and `weights` is the weight of
    /// the inliers' mean and that of the outliers' mean.
    pub fn one_class_loss(
        &mut self,
        costs: Tensor,
        labels: Tensor,
        weights: Tensor,
        penalty: OutlierPenalty,
    ) -> Tensor {
        assert!(costs.shape == labels.shape, "costs {} do not fit labels {}", costs.shape, labels.shape);
        assert!(weights.len() == 2, "expected two weights, found {}", weights.shape);
        let margin = if let OutlierPenalty::Margin(margin) = penalty { Some(margin) } else { None };
        let (threads, subgroups) = (self.target.threads(), self.target.subgroup_sums);
        let shader =
            shader!("loss", "one_class_loss", rows => costs.len(), margin, threads, subgroups).grid(1, threads);
        let [total, slopes] = self.record(
            shader,
            [costs, labels, weights],
            [[1].into(), costs.shape],
            move |[costs, labels, weights]| loss::one_class(costs, costs, labels, weights, penalty),
        );
        self.hold(move |now, was, _| loss::one_class(now[0], was[0], now[1], now[2], penalty).into());
        self.with_slopes(total, costs, slopes)
    }

    /// The softmax cross-entropy of each row of `logits`. A label is a class's index as a float, or negative to leave the row out.
    pub fn cross_entropy(&mut self, logits: Tensor, labels: Tensor) -> Tensor {
        assert!(
            logits.len() == labels.len() * logits.channels(),
            "logits {} do not fit labels {}",
            logits.shape,
            labels.shape
        );
        let shader = shader!("loss", "cross_entropy", classes => logits.channels()).over(labels.len());
        let [costs, slopes] =
            self.record(shader, [logits, labels], [labels.shape, logits.shape], |[logits, labels]| {
                loss::cross_entropy(logits, labels)
            });
        self.with_slopes(costs, logits, slopes)
    }
}
