// Gamma(a, 1) draws and their implicit gradient, both for log Y: with a small shape, Y underflows.
// Twin: src/reference/gamma.rs.
#import special
#import random

// Marsaglia and Tsang (2000). A shape under 1 is drawn at a + 1 and multiplied by U^(1/a).
// Each try succeeds 95% of the time or more, so 16 fail once in 10²⁰ draws.
fn gamma_log_draw(a: f32, key: vec4u) -> f32 {
    let d = select(a, a + 1.0, a < 1.0) - 1.0 / 3.0;
    let c = inverseSqrt(9.0 * d);
    var log_y = log(d);
    for (var attempt = 0u; attempt < 16u; attempt++) {
        let u = random_uniform(key + vec4u(0u, 0u, attempt << 16u, 0u));
        let x = to_normal(u.xy);
        let root = max(1.0 + c * x, 1e-10);
        if log(u.z) < 0.5 * x * x + d * (1.0 - root * root * root + 3.0 * log(root)) {
            log_y += 3.0 * log(root) + select(0.0, log(u.w) / a, a < 1.0);
            break;
        }
    }
    return log_y;
}

const GAMMA_TERMS = 32;

// d(log Y)/da with the draw's quantile held fixed: -(∂P/∂a) / (Y pdf(Y)). The factor Yᵃe⁻ʸ/Γ(a)
// cancels, which leaves P's series below the mode and Q's continued fraction above it.
fn gamma_log_gradient(a: f32, log_y: f32) -> f32 {
    let y = exp(log_y);
    if y <= max(a, 1.0) {
        var term = 1.0;
        var harmonic = 0.0;
        var sum = 1.0;
        var sum_slope = 0.0;
        for (var k = 1; k <= GAMMA_TERMS; k++) {
            let r = 1.0 / (a + f32(k));
            term *= y * r;
            harmonic += r;
            sum += term;
            sum_slope -= term * harmonic;
        }
        return -(sum_slope + sum * (log_y - digamma(a + 1.0))) / a;
    }
    var t = y + f32(2 * GAMMA_TERMS + 1) - a;
    var t_slope = -1.0;
    for (var k = f32(GAMMA_TERMS); k > 0.5; k -= 1.0) {
        let n = k * (k - a);
        t_slope = -1.0 + k / t + n * t_slope / (t * t);
        t = y + 2.0 * k - 1.0 - a - n / t;
    }
    return (log_y - digamma(a) - t_slope / t) / t;
}
