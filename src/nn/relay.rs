//! One network's results as another's input, without leaving the device.

use std::ops::Range;

use super::{Array, Predictor, predictor::Batches};
use crate::{error::Result, gpu::Stretch};

impl Predictor {
    /// Runs a row for each of `wanted`, as [`Self::run_with`] does, and returns what `next` makes of the first output.
    /// Each row's output is several of `next`'s rows, of which its ranges in `wanted` pick some.
    pub(crate) async fn run_into(
        &mut self,
        next: &mut Self,
        append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
        wanted: &[Vec<Range<usize>>],
    ) -> Result<Vec<Array>> {
        let first = self.runner(wanted.len());
        let next = next.runner(wanted.iter().flatten().map(Range::len).sum());
        let (output, in_part) = (first.outputs[0], first.input.batch());
        let (width, next_in_part) = (next.width(), next.input.batch());
        let mut results = next.no_results();
        let mut batches = Batches::new(wanted.len(), append);
        // The rows of `next`'s batch that have been given their values.
        let mut filled = 0;
        while let Some(rows) = batches.queue_next(first).await? {
            let mut moves = Vec::new();
            for (place, row) in rows.enumerate() {
                let start = place % in_part * (output.len() / in_part);
                for mut range in wanted[row].clone() {
                    while !range.is_empty() {
                        let at = filled % next_in_part;
                        let taken = range.len().min(next_in_part - at);
                        let from = start + range.start * width..start + (range.start + taken) * width;
                        moves.push((
                            Stretch { tensor: output, model: place / in_part, words: from },
                            Stretch {
                                tensor: next.input,
                                model: filled / next_in_part,
                                words: at * width..(at + taken) * width,
                            },
                        ));
                        range.start += taken;
                        filled += taken;
                        if filled == next.rows() {
                            next.plan.copy_from(&first.plan, &std::mem::take(&mut moves)).await?;
                            next.start(filled).await?;
                            next.read(std::mem::take(&mut filled), &mut results).await?;
                        }
                    }
                }
            }
            next.plan.copy_from(&first.plan, &moves).await?;
        }
        if filled > 0 {
            next.start(filled).await?;
            next.read(filled, &mut results).await?;
        }
        first.plan.finish_async().await?;
        Ok(results)
    }
}
