//! Special functions. Twin: `shaders/common/special.wgsl`.

pub use libm::lgamma;

/// The logistic function.
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Φ(x), the standard normal's distribution function.
pub fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x / std::f64::consts::SQRT_2)
}

/// The derivative of Φ(x).
pub fn normal_density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt()
}

/// ψ(x), the derivative of ln Γ(x), for x > 0.
pub fn digamma(x: f64) -> f64 {
    if x < 20.0 {
        return digamma(x + 1.0) - 1.0 / x;
    }
    let r = x.powi(-2);
    x.ln() - 0.5 / x - r * (1.0 / 12.0 - r * (1.0 / 120.0 - r * (1.0 / 252.0 - r / 240.0)))
}
