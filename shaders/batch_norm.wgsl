// Batch normalisation of [rows, channels], two dispatches each way. The first leaves partial sums
// [parts, 2, channels]; each workgroup of the second adds up those of its own columns.
// `affine` is [γ; β], `statistics` is [mean; 1/σ] and `running` is [mean; variance].
// Twin: src/reference/batch_norm.rs.

// Moments about the first row, not about zero: a large mean would swamp a small variance.
#kernel batch_moments(x) -> parts
{% import "common/reduce" as reduce %}
{{ reduce.columns(tiling) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    let pivot = $x(cell.channel);
    var first = $V();
    var second = $V();
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let centred = $x(row * $CHANNELS + cell.channel) - pivot;
        first += centred;
        second += centred * centred;
    }
    {% include "common/store_pair" %}
}

#kernel batch_norm(x, *parts, *affine, &running) -> y, statistics
#import special
{% import "common/reduce" as reduce %}
{{ reduce.columns(tiling) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    {% include "common/mean_pair" %}
    let mean = $x(cell.channel) + first;
    let variance = max(second - first * first, $V());
    let inverse_deviation = inverseSqrt(variance + {{ epsilon }});
    let gain = $affine(cell.channel) * inverse_deviation;
    let shift = $affine($CHANNELS + cell.channel);
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let i = row * $CHANNELS + cell.channel;
        $store_y(i, ($x(i) - mean) * gain + shift);
    }
    if cell.leads && cell.part == 0u {
        $store_statistics(cell.channel, mean);
        $store_statistics($CHANNELS + cell.channel, inverse_deviation);
        // A step that is not finite is skipped, and must leave no trace here either.
        if is_finite(dot(vec4f(second), vec4f(1.0))) {
            let unbiased = variance * {{ tiling.rows / ([tiling.rows - 1, 1] | max) }};
            $store_running(cell.channel, mix($running(cell.channel), mean, {{ momentum }}));
            $store_running($CHANNELS + cell.channel, mix($running($CHANNELS + cell.channel), unbiased, {{ momentum }}));
        }
    }
}

// The parts add up to the gradient of `affine`.
#kernel batch_norm_sums(dy, x, *statistics) -> parts
{% import "common/reduce" as reduce %}
{{ reduce.columns(tiling) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    let mean = $statistics(cell.channel);
    var first = $V();
    var second = $V();
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let i = row * $CHANNELS + cell.channel;
        let dy = $dy(i);
        first += dy * ($x(i) - mean);
        second += dy;
    }
    first *= $statistics($CHANNELS + cell.channel);
    {% include "common/store_pair" %}
}

// dx = γ/σ · (dy − mean(dy) − x̂ · mean(dy · x̂))
#kernel batch_norm_backward(dy, x, *statistics, *parts, *affine) -> dx
{% import "common/reduce" as reduce %}
{{ reduce.columns(tiling) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    {% include "common/mean_pair" %}
    let mean = $statistics(cell.channel);
    let inverse_deviation = $statistics($CHANNELS + cell.channel);
    let gain = $affine(cell.channel) * inverse_deviation;
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let i = row * $CHANNELS + cell.channel;
        $store_dx(i, gain * ($dy(i) - second - ($x(i) - mean) * inverse_deviation * first));
    }
}

#formula running_norm(x, *affine, *running)
    let channel = i % {{ channels }}u;
    let gain = $affine(channel) * inverseSqrt($running({{ channels }}u + channel) + {{ epsilon }});
    return ($x(i) - $running(channel)) * gain + $affine({{ channels }}u + channel);
