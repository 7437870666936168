use anyhow::Result;
use clap::Args;
use gvae::{
    bench::{self, Tuning, Workload},
    kernels::{Precision, Target},
    progress::Progress,
};

use crate::{bench::Shapes, context::Context, terminal::print, values::workload};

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
                        bench::f16_pays(
                            &gpu,
                            &tuning.target(&gpu)?,
                            workloads.first().copied().unwrap_or(Workload::PAPER),
                            &context.terminal,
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
