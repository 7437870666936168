use anyhow::{Result, ensure};
use clap::Args;
use gvae::{
    check::{self, CASES, PRODUCT_CASES},
    gpu::Checks,
    kernels::{Target, gemm::Variant},
    progress::Progress,
};

use crate::{context::Context, terminal::print};

/// Runs every kernel on this adapter against the f64 reference, on shapes that --seed picks.
#[derive(Args)]
pub struct Check {
    /// Also runs the forms that this adapter would never be given
    #[arg(long)]
    all: bool,
}

impl Check {
    pub fn run(self, context: &Context) -> Result<()> {
        // Unchecked, because that is how users' shaders are compiled.
        let (gpu, terminal) = (context.open(Checks::Off)?, &context.terminal);
        let own = Target::of(&gpu);
        let targets = check::targets(&own).into_iter().take(if self.all { usize::MAX } else { 1 });
        let mut checks: Vec<_> = targets
            .flat_map(|(name, target)| CASES.iter().map(move |case| (name.to_owned(), target.clone(), case)))
            .collect();
        let variants = Variant::all(&own).into_iter().filter(|variant| self.all || variant.suits(&own));
        let forced = variants.map(|variant| (variant.to_string(), Target { forced: Some(variant), ..own.clone() }));
        checks.extend(
            forced.zip(CASES[..PRODUCT_CASES].iter().cycle()).map(|((name, target), case)| (name, target, case)),
        );

        let mut failed = 0;
        terminal.begin("checking", checks.len());
        for (index, (name, target, (case, build))) in checks.iter().enumerate() {
            if let Err(error) = check::verify(&gpu, target, context.seed.wrapping_add(index as u64), build) {
                terminal.note(&format!("FAILED: {case}, {name}: {error:#}"));
                failed += 1;
            }
            terminal.advance(index + 1)?;
        }
        terminal.clear();
        print(format_args!("{} of {} checks agree with the reference", checks.len() - failed, checks.len()))?;
        ensure!(failed == 0, "this adapter gives wrong results; do not train on it");
        Ok(())
    }
}
