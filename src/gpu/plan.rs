//! A program made ready on a device, and replayed.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use rayon::prelude::*;
use wgpu::BufferUsages;

use super::{Gpu, Handle, Program};

/// A submit ends at either bound: systems reset a GPU that is busy for about two seconds with one.
const FLOPS_PER_SUBMIT: u64 = 50_000_000_000;
const DISPATCHES_PER_SUBMIT: usize = 512;
const SUBMITS_IN_FLIGHT: usize = 3;
/// A software adapter's allocations never fail; the system kills the process instead.
const SOFTWARE_MEMORY: u64 = 8 << 30;

/// Pipelines, bind groups and grids over buffers that were allocated up front.
pub struct Plan {
    pub(super) gpu: Gpu,
    pub(super) program: Program,
    buffers: Vec<wgpu::Buffer>,
    bound: Vec<(wgpu::ComputePipeline, wgpu::BindGroup)>,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

impl Plan {
    /// Allocates and compiles. Every tensor starts at zero.
    pub fn new(gpu: &Gpu, program: Program) -> Result<Self> {
        ensure!(
            !gpu.adapter().capabilities.software || program.bytes() <= SOFTWARE_MEMORY,
            "this model needs {} GiB and a software adapter is given {}; try a smaller batch or model",
            program.bytes().div_ceil(1 << 30),
            SOFTWARE_MEMORY >> 30
        );
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffers: Vec<_> = program.buffers.iter().map(|&words| gpu.buffer(words, usage)).collect();
        gpu.healthy()?;
        let bind = |dispatch: &super::Dispatch| {
            let pipeline = gpu.pipeline(dispatch);
            let entries: Vec<_> = (0..)
                .zip(&dispatch.bindings)
                .map(|(binding, b)| wgpu::BindGroupEntry { binding, resource: buffers[b.buffer].as_entire_binding() })
                .collect();
            let layout = &pipeline.get_bind_group_layout(0);
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
            (pipeline, gpu.device.create_bind_group(&descriptor))
        };
        let bound = program.dispatches.par_iter().map(bind).collect();
        gpu.healthy()?;
        Ok(Self { gpu: gpu.clone(), program, buffers, bound, in_flight: VecDeque::new() })
    }

    /// What it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Overwrites the start of one model's copy of a tensor, after the work queued so far.
    pub fn write<T: Pod>(&self, tensor: impl Into<Handle>, model: usize, values: &[T]) {
        let mut bytes = std::borrow::Cow::Borrowed(bytemuck::cast_slice::<T, u8>(values));
        let words = bytes.len().div_ceil(4);
        if bytes.len() < 4 * words {
            bytes.to_mut().resize(4 * words, 0);
        }
        for (buffer, at, range) in self.program.pieces(tensor.into(), model, words) {
            self.gpu.queue.write_buffer(&self.buffers[buffer], 4 * at as u64, &bytes[4 * range.start..4 * range.end]);
        }
    }

    /// Waits for the device and returns one model's copy of a tensor.
    pub fn read<T: Pod>(&self, tensor: impl Into<Handle>, model: usize) -> Result<Vec<T>> {
        let tensor = tensor.into();
        let len = self.program.slots.get(&tensor).map_or(0, |slot| slot.len);
        let pieces = self.program.pieces(tensor, model, len);
        let mut values = Vec::new();
        for (buffer, at, range) in pieces {
            values.append(&mut self.gpu.download(range.len(), |encoder, staging| {
                encoder.copy_buffer_to_buffer(&self.buffers[buffer], 4 * at as u64, staging, 0, staging.size());
            })?);
        }
        Ok(values)
    }

    /// Fills every buffer that a step overwrites with NaN, so that a missed store cannot pass for a result.
    pub fn poison(&self) {
        for &buffer in &self.program.scratch {
            let nans = vec![f32::NAN; self.program.buffers[buffer]];
            self.gpu.queue.write_buffer(&self.buffers[buffer], 0, bytemuck::cast_slice(&nans));
        }
    }

    /// Queues `steps` replays. It blocks only to bound the work in flight.
    pub fn run(&mut self, steps: usize) -> Result<()> {
        let count = self.bound.len();
        let mut queued = (0..steps * count).map(|index| index % count).peekable();
        while queued.peek().is_some() {
            let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            let mut flops = 0;
            for index in queued.by_ref().take(DISPATCHES_PER_SUBMIT) {
                self.encode(&mut pass, index);
                flops += self.program.dispatches[index].flops;
                if flops > FLOPS_PER_SUBMIT {
                    break;
                }
            }
            drop(pass);
            self.in_flight.extend(self.gpu.queue.submit([encoder.finish()]));
            if self.in_flight.len() > SUBMITS_IN_FLIGHT {
                self.gpu.wait(self.in_flight.pop_front())?;
            }
        }
        self.gpu.healthy()
    }

    /// Blocks until everything queued has run.
    pub fn finish(&self) -> Result<()> {
        self.gpu.wait(None)
    }

    pub(super) fn encode(&self, pass: &mut wgpu::ComputePass<'_>, index: usize) {
        let ((pipeline, group), [x, y, z]) = (&self.bound[index], self.program.dispatches[index].grid);
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, group, &[]);
        pass.dispatch_workgroups(x, y, z);
    }
}
