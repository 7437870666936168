//! Training methods on draws of a data set, and scoring their test sets.

use std::collections::BTreeMap;

use rand::RngExt;

use super::{Draw, Settings, grid::Family};
use crate::{
    data::{Image, ImageId, ImageStore, Preprocessing, benchmarks::SIDE},
    detector::{
        Collection, Design, Known, Options, Roles,
        extractors::{BackboneRunner, summarise},
        prepare,
    },
    error::{ErrorKind, Result},
    methods::{Budget, Learner, Method, Session, Spot, Stages, Trial},
    nn::{Array, Weights, rng},
};

/// The steps of every method but the default one, whose steps follow from the data.
const STEPS: usize = 1000;

/// The images as the methods take them, and the networks to fit to them.
pub(super) struct Testbed<'a> {
    settings: &'a Settings,
    options: Options,
    design: Design,
    budget: Budget,
    /// For the default method: images, or maps of their pretrained features.
    maps: Collection,
    /// For the others, if there are pretrained features: one vector for each image.
    vectors: Option<ImageStore>,
}

/// A run's result on its test set, which is as many normal images as outliers, in that order.
pub(super) struct Tested {
    pub scores: Vec<f32>,
    pub encodings: Array,
}

fn unless_diverged(result: Result<(Vec<f32>, Array)>) -> Result<Option<Tested>> {
    match result {
        Ok((scores, encodings)) => Ok(Some(Tested { scores, encodings })),
        Err(error) if error.kind() == ErrorKind::Diverged => Ok(None),
        Err(error) => Err(error),
    }
}

impl<'a> Testbed<'a> {
    pub fn new(session: &Session<'_>, settings: &'a Settings, options: Options, images: ImageStore) -> Result<Self> {
        let design = options.design(Preprocessing::plain(images.channels, options.resize([SIDE; 2])), [SIDE; 2]);
        let budget = Budget::new(settings.steps.unwrap_or(STEPS));
        let ids: Vec<_> = (0..images.len()).map(|image| Ok(ImageId::of(&images.get(image)?))).collect::<Result<_>>()?;
        let (store, vectors) = match options.pretrained.as_ref().zip(design.extractor.backbone()) {
            None => (images.clone(), None),
            Some((pretrained, backbone)) => {
                let enlarge = |image: Image| image.converted(backbone.cover().window(), image.channels, u16::MAX);
                let maps =
                    BackboneRunner::store(session, backbone, &pretrained.weights_of(backbone), &images, enlarge)?;
                let windows = (&Spot::everything(&maps)[..], design.tiling.window);
                let summaries =
                    session.predict(&maps, windows, &Weights::new(), |network, x| vec![summarise(network, x)])?;
                (maps, Some(ImageStore::of_vectors(&summaries[0])?))
            }
        };
        Ok(Self {
            settings,
            options,
            design,
            budget,
            maps: Collection { store, pixels: images, families: ids.clone(), ids },
            vectors,
        })
    }

    /// The images of every method but the default one.
    fn store(&self) -> &ImageStore {
        self.vectors.as_ref().unwrap_or(&self.maps.store)
    }

    /// Whether runs of a method can share dispatches. Streaming would make a run's batches depend on its company.
    pub fn can_group(&self, session: &Session<'_>, method: Method) -> bool {
        let store = self.store();
        method != Method::Default
            && (0..store.len()).map(|image| store.bytes(image)).sum::<usize>() <= session.image_budget
    }

    fn seed(&self, family: &Family<'_>) -> u64 {
        rng(self.settings.seed, &format!("{} {}", family.repeat, family.problem.name)).random()
    }

    fn draw(&self, family: &Family<'_>, gamma: f64) -> Result<Draw> {
        Draw::new(family.problem, gamma, self.settings.pollution, self.settings.development, self.seed(family))
    }

    fn default_method(&self, session: &mut Session<'_>, draw: &Draw, seed: u64) -> Result<(Vec<f32>, Array)> {
        let [validation, abnormal_validation] = draw.validation.clone();
        let abnormal_validation = if draw.labelled.is_empty() { Vec::new() } else { abnormal_validation };
        // An AUC needs no threshold, so nothing is held out for one.
        let (training, abnormal_training) = (draw.unlabelled.clone(), draw.labelled.clone());
        let roles = Roles { training, validation, calibration: Vec::new(), abnormal_training, abnormal_validation };
        let known = Known::new(&self.maps, &roles, BTreeMap::new());
        let prepared = prepare(session, self.design.clone(), &Options { seed, ..self.options.clone() }, &known, 0)?;
        let (mut scores, mut codes) = (Vec::new(), Vec::new());
        prepared.score(session, &self.maps, &draw.test.concat(), |score, code| {
            scores.push(score);
            codes.extend(code);
        })?;
        Ok((scores, Array::matrix(codes, self.design.model.architecture.latent)))
    }

    fn stages<'b, 'c>(&'b self, session: &'b mut Session<'c>, method: Method) -> Stages<'b, 'c> {
        Stages { session, store: self.store(), method, full: self.design.model, budget: &self.budget }
    }

    /// Trains families of one method as far as they go without labels.
    pub fn begin(&self, session: &mut Session<'_>, families: &[Family<'_>]) -> Result<Vec<Learner>> {
        let learner = |family: &Family<'_>| {
            let inliers = Spot::middles(self.store(), &self.draw(family, 0.0)?.unlabelled);
            Ok(Learner { seed: self.seed(family), inliers, ..Learner::default() })
        };
        let mut learners = families.iter().map(learner).collect::<Result<Vec<_>>>()?;
        if families[0].method != Method::Default {
            self.stages(session, families[0].method).without_labels(&mut learners)?;
        }
        Ok(learners)
    }

    /// Takes what [`Self::begin`] gave to the end at one γ, and tests it. A run that diverged has no result.
    pub fn finish(
        &self,
        session: &mut Session<'_>,
        families: &[Family<'_>],
        learners: &[Learner],
        gamma: f64,
    ) -> Result<Vec<Option<Tested>>> {
        let draws = families.iter().map(|family| self.draw(family, gamma)).collect::<Result<Vec<_>>>()?;
        let runs = draws.iter().zip(learners);
        if families[0].method == Method::Default {
            return runs
                .map(|(draw, learner)| unless_diverged(self.default_method(session, draw, learner.seed)))
                .collect();
        }
        let spots = |images: &Vec<usize>| Spot::middles(self.store(), images);
        let trial = |(draw, learner): (&Draw, &Learner)| Trial {
            learner: Learner { outliers: spots(&draw.labelled), ..learner.clone() },
            validation: draw.validation.each_ref().map(spots),
        };
        let fitted = self.stages(session, families[0].method).finish(&Vec::from_iter(runs.map(trial)))?;
        let tests = fitted.iter().zip(&draws);
        tests
            .map(|(fitted, draw)| unless_diverged(fitted.assess(session, self.store(), &spots(&draw.test.concat()))))
            .collect()
    }
}
