//! Batch normalisation.

use super::{in_fours, tally::Tallies};
use crate::{
    kernels::{Shader, reduce::Columns, shader},
    reference::batch_norm::{self, EPSILON, MOMENTUM},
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

fn stage(entry: &str, tallies: Tallies) -> Shader {
    let Tallies { tiling, parts, width, hosted } = tallies;
    shader!("batch_norm", entry, tiling => tiling.constants(), parts, width, hosted, epsilon => EPSILON, momentum => MOMENTUM)
}

impl Tape {
    /// Normalises each channel by the batch's statistics, and updates `running` (means, then
    /// variances). `affine` is the gains, then the shifts.
    pub fn batch_norm(&mut self, x: Tensor, affine: Tensor, running: Tensor) -> Tensor {
        check_pairs(x, [affine, running]);
        let channels = x.channels();
        let tiling = Columns::new(&self.target, x.as_rows().batch(), channels);
        let (moments, tallies) = self.tally(
            tiling,
            [x],
            |tallies| stage("batch_moments", tallies),
            move |[x]| batch_norm::moments(x, channels),
        );
        let [y, statistics] = self.record(
            tiling.launch(stage("batch_norm", tallies)),
            [x, moments, affine, running],
            [x.shape, affine.shape],
            move |[x, moments, affine, running]| batch_norm::forward(x, &moments[..2 * channels], affine, running),
        );
        self.backward(y, move |tape, dy| {
            let (sums, tallies) = tape.tally(
                tiling,
                [dy, x, statistics],
                |tallies| stage("batch_norm_sums", tallies),
                |[dy, x, statistics]| batch_norm::affine_gradient(dy, x, statistics),
            );
            let [dx, d_affine] = tape.record(
                tiling.launch(stage("batch_norm_backward", tallies)),
                [dy, x, statistics, sums, affine],
                [x.shape, affine.shape],
                move |[dy, x, statistics, sums, affine]| {
                    let sums = &sums[..2 * channels];
                    [batch_norm::backward(dy, x, statistics, sums, affine), sums.to_vec()]
                },
            );
            [(x, dx), (affine, d_affine)]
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
