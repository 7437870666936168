use std::{path::PathBuf, time::Instant};

use clap::{Args, Subcommand};

use super::{
    context::Context,
    terminal::{print, print_json},
    values::{convolution, image_shape, within, workload},
};
use crate::{
    bench::{self, KernelTimes, Workload},
    data::Preprocessing,
    detector::{Options, Pretrained},
    error::{ErrorKind, Result, WithKind},
    files::{self, Output},
    gpu::Plan,
    kernels::Target,
    methods::Session,
    reference::{conv::Conv, product::Gemm},
    report,
};

/// Times a training step or its kernels, or shows a detector's.
#[derive(Subcommand)]
pub enum Command {
    Step(Step),
    Kernels(Kernels),
    Detector(Detector),
}

/// Times the reference training step, the one in benches/peers/.
#[derive(Args)]
#[command(after_help = "Examples:
  gvae bench step --workload small --models 32
  gvae bench step --workload 3,64,16,32,37 --explain")]
pub struct Step {
    /// small, paper, large, or CHANNELS,SIDE,WIDTH,LATENT,BATCH; a side is rounded up to a multiple of 16, as `train` does
    #[arg(long, default_value = "paper", value_parser = workload)]
    workload: Workload,
    /// Independent models in the same dispatches
    #[arg(long, default_value_t = 1, value_parser = within(1_usize..=4096))]
    models: usize,
    /// Steps in each of five rounds [default: half a second's worth]
    #[arg(long, value_parser = within(1_usize..=1_000_000))]
    steps: Option<usize>,
    /// Makes each operation a dispatch of its own
    #[arg(long)]
    unfused: bool,
    /// Prints the plan and does not time it: each dispatch, its shapes, and what was fused into it
    #[arg(long, conflicts_with_all = ["json", "trace"])]
    explain: bool,
    /// Writes each dispatch's WGSL as DIR/NN-name.wgsl, and does not time the step
    #[arg(long, value_name = "DIR", conflicts_with_all = ["json", "trace"])]
    dump: Option<PathBuf>,
    /// Writes a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

/// Which matrix products to time.
#[derive(Args)]
pub struct Shapes {
    /// A convolution of your own, in all three directions: BATCH,HEIGHT,WIDTH,INPUTS,OUTPUTS,KERNEL[,STRIDE]
    #[arg(long, value_parser = convolution)]
    pub shape: Vec<Conv>,
    /// How many variants of each product to time, the most promising first
    #[arg(long, default_value_t = 4, value_parser = within(1_usize..=100))]
    pub variants: usize,
}

impl Shapes {
    /// The products of these shapes and of `workloads`, each once.
    pub fn products(&self, workloads: &[Workload], target: &Target) -> Result<Vec<Gemm>> {
        let mut all = Vec::from_iter(self.shape.iter().flat_map(Gemm::directions));
        for workload in workloads {
            all.extend(workload.products(target)?);
        }
        let mut seen = std::collections::HashSet::new();
        all.retain(|gemm| seen.insert(gemm.key()));
        Ok(all)
    }
}

/// Times each kernel and variant, against the ceilings of this adapter.
#[derive(Args)]
#[command(after_help = "Examples:
  gvae bench kernels --json > before.json
  gvae bench kernels --compare before.json --roofline roofline.svg
  gvae bench kernels --shape 32,56,56,64,64,3 --variants 12")]
pub struct Kernels {
    /// As for `bench step` [default: paper, unless there is a --shape]
    #[arg(long, value_parser = workload)]
    workload: Option<Workload>,
    #[command(flatten)]
    shapes: Shapes,
    /// Prints JSON, which --compare reads
    #[arg(long)]
    json: bool,
    /// Shows each kernel's speed relative to a saved run
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    compare: Option<PathBuf>,
    /// Draws the roofline as SVG
    #[arg(long, value_name = "FILE")]
    roofline: Option<PathBuf>,
}

/// Compiles and prints the plans that train and score a default detector. It runs nothing.
#[derive(Args)]
#[command(after_help = "Example:\n  gvae bench detector --images 900,900,3 --pretrained --dump shaders")]
pub struct Detector {
    /// The typical image: HEIGHT,WIDTH,CHANNELS
    #[arg(long, value_parser = image_shape)]
    images: [usize; 3],
    /// As with `train --features`; nothing is downloaded
    #[arg(long, value_name = "NETWORK", num_args = 0..=1, default_missing_value = "resnet18")]
    pretrained: Option<String>,
    /// Also writes each dispatch's WGSL as DIR/PLAN/NN-name.wgsl
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
}

impl Detector {
    fn run(self, context: &Context) -> Result<()> {
        let (gpu, [height, width, channels]) = (context.gpu()?, self.images);
        let options = Options {
            pretrained: self.pretrained.as_deref().map(Pretrained::without_weights).transpose()?,
            ..Options::default()
        };
        let design = options.design(Preprocessing::plain(channels, options.resize([height, width])), [height, width]);
        design.check().with_kind(ErrorKind::Usage)?;
        let session = Session::with_target(&gpu, context.unverified_target(&gpu)?, &context.terminal);
        for (name, program) in design.programs(&session, &options)? {
            self.dump.iter().try_for_each(|folder| bench::dump(&program, &folder.join(&name)))?;
            print(format_args!("{name}\n{}", Plan::new(&gpu, program)?.program()))?;
        }
        Ok(())
    }
}

impl Step {
    fn run(self, context: &Context) -> Result<()> {
        self.trace.iter().try_for_each(|path| Output::Json.check(path))?;
        let (start, gpu) = (Instant::now(), context.gpu()?);
        let timed = !self.explain && self.dump.is_none();
        let mut target = if timed { context.target(&gpu)? } else { context.unverified_target(&gpu)? };
        target.fuse &= !self.unfused;
        let mut trainer = self.workload.trainer(&gpu, &target, self.models, context.seed)?;
        self.dump.iter().try_for_each(|folder| bench::dump(trainer.plan.program(), folder))?;
        if self.explain {
            return print(trainer.plan.program());
        }
        if !timed {
            return Ok(());
        }
        let time = bench::time_step(&gpu, &mut trainer, target.precision, start, self.steps)?;
        self.trace.iter().try_for_each(|path| Output::Json.write(path, bench::trace(&trainer.plan)?.to_string()))?;
        if self.json {
            return print_json(&time);
        }
        print(format_args!(
            "step        {:.3} ms in {}, {} dispatches",
            time.step_ms, time.precision, time.dispatches
        ))?;
        print(format_args!("first step  {:.2} s", time.first_step_s))?;
        print(format_args!(
            "memory      {:.1} MiB for {} x {} parameters",
            time.peak_bytes as f64 / 1_048_576.0,
            time.models,
            time.parameters
        ))
    }
}

impl Kernels {
    fn run(self, context: &Context) -> Result<()> {
        self.roofline.iter().try_for_each(|path| Output::Svg.check(path))?;
        let saved: Option<KernelTimes> = self.compare.as_deref().map(files::read_json).transpose()?;
        let (gpu, workload) =
            (context.gpu()?, self.workload.or(self.shapes.shape.is_empty().then_some(Workload::PAPER)));
        let target = context.target(&gpu)?;
        let times = bench::time_kernels(
            &gpu,
            &target,
            &self.shapes.products(workload.as_slice(), &target)?,
            workload,
            self.shapes.variants,
            &context.terminal,
        )?;
        context.terminal.clear();
        self.roofline.iter().try_for_each(|path| Output::Svg.write(path, report::roofline(&times)?))?;
        if self.json {
            return print_json(&times);
        }
        let ceilings = times.ceilings;
        print(format_args!(
            "ceilings: {:.0} GFLOP/s in f32, {:.1} GB/s. Clock: {:?}. * marks what a step uses.",
            ceilings.gflops, ceilings.gbytes_per_s, times.clock
        ))?;
        print(format_args!(
            "{:>10} {:>8} {:>7} {:>6} {:>6}  {:22} kernel",
            "µs",
            "GFLOP/s",
            "GB/s",
            "share",
            if saved.is_some() { "speed" } else { "" },
            "variant"
        ))?;
        times.kernels.iter().try_for_each(|time| {
            let before = saved
                .iter()
                .flat_map(|saved| &saved.kernels)
                .find(|other| (&other.kernel, &other.variant) == (&time.kernel, &time.variant));
            let speed =
                before.map(|before| format!("{:.2}x", before.microseconds / time.microseconds)).unwrap_or_default();
            let variant = format!("{}{}", if time.chosen { "* " } else { "  " }, time.variant);
            print(format_args!(
                "{:10.1} {:8.1} {:7.1} {:5.0}% {speed:>6}  {variant:22} {}",
                time.microseconds,
                time.gflops,
                time.gbytes_per_s,
                100.0 * time.share,
                time.kernel
            ))
        })
    }
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Step(command) => command.run(context),
            Self::Kernels(command) => command.run(context),
            Self::Detector(command) => command.run(context),
        }
    }
}
