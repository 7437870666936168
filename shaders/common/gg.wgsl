// The generalized Gaussian, from a network's three heads. Twin: src/reference/gg.rs.
#import special

const GG_DELTA = 0.01;
const GG_EPSILON = 0.001;
const GG_TAU = 0.5;
const LOG_2 = 0.69314718055994531;

struct Gg {
    mean: f32,
    scale: f32,
    shape: f32,
    // The derivatives of the scale and the shape by their heads.
    scale_slope: f32,
    shape_slope: f32,
}

// Where an element's three heads are.
struct GgHeads {
    mean: u32,
    alpha: u32,
    beta: u32,
}

fn gg_heads_of(i: u32, channels: u32) -> GgHeads {
    let mean = i + i / channels * (2u * channels);
    return GgHeads(mean, mean + channels, mean + 2u * channels);
}

// A derivative by each head.
struct GgGradient {
    mean: f32,
    alpha: f32,
    beta: f32,
}

// Heads (μ, α, β), with α and β bounded smoothly. Zero heads give scale 1.01 and shape 2.
fn gg_from_heads(mean: f32, alpha: f32, beta: f32) -> Gg {
    let t = bounded_tanh(alpha / 4.0);
    let s = sigmoid(beta + LOG_2);
    let scale = exp(4.0 * t);
    let shape = (2.0 - GG_TAU) * exp(3.0 * s - 2.0);
    return Gg(mean, GG_DELTA + scale, GG_TAU + shape, scale * (1.0 - t * t), shape * 3.0 * s * (1.0 - s));
}

// Eq. 5. The base of the power is at least ε, so it is never 0⁰.
fn gg_log_density(x: f32, gg: Gg) -> f32 {
    let u = (x - gg.mean) / gg.scale;
    let power = exp(0.5 * gg.shape * log(u * u + GG_EPSILON));
    return log(gg.shape / (2.0 * gg.scale)) - lgamma(1.0 / gg.shape) - power;
}

// The gradient of Eq. 5.
fn gg_log_density_gradient(x: f32, gg: Gg) -> GgGradient {
    let u = (x - gg.mean) / gg.scale;
    let base = u * u + GG_EPSILON;
    let power = exp(0.5 * gg.shape * log(base));
    let by_mean = power * gg.shape * u / (base * gg.scale);
    let by_scale = by_mean * u - 1.0 / gg.scale;
    let a = 1.0 / gg.shape;
    let by_shape = a + a * a * digamma(a) - 0.5 * power * log(base);
    return GgGradient(by_mean, by_scale * gg.scale_slope, by_shape * gg.shape_slope);
}
