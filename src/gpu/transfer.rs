//! Moving tensors between the host and a plan, and between plans.

use std::{borrow::Cow, ops::Range, sync::atomic::Ordering};

use bytemuck::Pod;

use super::{Plan, block};
use crate::{
    error::{Result, ensure},
    tape::Tensor,
};

/// Some words of one model's copy of a tensor.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub tensor: Tensor,
    pub model: usize,
    pub words: Range<usize>,
}

fn bytes(words: usize) -> u64 {
    4 * words as u64
}

impl Plan {
    /// Sets one model's copy of an input, after the work queued so far.
    pub fn write(&self, tensor: Tensor, model: usize, values: &[f32]) -> Result<()> {
        let len = self.program.slot(tensor)?.len;
        ensure!(values.len() == len, Usage, "{} values do not fill a tensor of {}", values.len(), tensor.shape);
        self.write_start(tensor, model, values)
    }

    /// Overwrites the start of an input with values of any type.
    pub(crate) fn write_start<T: Pod>(&self, tensor: Tensor, model: usize, values: &[T]) -> Result<()> {
        let slot = self.program.slot(tensor)?;
        ensure!(slot.is_input, Usage, "the tensor {} is a result, and only an input can be written", tensor.shape);
        let mut data = Cow::Borrowed(bytemuck::cast_slice::<T, u8>(values));
        let words = data.len().div_ceil(4);
        if data.len() < 4 * words {
            data.to_mut().resize(4 * words, 0);
        }
        if slot.shared {
            self.revision.fetch_add(1, Ordering::Relaxed);
        }
        for piece in self.program.pieces(&Stretch { tensor, model, words: 0..words })? {
            let part = &data[4 * piece.among.start..4 * piece.among.end];
            self.receipts
                .faults
                .watch(|| self.gpu.queue.write_buffer(&self.buffers[piece.buffer], bytes(piece.at), part));
        }
        Ok(())
    }

    /// Waits for the device, and returns one model's copy of an input, or of a result that was asked for.
    pub fn read(&self, tensor: Tensor, model: usize) -> Result<Vec<f32>> {
        block(self.read_async(tensor, model))
    }

    /// [`Self::read`] without blocking.
    pub async fn read_async(&self, tensor: Tensor, model: usize) -> Result<Vec<f32>> {
        let slot = self.program.slot(tensor)?;
        ensure!(slot.is_input || self.ran_on.is_some(), Usage, "the plan has no results before its first step");
        self.read_all(&[Stretch { tensor, model, words: 0..slot.len }]).await
    }

    /// Several stretches, end to end, for one wait.
    pub(crate) async fn read_all<T: Pod>(&self, stretches: &[Stretch]) -> Result<Vec<T>> {
        // A staging buffer can be no larger than a page, and also holds the receipt.
        let most = self.program.page_words / 2;
        let mut pieces = Vec::new();
        for stretch in stretches {
            for start in stretch.words.clone().step_by(most) {
                let words = start..stretch.words.end.min(start + most);
                pieces.append(&mut self.program.pieces(&Stretch { words, ..*stretch })?);
            }
        }
        let all_fit = pieces.iter().map(|piece| piece.among.len()).sum::<usize>() <= most;
        let mut values = Vec::new();
        for pieces in pieces.chunks(if all_fit { pieces.len().max(1) } else { 1 }) {
            let words = pieces.iter().map(|piece| piece.among.len()).sum();
            let copy = |encoder: &mut wgpu::CommandEncoder, staging: &wgpu::Buffer| {
                let mut filled = 0;
                for piece in pieces {
                    let size = bytes(piece.among.len());
                    encoder.copy_buffer_to_buffer(&self.buffers[piece.buffer], bytes(piece.at), staging, filled, size);
                    filled += size;
                }
            };
            values.append(&mut self.receipts.download(words, copy).await?);
        }
        Ok(values)
    }

    /// Copies stretches of another plan to as long ones of its own, without passing through the host.
    pub(crate) async fn copy_from(&self, source: &Self, moves: &[(Stretch, Stretch)]) -> Result<()> {
        let mut copies = Vec::new();
        for (from, to) in moves {
            for read in source.program.pieces(from)? {
                let words = to.words.start + read.among.start..to.words.start + read.among.end;
                let written = self.program.pieces(&Stretch { words, ..*to })?;
                copies.extend(written.into_iter().map(|written| (read.clone(), written)));
            }
        }
        let record = |encoder: &mut wgpu::CommandEncoder| {
            for (read, written) in &copies {
                let (from, to) = (&source.buffers[read.buffer], &self.buffers[written.buffer]);
                let size = bytes(written.among.len());
                encoder.copy_buffer_to_buffer(from, bytes(read.at + written.among.start), to, bytes(written.at), size);
            }
        };
        self.receipts.encode(record).await
    }

    /// Fills every buffer that a step overwrites with NaN, so that a missed store cannot pass for a result.
    pub(crate) fn poison(&self) {
        for &buffer in &self.program.scratch {
            let nans = vec![f32::NAN; self.program.buffers[buffer]];
            let write = || self.gpu.queue.write_buffer(&self.buffers[buffer], 0, bytemuck::cast_slice(&nans));
            self.receipts.faults.watch(write);
        }
    }
}
