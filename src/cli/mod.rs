//! The `gvae` command. Each file here parses and prints for one subcommand.

mod bench;
mod check;
mod concepts;
mod context;
mod data;
mod demo;
mod devices;
mod embed;
mod eval;
mod experiment;
mod export;
mod info;
mod score;
mod terminal;
mod train;
mod tune;
mod values;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use context::Context;

use crate::error::{ErrorKind, Result};

/// Trains image anomaly detectors on any Vulkan, Metal or DX12 GPU.
#[derive(Parser)]
#[command(
    name = "gvae",
    version,
    after_help = "Examples:
  gvae demo
  gvae train --normal good/ --out model.safetensors
  gvae score model.safetensors new/ --heatmaps maps/"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Train(train::Train),
    Score(score::Score),
    Eval(eval::Eval),
    Embed(embed::Embed),
    Info(info::Info),
    Export(export::Export),
    #[command(subcommand)]
    Concepts(concepts::Command),
    Experiment(experiment::Experiment),
    #[command(subcommand)]
    Data(data::Command),
    Devices(devices::Devices),
    Check(check::Check),
    #[command(subcommand)]
    Bench(bench::Command),
    Tune(tune::Tune),
    /// Prints a shell's completion script.
    #[command(after_help = "Example:\n  gvae completions bash > ~/.local/share/bash-completion/completions/gvae")]
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
}

fn run(Cli { command, context }: Cli) -> Result<()> {
    match command {
        Command::Demo(command) => command.run(&context),
        Command::Train(command) => command.run(&context),
        Command::Score(command) => command.run(&context),
        Command::Eval(command) => command.run(&context),
        Command::Embed(command) => command.run(&context),
        Command::Info(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Concepts(command) => command.run(&context),
        Command::Experiment(command) => command.run(&context),
        Command::Data(command) => command.run(&context),
        Command::Devices(command) => command.run(),
        Command::Check(command) => command.run(&context),
        Command::Bench(command) => command.run(&context),
        Command::Tune(command) => command.run(&context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "gvae", &mut script);
            terminal::print(String::from_utf8_lossy(&script))
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    // A reader such as `head` that has seen enough is no failure.
    if error.kind() == ErrorKind::Io(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    terminal::tell(format_args!("error: {error}"));
    ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
}
