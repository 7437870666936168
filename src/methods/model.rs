//! The ss-gVAE network and its loss. The ablations and the networks of the baselines are settings of it.

use serde::{Deserialize, Serialize};

use crate::{
    error::{Result, ensure},
    nn::{Filter, Init, Network},
    reference::{loss::OutlierPenalty, pool::Window},
    tape::Tensor,
};

/// An outlier is pushed until it costs this much more than the inliers, for each latent dimension and each sample.
const LATENT_MARGIN: f64 = 2.0;
const IMAGE_MARGIN: f64 = 0.5;

/// The sizes of the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Architecture {
    /// The input's side: a multiple of 16, or 1 for feature vectors, which get dense layers.
    pub side: usize,
    /// The input's channels.
    pub channels: usize,
    /// The channels of the first block. Each of the next two doubles them.
    pub width: usize,
    /// The latent dimension.
    pub latent: usize,
}

/// What is asked of the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LatentTerm {
    /// Nothing.
    Free,
    /// A generalized Gaussian close to the standard normal: the first two terms of Eq. 4.
    Variational,
    /// To be near the origin.
    SquaredNorm,
    /// To be near a fixed centre, as in Deep SVDD and Deep SAD.
    Centre,
    /// To tell inliers from outliers, as two logits.
    Classes,
}

/// What is asked of the decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageTerm {
    /// There is no decoder.
    Absent,
    /// A generalized Gaussian for each sample: the last term of Eq. 4.
    Gg,
    /// The squared error.
    Squared,
}

/// A network and what it minimises.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Its sizes.
    pub architecture: Architecture,
    /// The latent part of its loss.
    pub latent_term: LatentTerm,
    /// The image part of its loss.
    pub image_term: ImageTerm,
    /// Whether its layers have biases and its batch norms are affine.
    pub biases: bool,
    /// The weight of the image term.
    pub image_weight: f64,
    /// Latent draws for each image: I and J in Eq. 4 and 8.
    pub draws: usize,
    /// Whether only the first half of a batch is decoded, the second being outliers.
    pub decodes_half: bool,
    /// The side of its filters.
    pub filter_size: usize,
    /// The slope of its leaky ReLUs.
    pub leak: f64,
}

/// What the encoder makes of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    /// The last block's output.
    pub features: Tensor,
    /// The means, followed in a variational model by the α's and β's.
    pub heads: Tensor,
    /// μ.
    pub mean: Tensor,
}

/// The loss, with the random values that went into it.
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    /// Eq. 7.
    pub total: Tensor,
    /// What the encoder made of the batch.
    pub encoding: Encoding,
    /// The logarithms of the Gamma draws, and the signs.
    #[cfg_attr(not(test), expect(dead_code, reason = "PyTorch is given the same draws"))]
    pub noise: Option<[Tensor; 2]>,
}

impl Model {
    /// The variable that [`LatentTerm::Centre`] measures from.
    pub const CENTRE: &str = "centre";

    /// The paper's model. The image term grows with the image and would swamp the latent one, so its weight shrinks to match.
    pub fn ss_gvae(architecture: Architecture) -> Self {
        let samples = architecture.side.pow(2) * architecture.channels;
        Self {
            architecture,
            latent_term: LatentTerm::Variational,
            image_term: ImageTerm::Gg,
            biases: true,
            image_weight: 102.4 / samples as f64,
            draws: 1,
            decodes_half: false,
            filter_size: 5,
            leak: 0.01,
        }
    }

    /// Fails if it comes from a damaged file, and could not be recorded and scored with.
    pub fn check(&self) -> Result<()> {
        let Architecture { side, channels, width, latent } = self.architecture;
        let sized = [side, channels, width, latent, self.filter_size].iter().all(|size| (1..=1 << 16).contains(size));
        ensure!(sized, Model, "its network's sizes are out of range");
        let terms = (self.latent_term, self.image_term);
        ensure!(terms == (LatentTerm::Variational, ImageTerm::Gg), Model, "its network is no ss-gVAE");
        Ok(())
    }

    /// Whether a weight belongs to a scale or shape head, by its variable's name, its column, and that variable's columns.
    pub fn is_spread_head(&self, name: &str, column: usize, columns: usize) -> bool {
        let three_heads = (name.starts_with("encoder.heads") && self.latent_term == LatentTerm::Variational)
            || (name.starts_with("decoder.heads") && self.image_term == ImageTerm::Gg);
        three_heads && column >= columns / 3
    }

    fn activate(&self, network: &mut Network, name: &str, x: Tensor) -> Tensor {
        let normalised = network.norm_layer(name, x, self.biases);
        network.leaky_relu(normalised, self.leak)
    }

    fn bias(&self, network: &mut Network, name: &str, x: Tensor) -> Tensor {
        if self.biases { network.bias_layer(name, x) } else { x }
    }

    /// The three blocks that the encoder's heads share, with variables under `prefix`.
    pub fn trunk(&self, network: &mut Network, prefix: &str, x: Tensor) -> Tensor {
        let Architecture { side, width, .. } = self.architecture;
        if side == 1 {
            let name = format!("{prefix}.0");
            let hidden = network.dense_layer(&name, x, 4 * width, Init::FanIn);
            return self.activate(network, &name, hidden);
        }
        (0..3).fold(x, |x, block| {
            let name = format!("{prefix}.{block}");
            let convolved = network.conv_layer(&name, x, Filter::square(self.filter_size), width << block, Init::FanIn);
            let pooled = network.max_pool(convolved, Window::HALVE);
            self.activate(network, &name, pooled)
        })
    }

    /// The encoder. Its heads are linear: a leaky-ReLU there would all but forbid negative means.
    pub fn encode(&self, network: &mut Network, x: Tensor) -> Encoding {
        let latent = if self.latent_term == LatentTerm::Classes { 2 } else { self.architecture.latent };
        let outputs = if self.latent_term == LatentTerm::Variational { 3 * latent } else { latent };
        let features = self.trunk(network, "encoder", x);
        let heads = network.dense_layer("encoder.heads", features, outputs, Init::FanInFirst(latent));
        let heads = self.bias(network, "encoder.heads", heads);
        Encoding { features, heads, mean: if outputs == latent { heads } else { network.columns(heads, 0..latent) } }
    }

    /// The decoder: an image, or the three heads of each of its samples.
    pub fn decode(&self, network: &mut Network, z: Tensor) -> Tensor {
        let Architecture { side, channels, width, .. } = self.architecture;
        let seed = side.div_ceil(16);
        let x = network.dense_layer("decoder.seed", z, seed * seed * 4 * width, Init::FanIn);
        let x = self.bias(network, "decoder.seed", x).reshape([z.batch(), seed, seed, 4 * width]);
        let (x, filter) = if side == 1 {
            (network.leaky_relu(x, self.leak), Filter::square(1))
        } else {
            let x = (0..3).fold(x, |x, block| {
                let (name, larger) = (format!("decoder.{block}"), network.upsample(x));
                let convolved = network.conv_layer(
                    &name,
                    larger,
                    Filter::square(self.filter_size),
                    (4 * width) >> block,
                    Init::FanIn,
                );
                self.activate(network, &name, convolved)
            });
            (network.upsample(x), Filter::square(self.filter_size))
        };
        let outputs = if self.image_term == ImageTerm::Gg { 3 * channels } else { channels };
        let heads = network.conv_layer("decoder.heads", x, filter, outputs, Init::FanInFirst(channels));
        self.bias(network, "decoder.heads", heads)
    }

    /// The cost of each sample of x under the decoder's output.
    pub fn sample_costs(&self, network: &mut Network, x: Tensor, decoded: Tensor) -> Tensor {
        if self.image_term == ImageTerm::Gg {
            let log_density = network.gg_log_density(x, decoded);
            network.affine(log_density, -1.0, 0.0)
        } else {
            let error = network.subtract(decoded, x);
            network.square(error)
        }
    }

    /// The squared distance of each encoding from the origin, or from the centre if the model has one.
    pub fn squared_distances(&self, network: &mut Network, mean: Tensor) -> Tensor {
        if self.latent_term != LatentTerm::Centre {
            return network.squared_norms(mean);
        }
        let centre = network.state(Self::CENTRE, [mean.channels()], Init::ZERO);
        let centres = network.tile(centre, mean.shape);
        let offsets = network.subtract(mean, centres);
        network.squared_norms(offsets)
    }

    /// Eq. 4 for inliers and Eq. 8 for outliers, joined as in Eq. 7. `weights` is that of [`crate::tape::Tape::one_class_loss`].
    pub fn loss(&self, network: &mut Network, x: Tensor, labels: Tensor, weights: Tensor) -> Objective {
        self.loss_with_margin(network, [x, labels, weights], LATENT_MARGIN)
    }

    /// [`Self::loss`] with another margin for each latent dimension.
    pub fn loss_with_margin(&self, network: &mut Network, [x, labels, weights]: [Tensor; 3], margin: f64) -> Objective {
        let encoding = self.encode(network, x);
        if self.latent_term == LatentTerm::Classes {
            let costs = network.cross_entropy(encoding.mean, labels);
            return Objective { total: network.mean(costs), encoding, noise: None };
        }
        let rows = self.draws * x.batch();
        let [x, labels, heads] =
            [x, labels, encoding.heads].map(|each| network.tile(each, each.shape.with_batch(rows)));
        let (z, noise, latent_costs) = match self.latent_term {
            LatentTerm::Variational => {
                let [z, log_y, sign] = network.gg_sample(heads);
                let (squares, posterior) = (network.square(z), network.gg_log_density(z, heads));
                let prior = network.affine(squares, 0.5, 0.5 * std::f64::consts::TAU.ln());
                let divergence = network.add(prior, posterior);
                (z, Some([log_y, sign]), Some(network.sum_rows(divergence)))
            }
            LatentTerm::Free => (heads, None, None),
            _ => (heads, None, Some(self.squared_distances(network, heads))),
        };
        let latent = latent_costs.map(|costs| {
            let margin = OutlierPenalty::Margin(margin * z.channels() as f64);
            let penalty = if self.latent_term == LatentTerm::Centre { OutlierPenalty::Reciprocal } else { margin };
            network.one_class_loss(costs, labels, weights, penalty)
        });
        let image = (self.image_term != ImageTerm::Absent).then(|| {
            let decoded_rows = if self.decodes_half { rows / 2 } else { rows };
            let [x, z, labels] = [x, z, labels].map(|each| network.first_rows(each, decoded_rows));
            let decoded = self.decode(network, z);
            let costs = self.sample_costs(network, x, decoded);
            // Squared errors are far smaller than log-likelihoods. Their margin is a third of the range, squared.
            let margin =
                if self.image_term == ImageTerm::Gg { IMAGE_MARGIN } else { 0.1 } * x.flatten().channels() as f64;
            let costs = network.sum_rows(costs);
            let loss = network.one_class_loss(costs, labels, weights, OutlierPenalty::Margin(margin));
            network.affine(loss, self.image_weight, 0.0)
        });
        let total = [latent, image].into_iter().flatten().reduce(|a, b| network.add(a, b));
        Objective { total: total.expect("a model has a latent term or an image term"), encoding, noise }
    }
}
