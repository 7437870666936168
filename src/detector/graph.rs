//! Everything that a detector computes from a batch of windows.

use super::{
    Design, Framing,
    extractors::FeatureMaps,
    signals::{Map, OfImage, Signal},
};
use crate::{
    nn::{Network, Recording},
    stats::nearest::nearest_squared_distances,
    tape::Tensor,
};

/// A map of an image.
#[derive(Clone, Copy, Debug)]
pub enum Output<'a> {
    /// One value a cell.
    Signal(&'a Signal),
    /// [`FeatureMaps::features`].
    Features,
    /// [`FeatureMaps::cells`].
    Cells,
    /// [`FeatureMaps::summary`].
    Summary,
    /// μ of each window.
    Mean,
    /// The decoder's heads for each pixel.
    Decoded,
}

/// What a signal has to work with. Whatever none of them reads is never computed.
pub struct Scene<'a> {
    pub design: &'a Design,
    pub windows: Tensor,
    pub maps: FeatureMaps,
    /// What the decoder makes of μ.
    pub decoded: Tensor,
}

impl Scene<'_> {
    /// The map in which each cell has its window's value.
    pub fn for_every_cell(&self, network: &mut Network, values: Tensor) -> Map {
        let cells = self.design.tiling.cells();
        Map::OfWindows(network.spread(values, [self.windows.batch(), cells, cells, 1]))
    }

    /// The distance from each row to the nearest entry of a bank.
    pub fn nearest(&self, network: &mut Network, bank: &str, rows: Tensor) -> Tensor {
        let capacity = self.design.banks.get(bank).copied().unwrap_or(0);
        let squares = nearest_squared_distances(network, bank, rows, capacity);
        network.power(squares, 0.5)
    }
}

/// A signal that the host computes once it has a whole image.
pub struct Later {
    /// Among all the outputs.
    pub place: usize,
    /// Whether the recording has an output for it to work on. If not, it takes the working image.
    pub takes_cells: bool,
    pub signal: Box<dyn OfImage>,
}

/// Some outputs of a design, recorded.
pub struct Graph {
    /// Those that are functions of a window.
    pub recording: Recording,
    /// The side of the cells of each of those.
    pub cell_sides: Vec<usize>,
    /// The others, in order.
    pub of_image: Vec<Later>,
}

impl Output<'_> {
    /// The side of the cells that it has values for.
    pub fn cell_side(self, design: &Design) -> usize {
        match self {
            Self::Signal(_) | Self::Features | Self::Cells => design.tiling.cell,
            Self::Summary | Self::Mean => design.tiling.stride,
            Self::Decoded => 1,
        }
    }
}

impl Design {
    /// Records outputs for a part of a batch, which has one window if it is `single`.
    pub fn record(&self, outputs: &[Output<'_>], single: bool) -> Graph {
        let (batch, parts) = match self.framing {
            Framing::Whole => ((512 / self.tiling.cells().pow(2)).clamp(1, 32), 2),
            Framing::Patches if self.sees_pixels() => (32, 6),
            Framing::Patches => (256, 16),
        };
        let mut network = Network::in_parts(parts);
        let channels = self.extractor.backbone().map_or(self.preprocessing.channels, |backbone| backbone.channels());
        let windows = network.input([if single { 1 } else { batch }, self.tiling.window, self.tiling.window, channels]);
        let maps = self.extractor.record(&mut network, self, windows);
        let scene = Scene { design: self, windows, maps, decoded: self.model.decode(&mut network, maps.encoding.mean) };

        let (mut tensors, mut cell_sides, mut of_image) = (Vec::new(), Vec::new(), Vec::new());
        for (place, &output) in outputs.iter().enumerate() {
            let map = match output {
                Output::Signal(signal) => signal.record(&mut network, &scene),
                Output::Features => Map::OfWindows(maps.features),
                Output::Cells => Map::OfWindows(maps.cells),
                Output::Summary => Map::OfWindows(maps.summary),
                Output::Mean => Map::OfWindows(maps.encoding.mean),
                Output::Decoded => Map::OfWindows(self.tiling.middle(&mut network, scene.decoded)),
            };
            let tensor = match map {
                Map::OfWindows(tensor) => Some(tensor),
                Map::OfImage(cells, signal) => {
                    of_image.push(Later { place, takes_cells: cells.is_some(), signal });
                    cells
                }
            };
            tensors.extend(tensor);
            cell_sides.extend(tensor.map(|_| output.cell_side(self)));
        }
        Graph { recording: Recording { network, input: windows, outputs: tensors }, cell_sides, of_image }
    }

    /// The values that an output has for each of its cells.
    pub fn width_of(&self, output: Output<'_>) -> usize {
        let cells = (self.tiling.stride / output.cell_side(self)).pow(2);
        self.record(&[output], true).recording.outputs.first().map_or(1, |tensor| tensor.len() / cells)
    }
}
