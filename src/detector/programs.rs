//! A design's work as programs, without any images: what kernel engineers read and compile.

use anyhow::Result;

use super::{
    Design, Layout, Options, Signal, bank,
    graph::{self, Output, TURNS},
    losses,
    scorer::Mapper,
};
use crate::{
    gpu::Program,
    methods::{Backbone, Session},
    nn::{Adam, Depth, Feed, FeedShape, Mode, Network},
    stats::nearest,
    tape::Tensor,
};

/// Stands in for a collection. Its size changes no kernel but for the constants of the feed.
const WINDOWS: usize = 1000;

impl Design {
    fn training_step(
        &self,
        session: &Session<'_>,
        [batch, jitter]: [usize; 2],
        loss: &dyn Fn(&mut Network, Feed, Tensor) -> Tensor,
    ) -> Result<Program> {
        let (side, channels) = (self.model.architecture.side, self.model.architecture.channels);
        let depth = if self.backbone.is_some() { Depth::F32 } else { self.preprocessing.depth() };
        let bytes = WINDOWS * side * side * channels * depth.bytes();
        let mut network = Network::new(&session.target, Mode::Training);
        let shape = FeedShape { batch, side, channels, depth, bytes, sites: WINDOWS, jitter: jitter as u32 };
        let (feed, weights) = (Feed::record(&mut network, shape), network.input([2]));
        let (loss, parameters) = (loss(&mut network, feed, weights), network.parameters());
        Adam::record(&mut network, loss, &parameters);
        network.lower(&[], 1)
    }

    /// A step of each network that these options train, then each that scores, by name. The banks are taken to be full.
    pub fn programs(&self, session: &Session<'_>, options: &Options) -> Result<Vec<(&'static str, Program)>> {
        let (model, cell, budget) = (&self.model, self.tiling.cell, options.budget(self, WINDOWS));
        let step = |batch, loss: &dyn Fn(&mut Network, Feed, Tensor) -> Tensor| {
            self.training_step(session, [batch, budget.jitter as usize], loss)
        };
        let mut design = Self { banks: bank::most_entries(self.layout).map(nearest::capacity), ..self.clone() };
        let mut programs = Vec::new();
        if (self.backbone, self.layout) == (None, Layout::Patches) {
            let loss = |network: &mut Network, feed, weights| losses::patches(network, model, cell, feed, weights);
            programs.push(("train-patches", step(budget.batch, &loss)?));
        } else {
            let loss = |network: &mut Network, feed: Feed, weights| {
                model.loss(network, feed.windows, feed.labels, weights).total
            };
            programs.push(("train-ss-gvae", step(budget.batch, &loss)?));
        }
        if (self.backbone, self.layout) == (None, Layout::Whole) {
            let [defects, turned] = [losses::BLEMISH_BATCH_DIVISOR, TURNS].map(|share| budget.batch.div_ceil(share));
            programs.push((
                "train-defects",
                step(defects, &|network, feed, _| losses::blemishes(network, model, cell, feed))?,
            ));
            programs
                .push(("train-rotation", step(turned, &|network, feed, _| losses::rotation(network, model, feed))?));
            design.signals.push(Signal::Rotation);
        }
        if let Some(tiling) = self.backbone {
            let (network, [_, features]) = Backbone::record(session, tiling, self.preprocessing.channels);
            programs.push(("features", network.lower(&[features], network.parts())?));
        }
        let (mut network, x) = Mapper::network(session, &design);
        let outputs: Vec<_> = design.signals.iter().copied().map(Output::Signal).chain([Output::Mean]).collect();
        let (outputs, _) = graph::record(&mut network, &design, x, &outputs);
        programs.push(("score", network.lower(&outputs, network.parts())?));
        Ok(programs)
    }
}
