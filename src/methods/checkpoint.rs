//! What lets a training continue after it was stopped.
//!
//! Training is deterministic, so a resumed run simply starts again, and each phase first looks here
//! for its result, or its last snapshot, under a hash of everything that it depends on.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::{
    files::{self, Kind},
    nn::Weights,
    progress::Progress,
};

/// The snapshots of a run's phases, kept in a file beside the model.
pub struct Checkpoint {
    path: PathBuf,
    phases: BTreeMap<String, Weights>,
    /// Whether a file from another run is an error, not something to replace.
    required: bool,
    recognised: bool,
}

impl Checkpoint {
    /// The checkpoint for a model that will be saved at `model`. With `required`, one that is
    /// damaged or belongs to another run is an error.
    pub fn beside(model: &Path, required: bool, progress: &dyn Progress) -> Result<Self> {
        files::check_writable(model)?;
        let path = files::with_suffix(model, ".checkpoint");
        let mut phases = BTreeMap::<String, Weights>::new();
        match path.exists().then(|| files::load::<()>(&path, Kind::Checkpoint, |_, _| Ok(()))) {
            Some(Ok(((), arrays))) => {
                for (name, array) in arrays {
                    let (key, name) = name.split_once('/').context("the checkpoint is damaged")?;
                    phases.entry(key.to_owned()).or_default().insert(name.to_owned(), array);
                }
            }
            Some(Err(error)) if required => return Err(error),
            None if required => progress.note(&format!("there is no {}; starting from the beginning", path.display())),
            _ => {}
        }
        Ok(Self { path, phases, required, recognised: false })
    }

    /// The last snapshot of a phase.
    pub(super) fn find(&mut self, key: &str, progress: &dyn Progress) -> Result<Option<&Weights>> {
        if !std::mem::replace(&mut self.recognised, true) && !self.phases.is_empty() {
            let path = self.path.display();
            if self.phases.contains_key(key) {
                progress.note(&format!("continuing from {path}"));
            } else {
                ensure!(
                    !self.required,
                    "{path} is from a run with other images or settings; repeat those, or leave out --resume"
                );
                progress.note(&format!("{path} is from a run with other images or settings, and will be replaced"));
                self.phases.clear();
            }
        }
        Ok(self.phases.get(key))
    }

    pub(super) fn save(&mut self, key: &str, snapshot: Weights) -> Result<()> {
        self.phases.insert(key.to_owned(), snapshot);
        let arrays = self
            .phases
            .iter()
            .flat_map(|(key, arrays)| arrays.iter().map(move |(name, array)| (format!("{key}/{name}"), array.clone())));
        files::save(&self.path, Kind::Checkpoint, &(), &arrays.collect())
    }

    /// Deletes the file, once the model is saved.
    pub fn discard(self) {
        // A checkpoint that stays behind does no harm.
        _ = std::fs::remove_file(self.path);
    }
}
