//! Some of a design's outputs on a device, for images of any size.

use super::{
    Collection, Design, Framing,
    extractors::BackboneRunner,
    graph::{Graph, Later, Output},
};
use crate::{
    data::{Cover, Image},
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
    cover: Cover,
    cell_sides: Vec<usize>,
    of_image: Vec<Later>,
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
        Ok(Self { predictor, cover: design.tiling.cover(), cell_sides, of_image })
    }

    /// For many images.
    pub fn of(session: &Session<'_>, design: &Design, weights: &Weights, outputs: &[Output<'_>]) -> Result<Self> {
        block(Self::new(session.gpu, &session.scoring_target()?, design, weights, outputs, false))
    }

    /// Adds the maps that need a whole image, which has so many rows and columns of cells.
    fn complete(&self, weights: &Weights, maps: &mut Vec<Array>, image: &Image, cells: [usize; 2]) {
        for Later { place, takes_cells, signal } in &self.of_image {
            let features = takes_cells.then(|| Image::from_array(&maps.remove(*place)));
            maps.insert(*place, signal.map(weights, features.as_ref().unwrap_or(image)).resampled(cells));
        }
    }

    /// The outputs for working images, whose features never leave the device if there is a backbone.
    pub async fn run(
        &mut self,
        backbone: Option<&mut BackboneRunner>,
        weights: &Weights,
        images: &[Image],
    ) -> Result<Vec<Vec<Array>>> {
        let cell = backbone.as_ref().map_or(self.cover, |backbone| backbone.cover).cell;
        let mut outputs = match backbone {
            Some(first) => {
                first
                    .cover
                    .run_both(&mut first.predictor, (self.cover, &mut self.predictor), &self.cell_sides, images)
                    .await?
            }
            None => self.cover.run(&mut self.predictor, &self.cell_sides, images).await?,
        };
        for (maps, image) in outputs.iter_mut().zip(images) {
            self.complete(weights, maps, image, image.size().map(|side| side / cell));
        }
        Ok(outputs)
    }

    /// The outputs for some images of a collection.
    pub fn run_stored(&mut self, weights: &Weights, from: &Collection, images: &[usize]) -> Result<Vec<Vec<Array>>> {
        let inputs = images.iter().map(|&image| from.store.get(image)).collect::<Result<Vec<_>>>()?;
        let mut outputs = block(self.cover.run(&mut self.predictor, &self.cell_sides, &inputs))?;
        for (maps, &image) in outputs.iter_mut().zip(images).filter(|_| !self.of_image.is_empty()) {
            let cells = from.store.size(image).map(|side| side / self.cover.cell);
            self.complete(weights, maps, &from.pixels.get(image)?, cells);
        }
        Ok(outputs)
    }

    /// Gives `take` the outputs of each of these images of a collection.
    pub fn each(
        &mut self,
        session: &Session<'_>,
        weights: &Weights,
        from: &Collection,
        images: &[usize],
        mut take: impl FnMut(usize, Vec<Array>) -> Result<()>,
    ) -> Result<()> {
        let cells = images
            .first()
            .map_or(1, |&image| from.store.size(image).iter().product::<usize>() / self.cover.cell.pow(2));
        let mut done = 0;
        for group in images.chunks(CELLS_AT_ONCE.div_ceil(cells.max(1))) {
            let outputs = self.run_stored(weights, from, group)?;
            group.iter().zip(outputs).try_for_each(|(&image, outputs)| take(image, outputs))?;
            done += group.len();
            session.progress.advance(done)?;
        }
        Ok(())
    }
}
