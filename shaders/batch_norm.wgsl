// Batch normalisation of [rows, channels], in two stages each way: tallies of each column, then a pass that uses them.
// `affine` is [γ; β], `statistics` is [mean; 1/σ] and `running` is [mean; variance].
// Twin: src/reference/batch_norm.rs.

#kernel batch_moments(x) -> parts
{% import "common/columns" as columns %}
{% call columns.first_stage("x", moments=true) %}
    return Tally(1.0, vec4f(value), vec4f());
{% endcall %}

#kernel batch_norm(x, *parts, *affine, &running) -> y, statistics
#import special
{% import "common/columns" as columns %}
{{ columns.second_stage(moments=true) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    let moments = $total(cell, thread);
    let mean = $own(moments.first);
    let variance = $own(moments.second) / f32($ROWS);
    let inverse_deviation = inverseSqrt(variance + $EPSILON);
    let gain = $affine(cell.channel) * inverse_deviation;
    let shift = $affine($CHANNELS + cell.channel);
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let i = row * $CHANNELS + cell.channel;
        $store_y(i, ($x(i) - mean) * gain + shift);
    }
    if cell.leads && cell.band == 0u {
        $store_statistics(cell.channel, mean);
        $store_statistics($CHANNELS + cell.channel, inverse_deviation);
        // A step that is not finite is skipped, and must leave no trace here either.
        if is_finite(dot(moments.first + moments.second, vec4f(1.0))) {
            let unbiased = variance * (f32($ROWS) / f32(max($ROWS - 1, 1)));
            $store_running(cell.channel, mix($running(cell.channel), mean, $MOMENTUM));
            $store_running($CHANNELS + cell.channel, mix($running($CHANNELS + cell.channel), unbiased, $MOMENTUM));
        }
    }
}

// The sums of dy · x̂ and of dy, which are the gradient of `affine`.
#kernel batch_norm_sums(dy, x, *statistics) -> parts
{% import "common/columns" as columns %}
{% call columns.first_stage("dy", moments=false) %}
    let channel = i % $CHANNELS;
    let unit = ($x(i) - $statistics(channel)) * $statistics($CHANNELS + channel);
    return Tally(1.0, vec4f(value * unit), vec4f(value));
{% endcall %}

// dx = γ/σ · (dy − mean(dy) − x̂ · mean(dy · x̂))
#kernel batch_norm_backward(dy, x, *statistics, *parts, *affine) -> dx, d_affine
{% import "common/columns" as columns %}
{{ columns.second_stage(moments=false) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    let sums = $total(cell, thread);
    let mean = $statistics(cell.channel);
    let inverse_deviation = $statistics($CHANNELS + cell.channel);
    let gain = $affine(cell.channel) * inverse_deviation;
    let slope = $own(sums.first) * inverse_deviation / f32($ROWS);
    let mean_dy = $own(sums.second) / f32($ROWS);
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let i = row * $CHANNELS + cell.channel;
        $store_dx(i, gain * ($dy(i) - mean_dy - ($x(i) - mean) * slope));
    }
    if cell.leads && cell.band == 0u {
        $store_d_affine(cell.channel, $own(sums.first));
        $store_d_affine($CHANNELS + cell.channel, $own(sums.second));
    }
}

#formula running_norm(x, *affine, *running)
    let channel = i % $CHANNELS;
    let gain = $affine(channel) * inverseSqrt($running($CHANNELS + channel) + $EPSILON);
    return ($x(i) - $running(channel)) * gain + $affine($CHANNELS + channel);
