//! A loss with the batches that it needs. It can be trained, or only compiled.

use crate::{
    detector::Design,
    methods::{Budget, Phase},
    nn::{Feed, Network, Rows},
    tape::Tensor,
};

/// As [`crate::methods::Loss`].
type Loss<'a> = Box<dyn Fn(&mut Network, Feed, Tensor) -> Tensor + 'a>;

pub struct Lesson<'a> {
    /// Of its program.
    pub name: &'static str,
    /// Of its phase.
    pub label: &'static str,
    pub batch: usize,
    pub rows: Rows,
    pub loss: Loss<'a>,
}

impl<'a> Lesson<'a> {
    /// A step like those of the paper's three stages.
    pub fn ss_gvae(design: &'a Design, budget: &Budget) -> Self {
        let loss = |network: &mut Network, feed: Feed, weights: Tensor| {
            design.model.loss(network, feed.windows, feed.labels, weights).total
        };
        Self { name: "ss-gvae", label: "ss-gVAE", batch: budget.batch, rows: Rows::default(), loss: Box::new(loss) }
    }

    /// The phase that spends the budget's steps on it.
    pub fn phase(&self, design: &Design, budget: &Budget) -> Phase<'_> {
        let eta = budget.etas[0];
        Phase {
            batch: self.batch,
            rows: self.rows,
            loss_weights: [eta, 1.0 - eta],
            ..budget.phase(self.label, &design.model, &self.loss)
        }
    }
}
