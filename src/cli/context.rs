//! The options of every command, and the device that they open.

use std::path::{Path, PathBuf};

use clap::Args;

use super::terminal::Terminal;
use crate::{
    bench::Tuning,
    data::list_images,
    detector::Pretrained,
    error::Result,
    gpu::{Adapter, Family, Gpu},
    kernels::{Precision, Target},
    methods::Session,
    progress::Progress,
    verification::verified,
};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Context {
    /// The adapter: its number in `gvae devices`, or part of its name [default: the first]
    #[arg(long, global = true, env = "GVAE_ADAPTER")]
    adapter: Option<String>,
    /// Fixes every random choice
    #[arg(long, global = true, default_value_t = 0)]
    pub seed: u64,
    /// Of matrix products in training; scoring is always f32 [default: f32, unless `gvae tune` chose f16]
    #[arg(long, global = true)]
    precision: Option<Precision>,
    /// Uses the default kernels of another family of chips, to test or read them [default: the adapter's own]
    #[arg(long, global = true, value_name = "FAMILY", hide_short_help = true)]
    kernels: Option<Family>,
    #[arg(skip)]
    pub terminal: Terminal,
}

impl Context {
    /// Opens the adapter, and says which it is.
    pub fn gpu(&self) -> Result<Gpu> {
        let adapter = Adapter::find(self.adapter.as_deref())?;
        self.terminal.note(&format!("adapter: {adapter}"));
        Gpu::open(adapter)
    }

    /// The untuned kernels of the adapter's family, or of the one that was asked for.
    pub fn default_target(&self, gpu: &Gpu) -> Target {
        self.kernels.map_or_else(|| Target::of(gpu), |family| Target::of(gpu).like(family))
    }

    /// The tuned kernels, at the precision that was asked for. Nothing is run to verify them.
    pub fn unverified_target(&self, gpu: &Gpu) -> Result<Target> {
        let tuned = || Tuning::load(gpu)?.unwrap_or_default().target(gpu);
        let target = if self.kernels.is_some() { self.default_target(gpu) } else { tuned()? };
        target.with_precision(self.precision.unwrap_or(target.precision))
    }

    /// The same, less any fast path that is wrong on this adapter.
    pub fn target(&self, gpu: &Gpu) -> Result<Target> {
        verified(gpu, &self.unverified_target(gpu)?, &self.terminal)
    }

    pub fn session<'a>(&'a self, gpu: &'a Gpu) -> Result<Session<'a>> {
        Ok(Session::with_target(gpu, self.target(gpu)?, &self.terminal))
    }

    /// Makes and saves the model at `out`, with a checkpoint beside it until that is done.
    pub fn checkpointed<T>(
        &self,
        gpu: &Gpu,
        out: &Path,
        resume: bool,
        make: impl FnOnce(&mut Session<'_>) -> Result<T>,
    ) -> Result<T> {
        self.terminal.stop_gently()?;
        let mut session = self.session(gpu)?;
        session.checkpoint_beside(out, resume)?;
        let made = make(&mut session)?;
        session.discard_checkpoint();
        self.terminal.clear();
        self.terminal.note(&format!("saved {}", out.display()));
        Ok(made)
    }

    /// The images in files and folders. One that cannot be listed is reported as broken.
    pub fn images(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        paths
            .iter()
            .flat_map(|path| list_images(path, &self.terminal).inspect_err(|error| self.terminal.broken(error)))
            .flatten()
            .collect()
    }
}

#[derive(Args)]
pub struct Features {
    /// Uses a pretrained network's features: `resnet18`, `dinov2` or `dinov2+resnet18`, downloaded once from Hugging Face, or a safetensors file of one network's weights. `none` learns from scratch
    #[arg(long, value_name = "none|NETWORK|FILE")]
    features: Option<PathBuf>,
}

impl Features {
    pub fn is_given(&self) -> bool {
        self.features.is_some()
    }

    pub fn load(&self, context: &Context) -> Result<Option<Pretrained>> {
        let load = |source: &Path| match Pretrained::names().find(|&name| source == name) {
            Some(name) => Pretrained::from_hub(name, &context.terminal),
            None => Pretrained::from_file(source),
        };
        self.features.as_deref().filter(|source| *source != "none").map(load).transpose()
    }
}
