//! Making the runs of a grid that a folder of results does not have yet.

use std::{path::Path, time::Instant};

use super::{
    Grid, Outcome, Results, Settings,
    grid::Family,
    results::key,
    testbed::{Testbed, Tested},
};
use crate::{
    data::benchmarks::{Dataset, SIDE},
    detector::{Framing, Options, Pretrained},
    error::{Result, ensure},
    methods::Session,
    stats::{projection::tsne, roc::auc},
};

const TSNE_POINTS: usize = 250;

impl Tested {
    fn auc(&self) -> f64 {
        let (normal, abnormal) = self.scores.split_at(self.scores.len() / 2);
        auc(normal, abnormal)
    }

    fn tsne(&self) -> [Vec<[f32; 2]>; 2] {
        let normal = self.scores.len() / 2;
        let each = normal.min(TSNE_POINTS);
        let mut points = tsne(&self.encodings.select((0..each).chain(normal..normal + each)));
        [points.drain(..each).collect(), points]
    }
}

impl Results {
    /// Makes and saves the runs of families that have one method and the same values of γ.
    fn make(&mut self, session: &mut Session<'_>, testbed: &Testbed<'_>, families: &[Family<'_>]) -> Result<()> {
        let (method, start) = (families[0].method, Instant::now());
        let learners = testbed.begin(session, families)?;
        // A method without labels gives one result for every γ.
        let alike = families[0].gammas.chunks(if method.uses_labels() { 1 } else { usize::MAX });
        let shared = start.elapsed() / alike.len() as u32;
        for gammas in alike {
            let (gamma, start) = (if method.uses_labels() { gammas[0] } else { 0.0 }, Instant::now());
            let tested = testbed.finish(session, families, &learners, gamma)?;
            let seconds = (shared + start.elapsed()).as_secs_f64() / families.len() as f64;
            for (&Family { problem, repeat, plotted, .. }, tested) in families.iter().zip(tested) {
                let (class, auc) = (problem.name.clone(), tested.as_ref().map(Tested::auc));
                let verdict = auc.map_or(String::from("diverged"), |auc| format!("AUC {:.1}", 100.0 * auc));
                session
                    .progress
                    .note(&format!("{method}, class {class}, γ {gamma}, repeat {repeat}: {verdict} ({seconds:.0} s)"));
                let (adapter, tsne) =
                    (session.gpu.adapter().to_string(), tested.filter(|_| plotted).as_ref().map(Tested::tsne));
                let outcome = Outcome { method, class, gamma, repeat, auc, seconds, adapter, tsne };
                gammas.iter().try_for_each(|&gamma| self.add(Outcome { gamma, ..outcome.clone() }))?;
            }
            self.write_csv()?;
        }
        Ok(())
    }

    /// Makes the missing runs of `grid`, saving each as it ends. `data` is the data set's folder, if it is not in the cache.
    pub fn complete(
        session: &mut Session<'_>,
        settings: &Settings,
        grid: &Grid,
        pretrained: Option<Pretrained>,
        data: Option<&Path>,
        folder: &Path,
    ) -> Result<Self> {
        let Settings { steps, width, .. } = *settings;
        let (latent, without) = (settings.latent.or(settings.dataset.latent()), settings.without.clone());
        let options =
            Options { framing: Some(Framing::Whole), steps, width, latent, pretrained, without, ..Options::default() };
        options.validate()?;
        let mut dataset = Dataset::load(
            settings.dataset,
            data,
            options.pretrained.as_ref().map_or(SIDE, |pretrained| pretrained.source.whole_side),
            session.progress,
        )?;
        ensure!(
            !settings.pretrained || dataset.store.depth != crate::nn::Depth::F32,
            Data,
            "pretrained features need images whose values are from 0 to 1"
        );
        if let Some(most) = settings.limit {
            dataset = dataset.limited(most)?;
        }
        let mut families = grid.families(&dataset.problems)?;
        let runs = |families: &[Family<'_>]| families.iter().map(|family| family.gammas.len()).sum::<usize>();
        let weights = options.pretrained.as_ref().map(Pretrained::fingerprint);
        let mut results = Self::open(folder, settings, dataset.store.fingerprint()?.to_owned(), weights)?;
        let total = runs(&families);
        families.retain_mut(|Family { method, problem, repeat, gammas, .. }| {
            gammas.retain(|&gamma| !results.has(&key(*method, &problem.name, gamma, *repeat)));
            !gammas.is_empty()
        });
        session.progress.note(&format!("{}: {} of {total} runs to make", settings.dataset, runs(&families)));
        if families.is_empty() {
            return Ok(results);
        }

        let testbed = Testbed::new(session, settings, options, dataset.store)?;
        for alike in families.chunk_by(|a, b| (a.method, &a.gammas) == (b.method, &b.gammas)) {
            let together = if testbed.can_group(session, alike[0].method) { grid.together } else { 1 };
            alike.chunks(together).try_for_each(|group| results.make(session, &testbed, group))?;
        }
        // Other shards may have written to the same folder meanwhile.
        Self::load(folder)
    }
}
