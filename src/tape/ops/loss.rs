//! Losses over a batch. Their labels and weights have no gradient.

use crate::tape::{OutlierPenalty, Tape, Tensor, op::Op, require};

impl Tape {
    /// Eq. 7 for one cost per row. A label is 0 for an inlier, 1 for an outlier and −1 for a row to
    /// leave out. `weights` is the weight of the inliers' mean and that of the outliers' mean.
    pub fn one_class_loss(
        &mut self,
        costs: Tensor,
        labels: Tensor,
        weights: Tensor,
        penalty: OutlierPenalty,
    ) -> Tensor {
        require!(self, costs.shape == labels.shape, "costs {} do not fit labels {}", costs.shape, labels.shape);
        require!(self, weights.len() == 2, "expected two weights, found {}", weights.shape);
        if let OutlierPenalty::Margin(margin) = penalty {
            require!(self, (margin as f32).is_finite(), "the margin {margin} is not finite");
        }
        self.push(Op::OneClassLoss(penalty), &[costs, labels, weights], [[1].into(), costs.shape])[0]
    }

    /// The softmax cross-entropy of each row of `logits`. A label is a class's index as a float, or
    /// negative to leave the row out. Any other costs NaN.
    pub fn cross_entropy(&mut self, logits: Tensor, labels: Tensor) -> Tensor {
        let fits = logits.as_rows().batch() == labels.len();
        require!(self, fits, "logits {} do not fit labels {}", logits.shape, labels.shape);
        self.push(Op::CrossEntropy, &[logits, labels], [labels.shape, logits.shape])[0]
    }
}
