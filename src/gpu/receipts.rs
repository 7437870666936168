//! Submits that prove that they ran. Metal reports none that timed out or ran out of memory
//! (wgpu#9545), and the buffers then hold an earlier step's numbers. Its command buffers fail one
//! by one, and wgpu makes one of each pass and of each run of copies, so the proof has to be inside each.

use std::sync::{Mutex, OnceLock};

use wgpu::BufferUsages;

use super::{Gpu, faults::Faults, pipeline::Module};
use crate::error::{ErrorKind, Result, WithKind, ensure};

/// The size of `issued` and of `finished`. Twin: `shaders/receipt.wgsl`.
const FIELD_BYTES: u64 = 4;

/// Counts one plan's submits, on the host and on the device.
pub(super) struct Receipts {
    gpu: Gpu,
    pub faults: Faults,
    counts: wgpu::Buffer,
    /// What is copied to `issued`.
    ticket: wgpu::Buffer,
    /// Locked from a ticket's issue to its submit.
    issued: Mutex<u32>,
    /// Compiled at the first submit, so that a plan that is only explained compiles nothing but itself.
    counter: OnceLock<(wgpu::ComputePipeline, wgpu::BindGroup)>,
}

impl Receipts {
    pub fn new(gpu: &Gpu) -> Self {
        let faults = Faults::new(gpu);
        let copied = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let counts = faults.watch(|| gpu.buffer(2, BufferUsages::STORAGE | copied));
        let ticket = faults.watch(|| gpu.buffer(1, copied));
        Self { gpu: gpu.clone(), faults, counts, ticket, issued: Mutex::new(0), counter: OnceLock::new() }
    }

    async fn counter(&self) -> Result<&(wgpu::ComputePipeline, wgpu::BindGroup)> {
        if let Some(counter) = self.counter.get() {
            return Ok(counter);
        }
        let module = Module {
            label: "receipt",
            source: include_str!("../../shaders/receipt.wgsl"),
            written: vec![true],
            sliced: false,
            trusted: true,
            has_matrices: false,
        };
        let pipeline = self.gpu.compile(&module).await?;
        let group = self.faults.watch(|| self.gpu.bind(&pipeline, [self.counts.as_entire_binding()]));
        Ok(self.counter.get_or_init(|| (pipeline, group)))
    }

    /// Queues some copies, a pass, and more copies. Returns the submit, and the count that the device will then have.
    async fn submit(
        &self,
        before: impl FnOnce(&mut wgpu::CommandEncoder),
        dispatches: impl FnOnce(&mut wgpu::ComputePass<'_>),
        after: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<(Option<wgpu::SubmissionIndex>, u32)> {
        let (pipeline, group) = self.counter().await?;
        let submitted = self.faults.watch(|| {
            let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
            before(&mut encoder);
            encoder.copy_buffer_to_buffer(&self.ticket, 0, &self.counts, 0, FIELD_BYTES);
            let mut pass = encoder.begin_compute_pass(&Default::default());
            dispatches(&mut pass);
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(1, 1, 1);
            drop(pass);
            after(&mut encoder);

            let mut issued = self.issued.lock().expect("no thread panics while it submits");
            *issued = issued.wrapping_add(1);
            self.gpu.queue.write_buffer(&self.ticket, 0, bytemuck::bytes_of(&*issued));
            (self.gpu.queue.submit([encoder.finish()]), *issued)
        });
        self.faults.check().await?;
        Ok(submitted)
    }

    /// Queues the dispatches that `record` records.
    pub async fn dispatch(
        &self,
        record: impl FnOnce(&mut wgpu::ComputePass<'_>),
    ) -> Result<Option<wgpu::SubmissionIndex>> {
        Ok(self.submit(|_| {}, record, |_| {}).await?.0)
    }

    /// Queues the copies that `record` records, or a pass that must be timed alone.
    pub async fn encode(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        self.submit(record, |_| {}, |_| {}).await.map(drop)
    }

    /// Reads `words` words, which `copy` puts into the staging buffer that it is given. Fails unless every submit so far ran.
    pub async fn download<T: bytemuck::Pod>(
        &self,
        words: usize,
        copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Result<Vec<T>> {
        let staging = self.faults.watch(|| self.gpu.buffer(words + 1, BufferUsages::MAP_READ | BufferUsages::COPY_DST));
        let copy_with_count = |encoder: &mut wgpu::CommandEncoder| {
            copy(encoder, &staging);
            encoder.copy_buffer_to_buffer(&self.counts, FIELD_BYTES, &staging, 4 * words as u64, FIELD_BYTES);
        };
        let (_, issued) = self.submit(|_| {}, |_| {}, copy_with_count).await?;

        self.gpu.map(&staging, &self.faults).await?;
        let bytes = staging.get_mapped_range(..).with_kind(ErrorKind::Plan)?;
        let (values, finished) = bytes.split_at(4 * words);
        ensure!(
            finished == bytemuck::bytes_of(&issued),
            Plan,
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
    use crate::gpu::block;

    fn read(receipts: &Receipts) -> Result<Vec<u32>> {
        block(receipts.download(0, |_, _| {}))
    }

    #[test]
    fn a_submit_that_never_ran_fails_every_later_read() {
        let receipts = Receipts::new(&Gpu::new().unwrap());
        block(receipts.dispatch(|_| {})).unwrap();
        read(&receipts).unwrap();
        *receipts.issued.lock().unwrap() += 1;
        block(receipts.dispatch(|_| {})).unwrap();
        for _ in 0..2 {
            assert!(read(&receipts).unwrap_err().to_string().contains("did not finish"));
        }
    }

    #[test]
    fn threads_that_read_at_once_lose_no_receipt() {
        let receipts = Receipts::new(&Gpu::new().unwrap());
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| (0..50).for_each(|_| drop(read(&receipts).unwrap())))))
        });
        read(&receipts).unwrap();
    }
}
