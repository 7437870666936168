//! Results go to standard output; progress and notes go to standard error.

use std::{
    cell::Cell,
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::{
    error::{Error, Result, ensure},
    progress::Progress,
};

/// Prints a result. Unlike `println!`, it does not panic if the output is closed or full.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Prints a result as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string(value).map_err(io::Error::other)?)
}

/// Prints a row of CSV.
pub fn print_row(fields: impl IntoIterator<Item = Vec<u8>>) -> Result<()> {
    crate::files::write_row(&mut io::stdout(), fields)
}

/// Prints a note. If that fails there is nowhere left to say so.
pub fn tell(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

/// One progress bar, which each stretch of work takes over.
pub struct Terminal {
    bar: ProgressBar,
    broken: Cell<usize>,
    interrupted: Arc<AtomicBool>,
}

impl Default for Terminal {
    fn default() -> Self {
        let style =
            ProgressStyle::with_template("{msg:28} {bar:32} {pos}/{len}, {eta} left").expect("the template is valid");
        Self {
            bar: ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear),
            broken: Cell::new(0),
            interrupted: Arc::default(),
        }
    }
}

impl Terminal {
    /// From now on, Ctrl-C or a request to terminate stops the work at its next safe point. A second one stops it at once.
    pub fn stop_gently(&self) -> Result<()> {
        // A hang-up is left alone, so that `nohup` can have it ignored.
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 1, self.interrupted.clone())?;
            flag::register(signal, self.interrupted.clone())?;
        }
        Ok(())
    }

    /// Begins a stretch of work, unless rows of results on the same screen already show its progress.
    pub fn begin_unless_printing(&self, label: &str, total: usize) {
        if !io::stdout().is_terminal() {
            self.begin(label, total);
        }
    }

    /// Takes the bar off the screen until the next stretch of work.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
    }

    /// Reports a file that cannot be read or written, without stopping.
    pub fn broken(&self, error: &Error) {
        self.note(&format!("error: {error}"));
        self.broken.set(self.broken.get() + 1);
    }

    /// Fails if any file was [`Self::broken`].
    pub fn verdict(&self) -> Result<()> {
        self.clear();
        ensure!(self.broken.get() == 0, Image, "{} of the files could not be read or written", self.broken.get());
        Ok(())
    }
}

impl Progress for Terminal {
    fn begin(&self, label: &str, total: usize) {
        self.bar.reset();
        self.bar.set_length(total as u64);
        self.bar.set_message(label.to_owned());
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
    }

    fn advance(&self, done: usize) -> Result<()> {
        self.bar.set_position(done as u64);
        ensure!(
            !self.interrupted.load(Ordering::Relaxed),
            Interrupted,
            "interrupted; the same command continues from what was saved"
        );
        Ok(())
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| tell(text));
    }
}
