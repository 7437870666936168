//! How long work reports on itself, and is told to stop.

use crate::error::Result;

/// Watches long work. Every method may be left out.
pub trait Progress {
    /// A new stretch of `total` units begins.
    fn begin(&self, _label: &str, _total: usize) {}

    /// `done` units of it are finished. An error stops the work, after training has saved a checkpoint.
    fn advance(&self, _done: usize) -> Result<()> {
        Ok(())
    }

    /// Something that the user should know.
    fn note(&self, _text: &str) {}
}

/// Reports nothing.
pub struct Silent;

impl Progress for Silent {}
