//! DINOv2 and ResNet-18 side by side. They miss different defects, so each cell has the features of both.

use serde::{Deserialize, Serialize};

use super::{Backbone, Dinov2, Resnet18, Share, Source, dinov2};
use crate::{
    data::Cover,
    detector::Framing,
    error::{Result, ensure},
    nn::{Network, Weights},
    tape::{Tensor, Window},
};

/// That of ResNet's third stage. The transformer's patches are made as large.
const CELL: usize = 16;
/// Of ResNet's second and third stages.
const RESNET_CHANNELS: usize = 128 + 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    dinov2: Dinov2,
    /// The side of the square of cells that each of ResNet's stages is averaged over.
    smoothing: usize,
}

impl Pair {
    pub const SOURCE: Source = Source {
        name: "dinov2+resnet18",
        releases: &[Dinov2::RELEASE, Resnet18::RELEASE],
        patch_side: 32 * CELL,
        grain: CELL,
        most_enlarging: 1.7,
        extractor: |framing, size| match framing {
            Framing::Whole => Dinov2::whole(size[0]).into(),
            Framing::Patches => Self { dinov2: Dinov2::in_patches(size, CELL), smoothing: 3 }.into(),
        },
        ..Dinov2::SOURCE
    };
}

impl Backbone for Pair {
    fn source() -> &'static Source {
        &Self::SOURCE
    }

    fn title(&self) -> &'static str {
        "DINOv2-small and ResNet-18"
    }

    fn cover(&self) -> Cover {
        self.dinov2.cover()
    }

    fn channels(&self) -> usize {
        dinov2::WIDTH + RESNET_CHANNELS
    }

    fn shares(&self) -> Vec<Share> {
        vec![
            Share { channels: dinov2::WIDTH, dimensions: 96, weight: 1.0 },
            Share { channels: RESNET_CHANNELS, dimensions: 32, weight: 0.6 },
        ]
    }

    fn check(&self) -> Result<()> {
        self.dinov2.check()?;
        ensure!(
            self.cover().cell == CELL && self.smoothing % 2 == 1 && self.smoothing < CELL,
            Model,
            "{self:?} do not fit each other"
        );
        Ok(())
    }

    fn adapt(&self, weights: &mut Weights) {
        self.dinov2.adapt(weights);
    }

    fn features(&self, network: &mut Network, windows: Tensor) -> Tensor {
        let tokens = self.dinov2.features(network, windows);
        let [_, second, third, _] = Resnet18::stages(network, windows);
        let [second, third] = [second, third].map(|map| network.mean_pool(map, Window::same(self.smoothing)));
        let second = network.mean_pool(second, Window::HALVE);
        let stages = network.concatenate(second, third);
        network.concatenate(tokens, stages)
    }
}
