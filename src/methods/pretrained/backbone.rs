//! The pretrained network on a device.

use anyhow::Result;

use super::Pretrained;
use crate::{
    data::{Image, ImageStore, Tiling},
    methods::{Session, Spot},
    nn::{Array, Depth, Network, Predictor, Weights},
    progress::Progress,
    tape::Tensor,
};

/// Turns images into smaller images of features.
pub struct Backbone {
    predictor: Predictor,
    tiling: Tiling,
}

impl Backbone {
    /// For working images with this many channels.
    pub fn new(session: &Session<'_>, tiling: Tiling, channels: usize, weights: &Weights) -> Result<Self> {
        let (network, [x, features]) = Self::record(session, tiling, channels);
        Ok(Self { predictor: Predictor::new(session.gpu, &network, x, &[features], weights)?, tiling })
    }

    /// Its network, with the windows and their features.
    pub(crate) fn record(session: &Session<'_>, tiling: Tiling, channels: usize) -> (Network, [Tensor; 2]) {
        let parts = (512 / tiling.window).max(1);
        let mut network = session.inference_in_parts(parts);
        let x = network.input([parts, tiling.window, tiling.window, channels]);
        let features = Pretrained::features(&mut network, tiling, x);
        (network, [x, features])
    }

    /// What [`Tiling::run`] gives for the features of working images, which never leave the device.
    pub fn run_into(
        &mut self,
        next: (Tiling, &mut Predictor),
        cells: &[usize],
        images: &[Image],
    ) -> Result<Vec<Vec<Array>>> {
        self.tiling.run_both(&mut self.predictor, next, cells, images)
    }

    /// The features of working images.
    pub fn features(&mut self, images: &[Image]) -> Result<Vec<Image>> {
        let maps = self.tiling.run(&mut self.predictor, &[self.tiling.cell], images)?.into_iter().flatten();
        Ok(maps.map(|map| Image::new([map.shape[0], map.shape[1], map.shape[2]], Depth::F32, &map.values)).collect())
    }

    /// The features of every image of a store, brought to its working size by `prepare`.
    pub fn store(
        &mut self,
        images: &ImageStore,
        prepare: impl Fn(Image) -> Image,
        progress: &dyn Progress,
    ) -> Result<ImageStore> {
        let mut store = ImageStore::new(Pretrained::channels(self.tiling.margin() == 0), Depth::F32);
        progress.begin("pretrained features", images.len());
        for group in Vec::from_iter(0..images.len()).chunks(self.predictor.batch()) {
            for features in
                self.features(&group.iter().map(|&image| images.get(image).map(&prepare)).collect::<Result<Vec<_>>>()?)?
            {
                store.push(&features)?;
            }
            progress.advance(store.len())?;
        }
        Ok(store)
    }
}

impl Pretrained {
    /// [`Self::summarise`] for a store of whole images' features.
    pub fn summaries(session: &Session<'_>, maps: &ImageStore) -> Result<Array> {
        let spots = Spot::everything(maps);
        Ok(session
            .predict(maps, (&spots, maps.size(0)[0]), &Weights::new(), |network, x| vec![Self::summarise(network, x)])?
            .remove(0))
    }
}
