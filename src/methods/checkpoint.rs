//! What lets a training continue after it was stopped.
//!
//! Training is deterministic, so a resumed run simply starts again, and each phase first looks here
//! for its result, or its last snapshot, under a hash of everything that it depends on.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Learner, Phase};
use crate::{
    data::ImageStore,
    error::{ErrorKind, Result, WithKind, ensure, error},
    files::{self, Kind},
    kernels::Precision,
    nn::{Network, Weights},
    progress::Progress,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A checkpoint's description. Formats 1 and 2 have none.
#[derive(Serialize, Deserialize)]
struct Origin {
    /// Of gvae.
    version: String,
}

/// Names a phase's result by all that it depends on, but for the adapter: a run may finish on another.
pub(super) struct Key {
    hash: String,
    /// What formats 1 and 2 called it.
    older: String,
}

fn hash(text: &[u8], weights: &Weights) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(text);
    weights.values().for_each(|array| _ = hasher.update(bytemuck::cast_slice(&array.values)));
    hasher.finalize().to_hex()[..32].to_owned()
}

impl Key {
    /// `network` is the phase's. Its operations hold every constant of the loss, so none can be forgotten.
    pub fn new(
        phase: &Phase<'_>,
        network: &Network,
        store: &ImageStore,
        learner: &Learner,
        precision: Precision,
    ) -> Result<Self> {
        let Phase { label, steps, rate, batch, side, jitter, rows, loss_weights, .. } = *phase;
        let Learner { seed, inliers, outliers, weights, .. } = learner;
        let mut trainable = blake3::Hasher::new();
        for variable in network.variables() {
            trainable
                .update(&Vec::from_iter((0..variable.tensor.len()).map(|i| u8::from((phase.trainable)(variable, i)))));
        }
        let images = store.fingerprint()?;
        let step = (&network.graph.nodes, network.variables(), trainable.finalize().to_string(), precision);
        let recipe = (label, step, phase.schedule(), rows, loss_weights, images, seed, inliers, outliers);
        let recipe = serde_json::to_vec(&recipe).with_kind(ErrorKind::Usage)?;

        // Of the older phases only the first of `concepts fit` is still trained as it was. Its loss had no settings, hence the `()`.
        let settings =
            (label, (), steps, rate, batch, side, jitter, [rows.synthetic, rows.outliers], loss_weights, precision);
        let older = format!("{:?}", (settings, images, seed, inliers, outliers));
        Ok(Self { hash: hash(&recipe, weights), older: hash(older.as_bytes(), weights) })
    }
}

/// The snapshots of a run's phases, kept in a file beside the model.
pub struct Checkpoint {
    path: PathBuf,
    phases: BTreeMap<String, Weights>,
    /// Whether a file from another run is an error, not something to replace.
    required: bool,
    /// Whether another version of gvae wrote it, whose phases may differ for the same images and settings.
    foreign: bool,
    recognised: bool,
}

impl Checkpoint {
    /// The checkpoint for a model that will be saved at `model`. With `required`, one that is
    /// damaged or belongs to another run is an error.
    pub fn beside(model: &Path, required: bool, progress: &dyn Progress) -> Result<Self> {
        let path = files::with_suffix(model, ".checkpoint");
        files::Output::Model(Kind::Checkpoint).check(&path)?;
        let mut phases = BTreeMap::<String, Weights>::new();
        let mut foreign = false;
        match path
            .exists()
            .then(|| files::load(&path, |bytes| files::parse(bytes, Kind::Checkpoint)?.described::<Option<Origin>>()))
        {
            Some(Ok((origin, arrays))) => {
                foreign = origin.is_none_or(|origin| origin.version != VERSION);
                for (name, array) in arrays {
                    let (key, name) = name.split_once('/').ok_or_else(|| error!(Model, "the checkpoint is damaged"))?;
                    phases.entry(key.to_owned()).or_default().insert(name.to_owned(), array);
                }
            }
            Some(Err(error)) if required => return Err(error),
            None if required => progress.note(&format!("there is no {}; starting from the beginning", path.display())),
            _ => {}
        }
        Ok(Self { path, phases, required, foreign, recognised: false })
    }

    /// The last snapshot of a phase.
    pub(super) fn find(&mut self, key: &Key, progress: &dyn Progress) -> Result<Option<&Weights>> {
        if let Some(snapshot) = self.phases.remove(&key.older) {
            self.phases.insert(key.hash.clone(), snapshot);
        }
        if !std::mem::replace(&mut self.recognised, true) && !self.phases.is_empty() {
            let path = self.path.display();
            if self.phases.contains_key(&key.hash) {
                progress.note(&format!("continuing from {path}"));
            } else if self.foreign {
                progress.note(&format!(
                    "{path} is from another version of gvae, which trained otherwise; starting from the beginning"
                ));
                self.phases.clear();
            } else {
                ensure!(
                    !self.required,
                    Data,
                    "{path} is from a run with other images or settings; repeat those, or leave out --resume"
                );
                progress.note(&format!("{path} is from a run with other images or settings, and will be replaced"));
                self.phases.clear();
            }
        }
        Ok(self.phases.get(&key.hash))
    }

    pub(super) fn save(&mut self, key: &Key, snapshot: Weights) -> Result<()> {
        self.phases.insert(key.hash.clone(), snapshot);
        let arrays = self
            .phases
            .iter()
            .flat_map(|(key, arrays)| arrays.iter().map(move |(name, array)| (format!("{key}/{name}"), array.clone())));
        files::save(&self.path, Kind::Checkpoint, &Origin { version: VERSION.to_owned() }, &arrays.collect())
    }

    /// Deletes the file, once the model is saved.
    pub fn discard(self) {
        // A checkpoint that stays behind does no harm.
        _ = std::fs::remove_file(self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        methods::{Architecture, Model, Spot},
        nn::{Array, Depth, Feed, FeedShape},
    };

    #[test]
    fn a_key_follows_the_margin_and_the_choice_of_weights() {
        let store = ImageStore::of_vectors(&Array::matrix(vec![1.0; 8], 4)).unwrap();
        let learner = Learner { inliers: Spot::everything(&store), ..Learner::default() };
        let key = |margin: f64, first_trained: usize| {
            let model = Model::ss_gvae(Architecture { side: 1, channels: 4, width: 1, latent: 2 });
            let loss = |network: &mut Network, feed: Feed, weights| {
                model.loss_with_margin(network, [feed.windows, feed.labels, weights], margin).total
            };
            let phase = Phase { trainable: &|_, i| i >= first_trained, ..Phase::new("phase", &loss, 1, 10) };
            let shape = FeedShape { batch: 8, side: 1, channels: 4, depth: Depth::F32, bytes: 32, spots: 2, jitter: 0 };
            Key::new(&phase, &phase.record(shape).0, &store, &learner, Precision::F32).unwrap().hash
        };
        assert_eq!(key(2.0, 0), key(2.0, 0));
        assert_ne!(key(2.0, 0), key(8.0, 0));
        assert_ne!(key(2.0, 0), key(2.0, 1));
    }
}
