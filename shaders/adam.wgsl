// Adam with L2 weight decay, clipping of the whole gradient's norm, and dynamic loss scaling.
// Twin: src/reference/adam.rs, which names the fields of `schedule`, `state` and `step`.

// Bit i of the words, as 0 or 1.
#formula unpack_bits(*words)
    let bits = vec4u($words1(i / 32u) >> (i % 32u)) >> vec4u(0u, 1u, 2u, 3u);
    return vec4f(bits & vec4u(1u));

#formula unscaled_square(gradient, trainable, *loss_scale)
    let unscaled = $gradient(i) * $trainable(i) / $loss_scale1(0u);
    return unscaled * unscaled;

// Everything that is decided once a step, in one workgroup.
#kernel adam_prepare(squares, *loss, *schedule, &state, &loss_scale, &clock, &history) -> step
#import special
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, threads, subgroups) }}
fn $main(group: u32, thread: u32) {
    var mine = 0.0;
    for (var part = thread; part < {{ parts }}u; part += {{ threads }}u) { mine += $squares(part); }
    let square = $across(mine, thread);
    if thread != 0u { return; }

    let finite = is_finite(square) && is_finite($loss(0u));
    let applied = $state(0u) + f32(finite);
    let elapsed = $state(1u);
    let scale = $loss_scale(0u);
    let warm_up = min((elapsed + 1.0) / $schedule(1u), 1.0);
    let cosine = 0.5 + 0.5 * cos_pi(min(elapsed / $schedule(2u), 1.0));
    let rate = $schedule(0u) * warm_up * mix($schedule(3u), 1.0, cosine);
    let clip = min($schedule(4u) / (sqrt(square) + 1e-6), 1.0);
    let power = max(applied, 1.0);
    $store_step(0u, f32(finite));
    $store_step(1u, select(0.0, clip / scale, finite));
    $store_step(2u, rate / (1.0 - pow({{ beta1 }}, power)));
    $store_step(3u, inverseSqrt(1.0 - pow({{ beta2 }}, power)));
    $store_step(4u, $schedule(5u));

    // An overflow that a smaller loss scale can cure is not counted against the run.
    let rescaled = !finite && scale > 1.0;
    let streak = select(0.0, $state(3u) + 1.0, finite);
    let grow = streak >= {{ growth_interval }}.0;
    $store_loss_scale(0u, min(scale * select(select(1.0, 2.0, grow), 0.5, rescaled), {{ largest_scale }}));
    $store_state(0u, applied);
    $store_state(1u, elapsed + 1.0);
    $store_state(2u, $state(2u) + f32(!finite && !rescaled));
    $store_state(3u, select(streak, 0.0, grow));
    $store_history($clock(1u) % {{ history }}u, $loss(0u));
    $store_clock(1u, $clock(1u) + 1u);
}

#elementwise adam_update(gradient, trainable, *step, &weights, &first_moment, &second_moment)
    if $step1(0u) == 0.0 { return; }
    let weights = $weights(i);
    let gradient = ($gradient(i) * $step1(1u) + $step1(4u) * weights) * $trainable(i);
    let first = mix(gradient, $first_moment(i), {{ beta1 }});
    let second = mix(gradient * gradient, $second_moment(i), {{ beta2 }});
    $store_first_moment(i, first);
    $store_second_moment(i, second);
    $store_weights(i, weights - $step1(2u) * first / (sqrt(second) * $step1(3u) + 1e-8));
