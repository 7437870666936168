//! Batch normalisation.

use super::in_fours;
use crate::{
    kernels::{reduce::Columns, shader},
    reference::{
        batch_norm::{self, EPSILON, MOMENTUM},
        reduce::{as_parts, sum_columns},
    },
    tape::{Tape, Tensor},
};

fn check_pairs(x: Tensor, pairs: [Tensor; 2]) {
    for pair in pairs {
        assert!(
            pair.shape.dims() == [2, x.channels()],
            "batch norm of {} needs [2, channels], not {}",
            x.shape,
            pair.shape
        );
    }
}

impl Tape {
    /// Normalises each channel by the batch's statistics, and updates `running` (means, then
    /// variances). `affine` is the gains, then the shifts.
    pub fn batch_norm(&mut self, x: Tensor, affine: Tensor, running: Tensor) -> Tensor {
        check_pairs(x, [affine, running]);
        let channels = x.channels();
        let tiling = Columns::new(&self.target, x.as_rows().batch(), channels);
        let shader = move |entry| {
            tiling.launch(
                shader!("batch_norm", entry, tiling => tiling.constants(), epsilon => EPSILON, momentum => MOMENTUM),
            )
        };
        let (partial, total) = ([tiling.parts, 2, channels], move |parts: &[f64]| sum_columns(parts, 2 * channels));
        let moments = self.apply(shader("batch_moments"), [x], partial, move |[x]| {
            as_parts(batch_norm::moments(x, channels), tiling.parts)
        });
        let [y, statistics] = self.record(
            shader("batch_norm"),
            [x, moments, affine, running],
            [x.shape, affine.shape],
            move |[x, moments, affine, running]| batch_norm::forward(x, &total(moments), affine, running),
        );
        self.backward(y, move |tape, dy| {
            let sums =
                tape.apply(shader("batch_norm_sums"), [dy, x, statistics], partial, move |[dy, x, statistics]| {
                    as_parts(batch_norm::affine_gradient(dy, x, statistics), tiling.parts)
                });
            let inputs = [dy, x, statistics, sums, affine];
            let dx =
                tape.apply(shader("batch_norm_backward"), inputs, x.shape, move |[dy, x, statistics, sums, affine]| {
                    batch_norm::backward(dy, x, statistics, &total(sums), affine)
                });
            [(x, dx), (affine, tape.sum_parts(sums, affine.shape))]
        })
    }

    /// Normalises by the running statistics, so that no image affects another. It has no gradient.
    pub fn running_norm(&mut self, x: Tensor, affine: Tensor, running: Tensor) -> Tensor {
        check_pairs(x, [affine, running]);
        let shader = shader!("batch_norm", "running_norm", channels => x.channels(), epsilon => EPSILON);
        self.apply(shader.vector(in_fours(x.channels())), [x, affine, running], x.shape, |[x, affine, running]| {
            batch_norm::with_statistics(x, affine, running)
        })
    }
}
