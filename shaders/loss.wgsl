// Losses over a batch. Each also stores its gradient as `slopes`, so the backward pass is a product.
// Twin: src/reference/loss.rs.

// Eq. 7 with a bounded outlier term, in one workgroup. A label is 0 for an inlier, 1 for an outlier
// and -1 for a row to ignore. `weights` is (inliers, outliers).
#kernel one_class_loss(*costs, *labels, *weights) -> loss, slopes
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, threads, subgroups) }}
const $ROWS = {{ rows }}u;

fn $main(group: u32, thread: u32) {
    var sums = vec3f();
    for (var row = thread; row < $ROWS; row += {{ threads }}u) {
        if $labels(row) == 0.0 { sums += vec3f($costs(row), 1.0, 0.0); }
        if $labels(row) == 1.0 { sums.z += 1.0; }
    }
    let inliers = max($across(sums.y, thread), 1.0);
    let outliers = max($across(sums.z, thread), 1.0);
    let inlier_cost = $across(sums.x, thread) / inliers;
    var penalty = 0.0;
    for (var row = thread; row < $ROWS; row += {{ threads }}u) {
        var slope = 0.0;
        if $labels(row) == 1.0 {
{% if margin is none %}
            let reciprocal = 1.0 / ($costs(row) + 1e-6);
            penalty += reciprocal;
            slope = -reciprocal * reciprocal * $weights(1u) / outliers;
{% else %}
            // Eq. 7's gradient until the outlier is a margin costlier than the inliers, then none.
            let shortfall = inlier_cost + {{ margin }} - $costs(row);
            penalty += max(shortfall, 0.0);
            slope = select(0.0, -$weights(1u) / outliers, shortfall > 0.0);
{% endif %}
        } else if $labels(row) == 0.0 {
            slope = $weights(0u) / inliers;
        }
        $store_slopes(row, slope);
    }
    penalty = $across(penalty, thread) / outliers;
    if thread == 0u { $store_loss(0u, $weights(0u) * inlier_cost + $weights(1u) * penalty); }
}

// Softmax cross-entropy of row i. A negative label leaves the row out.
#elementwise cross_entropy(*logits, labels) -> costs, slopes
    let first = i * {{ classes }}u;
    var top = $logits(first);
    for (var c = 1u; c < {{ classes }}u; c++) { top = max(top, $logits(first + c)); }
    var total = 0.0;
    for (var c = 0u; c < {{ classes }}u; c++) { total += exp($logits(first + c) - top); }
    let label = $labels(i);
    let counted = f32(label >= 0.0);
    var cost = log(total);
    for (var c = 0u; c < {{ classes }}u; c++) {
        let logit = $logits(first + c) - top;
        let hit = f32(f32(c) == label);
        cost -= hit * logit;
        $store_slopes(first + c, counted * (exp(logit) / total - hit));
    }
    $store_costs(i, counted * cost);
