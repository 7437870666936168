// The generalized Gaussian over tensors. For values [.., channels], `heads` is [.., 3 · channels]:
// the means, then the α's, then the β's. Twin: src/reference/gg.rs.

#formula gg_log_density(x, heads)
{% include "common/heads" %}
    return gg_log_density($x(i), gg);

#formula gg_log_density_slope(dy, x, heads)
{% include "common/heads" %}
    return -$dy(i) * gg_log_density_gradient($x(i), gg).x;

#elementwise gg_log_density_backward(dy, x, heads) -> dheads
{% include "common/heads" %}
    let gradient = $dy(i) * gg_log_density_gradient($x(i), gg);
{% include "common/store_heads" %}

// Eq. 6: z = μ + s · sign · Y^(1/ρ), with Y ~ Gamma(1/ρ, 1).
#elementwise gg_sample(heads, *clock) -> z, log_y, sign
#import gamma
{% include "common/heads" %}
    let key = vec4u($clock(0u), $clock(1u), {{ stream }}u, i);
    let log_y = gamma_log_draw(1.0 / gg.shape, key);
    let sign = select(-1.0, 1.0, random_uniform(key + vec4u(0u, 0u, 1u << 31u, 0u)).x < 0.5);
    $store_z(i, gg.mean + gg.scale * sign * exp(log_y / gg.shape));
    $store_log_y(i, log_y);
    $store_sign(i, sign);

// The shape moves z twice: through the exponent, and through the draw.
#elementwise gg_sample_backward(dz, heads, log_y, sign) -> dheads
#import gamma
{% include "common/heads" %}
    let a = 1.0 / gg.shape;
    let log_y = $log_y(i);
    let unit = $sign(i) * exp(a * log_y);
    let by_shape = -gg.scale * unit * a * a * (log_y + a * gamma_log_gradient(a, log_y));
    let gradient = $dz(i) * vec3f(1.0, unit * gg.scale_slope, by_shape * gg.shape_slope);
{% include "common/store_heads" %}

#formula gamma_log_draw(shape, *clock)
#import gamma
    return gamma_log_draw($shape(i), vec4u($clock(0u), $clock(1u), {{ stream }}u, i));

#formula gamma_log_gradient(shape, log_y)
#import gamma
    return gamma_log_gradient($shape(i), $log_y(i));
