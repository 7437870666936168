//! Fitting, saving and running the two-stage autoencoder.

use std::path::{Path, PathBuf};

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{
    Embedding,
    autoencoder::{self, CODE, SIDE},
};
use crate::{
    data::{ImageStore, Preprocessing, Resize, Survey, each_in_order},
    detector::{
        Framing, Pretrained,
        extractors::{Resnet18, summarise},
    },
    error::{Error, Result, ensure},
    files::{self, Kind},
    methods::{Learner, Phase, Session, Spot, diverged},
    nn::{Array, Feed, Network, Weights, rng},
    reference::pool::Window,
    stats::projection::Principal,
    tape::Tensor,
};

const FEWEST_IMAGES: usize = 10;
const SPECTRUM: usize = 16;
/// The second stage learns from at most this many codes.
const MOST_CODES: usize = 50_000;
/// In a descriptor, the weight of ResNet's last stage, which knows objects, against the one before, which knows textures.
const OBJECT_WEIGHT: f32 = 0.6;

/// What a user can choose.
#[derive(Clone, Debug)]
pub struct Options {
    /// The latent dimension.
    pub latent: usize,
    /// Steps of the first stage, unless they follow from the collection. The second takes twice as many.
    pub steps: Option<usize>,
    /// A pretrained network to take the first stage's place.
    pub pretrained: Option<Pretrained>,
    /// Of every random choice.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { latent: 3, steps: None, pretrained: None, seed: 0 }
    }
}

/// Everything about a concepts model but its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// From a file to a working image.
    pub preprocessing: Preprocessing,
    /// Whether the code is ResNet-18's.
    pub pretrained: bool,
    /// The latent dimension.
    pub latent: usize,
    /// The share of the code's variance along each of its first principal axes.
    pub spectrum: Vec<f32>,
    /// The steps of its first stage.
    pub steps: usize,
    /// The number of images that it was fitted to.
    pub images: usize,
    /// Of every random choice.
    pub seed: u64,
    /// The adapter that it was fitted on.
    pub adapter: String,
}

/// A fitted two-stage autoencoder.
#[derive(Clone, Debug, PartialEq)]
pub struct Concepts {
    /// Its settings.
    pub description: Description,
    /// Both stages'.
    pub weights: Weights,
}

fn train(session: &mut Session<'_>, store: &ImageStore, phase: &Phase<'_>, seed: u64) -> Result<Learner> {
    let mut learner = [Learner { seed, inliers: Spot::everything(store), ..Learner::default() }];
    session.train(store, phase, &mut learner)?;
    learner[0].sound().cloned()
}

impl Description {
    fn side(pretrained: bool) -> Resize {
        Resize::Square(if pretrained { Resnet18::SOURCE.whole_side } else { SIDE })
    }

    /// Fails unless its networks can take its working images.
    fn check(&self) -> Result<()> {
        let takes =
            |side: usize| if self.pretrained { side.is_multiple_of(Resnet18::SOURCE.multiple) } else { side == SIDE };
        let fits = matches!(self.preprocessing.resize, Resize::Square(side) if takes(side));
        ensure!(
            fits && self.latent > 0 && (1..=u32::MAX as usize / 2).contains(&self.steps),
            Model,
            "its sizes are out of range"
        );
        self.preprocessing.validate()
    }

    /// Trains a second stage on codes.
    pub(super) fn second_stage(&self, session: &mut Session<'_>, codes: &Array) -> Result<Learner> {
        let loss = |network: &mut Network, feed: Feed, _: Tensor| {
            let [_, decoded] = autoencoder::reduce(network, feed.windows, self.latent);
            autoencoder::squared_error(network, decoded, feed.windows)
        };
        train(
            session,
            &ImageStore::of_vectors(codes)?,
            &Phase { batch: 128, ..Phase::new("stage 2", &loss, 1, 2 * self.steps) },
            self.seed,
        )
    }

    /// The latent points of codes, and the codes that are decoded from those.
    pub(super) fn reduce(&self, session: &Session<'_>, weights: &Weights, codes: &Array) -> Result<Vec<Array>> {
        let store = ImageStore::of_vectors(codes)?;
        session.predict(&store, (&Spot::everything(&store), 1), weights, |network, x| {
            autoencoder::reduce(network, x, self.latent).into()
        })
    }
}

impl Concepts {
    /// Learns from images, and never from their names. Returns the model and those images' embedding.
    pub fn fit(session: &mut Session<'_>, paths: &[PathBuf], options: &Options) -> Result<(Self, Embedding)> {
        ensure!((1..=64).contains(&options.latent), Usage, "the latent dimension must be from 1 to 64");
        ensure!(
            options.steps.is_none_or(|steps| (10..=1_000_000).contains(&steps)),
            Usage,
            "the steps must be from 10 to 1000000"
        );
        ensure!(
            paths.len() >= FEWEST_IMAGES,
            Data,
            "fitting needs at least {FEWEST_IMAGES} images, and there are {}",
            paths.len()
        );
        let preprocessing =
            Preprocessing::new(&Survey::of(paths, session.progress)?, Description::side(options.pretrained.is_some()));
        let (store, steps, seed) = (
            preprocessing.read_all(paths, session.progress)?,
            options.steps.unwrap_or((paths.len() / 8).clamp(300, 3000)),
            options.seed,
        );
        let weights = match &options.pretrained {
            Some(pretrained) => {
                ensure!(pretrained.source.name == Resnet18::SOURCE.name, Usage, "concepts cannot use {pretrained:?}");
                pretrained.weights_of(&Resnet18::new(Framing::Whole, pretrained.source.whole_side))
            }
            None => {
                let loss = |network: &mut Network, feed: Feed, _: Tensor| {
                    let [.., code] = autoencoder::encode_image(network, feed.windows);
                    let decoded = autoencoder::decode_image(network, code, store.channels);
                    autoencoder::squared_error(network, decoded, feed.windows)
                };
                train(
                    session,
                    &store,
                    &Phase { batch: 32, rate: 4e-3, ..Phase::new("stage 1", &loss, SIDE, steps) },
                    seed,
                )?
                .weights
            }
        };
        let (pretrained, adapter) = (options.pretrained.is_some(), session.gpu.adapter().to_string());
        let description = Description {
            preprocessing,
            pretrained,
            latent: options.latent,
            spectrum: Vec::new(),
            steps,
            images: paths.len(),
            seed,
            adapter,
        };
        let mut concepts = Self { description, weights };

        let [code, descriptors] = concepts.first_stage(session, &store)?;
        let mut order = Vec::from_iter(0..paths.len());
        order.shuffle(&mut rng(seed, "codes"));
        let sample = code.select(order.into_iter().take(MOST_CODES));
        let variances = Principal::of(&sample).variances;
        let total: f32 = variances.iter().sum();
        if total.is_nan() || total <= 1e-9 {
            return Err(diverged("every image gets the same code"));
        }
        concepts.description.spectrum = variances[..SPECTRUM].iter().map(|variance| variance / total).collect();
        concepts.weights.extend(concepts.description.second_stage(session, &sample)?.weights);
        let latent = concepts.description.reduce(session, &concepts.weights, &code)?.remove(0);
        Ok((concepts, Embedding { latent, code, descriptors }))
    }

    /// The codes and the descriptors of working images.
    fn first_stage(&self, session: &Session<'_>, store: &ImageStore) -> Result<[Array; 2]> {
        let pretrained = self.description.pretrained;
        let record = |network: &mut Network, x: Tensor| {
            if pretrained {
                let [.., third, last] = Resnet18::stages(network, x);
                return vec![summarise(network, last), network.mean_pool(third, Window::tiling(third.image()[1]))];
            }
            let blocks = autoencoder::encode_image(network, x);
            vec![blocks[2].reshape([x.batch(), CODE]), autoencoder::describe(network, blocks)]
        };
        let mut outputs =
            session.predict(store, (&Spot::everything(store), store.size(0)[0]), &self.weights, record)?;
        let (code, textures) = (outputs.remove(0), outputs.remove(0).standardised());
        if !pretrained {
            return Ok([code, textures]);
        }
        let rows = textures.rows().zip(code.rows());
        let both = rows.flat_map(|(textures, objects)| {
            textures.iter().copied().chain(objects.iter().map(|value| OBJECT_WEIGHT * value))
        });
        let descriptors = Array::matrix(both.collect(), textures.width() + code.width());
        Ok([code, descriptors])
    }

    /// Embeds the files that can be read, and returns them. `broken` gets the error of each other one.
    pub fn embed(
        &self,
        session: &Session<'_>,
        paths: &[PathBuf],
        broken: &mut dyn FnMut(Error),
    ) -> Result<(Vec<PathBuf>, Embedding)> {
        let preprocessing = self.description.preprocessing;
        let (mut store, mut kept) = (ImageStore::new(preprocessing.channels, preprocessing.depth()), Vec::new());
        session.progress.begin("reading images", paths.len());
        each_in_order(
            paths,
            |path| preprocessing.read(path),
            |index, read| {
                match read {
                    Ok(image) => kept.push(store.push(&image).map(|_| paths[index].clone())?),
                    Err(error) => broken(error),
                }
                session.progress.advance(index + 1)
            },
        )?;
        ensure!(!kept.is_empty(), Data, "none of the images can be read");
        let [code, descriptors] = self.first_stage(session, &store)?;
        Ok((
            kept,
            Embedding { latent: self.description.reduce(session, &self.weights, &code)?.remove(0), code, descriptors },
        ))
    }

    /// Writes it as one safetensors file, atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::save(path, Kind::Concepts, &self.description, &self.weights)
    }

    /// Reads what [`Self::save`] wrote.
    pub fn load(path: &Path) -> Result<Self> {
        files::load(path, |bytes| {
            let (description, weights): (Description, _) = files::parse(bytes, Kind::Concepts)?.described()?;
            description.check().map_err(files::inconsistent)?;
            Ok(Self { description, weights })
        })
    }
}
