// Special functions. Twin: src/reference/special.rs.

const PI = 3.14159265358979;
const HALF_LOG_TAU = 0.91893853320467274;

// Fast-math compilers fold `x != x` away, so this reads the exponent.
fn is_finite(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u;
}

// Metal's own tanh is NaN above 44.4, and tanh(10) already rounds to 1.
fn bounded_tanh(x: f32) -> f32 {
    return 1.0 - 2.0 / (exp(2.0 * clamp(x, -10.0, 10.0)) + 1.0);
}

// sin πx, for x from −1 to 1, by its series. WGSL allows its own sin and cos an error of 2⁻¹¹, and SwiftShader uses it.
fn sin_pi(x: f32) -> f32 {
    let angle = PI * sign(x) * min(abs(x), 1.0 - abs(x));
    let s = angle * angle;
    return angle * (1.0 - s / 6.0 * (1.0 - s / 20.0 * (1.0 - s / 42.0 * (1.0 - s / 72.0 * (1.0 - s / 110.0)))));
}

fn cos_pi(x: f32) -> f32 {
    return sin_pi(0.5 - abs(x));
}

// Φ(x), the standard normal's distribution function, to 2 · 10⁻⁷ (Abramowitz and Stegun, 26.2.17).
fn normal_cdf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * abs(x));
    let series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    let tail = normal_density(x) * series;
    return select(tail, 1.0 - tail, x > 0.0);
}

fn normal_density(x: f32) -> f32 {
    return exp(-0.5 * x * x - HALF_LOG_TAU);
}

fn sigmoid(x: f32) -> f32 {
    return 1.0 / (1.0 + exp(-clamp(x, -60.0, 60.0)));
}

// For x > 0: Stirling's series at x + 4, brought down by the recurrence. No branch, so lanes never diverge.
fn lgamma(x: f32) -> f32 {
    let z = x + 4.0;
    let r = 1.0 / z;
    let series = r * (1.0 / 12.0 - r * r * (1.0 / 360.0 - r * r / 1260.0));
    let steps = (x * r) * ((x + 1.0) * r) * ((x + 2.0) * r) * ((x + 3.0) * r);
    return (x - 0.5) * log(z) - z + HALF_LOG_TAU + series - log(steps);
}

fn digamma(x: f32) -> f32 {
    let r = 1.0 / (x + 4.0);
    let series = r * (0.5 + r * (1.0 / 12.0 - r * r * (1.0 / 120.0 - r * r / 252.0)));
    return log(x + 4.0) - series - 1.0 / x - 1.0 / (x + 1.0) - 1.0 / (x + 2.0) - 1.0 / (x + 3.0);
}
