//! The two stages: a convolutional autoencoder to a code of 576, and a dense one from there to a few dimensions.

use crate::{
    data::Tiling,
    nn::{Filter, Init, Network},
    reference::pool::Window,
    tape::Tensor,
};

/// The side of the first stage's images.
pub const SIDE: usize = 64;
/// Three halvings leave 8 x 8 x 9.
pub const CODE: usize = 576;
const WIDTHS: [usize; 3] = [16, 32, 9];
const HIDDEN: usize = 64;
const LEAK: f64 = 0.1;

fn conv_block(network: &mut Network, name: &str, x: Tensor, outputs: usize, pooled: bool) -> Tensor {
    let y = network.conv_layer(name, x, Filter::square(3), outputs, Init::FanIn);
    let y = if pooled { network.max_pool(y, Window::HALVE) } else { y };
    let y = network.norm_layer(name, y, true);
    network.leaky_relu(y, LEAK)
}

/// The output of each block of the first stage's encoder. The last is the code.
pub fn encode_image(network: &mut Network, mut x: Tensor) -> [Tensor; 3] {
    [0, 1, 2].map(|block| {
        x = conv_block(network, &format!("image.encoder.{block}"), x, WIDTHS[block], true);
        x
    })
}

/// The first stage's decoder.
pub fn decode_image(network: &mut Network, code: Tensor, channels: usize) -> Tensor {
    let x = (0..2).fold(code, |x, block| {
        let larger = network.upsample(x);
        conv_block(network, &format!("image.decoder.{block}"), larger, WIDTHS[0], false)
    });
    let larger = network.upsample(x);
    let image = network.conv_layer("image.decoder.2", larger, Filter::square(3), channels, Init::FanIn);
    network.bias_layer("image.decoder.2", image)
}

fn two_layers(network: &mut Network, name: &str, x: Tensor, outputs: usize) -> Tensor {
    let [first, second] = [0, 1].map(|layer| format!("{name}.{layer}"));
    let hidden = network.dense_layer(&first, x, HIDDEN, Init::FanIn);
    let hidden = network.bias_layer(&first, hidden);
    let hidden = network.leaky_relu(hidden, LEAK);
    let y = network.dense_layer(&second, hidden, outputs, Init::FanIn);
    network.bias_layer(&second, y)
}

/// The second stage: the latent point of each code, and the code that is decoded from it.
pub fn reduce(network: &mut Network, code: Tensor, latent: usize) -> [Tensor; 2] {
    let point = two_layers(network, "code.encoder", code, latent);
    [point, two_layers(network, "code.decoder", point, code.channels()).reshape(code.shape)]
}

/// The mean squared difference.
pub fn squared_error(network: &mut Network, a: Tensor, b: Tensor) -> Tensor {
    let difference = network.subtract(a, b);
    let squares = network.square(difference);
    network.mean(squares)
}

/// The mean of each channel of each block, and the root of its deviation: colour and texture, wherever in the image they are.
pub fn describe(network: &mut Network, blocks: [Tensor; 3]) -> Tensor {
    let statistics = blocks.map(|block| {
        // The outermost cells see the padding, which is no texture.
        let side = block.image()[1] - 2;
        let block = Tiling { window: side + 2, stride: side, cell: 1 }.middle(network, block);
        let squares = network.square(block);
        let [mean, mean_square] = [block, squares].map(|x| network.mean_pool(x, Window::tiling(side)).flatten());
        let square_mean = network.square(mean);
        let variance = network.subtract(mean_square, square_mean);
        let spread = network.power(variance, 0.125);
        network.concatenate(mean, spread)
    });
    let first_two = network.concatenate(statistics[0], statistics[1]);
    network.concatenate(first_two, statistics[2])
}
