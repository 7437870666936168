//! One network's results as another's input, without leaving the device.

use std::ops::Range;

use anyhow::Result;

use super::{Array, Predictor};

impl Predictor {
    /// Runs `count` rows as [`Self::run_with`] does, and returns what `next` makes of the first output.
    /// Each row's output is several of `next`'s rows, of which `wanted` picks some, in ranges.
    pub fn run_into(
        &mut self,
        next: &mut Self,
        count: usize,
        append: impl FnMut(usize, &mut Vec<f32>) -> Result<()>,
        wanted: impl Fn(usize) -> Vec<Range<usize>>,
    ) -> Result<Vec<Array>> {
        let (output, in_part) = (self.outputs[0], self.input.batch());
        let (width, next_in_part) = (next.input.flatten().channels(), next.input.batch());
        let (mut results, mut filled) = (next.no_results(), 0);
        self.each_batch(count, append, |first, rows| {
            for (place, row) in rows.enumerate() {
                let (source, start) =
                    ((&first.plan, output.into(), place / in_part), place % in_part * (output.len() / in_part));
                let mut stretches = Vec::new();
                for mut range in wanted(row) {
                    while !range.is_empty() {
                        let (part, at) = (filled / next_in_part, filled % next_in_part);
                        let taken = range.len().min(next_in_part - at);
                        let words = start + range.start * width..start + (range.start + taken) * width;
                        stretches.push((words, part, at * width));
                        (range.start, filled) = (range.start + taken, filled + taken);
                        if filled == next.batch() {
                            next.plan.copy(source, next.input.into(), &std::mem::take(&mut stretches))?;
                            next.start(filled)?;
                            next.read(std::mem::take(&mut filled), &mut results)?;
                        }
                    }
                }
                next.plan.copy(source, next.input.into(), &stretches)?;
            }
            Ok(())
        })?;
        if filled > 0 {
            next.start(filled)?;
            next.read(filled, &mut results)?;
        }
        self.plan.finish()?;
        Ok(results)
    }
}
