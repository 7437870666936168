//! Submits that prove that they ran. Metal reports none that timed out or ran out of memory
//! (wgpu#9545), and the buffers then hold an earlier step's numbers.

use std::sync::{
    OnceLock,
    atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, ensure};
use wgpu::BufferUsages;

use super::{Gpu, pipeline::Shader};

/// The size of `issued` and of `finished`. Twin: `shaders/receipt.wgsl`.
const FIELD_BYTES: u64 = 4;

/// Counts one plan's submits, on the host and on the device.
pub(super) struct Receipts {
    gpu: Gpu,
    counts: wgpu::Buffer,
    issued: AtomicU32,
    /// Compiled at the first submit, so that a plan that is only explained compiles nothing but itself.
    counter: OnceLock<(wgpu::ComputePipeline, wgpu::BindGroup)>,
}

impl Receipts {
    pub fn new(gpu: &Gpu) -> Self {
        let counts = gpu.buffer(2, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
        Self { gpu: gpu.clone(), counts, issued: AtomicU32::new(0), counter: OnceLock::new() }
    }

    fn counter(&self) -> Result<&(wgpu::ComputePipeline, wgpu::BindGroup)> {
        if let Some(counter) = self.counter.get() {
            return Ok(counter);
        }
        let source = include_str!("../../shaders/receipt.wgsl");
        let pipeline = self.gpu.pipeline(&Shader { label: "receipt", source, written: vec![true], sliced: false })?;
        let group = self.gpu.bind(&pipeline, [self.counts.as_entire_binding()]);
        Ok(self.counter.get_or_init(|| (pipeline, group)))
    }

    /// Ends the commands with the counter's dispatch, and returns what it will count.
    fn sign(&self, encoder: &mut wgpu::CommandEncoder) -> Result<u32> {
        let (pipeline, group) = self.counter()?;
        let issued = self.issued.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        self.gpu.queue.write_buffer(&self.counts, 0, bytemuck::bytes_of(&issued));
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        Ok(issued)
    }

    /// Queues the commands that `record` records.
    pub fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<Option<wgpu::SubmissionIndex>> {
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.sign(&mut encoder)?;
        Ok(self.gpu.queue.submit([encoder.finish()]))
    }

    /// Reads `words` words, which `copy` puts into the staging buffer that it is given. Fails unless every submit so far ran.
    pub fn download<T: bytemuck::Pod>(
        &self,
        words: usize,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Result<Vec<T>> {
        let staging = self.gpu.buffer(words + 1, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        copy(&mut encoder, &staging);
        let issued = self.sign(&mut encoder)?;
        encoder.copy_buffer_to_buffer(&self.counts, FIELD_BYTES, &staging, 4 * words as u64, FIELD_BYTES);
        self.gpu.queue.submit([encoder.finish()]);

        let (sender, mapped) = std::sync::mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.gpu.wait(None)?;
        // Another thread's poll may be the one that runs the callback.
        mapped.recv()?.context("reading from the device")?;
        let bytes = staging.get_mapped_range(..)?;
        let (values, finished) = bytes.split_at(4 * words);
        ensure!(
            finished == bytemuck::bytes_of(&issued),
            "{} did not finish the work that it was given. It may have timed out or run out of memory; \
             try a smaller batch or model",
            self.gpu.adapter().name
        );
        Ok(bytemuck::pod_collect_to_vec(values))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submit_that_never_ran_fails_every_later_read() {
        let gpu = Gpu::new().unwrap();
        let receipts = Receipts::new(&gpu);
        let read = || receipts.download::<u32>(0, |_, _| {});
        receipts.submit(|_| {}).unwrap();
        read().unwrap();
        receipts.sign(&mut gpu.device.create_command_encoder(&Default::default())).unwrap();
        receipts.submit(|_| {}).unwrap();
        for _ in 0..2 {
            assert!(read().unwrap_err().to_string().contains("did not finish"));
        }
    }
}
