use std::time::Instant;

use anyhow::Result;
use clap::Args;
use gvae::{
    bench::{self, Tuning, Workload},
    detector::{Detector, Options},
    gpu::Gpu,
    kernels::{Precision, Target},
    methods::Session,
    progress::Progress,
};

use crate::{bench::Shapes, context::Context, terminal::print, values::workload};

/// f16 becomes the default only if a step is this much faster, and the demo's AUC falls by no more than this.
const LEAST_SPEED_UP: f64 = 1.05;
const MOST_AUC_LOST: f64 = 0.005;

/// Verifies, then times, the variants of each kernel, and keeps the winners for this adapter and driver.
#[derive(Args)]
#[command(after_help = "Examples:\n  gvae tune\n  gvae tune --workload 3,32,16,32,64 --variants 12")]
pub struct Tune {
    /// As for `bench step` [default: small, paper and, on a GPU, large]
    #[arg(long, value_parser = workload)]
    workload: Vec<Workload>,
    #[command(flatten)]
    shapes: Shapes,
}

/// Whether f16 is faster here, and trains as good a detector.
fn f16_pays(context: &Context, gpu: &Gpu, [single, half]: [Target; 2], workload: Workload) -> Result<bool> {
    let time = |target: &Target| {
        anyhow::Ok(
            bench::time_step(gpu, &mut workload.trainer(gpu, target, 1, 0)?, target.precision, Instant::now(), None)?
                .step_ms,
        )
    };
    let speed_up = time(&single)? / time(&half)?;
    context.terminal.note(&format!("a step in f16 is {speed_up:.2} times as fast as in f32"));
    if speed_up < LEAST_SPEED_UP {
        return Ok(false);
    }
    let folder = tempfile::tempdir()?;
    let [training, test] = crate::demo::unpack(folder.path())?;
    let auc = |target: Target| {
        let mut session = Session { target, ..Session::new(gpu, &context.terminal) };
        anyhow::Ok(
            Detector::train(&mut session, &training, &Options::default())?.evaluate(&session, &test)?.metrics.auc,
        )
    };
    let (single, half) = (auc(single)?, auc(half)?);
    context.terminal.note(&format!("the demo's AUC is {:.1} in f32 and {:.1} in f16", 100.0 * single, 100.0 * half));
    Ok(half >= single - MOST_AUC_LOST)
}

impl Tune {
    pub fn run(self, context: &Context) -> Result<()> {
        let (gpu, mut workloads) = (context.gpu()?, self.workload);
        let has = gpu.adapter().capabilities;
        if workloads.is_empty() && self.shapes.shape.is_empty() {
            workloads = [Workload::PAPER, Workload::SMALL, Workload::LARGE][..if has.software { 2 } else { 3 }].into();
        }
        let (mut tuning, products) = (
            Tuning::load(&gpu).ok().flatten().unwrap_or_default(),
            self.shapes.products(&workloads, &Target::of(&gpu)),
        );
        bench::tune(&gpu, &mut tuning, &products, Precision::F32, self.shapes.variants, &context.terminal)?;
        // A CPU only imitates cooperative matrices.
        if has.matrix_tile.is_some() && !has.software {
            let half =
                bench::tune(&gpu, &mut tuning, &products, Precision::F16, self.shapes.variants, &context.terminal)
                    .and_then(|()| {
                        let target = tuning.target(&gpu)?;
                        f16_pays(
                            context,
                            &gpu,
                            [target.with_precision(Precision::F32)?, target.with_precision(Precision::F16)?],
                            workloads.first().copied().unwrap_or(Workload::PAPER),
                        )
                    });
            let pays = half
                .inspect_err(|error| context.terminal.note(&format!("f16 does not work here: {error:#}")))
                .unwrap_or(false);
            tuning.precision = if pays { Precision::F16 } else { Precision::F32 };
        }
        tuning.save(&gpu)?;
        context.terminal.clear();
        print(format_args!(
            "tuned {} products; training defaults to {}\nsaved {}",
            products.len(),
            tuning.precision,
            Tuning::path(&gpu)?.display()
        ))
    }
}
