//! What every pretrained extractor shares: a frozen network, and an ss-gVAE with dense layers on its features.

use rand::seq::index::sample;

use super::{Extract, FeatureMaps, Outline, Share, Source, whiten};
use crate::{
    data::{Cover, Image, ImageStore, Tiling},
    detector::{
        Design, Framing, Options,
        graph::Output,
        learn::{Learning, Lesson},
        signals::Signal,
    },
    error::{Result, ensure},
    gpu::{Gpu, block},
    kernels::Target,
    methods::{Architecture, Budget, Model, Session, Spot},
    nn::{Depth, Network, Predictor, Recording, Weights, rng},
    tape::{Tensor, Window},
};

/// Added to each variance in whitening, as a share of their mean. Pretrained features need little evening out.
const RIDGE: f32 = 10.0;
const MOST_VECTORS: usize = 60_000;
/// Past this many vectors, training takes no more steps.
const VECTORS_THAT_COUNT: usize = 12_000;

/// A frozen network that turns working images into smaller images of features.
pub trait Backbone {
    /// Where its weights come from.
    fn source() -> &'static Source
    where
        Self: Sized;

    /// Its name for people.
    fn title(&self) -> &'static str;

    /// How it covers a working image.
    fn cover(&self) -> Cover;

    /// Of its features.
    fn channels(&self) -> usize;

    /// How those are whitened.
    fn shares(&self) -> Vec<Share> {
        vec![Share::all(self.channels())]
    }

    /// Fits the published weights to its settings.
    fn adapt(&self, _weights: &mut Weights) {}

    /// Fails if its settings, which may come from a damaged file, could not be recorded.
    fn check(&self) -> Result<()>;

    /// The features of the middle of each window, for grey or colour from 0 to 1.
    fn features(&self, network: &mut Network, windows: Tensor) -> Tensor;
}

impl dyn Backbone + '_ {
    /// Its network, for images with this many channels. A part of a batch has one window if it is `single`.
    pub fn recording(&self, channels: usize, single: bool) -> Recording {
        let [height, width] = self.cover().window();
        let parts = (512 / height.max(width)).max(1);
        let mut network = Network::in_parts(parts);
        let input = network.input([if single { 1 } else { parts }, height, width, channels]);
        let outputs = vec![self.features(&mut network, input)];
        Recording { network, input, outputs }
    }
}

/// A backbone on a device.
pub struct BackboneRunner {
    pub predictor: Predictor,
    pub cover: Cover,
}

impl BackboneRunner {
    /// For working images with this many channels.
    pub async fn new(
        gpu: &Gpu,
        target: &Target,
        backbone: &dyn Backbone,
        channels: usize,
        weights: &Weights,
    ) -> Result<Self> {
        let [batch, single] = [false, true].map(|single| backbone.recording(channels, single));
        Ok(Self {
            predictor: Predictor::of(gpu, target, &batch, Some(&single), weights).await?,
            cover: backbone.cover(),
        })
    }

    /// The features of every image of a store, which `prepare` brings to its working size.
    pub fn store(
        session: &Session<'_>,
        backbone: &dyn Backbone,
        weights: &Weights,
        images: &ImageStore,
        prepare: impl Fn(Image) -> Image,
    ) -> Result<ImageStore> {
        let Self { mut predictor, cover } =
            block(Self::new(session.gpu, &session.scoring_target()?, backbone, images.channels, weights))?;
        let mut store = ImageStore::new(backbone.channels(), Depth::F32);
        session.progress.begin("pretrained features", images.len());
        for group in Vec::from_iter(0..images.len()).chunks(predictor.batch()) {
            let group = group.iter().map(|&image| images.get(image).map(&prepare)).collect::<Result<Vec<_>>>()?;
            for map in block(cover.run(&mut predictor, &[cover.cell], &group))?.into_iter().flatten() {
                store.push(&Image::from_array(&map))?;
            }
            session.progress.advance(store.len())?;
        }
        Ok(store)
    }
}

/// The direction of each vector of the last dimension, with components of size about 1.
pub(super) fn unit_rows(network: &mut Network, x: Tensor) -> Tensor {
    let squares = network.squared_norms(x.as_rows());
    let mean_squares = network.affine(squares, 1.0 / x.channels() as f64, 0.0);
    let gains = network.power(mean_squares, -0.5);
    let gains = network.spread(gains, x.shape);
    network.multiply(x, gains)
}

/// One vector for each whole image: the direction of its mean features.
pub fn summarise(network: &mut Network, features: Tensor) -> Tensor {
    let mean = network.mean_pool(features, Window::tiling(features.image()[1])).flatten();
    unit_rows(network, mean)
}

/// Adds the summaries of images to `vectors`: those at `defects` if there are any, or else a sample. Returns their spots.
fn collect(
    learning: &Learning<'_, '_>,
    images: &[usize],
    defects: &[Spot],
    vectors: &mut ImageStore,
) -> Result<Vec<Spot>> {
    let first = vectors.len();
    let mut rng = rng(learning.learner.seed, "vectors");
    learning.each("collecting features", Output::Summary, images, |image, map| {
        let (columns, width) = (map.shape[1], map.shape[2]);
        let count = map.shape[0] * columns;
        let cells = match defects.is_empty() {
            true => sample(&mut rng, count, MOST_VECTORS.div_ceil(images.len()).min(count)).into_vec(),
            false => defects
                .iter()
                .filter(|spot| spot.image == image)
                .map(|spot| spot.centre[0] * columns + spot.centre[1])
                .collect(),
        };
        for cell in cells {
            vectors.push(&Image::new([1, 1, width], Depth::F32, &map.values[cell * width..][..width]))?;
        }
        Ok(())
    })?;
    Ok(Spot::middles(vectors, &Vec::from_iter(first..vectors.len())))
}

impl<T: Backbone> Extract for T {
    fn source() -> Option<&'static Source> {
        Some(<T as Backbone>::source())
    }

    fn backbone(&self) -> Option<&dyn Backbone> {
        Some(self)
    }

    fn outline(&self, options: &Options, framing: Framing, _: usize, _: usize) -> Outline {
        let dimensions = self.shares().iter().map(|share| share.dimensions).sum();
        let (window, channels, latent) = match framing {
            Framing::Whole => (self.cover().cells()[0], self.channels(), 64),
            Framing::Patches => (1, dimensions, 32),
        };
        let architecture = Architecture {
            side: 1,
            channels,
            width: options.width.unwrap_or(64),
            latent: options.latent.unwrap_or(latent),
        };
        Outline { tiling: Tiling { window, stride: window, cell: 1 }, model: Model::ss_gvae(architecture), dimensions }
    }

    fn lesson<'a>(&self, design: &'a Design, _: &'a [Signal], budget: &Budget) -> Lesson<'a> {
        Lesson::ss_gvae(design, budget)
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<()> {
        let (known, design) = (learning.known, learning.design());
        learning.fit_projection(RIDGE, &self.shares())?;
        let defects = if design.framing == Framing::Patches { learning.defects()? } else { Vec::new() };
        let mut vectors = ImageStore::new(design.model.architecture.channels, Depth::F32);
        learning.learner.inliers = collect(learning, &known.training, &[], &mut vectors)?;
        learning.learner.outliers = collect(learning, &known.abnormal_training, &defects, &mut vectors)?;
        let budget = learning.brief.options.budget(design, learning.learner.inliers.len().min(VECTORS_THAT_COUNT));
        learning.three_stages(&vectors, &budget, Default::default())
    }

    fn check(&self, design: &Design) -> Result<()> {
        Backbone::check(self)?;
        let window = if design.framing == Framing::Whole { self.cover().cells()[0] } else { 1 };
        let fits = design.tiling == Tiling { window, stride: window, cell: 1 } && design.model.architecture.side == 1;
        ensure!(fits, Model, "its networks do not fit its backbone");
        Ok(())
    }

    fn record(&self, network: &mut Network, design: &Design, windows: Tensor) -> FeatureMaps {
        let cells = whiten(network, design, windows);
        let summary = if design.framing == Framing::Whole { summarise(network, windows) } else { cells };
        let input = summary.reshape([windows.batch(), 1, 1, summary.channels()]);
        FeatureMaps { input, encoding: design.model.encode(network, input), features: windows, cells, summary }
    }
}
