use clap::Args;

use super::{context::Context, terminal::print};
use crate::{
    check,
    error::{Result, ensure},
    progress::Progress,
};

/// Runs every kernel on this adapter against the f64 reference, on shapes that --seed picks.
#[derive(Args)]
pub struct Check {
    /// Also runs the forms that this adapter would never be given
    #[arg(long)]
    all: bool,
}

impl Check {
    pub fn run(self, context: &Context) -> Result<()> {
        let (gpu, terminal) = (context.gpu()?, &context.terminal);
        let checks = check::checks(&context.default_target(&gpu), self.all, context.seed);

        let mut failed = 0;
        terminal.begin("checking", checks.len());
        for (index, check::Check { name, target, record }) in checks.iter().enumerate() {
            if let Err(error) =
                check::verify(&gpu, target, context.seed.wrapping_mul(1000).wrapping_add(index as u64), record)
            {
                terminal.note(&format!("FAILED: {name}: {error}"));
                failed += 1;
            }
            terminal.advance(index + 1)?;
        }
        terminal.clear();
        print(format_args!("{} of {} checks agree with the reference", checks.len() - failed, checks.len()))?;
        ensure!(failed == 0, WrongResult, "this adapter gives wrong results; do not train on it");
        Ok(())
    }
}
