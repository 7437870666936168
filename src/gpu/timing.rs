//! How long each dispatch of a plan takes.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use wgpu::BufferUsages;

use super::{Plan, block, plan::Slice};
use crate::error::Result;

/// What measured a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// The device's own timestamps.
    Timestamps,
    /// The host's clock around one submit, which includes the submit's latency.
    Wall,
}

/// The time of each dispatch in one step.
#[derive(Clone, Debug)]
pub struct Timings {
    /// In the order of the dispatches.
    pub seconds: Vec<f64>,
    /// What measured them.
    pub clock: Clock,
}

/// Durations from pairs of ticks, unless the driver filled them with zeros or nonsense.
fn durations(ticks: &[u64], nanoseconds_per_tick: f32) -> Option<Vec<f64>> {
    let elapsed: Vec<u64> = ticks.chunks(2).map(|pair| pair[1].checked_sub(pair[0])).collect::<Option<_>>()?;
    let seconds = |&ticks: &u64| ticks as f64 * f64::from(nanoseconds_per_tick) * 1e-9;
    elapsed.iter().any(|&ticks| ticks > 0).then(|| elapsed.iter().map(seconds).collect())
}

impl Plan {
    /// Runs one step with each dispatch in a pass of its own, since Apple GPUs can time only whole passes.
    pub(crate) fn time(&self) -> Result<Timings> {
        self.finish()?;
        if self.gpu.adapter().capabilities.timestamps
            && let Some(seconds) = durations(&self.ticks()?, self.gpu.queue.get_timestamp_period())
        {
            return Ok(Timings { seconds, clock: Clock::Timestamps });
        }
        let by_wall = |index| {
            let start = Instant::now();
            self.submit_alone(index, None)?;
            block(self.gpu.wait(None)).map(|()| start.elapsed().as_secs_f64())
        };
        let seconds = (0..self.program.dispatches.len()).map(by_wall).collect::<Result<_>>()?;
        self.finish()?;
        Ok(Timings { seconds, clock: Clock::Wall })
    }

    fn submit_alone(&self, index: usize, queries: Option<&wgpu::QuerySet>) -> Result<()> {
        let slices = self.program.dispatches[index].slices as usize;
        for slice in 0..slices {
            let [begins, ends] = [slice == 0, slice + 1 == slices];
            let timestamp_writes =
                queries.filter(|_| begins || ends).map(|query_set| wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: begins.then_some(2 * index as u32),
                    end_of_pass_write_index: ends.then_some(2 * index as u32 + 1),
                });
            let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
            block(self.receipts.encode(|encoder| {
                self.encode(
                    &mut encoder.begin_compute_pass(&descriptor),
                    Slice { dispatch: index, number: slice },
                    self.program.models,
                );
            }))?;
        }
        Ok(())
    }

    fn ticks(&self) -> Result<Vec<u64>> {
        let dispatches = self.program.dispatches.len();
        let count = 2 * dispatches as u32;
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let queries = self.receipts.faults.watch(|| self.gpu.device.create_query_set(&descriptor));
        (0..dispatches).try_for_each(|index| self.submit_alone(index, Some(&queries)))?;
        self.finish()?;
        block(self.receipts.download(4 * dispatches, |encoder, staging| {
            let resolved = self.gpu.buffer(4 * dispatches, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
            encoder.resolve_query_set(&queries, 0..count, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, staging, 0, resolved.size());
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::durations;

    #[test]
    fn zero_or_backward_timestamps_are_not_trusted() {
        assert_eq!(durations(&[0, 0, 0, 0], 1.0), None);
        assert_eq!(durations(&[5, 9, 20, 10], 1.0), None);
        assert_eq!(durations(&[0, 500_000_000], 2.0), Some(vec![1.0]));
    }
}
