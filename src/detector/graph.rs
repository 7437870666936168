//! Everything that a detector computes from a batch of windows.

use super::{Design, Layout, Signal};
use crate::{
    methods::Model,
    nn::{Init, Network},
    reference::pool::Window,
    stats::nearest::least_squares,
    tape::Tensor,
};

/// The name of the matrix and bias that whiten cells' features.
pub(super) const PROJECTION: &str = "projection";
/// The names of the bank of cells and of the bank of whole images.
pub(super) const BANKS: [&str; 2] = ["bank.cells", "bank.images"];
/// The name of the direction of [`Signal::Contrast`].
pub(super) const CONTRAST: &str = "contrast";
/// The quarter turns that [`rotation_logits`] tells apart. One more class stands for labelled outliers.
pub(super) const TURNS: usize = 4;

/// A result for the middle of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Output {
    /// One value a cell.
    Signal(Signal),
    /// Each cell's features.
    Features,
    /// The same, whitened.
    Cells,
    /// One vector a window: what the bank of whole images holds, and the ss-gVAE's input if there is a backbone.
    Summary,
    /// μ.
    Mean,
    /// The decoder's heads for each pixel.
    Decoded,
}

/// For each cell of the encoder's last block, the logits of normal and of defect.
pub(super) fn defect_logits(network: &mut Network, features: Tensor) -> Tensor {
    let hidden = network.conv_layer("defect.0", features, [3, 1], features.channels() / 2, Init::FanIn);
    let hidden = network.norm_layer("defect.0", hidden, true);
    let hidden = network.leaky_relu(hidden, 0.01);
    let logits = network.conv_layer("defect.1", hidden, [1, 1], 2, Init::FanIn);
    network.bias_layer("defect.1", logits)
}

/// The same from an encoder of its own, for whole images, whose ss-gVAE is not taught defects.
pub(super) fn own_defect_logits(network: &mut Network, model: &Model, x: Tensor) -> Tensor {
    let features = model.trunk(network, "defect.encoder", x);
    defect_logits(network, features)
}

/// Turns each image each way, and returns the logits `[batch · TURNS, TURNS + 1]` of a second encoder.
pub(super) fn rotation_logits(network: &mut Network, model: &Model, x: Tensor) -> Tensor {
    let turned = network.quarter_turns(x);
    let features = model.trunk(network, "rotation", turned);
    let logits = network.dense_layer("rotation.heads", features, TURNS + 1, Init::FanIn);
    network.bias_layer("rotation.heads", logits)
}

/// Records `outputs` for the windows `x`, and returns each with the side of its cells.
/// [`Signal::Position`] is left out: it is not a function of a window.
pub(super) fn record(
    network: &mut Network,
    design: &Design,
    x: Tensor,
    outputs: &[Output],
) -> (Vec<Tensor>, Vec<usize>) {
    let (Design { tiling, model, .. }, batch) = (design, x.batch());
    let (whole, cells_shape) = (design.layout == Layout::Whole, [batch, tiling.cells(), tiling.cells(), 1]);
    let whiten = |network: &mut Network, features: Tensor| {
        let cells = network.dense_layer(
            PROJECTION,
            features.as_rows(),
            features.channels().min(Design::MOST_DIMENSIONS),
            Init::ZERO,
        );
        network.bias_layer(PROJECTION, cells)
    };
    let (input, encoding, features, cells, summary) = if design.backbone.is_some() {
        let cells = whiten(network, x);
        let summary = if whole { crate::methods::Pretrained::summarise(network, x) } else { cells };
        let input = summary.reshape([batch, 1, 1, summary.channels()]);
        (input, model.encode(network, input), x, cells, summary)
    } else {
        let encoding = model.encode(network, x);
        // Averaging with its neighbours makes a cell's features less particular about where an edge falls.
        let smooth = if whole { encoding.features } else { network.mean_pool(encoding.features, Window::same(3)) };
        let features = tiling.middle(network, smooth);
        (x, encoding, features, whiten(network, features), encoding.features.flatten())
    };
    let decoded = model.decode(network, encoding.mean);
    let per_window = |network: &mut Network, squares: Tensor| {
        let distances = network.power(squares, 0.5);
        network.spread(distances, cells_shape)
    };
    let signal = |network: &mut Network, signal: Signal| match signal {
        Signal::Latent => {
            let squares = network.squared_norms(encoding.mean);
            per_window(network, squares)
        }
        Signal::Likelihood => {
            let costs = model.sample_costs(network, input, decoded);
            let costs = tiling.middle(network, costs);
            let costs = network.mean_pool(costs, Window::tiling(tiling.cell));
            network.sum_rows(costs.as_rows())
        }
        Signal::Features => {
            let squares = least_squares(network, BANKS[0], cells, design.banks[0]);
            network.power(squares, 0.5)
        }
        Signal::Layout => {
            let squares = least_squares(network, BANKS[1], summary, design.banks[1]);
            per_window(network, squares)
        }
        Signal::Contrast => {
            let along = network.dense_layer(CONTRAST, summary, 1, Init::ZERO);
            network.spread(along, cells_shape)
        }
        Signal::Defect => {
            let logits =
                if whole { own_defect_logits(network, model, x) } else { defect_logits(network, encoding.features) };
            let logits = tiling.middle(network, logits);
            let [normal, defect] = [0, 1].map(|class| network.columns(logits, class..class + 1));
            network.subtract(defect, normal)
        }
        Signal::Position => unreachable!("it is filtered out below"),
        Signal::Rotation => {
            let logits = rotation_logits(network, model, x);
            let turns = network.turn_labels(batch);
            let costs = network.cross_entropy(logits, turns);
            let total = network.sum_rows(costs.reshape([batch, TURNS]));
            // The costs span many powers of ten; a root keeps a few hard images from setting the scale.
            let evened = network.power(total, 0.25);
            network.spread(evened, cells_shape)
        }
    };
    let output = |output: &Output| match *output {
        Output::Signal(which) => (signal(network, which), tiling.cell),
        Output::Features => (features, tiling.cell),
        Output::Cells => (cells, tiling.cell),
        Output::Summary => (summary, tiling.stride),
        Output::Mean => (encoding.mean, tiling.stride),
        Output::Decoded => (tiling.middle(network, decoded), 1),
    };
    outputs.iter().filter(|&&output| output != Output::Signal(Signal::Position)).map(output).unzip()
}
