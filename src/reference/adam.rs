//! Adam with weight decay, gradient clipping and dynamic loss scaling. Twin: `shaders/adam.wgsl`.

/// The decay of the first moment.
pub const BETA1: f64 = 0.9;
/// The decay of the second moment.
pub const BETA2: f64 = 0.999;
/// Finite steps in a row before the loss scale doubles.
pub const GROWTH_INTERVAL: u32 = 200;
/// Added to the root of the second moment.
pub const EPSILON: f64 = 1e-8;

/// The factors that [`update`] applies, then the new state, loss scale, clock and loss history.
pub fn prepare([squares, loss, schedule, state, scale, clock, history]: [&[f64]; 7]) -> [Vec<f64>; 5] {
    let &[peak_rate, warm_up_steps, steps, final_share, clip_norm, weight_decay, largest_scale] = schedule else {
        panic!("a schedule has seven fields")
    };
    let &[applied, elapsed, skipped, streak] = state else { panic!("the state has four fields") };
    let (norm, scale) = (squares.iter().sum::<f64>().sqrt(), scale[0]);
    let finite = norm.is_finite() && loss[0].is_finite();
    let applied = applied + f64::from(finite);

    let cosine = 0.5 + 0.5 * (std::f64::consts::PI * (elapsed / steps).min(1.0)).cos();
    let rate = peak_rate * ((elapsed + 1.0) / warm_up_steps).min(1.0) * (final_share + (1.0 - final_share) * cosine);
    let gradient_factor = if finite { (clip_norm / (norm + 1e-6)).min(1.0) / scale } else { 0.0 };
    let unbias = |beta: f64| 1.0 - beta.powf(applied.max(1.0));
    let step = vec![f64::from(finite), gradient_factor, rate / unbias(BETA1), unbias(BETA2).powf(-0.5), weight_decay];

    let rescaled = !finite && scale > 1.0;
    let streak = if finite { (streak + 1.0) % f64::from(GROWTH_INTERVAL) } else { 0.0 };
    let growth = if rescaled {
        0.5
    } else if finite && streak == 0.0 {
        2.0
    } else {
        1.0
    };
    let state = vec![applied, elapsed + 1.0, skipped + f64::from(!finite && !rescaled), streak];
    let mut losses = history.to_vec();
    losses[clock[1] as usize % history.len()] = loss[0];
    [step, state, vec![(scale * growth).min(largest_scale)], vec![clock[0], clock[1] + 1.0], losses]
}

/// The new weights and moments.
pub fn update([gradient, trainable, step, weights, first, second]: [&[f64]; 6]) -> [Vec<f64>; 3] {
    let &[finite, gradient_factor, rate, unbias_second, weight_decay] = step else { panic!("a step has five fields") };
    let [mut weights, mut first, mut second] = [weights, first, second].map(<[f64]>::to_vec);
    for i in (0..weights.len()).filter(|_| finite == 1.0) {
        let gradient = (gradient[i] * gradient_factor + weight_decay * weights[i]) * trainable[i];
        first[i] = BETA1 * first[i] + (1.0 - BETA1) * gradient;
        second[i] = BETA2 * second[i] + (1.0 - BETA2) * gradient * gradient;
        weights[i] -= rate * first[i] / (second[i].sqrt() * unbias_second + EPSILON);
    }
    [weights, first, second]
}
