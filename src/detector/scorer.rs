//! A detector on a device.

use std::path::{Path, PathBuf};

use super::{
    Detector,
    combine::Reading,
    extractors::BackboneRunner,
    mapper::{CELLS_AT_ONCE, Mapper},
};
use crate::{
    data::{Image, each_in_order},
    error::{Context, Error, Result},
    gpu::{Gpu, block},
    kernels::{Precision, Target},
    methods::Session,
    nn::Array,
    progress::Silent,
    verification::verified_async,
};

/// What a detector makes of an image.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Assessment {
    /// Higher is more unusual.
    pub score: f32,
    /// The share of normal images that score as high.
    pub p_value: f64,
    /// Whether the score is over the threshold.
    pub abnormal: bool,
    /// The score of each cell, `[rows, columns]`.
    pub map: Array,
    /// The score of each signal alone, in the order of [`Detector::signals`].
    pub signals: Vec<f32>,
    /// μ of the window where the map is highest.
    pub embedding: Vec<f32>,
}

/// A detector on a device. It borrows nothing, so it can be kept, or sent to another thread.
pub struct Scorer {
    detector: Detector,
    backbone: Option<BackboneRunner>,
    mapper: Mapper,
}

impl Scorer {
    /// Compiles and uploads a detector, with the session's kernels.
    pub fn new(session: &Session<'_>, detector: &Detector) -> Result<Self> {
        block(Self::with_target(session.gpu, &session.scoring_target()?, detector.clone()))
    }

    /// From the contents of a model file, with the default kernels. They are verified on the adapter's first use.
    pub fn from_bytes(gpu: &Gpu, model: &[u8]) -> Result<Self> {
        block(Self::from_bytes_async(gpu, model))
    }

    /// [`Self::from_bytes`] without blocking.
    pub async fn from_bytes_async(gpu: &Gpu, model: &[u8]) -> Result<Self> {
        let detector = Detector::from_bytes(model)?;
        let target = verified_async(gpu, &Target::of(gpu).with_precision(Precision::F32)?, &Silent).await?;
        Self::with_target(gpu, &target, detector).await
    }

    async fn with_target(gpu: &Gpu, target: &Target, detector: Detector) -> Result<Self> {
        let (design, weights) = (&detector.description.design, &detector.arrays);
        let backbone = match design.extractor.backbone() {
            Some(backbone) => {
                Some(BackboneRunner::new(gpu, target, backbone, design.preprocessing.channels, weights).await?)
            }
            None => None,
        };
        let mapper =
            Mapper::new(gpu, target, design, weights, &detector.description.combination.outputs(), true).await?;
        Ok(Self { detector, backbone, mapper })
    }

    /// Its model.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    /// Assesses images as they were decoded. Each gets what its file would get, whatever its company.
    pub fn assess(&mut self, images: &[Image]) -> Result<Vec<Assessment>> {
        block(self.assess_async(images))
    }

    /// [`Self::assess`] without blocking.
    pub async fn assess_async(&mut self, images: &[Image]) -> Result<Vec<Assessment>> {
        let preprocessing = self.detector.description.design.preprocessing;
        let working = |(index, image): (usize, &Image)| {
            preprocessing.apply(image.clone()).with_context(|| format!("image {index}"))
        };
        self.assess_working(&images.iter().enumerate().map(working).collect::<Result<Vec<_>>>()?).await
    }

    async fn assess_working(&mut self, images: &[Image]) -> Result<Vec<Assessment>> {
        let Detector { description, arrays, calibration } = &self.detector;
        let outputs = self.mapper.run(self.backbone.as_mut(), arrays, images).await?;
        let conclude = |outputs: Vec<Array>| {
            let Reading { score, map, signals, embedding } =
                description.combination.read(&description.design, outputs)?;
            let (p_value, abnormal) = (calibration.p_value(score), score > description.threshold);
            Ok(Assessment { score, p_value, abnormal, map, signals, embedding })
        };
        outputs.into_iter().map(conclude).collect()
    }

    /// Gives `take` each file's assessment and working image, or the reason that it cannot
    /// be read, in order. Later files are decoded while the device works.
    pub fn assess_files<E: From<Error>>(
        &mut self,
        paths: &[PathBuf],
        mut take: impl FnMut(&Path, Result<(Assessment, Image)>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.assess_noting(
            paths,
            |_| (),
            |path, result| take(path, result.map(|(assessment, image, ())| (assessment, image))),
        )
    }

    /// [`Self::assess_files`], with what `note` makes of each image as it was decoded.
    pub(super) fn assess_noting<T: Send, E: From<Error>>(
        &mut self,
        paths: &[PathBuf],
        note: impl Fn(&Image) -> T + Sync,
        mut take: impl FnMut(&Path, Result<(Assessment, Image, T)>) -> Result<(), E>,
    ) -> Result<(), E> {
        let preprocessing = self.detector.description.design.preprocessing;
        // The files that have not been answered, and the images of those that could be read.
        let mut waiting: Vec<(usize, Result<T>)> = Vec::new();
        let mut images: Vec<Image> = Vec::new();
        let mut pixels = 0;
        let gather = |index: usize, read: Result<(Image, T)>| {
            pixels += read.as_ref().map_or(0, |(image, _)| image.height * image.width);
            waiting.push((
                index,
                read.map(|(image, noted)| {
                    images.push(image);
                    noted
                }),
            ));
            if pixels < 64 * CELLS_AT_ONCE && index + 1 < paths.len() {
                return Ok(());
            }
            pixels = 0;
            let mut assessed = block(self.assess_working(&images))?.into_iter().zip(images.drain(..));
            for (index, read) in waiting.drain(..) {
                let answer = |noted| {
                    assessed.next().map(|(assessment, image)| (assessment, image, noted)).expect("one for each image")
                };
                take(&paths[index], read.map(answer))?;
            }
            Ok(())
        };
        let read = |path: &PathBuf| {
            let image = Image::open(path)?;
            let noted = note(&image);
            Ok((preprocessing.apply(image).with_context(|| path.display())?, noted))
        };
        each_in_order(paths, read, gather)
    }

    /// The arithmetic of the products for this many whole images.
    #[cfg(test)]
    pub(crate) fn flops(&mut self, images: usize) -> u64 {
        self.mapper.predictor.flops(images)
            + self.backbone.as_mut().map_or(0, |backbone| backbone.predictor.flops(images))
    }
}
