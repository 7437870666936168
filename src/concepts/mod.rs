//! Concept learning in an autoencoder's latent space: clusters in an unlabelled collection, and a class from a few examples.

mod autoencoder;
mod find;
mod model;
mod study;

use std::path::{Path, PathBuf};

pub use find::{Examples, Finder, Found, landscape};
pub use model::{Concepts, Options};
pub use study::Study;

use crate::{
    detector::{Detector, Scorer},
    error::{Error, Result},
    files::{self, Kind},
    methods::Session,
    nn::Array,
    stats::mean_shift::{self, Clusters, MeanShift},
};

/// The default bandwidth reaches this share of the collection from a typical point.
pub const NEIGHBOURHOOD: f64 = 0.02;

/// Images as points.
#[derive(Clone, Debug)]
pub struct Embedding {
    /// The latent space.
    pub latent: Array,
    /// The first stage's code.
    pub code: Array,
    /// What [`Finder`] compares.
    pub descriptors: Array,
}

/// A model of either kind, for its latent space.
#[expect(clippy::large_enum_variant, reason = "a run has only one")]
pub enum Embedder {
    /// From `gvae concepts fit`.
    Concepts(Concepts),
    /// From `gvae train`. Its three spaces are all the latent one.
    Detector(Detector),
}

impl Embedder {
    /// Reads either kind of file.
    pub fn load(path: &Path) -> Result<Self> {
        if files::kind_of(path)? == Kind::Detector {
            Detector::load(path).map(Self::Detector)
        } else {
            Concepts::load(path).map(Self::Concepts)
        }
    }

    /// How it reads images.
    pub fn preprocessing(&self) -> crate::data::Preprocessing {
        match self {
            Self::Concepts(concepts) => concepts.description.preprocessing,
            Self::Detector(detector) => detector.description.design.preprocessing,
        }
    }

    /// Embeds the files that can be read, and returns them. `broken` gets the error of each other one.
    /// With `only_abnormal`, a detector leaves out the images that it calls normal.
    pub fn embed(
        &self,
        session: &Session<'_>,
        paths: &[PathBuf],
        only_abnormal: bool,
        broken: &mut dyn FnMut(Error),
    ) -> Result<(Vec<PathBuf>, Embedding)> {
        let detector = match self {
            Self::Concepts(concepts) => return concepts.embed(session, paths, broken),
            Self::Detector(detector) => detector,
        };
        let (mut kept, mut values, mut done) = (Vec::new(), Vec::new(), 0);
        session.progress.begin("embedding", paths.len());
        Scorer::new(session, detector)?.assess_files(paths, |path, result| {
            match result {
                Ok((assessment, ..)) if only_abnormal && !assessment.abnormal => {}
                Ok((assessment, ..)) => {
                    kept.push(path.to_owned());
                    values.extend(assessment.embedding);
                }
                Err(error) => broken(error),
            }
            done += 1;
            session.progress.advance(done)
        })?;
        let latent = Array::matrix(values, detector.description.design.model.architecture.latent);
        Ok((kept, Embedding { code: latent.clone(), descriptors: latent.standardised(), latent }))
    }
}

/// The clusters of points, and their bandwidth, which is chosen from the points unless it is given.
pub fn cluster(session: &Session<'_>, points: &Array, bandwidth: Option<f32>) -> Result<(Clusters, f32)> {
    let mut mean_shift = MeanShift::new(session.gpu, points)?;
    let bandwidth = bandwidth.unwrap_or_else(|| mean_shift::bandwidth(points, NEIGHBOURHOOD));
    Ok((mean_shift.cluster(&mean_shift::seeds(points, bandwidth), bandwidth, session.progress)?, bandwidth))
}

/// The folder directly under `root` that each file is in; empty for a file in `root` itself.
pub fn classes(root: &Path, paths: &[PathBuf]) -> Vec<String> {
    let class =
        |path: &PathBuf| Some(path.strip_prefix(root).ok()?.parent()?.iter().next()?.to_string_lossy().into_owned());
    paths.iter().map(|path| class(path).unwrap_or_default()).collect()
}
