//! Whether f16 should be an adapter's default.

use std::time::Instant;

use super::{Workload, time_step};
use crate::{
    detector::{Detector, Folders, Options},
    error::Result,
    gpu::Gpu,
    kernels::{Precision, Target},
    methods::Session,
    progress::Progress,
    verification::verified,
};

/// f16 becomes the default only if a step is this much faster, and the demo's AUC falls by no more than this.
const LEAST_SPEED_UP: f64 = 1.05;
const MOST_AUC_LOST: f64 = 0.005;

/// Whether f16 is faster here, and trains as good a detector.
pub fn f16_pays(gpu: &Gpu, target: &Target, workload: Workload, progress: &dyn Progress) -> Result<bool> {
    let half = verified(gpu, &target.with_precision(Precision::F16)?, progress)?;
    if half.precision != Precision::F16 {
        return Ok(false);
    }
    let single = half.with_precision(Precision::F32)?;
    let time = |target: &Target| {
        Result::<_>::Ok(
            time_step(gpu, &mut workload.trainer(gpu, target, 1, 0)?, target.precision, Instant::now(), None)?.step_ms,
        )
    };
    let speed_up = time(&single)? / time(&half)?;
    progress.note(&format!("a step in f16 is {speed_up:.2} times as fast as in f32"));
    if speed_up < LEAST_SPEED_UP {
        return Ok(false);
    }
    let folder = tempfile::tempdir()?;
    let [training, test] = Folders::of_sample(folder.path())?;
    let auc = |target: Target| {
        let mut session = Session::with_target(gpu, target, progress);
        Result::<_>::Ok(
            Detector::train(&mut session, &training, &Options::default())?.evaluate(&session, &test)?.metrics.auc,
        )
    };
    let (single, half) = (auc(single)?, auc(half)?);
    progress.note(&format!("the demo's AUC is {:.1} in f32 and {:.1} in f16", 100.0 * single, 100.0 * half));
    Ok(half >= single - MOST_AUC_LOST)
}
