//! The generalized Gaussian, and the Gamma draws behind its samples.

use crate::{
    kernels::shader,
    reference::{
        gamma,
        gg::{Gg, to_heads},
        random,
    },
    tape::{Tape, Tensor},
};

/// The draw at the same quantile when the shape moves from `was` to `now`.
fn at_same_quantile(log_y: f64, was: f64, now: f64) -> f64 {
    gamma::log_quantile(now, gamma::cdf(was, log_y))
}

impl Tape {
    /// Eq. 5 for each element of x. `heads` has three times its channels: the μ's, the α's, then the β's.
    pub fn gg_log_density(&mut self, x: Tensor, heads: Tensor) -> Tensor {
        let channels = x.channels();
        assert!(
            heads.shape == x.shape.with_channels(3 * channels),
            "heads {} do not fit values {}",
            heads.shape,
            x.shape
        );
        let y = self.apply(shader!("gg", "gg_log_density", channels), [x, heads], x.shape, move |[x, heads]| {
            Gg::all(heads, channels).iter().zip(x).map(|(gg, &x)| gg.log_density(x)).collect()
        });
        self.backward(y, move |tape, dy| {
            let gradients = move |[dy, x, heads]: [&[f64]; 3]| -> Vec<_> {
                let gradient = |(i, gg): (usize, Gg)| gg.log_density_gradient(x[i]).map(|slope| slope * dy[i]);
                Gg::all(heads, channels).into_iter().enumerate().map(gradient).collect()
            };
            // Two operations, so that what needs only the gradient of x need not wait for the other.
            let dx =
                tape.apply(shader!("gg", "gg_log_density_slope", channels), [dy, x, heads], x.shape, move |inputs| {
                    gradients(inputs).iter().map(|gradient| -gradient[0]).collect()
                });
            let shader = shader!("gg", "gg_log_density_backward", channels).over(x.len());
            let dheads =
                tape.apply(shader, [dy, x, heads], heads.shape, move |inputs| to_heads(&gradients(inputs), channels));
            [(x, dx), (heads, dheads)]
        })
    }

    /// Eq. 6: one draw from each distribution in `heads`. Returns the draws, then the logarithms
    /// of the Gamma draws and the signs that they were made from.
    pub fn gg_sample(&mut self, heads: Tensor) -> [Tensor; 3] {
        assert!(heads.channels().is_multiple_of(3), "heads {} are not in threes", heads.shape);
        let (channels, stream, clock) = (heads.channels() / 3, self.stream(), self.clock());
        let shape = heads.shape.with_channels(channels);
        let draws = move |heads: &[f64], log_y: Vec<f64>, sign: Vec<f64>| {
            [
                Gg::all(heads, channels).iter().enumerate().map(|(i, gg)| gg.sample(log_y[i], sign[i])).collect(),
                log_y,
                sign,
            ]
        };
        let shapes = move |heads: &[f64]| Gg::all(heads, channels).into_iter().map(|gg| 1.0 / gg.shape);
        let shader = shader!("gg", "gg_sample", channels, stream).over(shape.len());
        let outputs @ [z, log_y, sign] = self.record(shader, [heads, clock], [shape; 3], move |[heads, clock]| {
            let log_y = shapes(heads).enumerate().map(|(i, a)| gamma::log_draw(a, random::key(clock, stream, i)));
            let sign =
                (0..shape.len()).map(|i| (0.5 - random::uniform(random::key(clock, stream | 1 << 31, i))[0]).signum());
            draws(heads, log_y.collect(), sign.collect())
        });
        self.hold(move |now, was, drawn| {
            let moves = shapes(was[0]).zip(shapes(now[0])).zip(drawn[1]);
            draws(
                now[0],
                moves.map(|((was, now), &log_y)| at_same_quantile(log_y, was, now)).collect(),
                drawn[2].to_vec(),
            )
            .into()
        });
        self.backward(z, move |tape, dz| {
            let shader = shader!("gg", "gg_sample_backward", channels).over(shape.len());
            let dheads = tape.apply(shader, [dz, heads, log_y, sign], heads.shape, move |[dz, heads, log_y, sign]| {
                let gradient = |(i, gg): (usize, Gg)| gg.sample_gradient(log_y[i], sign[i]).map(|slope| slope * dz[i]);
                to_heads(&Gg::all(heads, channels).into_iter().enumerate().map(gradient).collect::<Vec<_>>(), channels)
            });
            [(heads, dheads)]
        });
        outputs
    }

    /// The logarithm of a draw from Gamma(shape, 1) for each element, with the implicit gradient.
    pub fn gamma_log_draw(&mut self, shape: Tensor) -> Tensor {
        let (stream, clock) = (self.stream(), self.clock());
        let log_y =
            self.apply(shader!("gg", "gamma_log_draw", stream), [shape, clock], shape.shape, move |[shape, clock]| {
                shape.iter().enumerate().map(|(i, &a)| gamma::log_draw(a, random::key(clock, stream, i))).collect()
            });
        self.hold(|now, was, drawn| {
            vec![(0..now[0].len()).map(|i| at_same_quantile(drawn[0][i], was[0][i], now[0][i])).collect()]
        });
        self.backward(log_y, move |tape, d| {
            let slope = tape.gamma_log_gradient(shape, log_y);
            [(shape, tape.multiply(d, slope))]
        })
    }

    /// d(log Y)/d(shape) with Y's quantile held fixed.
    pub fn gamma_log_gradient(&mut self, shape: Tensor, log_y: Tensor) -> Tensor {
        self.pointwise(shader!("gg", "gamma_log_gradient"), [shape, log_y], |[a, log_y]| gamma::log_gradient(a, log_y))
    }
}
