// Adam with L2 weight decay, clipping of the whole gradient's norm, and dynamic loss scaling.
// Twin: src/reference/adam.rs.

// Bit i of the words, as 0 or 1.
#formula unpack_bits(*words)
    let bits = vec4u($words1(i / 32u) >> (i % 32u)) >> vec4u(0u, 1u, 2u, 3u);
    return vec4f(bits & vec4u(1u));

#formula unscaled_square(gradient, trainable, *loss_scale)
    let unscaled = $gradient(i) * $trainable(i) / $loss_scale1(0u);
    return unscaled * unscaled;

// Everything that is decided once a step, in one workgroup.
#kernel adam_prepare(squares, *loss, *schedule, &state, &loss_scale, &clock, &history) -> step
#import adam
#import random
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, threads, subgroups) }}
fn $main(group: u32, thread: u32) {
    var mine = 0.0;
    for (var part = thread; part < $PARTS; part += THREADS) { mine += $squares(part); }
    let squared_norm = $across(mine, thread);
    if thread != 0u { return; }

    let finite = is_finite(squared_norm) && is_finite($loss(0u));
    let applied = $state(STATE_APPLIED) + f32(finite);
    let elapsed = $state(STATE_ELAPSED);
    let scale = $loss_scale(0u);
    let warm_up = min((elapsed + 1.0) / $schedule(SCHEDULE_WARM_UP_STEPS), 1.0);
    let cosine = 0.5 + 0.5 * cos_pi(min(elapsed / $schedule(SCHEDULE_STEPS), 1.0));
    let rate = $schedule(SCHEDULE_RATE) * warm_up * mix($schedule(SCHEDULE_FINAL_SHARE), 1.0, cosine);
    let clip = min($schedule(SCHEDULE_CLIP_NORM) / (sqrt(squared_norm) + 1e-6), 1.0);
    let power = max(applied, 1.0);
    $store_step(STEP_IS_FINITE, f32(finite));
    $store_step(STEP_GRADIENT_FACTOR, select(0.0, clip / scale, finite));
    $store_step(STEP_RATE, rate / (1.0 - pow($BETA1, power)));
    $store_step(STEP_UNBIAS_SECOND, inverseSqrt(1.0 - pow($BETA2, power)));
    $store_step(STEP_WEIGHT_DECAY, $schedule(SCHEDULE_WEIGHT_DECAY));

    // An overflow that a smaller loss scale can cure is not counted against the run.
    let rescaled = !finite && scale > 1.0;
    let streak = select(0.0, $state(STATE_STREAK) + 1.0, finite);
    let grows = streak >= $GROWTH_INTERVAL;
    let growth = select(select(1.0, 2.0, grows), 0.5, rescaled);
    $store_loss_scale(0u, min(scale * growth, $schedule(SCHEDULE_LARGEST_SCALE)));
    $store_state(STATE_APPLIED, applied);
    $store_state(STATE_ELAPSED, elapsed + 1.0);
    $store_state(STATE_SKIPPED, $state(STATE_SKIPPED) + f32(!finite && !rescaled));
    $store_state(STATE_STREAK, select(streak, 0.0, grows));
    $store_history($clock(CLOCK_STEP) % $HISTORY_LEN, $loss(0u));
    $store_clock(CLOCK_STEP, $clock(CLOCK_STEP) + 1u);
}

#elementwise adam_update(gradient, trainable, *step, &weights, &first_moment, &second_moment)
#import adam
    if $step1(STEP_IS_FINITE) == 0.0 { return; }
    let weights = $weights(i);
    let decay = $step1(STEP_WEIGHT_DECAY) * weights;
    let gradient = ($gradient(i) * $step1(STEP_GRADIENT_FACTOR) + decay) * $trainable(i);
    let first = mix(gradient, $first_moment(i), $BETA1);
    let second = mix(gradient * gradient, $second_moment(i), $BETA2);
    let deviation = sqrt(second) * $step1(STEP_UNBIAS_SECOND);
    $store_first_moment(i, first);
    $store_second_moment(i, second);
    $store_weights(i, weights - $step1(STEP_RATE) * first / (deviation + $EPSILON));
