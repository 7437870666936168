//! ResNet-18's layers, and the features that are taken from them.

use super::{PREFIX, Pretrained};
use crate::{
    data::Tiling,
    nn::{Init, Network},
    reference::pool::Window,
    tape::Tensor,
};

/// A window's margin, so that the cells at its edge see real neighbours.
const MARGIN: usize = 32;

fn conv_and_norm(
    network: &mut Network,
    x: Tensor,
    [conv, norm]: [&str; 2],
    kernel: [usize; 2],
    outputs: usize,
) -> Tensor {
    let y = network.conv_layer(&format!("{PREFIX}.{conv}"), x, kernel, outputs, Init::FanIn);
    network.norm_layer(&format!("{PREFIX}.{norm}"), y, true)
}

fn block(network: &mut Network, name: &str, x: Tensor, stride: usize) -> Tensor {
    let mut layer = |x, names: [&str; 2], kernel| {
        let [conv, norm] = names.map(|part| format!("{name}.{part}"));
        conv_and_norm(network, x, [&conv, &norm], kernel, x.channels() * kernel[1])
    };
    let shortcut = if stride == 1 { x } else { layer(x, ["downsample.0", "downsample.1"], [1, stride]) };
    let y = layer(x, ["conv1", "bn1"], [3, stride]);
    let y = network.leaky_relu(y, 0.0);
    let y = conv_and_norm(network, y, [&format!("{name}.conv2"), &format!("{name}.bn2")], [3, 1], y.channels());
    let sum = network.add(y, shortcut);
    network.leaky_relu(sum, 0.0)
}

impl Pretrained {
    /// The side that a whole image is brought to.
    pub const WHOLE_SIDE: usize = 128;
    /// The side that a large image is brought to.
    pub const PATCH_SIDE: usize = 384;

    /// The outputs of the four stages, for grey or colour images from 0 to 1.
    pub fn layers(network: &mut Network, x: Tensor) -> [Tensor; 4] {
        let colour = if x.channels() == 1 { network.spread(x, x.shape.with_channels(3)) } else { x };
        let x = network.norm_layer(&format!("{PREFIX}.input"), colour, true);
        let x = conv_and_norm(network, x, ["conv1", "bn1"], [7, 2], 64);
        let x = network.leaky_relu(x, 0.0);
        let mut x = network.max_pool(x, Window { size: 3, stride: 2, padding: 1 });
        [1, 2, 3, 4].map(|layer| {
            x = block(network, &format!("layer{layer}.0"), x, layer.min(2));
            x = block(network, &format!("layer{layer}.1"), x, 1);
            x
        })
    }

    /// The features of the middle of each window. A whole image gets the last stage, which knows
    /// objects. Patches get the two before it, which still know where things are.
    pub fn features(network: &mut Network, tiling: Tiling, x: Tensor) -> Tensor {
        let [_, second, third, last] = Self::layers(network, x);
        if tiling.margin() == 0 {
            return last;
        }
        let [second, third] = [second, third].map(|layer| network.mean_pool(layer, Window::same(3)));
        let third = network.upsample(third);
        let both = network.concatenate(second, third);
        tiling.middle(network, both)
    }

    /// The channels of [`Self::features`].
    pub fn channels(whole: bool) -> usize {
        if whole { 512 } else { 128 + 256 }
    }

    /// How the network covers working images whose long side is typically `side`.
    pub fn tiling(side: usize, whole: bool) -> Tiling {
        let stride = side.div_ceil(side.div_ceil(512)).next_multiple_of(16);
        if whole {
            Tiling { window: side, stride: side, cell: 32 }
        } else {
            Tiling { window: stride + 2 * MARGIN, stride, cell: 8 }
        }
    }

    /// One vector for each whole image: the direction of its mean features, with components of size about 1.
    pub fn summarise(network: &mut Network, features: Tensor) -> Tensor {
        let [_, side, _, channels] = features.image();
        let mean = network.mean_pool(features, Window::tiling(side)).flatten();
        let squares = network.squared_norms(mean);
        let mean_squares = network.affine(squares, 1.0 / channels as f64, 0.0);
        let gains = network.power(mean_squares, -0.5);
        let gains = network.spread(gains, mean.shape);
        network.multiply(mean, gains)
    }
}
