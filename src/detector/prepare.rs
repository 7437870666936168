//! All that is done before the calibration images are seen.

use super::{
    Collection, Design, Known, Options,
    combine::{Combination, Reading},
    index::{Indexed, index},
    learn::{Learned, learn},
    mapper::Mapper,
    signals::Brief,
};
use crate::{
    error::{Result, ensure},
    methods::Session,
};

/// Without validation images, the signals are standardised on at most this many training images.
const STAND_INS: usize = 24;

/// A detector that scores, and has no threshold yet.
pub struct Prepared {
    pub(super) indexed: Indexed,
    pub(super) combination: Combination,
    /// The scores of the validation images.
    pub(super) validation: Vec<f32>,
}

/// Learns, indexes, and weighs the signals: all that can be done before the `to_come` calibration images are seen.
pub fn prepare(
    session: &mut Session<'_>,
    design: Design,
    options: &Options,
    known: &Known,
    to_come: usize,
) -> Result<Prepared> {
    ensure!(!known.training.is_empty(), Data, "there are no normal images to train on");
    let learned = learn(session, design, options, known)?;
    let mut indexed = index(session, learned, options, known, to_come)?;

    let validation = if known.validation.is_empty() {
        &known.training[..known.training.len().min(STAND_INS)]
    } else {
        &known.validation
    };
    let maps = indexed.maps(session, "validating", &known.images, validation)?;
    let abnormal_maps = indexed.maps(session, "validating", &known.images, &known.abnormal_validation)?;
    let Learned { design, signals, .. } = &indexed.learned;
    let combination = Combination::fit(&Brief::new(design, options, known), signals, &maps, &abnormal_maps);
    let validation = [combination.scores(&maps), combination.scores(&abnormal_maps)].concat();
    Ok(Prepared { indexed, combination, validation })
}

impl Prepared {
    /// Gives `take` the score and the embedding of each of these images of a collection.
    pub fn score(
        &self,
        session: &Session<'_>,
        from: &Collection,
        images: &[usize],
        mut take: impl FnMut(f32, Vec<f32>),
    ) -> Result<()> {
        let Learned { design, weights, .. } = &self.indexed.learned;
        session.progress.begin("scoring", images.len());
        Mapper::of(session, design, weights, &self.combination.outputs())?.each(
            session,
            weights,
            from,
            images,
            |_, outputs| {
                let Reading { score, embedding, .. } = self.combination.read(design, outputs)?;
                take(score, embedding);
                Ok(())
            },
        )
    }
}
