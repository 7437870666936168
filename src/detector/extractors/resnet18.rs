//! ResNet-18 with ImageNet weights, on the engine's own kernels.

use serde::{Deserialize, Serialize};

use super::{
    Backbone, Release, Source,
    pretrained::{DEVIATION, MEAN, Published},
};
use crate::{
    data::{Cover, Tiling},
    detector::Framing,
    error::{Result, ensure},
    nn::{Array, Filter, Init, Mode, Network, Variable, Weights},
    reference::{batch_norm::EPSILON, indices},
    tape::{Tensor, Window},
};

const PREFIX: &str = "resnet.";
/// A window's margin, so that the cells at its edge see real neighbours.
const MARGIN: usize = 32;
const LONGEST_STRIDE: usize = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resnet18 {
    tiling: Tiling,
    /// The stages whose outputs are joined, from 1 to 4 and in order, at the resolution of the first.
    stages: Vec<usize>,
    /// The side of the square of cells that each stage's output is averaged over.
    smoothing: usize,
}

/// The side in pixels of a cell of a stage's output.
const fn cell_of(stage: usize) -> usize {
    2 << stage
}

fn conv_and_norm(network: &mut Network, x: Tensor, conv: &str, norm: &str, filter: Filter, outputs: usize) -> Tensor {
    let y = network.conv_layer(&format!("{PREFIX}{conv}"), x, filter, outputs, Init::FanIn);
    network.norm_layer(&format!("{PREFIX}{norm}"), y, true)
}

fn block(network: &mut Network, name: &str, x: Tensor, stride: usize) -> Tensor {
    let outputs = x.channels() * stride;
    let layer = |network: &mut Network, x: Tensor, conv: &str, norm: &str, filter: Filter| {
        conv_and_norm(network, x, &format!("{name}.{conv}"), &format!("{name}.{norm}"), filter, outputs)
    };
    let shortcut =
        if stride == 1 { x } else { layer(network, x, "downsample.0", "downsample.1", Filter { size: 1, stride }) };
    let y = layer(network, x, "conv1", "bn1", Filter { size: 3, stride });
    let y = network.leaky_relu(y, 0.0);
    let y = layer(network, y, "conv2", "bn2", Filter::square(3));
    let sum = network.add(y, shortcut);
    network.leaky_relu(sum, 0.0)
}

/// One of our variables, from timm's or torchvision's arrays.
fn converted(file: &Published<'_>, variable: &Variable) -> Result<Vec<f32>> {
    let (layer, kind) = variable.name[PREFIX.len()..].rsplit_once('.').expect("a layer's variables have a dot");
    let of_channels = |name: &str| file.values(&format!("{layer}.{name}"), &[variable.tensor.channels()]);
    Ok(match (layer, kind) {
        ("input", "affine") => variable.initial(0).values,
        ("input", _) => [MEAN, DEVIATION.map(|deviation| deviation * deviation - EPSILON as f32)].concat(),
        (_, "affine") => [of_channels("weight")?, of_channels("bias")?].concat(),
        (_, "running") => [of_channels("running_mean")?, of_channels("running_var")?].concat(),
        _ => {
            let filter @ [size, _, inputs, outputs] = variable.tensor.image();
            let theirs = file.values(&format!("{layer}.weight"), &[outputs, inputs, size, size])?;
            indices(filter).map(|[y, x, i, o]| theirs[((o * inputs + i) * size + y) * size + x]).collect()
        }
    })
}

fn convert(file: &Published<'_>) -> Result<Weights> {
    let mut network = Network::new(Mode::Inference);
    let x = network.input([1, 32, 32, 3]);
    Resnet18::stages(&mut network, x);
    let array = |variable: &Variable| {
        Ok((variable.name.clone(), Array::new(variable.tensor.shape.dims(), converted(file, variable)?)?))
    };
    network.variables().iter().map(array).collect()
}

impl Resnet18 {
    pub const RELEASE: Release = Release {
        repository: "timm/resnet18.a1_in1k",
        revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        megabytes: 47,
        convert,
    };

    pub const SOURCE: Source = Source {
        name: "resnet18",
        releases: &[Self::RELEASE],
        whole_side: 128,
        multiple: cell_of(4),
        patch_side: 384,
        grain: cell_of(2),
        most_enlarging: 1.0,
        stretches: false,
        extractor: |framing, [height, width]| Self::new(framing, height.max(width)).into(),
    };

    /// A whole image gets the last stage, which knows objects. Patches get the two before it, which still know where things are.
    pub fn new(framing: Framing, side: usize) -> Self {
        if framing == Framing::Whole {
            return Self {
                tiling: Tiling { window: side, stride: side, cell: cell_of(4) },
                stages: vec![4],
                smoothing: 1,
            };
        }
        let stride = side.div_ceil(side.div_ceil(LONGEST_STRIDE)).next_multiple_of(cell_of(3));
        Self {
            tiling: Tiling { window: stride + 2 * MARGIN, stride, cell: cell_of(2) },
            stages: vec![2, 3],
            smoothing: 3,
        }
    }

    /// The outputs of the four stages, for grey or colour images from 0 to 1.
    pub fn stages(network: &mut Network, x: Tensor) -> [Tensor; 4] {
        let colour = if x.channels() == 1 { network.spread(x, x.shape.with_channels(3)) } else { x };
        let x = network.norm_layer(&format!("{PREFIX}input"), colour, true);
        let x = conv_and_norm(network, x, "conv1", "bn1", Filter { size: 7, stride: 2 }, 64);
        let x = network.leaky_relu(x, 0.0);
        let mut x = network.max_pool(x, Window { size: 3, stride: 2, padding: 1 });
        [1, 2, 3, 4].map(|stage| {
            x = block(network, &format!("layer{stage}.0"), x, stage.min(2));
            x = block(network, &format!("layer{stage}.1"), x, 1);
            x
        })
    }
}

impl Backbone for Resnet18 {
    fn source() -> &'static Source {
        &Self::SOURCE
    }

    fn title(&self) -> &'static str {
        "ResNet-18"
    }

    fn cover(&self) -> Cover {
        self.tiling.cover()
    }

    fn channels(&self) -> usize {
        self.stages.iter().map(|stage| 32 << stage).sum()
    }

    fn check(&self) -> Result<()> {
        self.tiling.check()?;
        let known = self.stages.iter().all(|stage| (1..=4).contains(stage)) && self.stages.is_sorted_by(|a, b| a < b);
        let fits = known && self.stages.first().is_some_and(|&first| cell_of(first) == self.tiling.cell);
        ensure!(
            fits && self.smoothing % 2 == 1 && self.smoothing <= self.tiling.window,
            Model,
            "{self:?} is no ResNet-18"
        );
        Ok(())
    }

    fn features(&self, network: &mut Network, windows: Tensor) -> Tensor {
        let outputs = Self::stages(network, windows);
        let mut joined = None;
        for &stage in &self.stages {
            let mut map = outputs[stage - 1];
            if self.smoothing > 1 {
                map = network.mean_pool(map, Window::same(self.smoothing));
            }
            for _ in self.stages[0]..stage {
                map = network.upsample(map);
            }
            joined = Some(joined.map_or(map, |earlier| network.concatenate(earlier, map)));
        }
        self.tiling.middle(network, joined.expect("it has a stage"))
    }
}
