//! Some of a design's outputs on a device, for images of any size.

use super::{
    Design, Framing,
    extractors::BackboneRunner,
    graph::{Graph, Output},
    signals::OfImage,
};
use crate::{
    data::{Image, ImageStore, Tiling},
    error::Result,
    gpu::{Gpu, block},
    kernels::Target,
    methods::Session,
    nn::{Array, Predictor, Weights},
};

/// Images are gathered until they have this many cells, so that small ones fill batches.
pub const CELLS_AT_ONCE: usize = 8192;

/// Gives each image's outputs, as `[rows, columns, values]`.
pub struct Mapper {
    pub predictor: Predictor,
    tiling: Tiling,
    cell_sides: Vec<usize>,
    of_image: Vec<(usize, Box<dyn OfImage>)>,
}

impl Mapper {
    /// If images may come `alone`, one that is a single window gets a plan of its own.
    pub async fn new(
        gpu: &Gpu,
        target: &Target,
        design: &Design,
        weights: &Weights,
        outputs: &[Output<'_>],
        alone: bool,
    ) -> Result<Self> {
        let Graph { recording, cell_sides, of_image } = design.record(outputs, false);
        let single = (alone && design.framing == Framing::Whole).then(|| design.record(outputs, true).recording);
        let predictor = Predictor::of(gpu, target, &recording, single.as_ref(), weights).await?;
        Ok(Self { predictor, tiling: design.tiling, cell_sides, of_image })
    }

    /// For many images.
    pub fn of(session: &Session<'_>, design: &Design, weights: &Weights, outputs: &[Output<'_>]) -> Result<Self> {
        block(Self::new(session.gpu, &session.scoring_target()?, design, weights, outputs, false))
    }

    /// The outputs for working images, or for their features if the design has a backbone.
    pub async fn run(&mut self, weights: &Weights, images: &[Image]) -> Result<Vec<Vec<Array>>> {
        let mut outputs = self.tiling.run(&mut self.predictor, &self.cell_sides, images).await?;
        for (maps, image) in outputs.iter_mut().zip(images) {
            for (place, signal) in &self.of_image {
                maps.insert(
                    *place,
                    signal.map(weights, image).resampled(image.size().map(|side| side / self.tiling.cell)),
                );
            }
        }
        Ok(outputs)
    }

    /// The outputs for working images, whose features never leave the device.
    pub async fn run_after(&mut self, backbone: &mut BackboneRunner, images: &[Image]) -> Result<Vec<Vec<Array>>> {
        backbone
            .tiling
            .run_both(&mut backbone.predictor, (self.tiling, &mut self.predictor), &self.cell_sides, images)
            .await
    }

    /// Gives `take` the outputs of each of these images of a store.
    pub fn each(
        &mut self,
        session: &Session<'_>,
        weights: &Weights,
        store: &ImageStore,
        images: &[usize],
        mut take: impl FnMut(usize, Vec<Array>) -> Result<()>,
    ) -> Result<()> {
        let cells = images.first().map_or(1, |&image| self.tiling.cells_in(store.size(image)));
        let mut done = 0;
        for group in images.chunks(CELLS_AT_ONCE.div_ceil(cells.max(1))) {
            let inputs = group.iter().map(|&image| store.get(image)).collect::<Result<Vec<_>>>()?;
            let outputs = block(self.run(weights, &inputs))?;
            group.iter().zip(outputs).try_for_each(|(&image, outputs)| take(image, outputs))?;
            done += group.len();
            session.progress.advance(done)?;
        }
        Ok(())
    }
}
