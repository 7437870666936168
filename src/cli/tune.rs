use clap::Args;

use super::{bench::Shapes, context::Context, terminal::print, values::workload};
use crate::{
    bench::{self, Tuning, Workload},
    error::Result,
    kernels::{Precision, Target},
    progress::Progress,
};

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
        let mut tuning = Tuning::load(&gpu).ok().flatten().unwrap_or_default();
        // Each precision has products of its own, since only f32 uses Winograd's convolution.
        let tune = |tuning: &mut Tuning, precision| {
            let products = self.shapes.products(&workloads, &Target::of(&gpu).with_precision(precision)?)?;
            bench::tune(&gpu, tuning, &products, precision, self.shapes.variants, &context.terminal)?;
            Result::<_>::Ok(products.len())
        };
        let products = tune(&mut tuning, Precision::F32)?;
        // A CPU only imitates cooperative matrices.
        if has.matrix_tile.is_some() && !has.software {
            let workload = workloads.first().copied().unwrap_or(Workload::PAPER);
            let half = tune(&mut tuning, Precision::F16)
                .and_then(|_| bench::f16_pays(&gpu, &tuning.target(&gpu)?, workload, &context.terminal));
            let pays = half
                .inspect_err(|error| context.terminal.note(&format!("f16 does not work here: {error}")))
                .unwrap_or(false);
            tuning.precision = if pays { Precision::F16 } else { Precision::F32 };
        }
        tuning.save(&gpu)?;
        context.terminal.clear();
        print(format_args!(
            "tuned {} products; training defaults to {}\nsaved {}",
            products,
            tuning.precision,
            Tuning::path(&gpu)?.display()
        ))
    }
}
