// Losses over a batch. Each also stores its gradient as `slopes`, so the backward pass is a product.
// Twin: src/reference/loss.rs.

// Eq. 7 with a bounded outlier term, in one workgroup.
#kernel one_class_loss(*costs, *labels, *weights) -> loss, slopes
#import loss
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, threads, subgroups) }}
fn $main(group: u32, thread: u32) {
    var my_inliers = 0.0;
    var my_outliers = 0.0;
    var my_costs = 0.0;
    for (var row = thread; row < $ROWS; row += THREADS) {
        let label = $labels(row);
        my_inliers += f32(label == INLIER);
        my_outliers += f32(label == OUTLIER);
        my_costs += select(0.0, $costs(row), label == INLIER);
    }
    let inliers = max($across(my_inliers, thread), 1.0);
    let outliers = max($across(my_outliers, thread), 1.0);
    let inlier_cost = $across(my_costs, thread) / inliers;
    let inlier_weight = $weights(0u);
    let outlier_weight = $weights(1u);

    var my_penalties = 0.0;
    for (var row = thread; row < $ROWS; row += THREADS) {
        let label = $labels(row);
        var slope = 0.0;
        if label == INLIER {
            slope = inlier_weight / inliers;
        } else if label == OUTLIER && $RECIPROCAL {
            let reciprocal = 1.0 / ($costs(row) + 1e-6);
            my_penalties += reciprocal;
            slope = -reciprocal * reciprocal * outlier_weight / outliers;
        } else if label == OUTLIER {
            // Eq. 7's gradient until the outlier is a margin costlier than the inliers, then none.
            let shortfall = inlier_cost + $MARGIN - $costs(row);
            my_penalties += max(shortfall, 0.0);
            slope = select(0.0, -outlier_weight / outliers, shortfall > 0.0);
        }
        $store_slopes(row, slope);
    }
    let penalty = $across(my_penalties, thread) / outliers;
    if thread == 0u { $store_loss(0u, inlier_weight * inlier_cost + outlier_weight * penalty); }
}

// Softmax cross-entropy of row i. A negative label leaves the row out, and any other that is no class costs NaN.
#elementwise cross_entropy(*logits, labels) -> costs, slopes
    let first = i * $CLASSES;
    var top = $logits(first);
    for (var c = 1u; c < $CLASSES; c++) { top = max(top, $logits(first + c)); }
    var total = 0.0;
    for (var c = 0u; c < $CLASSES; c++) { total += exp($logits(first + c) - top); }
    let label = $labels(i);
    let counted = f32(label >= 0.0);
    var cost = log(total);
    for (var c = 0u; c < $CLASSES; c++) {
        let logit = $logits(first + c) - top;
        let hit = f32(f32(c) == label);
        cost -= hit * logit;
        $store_slopes(first + c, counted * (exp(logit) / total - hit));
    }
    const NAN_BITS = 0x7fc00000u;
    let is_usable = label < 0.0 || (label < $CLASSES && label == floor(label));
    $store_costs(i, bitcast<f32>(select(NAN_BITS, bitcast<u32>(counted * cost), is_usable)));
