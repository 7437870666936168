//! Losses over a batch, each with its gradient. Twin: `shaders/loss.wgsl`.

/// The label of a normal or unlabelled row.
pub const INLIER: f64 = 0.0;
/// The label of a known outlier.
pub const OUTLIER: f64 = 1.0;
/// The label of a row that takes no part in the loss.
pub const IGNORED: f64 = -1.0;

/// What an outlier adds to the loss.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum OutlierPenalty {
    /// Its shortfall from costing this much more than the mean inlier: Eq. 7, bounded.
    Margin(f64),
    /// The reciprocal of its cost, as in Deep SAD.
    Reciprocal,
}

/// Eq. 7 and its gradient. The margin is measured from the inliers' mean in `anchor`, which has no gradient.
pub fn one_class(
    costs: &[f64],
    anchor: &[f64],
    labels: &[f64],
    weights: &[f64],
    penalty: OutlierPenalty,
) -> [Vec<f64>; 2] {
    let rows = |label: f64| -> Vec<usize> { (0..costs.len()).filter(|&row| labels[row] == label).collect() };
    let (inliers, outliers) = (rows(INLIER), rows(OUTLIER));
    let inlier_cost = inliers.iter().map(|&row| anchor[row]).sum::<f64>() / inliers.len().max(1) as f64;

    let (mut loss, mut slopes) = (0.0, vec![0.0; costs.len()]);
    for &row in &inliers {
        slopes[row] = weights[0] / inliers.len() as f64;
        loss += slopes[row] * costs[row];
    }
    for &row in &outliers {
        let (value, slope) = match penalty {
            OutlierPenalty::Margin(margin) if costs[row] < inlier_cost + margin => {
                (inlier_cost + margin - costs[row], -1.0)
            }
            OutlierPenalty::Margin(_) => (0.0, 0.0),
            OutlierPenalty::Reciprocal => (1.0 / (costs[row] + 1e-6), -(costs[row] + 1e-6).powi(-2)),
        };
        let weight = weights[1] / outliers.len() as f64;
        loss += weight * value;
        slopes[row] = weight * slope;
    }
    [vec![loss], slopes]
}

/// Each row's softmax cross-entropy, and its gradient. A negative label leaves the row out, and any other that is no class costs NaN.
pub fn cross_entropy(logits: &[f64], labels: &[f64]) -> [Vec<f64>; 2] {
    let (mut costs, mut slopes) = (Vec::new(), Vec::new());
    for (row, &label) in logits.chunks(logits.len() / labels.len()).zip(labels) {
        let top = row.iter().copied().fold(f64::MIN, f64::max);
        let log_total = top + row.iter().map(|logit| (logit - top).exp()).sum::<f64>().ln();
        let counted = f64::from(label >= 0.0);
        let is_class = label.fract() == 0.0 && label < row.len() as f64;
        costs.push(match (label < 0.0, is_class) {
            (true, _) => 0.0,
            (false, true) => log_total - row[label as usize],
            (false, false) => f64::NAN,
        });
        slopes.extend(
            row.iter()
                .zip(0..)
                .map(|(logit, c)| counted * ((logit - log_total).exp() - f64::from(f64::from(c) == label))),
        );
    }
    [costs, slopes]
}
