// The generalized Gaussian over tensors. For values [.., CHANNELS], `heads` is [.., 3 · CHANNELS]:
// the means, then the α's, then the β's. Twin: src/reference/gg.rs.

#formula gg_log_density(x, heads)
#import gg
    let at = gg_heads_of(i, $CHANNELS);
    let gg = gg_from_heads($heads(at.mean), $heads(at.alpha), $heads(at.beta));
    return gg_log_density($x(i), gg);

// The gradient by x is that by the mean, negated.
#formula gg_log_density_slope(dy, x, heads)
#import gg
    let at = gg_heads_of(i, $CHANNELS);
    let gg = gg_from_heads($heads(at.mean), $heads(at.alpha), $heads(at.beta));
    return -$dy(i) * gg_log_density_gradient($x(i), gg).mean;

#elementwise gg_log_density_backward(dy, x, heads) -> d_heads
#import gg
    let at = gg_heads_of(i, $CHANNELS);
    let gg = gg_from_heads($heads(at.mean), $heads(at.alpha), $heads(at.beta));
    let dy = $dy(i);
    let by = gg_log_density_gradient($x(i), gg);
    $store_d_heads(at.mean, dy * by.mean);
    $store_d_heads(at.alpha, dy * by.alpha);
    $store_d_heads(at.beta, dy * by.beta);

// Eq. 6: z = μ + s · sign · Y^(1/ρ), with Y ~ Gamma(1/ρ, 1).
#elementwise gg_sample(heads, *clock) -> z, log_y, sign
#import gamma
#import gg
    let at = gg_heads_of(i, $CHANNELS);
    let gg = gg_from_heads($heads(at.mean), $heads(at.alpha), $heads(at.beta));
    let key = vec4u($clock(CLOCK_SEED), $clock(CLOCK_STEP), $STREAM, i);
    let log_y = gamma_log_draw(1.0 / gg.shape, key);
    let sign = select(-1.0, 1.0, random_uniform(key + vec4u(0u, 0u, 1u << 31u, 0u)).x < 0.5);
    $store_z(i, gg.mean + gg.scale * sign * exp(log_y / gg.shape));
    $store_log_y(i, log_y);
    $store_sign(i, sign);

// The shape moves z twice: through the exponent, and through the draw.
#elementwise gg_sample_backward(dz, heads, log_y, sign) -> d_heads
#import gamma
#import gg
    let at = gg_heads_of(i, $CHANNELS);
    let gg = gg_from_heads($heads(at.mean), $heads(at.alpha), $heads(at.beta));
    let a = 1.0 / gg.shape;
    let log_y = $log_y(i);
    let by_scale = $sign(i) * exp(a * log_y);
    let by_shape = -gg.scale * by_scale * a * a * (log_y + a * gamma_log_gradient(a, log_y));
    let dz = $dz(i);
    $store_d_heads(at.mean, dz);
    $store_d_heads(at.alpha, dz * (by_scale * gg.scale_slope));
    $store_d_heads(at.beta, dz * (by_shape * gg.shape_slope));

#formula gamma_log_draw(shape, *clock)
#import gamma
    return gamma_log_draw($shape(i), vec4u($clock(CLOCK_SEED), $clock(CLOCK_STEP), $STREAM, i));

#formula gamma_log_gradient(shape, log_y)
#import gamma
    return gamma_log_gradient($shape(i), $log_y(i));
