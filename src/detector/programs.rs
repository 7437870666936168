//! A design's work as programs, without any images: what kernel engineers read and compile.

use super::{Design, Options, graph::Output, learn::Lesson, signals::Brief};
use crate::{
    error::Result,
    gpu::Program,
    methods::{Architecture, Budget, Session},
    nn::{Adam, Depth, FeedShape},
    stats::nearest,
};

/// Stands in for a collection. Its size changes no kernel but for the constants of the feed.
const WINDOWS: usize = 1000;

impl Design {
    fn training_step(&self, session: &Session<'_>, lesson: &Lesson<'_>, budget: &Budget) -> Result<Program> {
        let Architecture { side, channels, .. } = self.model.architecture;
        let depth = if self.sees_pixels() { self.preprocessing.depth() } else { Depth::F32 };
        let bytes = WINDOWS * side * side * channels * depth.bytes();
        let shape =
            FeedShape { batch: lesson.batch, side, channels, depth, bytes, spots: WINDOWS, jitter: budget.jitter };
        let (mut network, .., loss) = lesson.phase(self, budget).record(shape);
        let parameters = network.parameters();
        Adam::record(&mut network, loss, &parameters)?;
        network.lower(&session.target()?, &[], 1)
    }

    /// A step of each network that these options train, then each that scores, by name. The banks are taken to be full.
    pub fn programs(&self, session: &Session<'_>, options: &Options) -> Result<Vec<(String, Program)>> {
        let budget = options.budget(self, WINDOWS);
        let brief = Brief { design: self, options, labelled: false };
        let signals = brief.signals();
        let mut programs = Vec::new();
        let of_signals = signals.iter().filter_map(|signal| signal.lesson(self, &budget));
        for lesson in [self.extractor.lesson(self, &signals, &budget)].into_iter().chain(of_signals) {
            programs.push((format!("train-{}", lesson.name), self.training_step(session, &lesson, &budget)?));
        }
        let target = session.scoring_target()?;
        if let Some(backbone) = self.extractor.backbone() {
            programs.push((
                String::from("features"),
                backbone.recording(self.preprocessing.channels, false).program(&target)?,
            ));
        }
        let recipes = signals.iter().filter_map(|signal| signal.bank(&brief));
        let full = Self {
            banks: recipes.map(|recipe| (recipe.name.to_owned(), nearest::capacity(recipe.most))).collect(),
            ..self.clone()
        };
        let outputs = Vec::from_iter(signals.iter().map(Output::Signal).chain([Output::Mean]));
        programs.push((String::from("score"), full.record(&outputs, false).recording.program(&target)?));
        Ok(programs)
    }
}
