//! A program made ready on a device, and replayed.

use std::{
    collections::VecDeque,
    num::NonZero,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use rayon::prelude::*;
use wgpu::BufferUsages;

use super::{Dispatch, Gpu, Handle, Page, Program, pipeline::Shader, receipts::Receipts};

const DISPATCHES_PER_SUBMIT: usize = 512;
const SUBMITS_IN_FLIGHT: usize = 3;
/// A software adapter's allocations never fail; the system kills the process instead.
const SOFTWARE_MEMORY: u64 = 8 << 30;

/// Pipelines, bind groups and grids over buffers that were allocated up front.
pub struct Plan {
    pub(super) gpu: Gpu,
    pub(super) program: Program,
    buffers: Vec<wgpu::Buffer>,
    /// For each dispatch, with a bind group for each of its slices.
    bound: Vec<(wgpu::ComputePipeline, Vec<wgpu::BindGroup>)>,
    pub(super) receipts: Receipts,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    /// Whether the constant dispatches have run since their inputs were last written.
    constants_made: AtomicBool,
}

fn bind(
    gpu: &Gpu,
    buffers: &[wgpu::Buffer],
    dispatch: &Dispatch,
) -> Result<(wgpu::ComputePipeline, Vec<wgpu::BindGroup>)> {
    let (written, sliced) = (dispatch.bindings.iter().map(|bound| bound.written).collect(), dispatch.slices > 1);
    let pipeline = gpu.pipeline(&Shader { label: &dispatch.label, source: &dispatch.source, written, sliced })?;
    let group = |slice: u32| {
        let storage = dispatch.bindings.iter().map(|bound| {
            let Page { buffer, start, words } = bound.page;
            let (offset, size) = (4 * start as u64, NonZero::new(4 * words as u64));
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &buffers[buffer], offset, size })
        });
        let first_group = sliced.then(|| {
            let uniform = gpu.buffer(4, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            gpu.queue.write_buffer(&uniform, 0, bytemuck::bytes_of(&(slice * dispatch.grid[0] * dispatch.grid[1])));
            uniform
        });
        gpu.bind(&pipeline, storage.chain(first_group.as_ref().map(wgpu::Buffer::as_entire_binding)))
    };
    let groups = (0..dispatch.slices).map(group).collect();
    Ok((pipeline, groups))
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
        let bound =
            program.dispatches.par_iter().map(|dispatch| bind(gpu, &buffers, dispatch)).collect::<Result<_>>()?;
        gpu.healthy()?;
        Ok(Self {
            gpu: gpu.clone(),
            program,
            buffers,
            bound,
            receipts: Receipts::new(gpu),
            in_flight: VecDeque::new(),
            constants_made: AtomicBool::new(false),
        })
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
        let tensor = tensor.into();
        if self.program.slot(tensor).shared {
            self.constants_made.store(false, Ordering::Relaxed);
        }
        for (buffer, at, range) in self.program.pieces(tensor, model, 0..words) {
            self.gpu.queue.write_buffer(&self.buffers[buffer], 4 * at as u64, &bytes[4 * range.start..4 * range.end]);
        }
    }

    /// Waits for the device and returns one model's copy of a tensor.
    pub fn read<T: Pod>(&self, tensor: impl Into<Handle>, model: usize) -> Result<Vec<T>> {
        let tensor = tensor.into();
        self.read_all(&[(tensor, model, self.program.slot(tensor).len)])
    }

    /// The starts of several tensors, end to end, for one wait. Each is given with its model and its number of words.
    pub(crate) fn read_all<T: Pod>(&self, tensors: &[(Handle, usize, usize)]) -> Result<Vec<T>> {
        // A staging buffer can be no larger than a page, and also holds the receipt.
        let most = self.program.page_words / 2;
        let stretches = tensors.iter().flat_map(|&(tensor, model, words)| {
            (0..words).step_by(most).map(move |start| (tensor, model, start..words.min(start + most)))
        });
        let pieces: Vec<_> =
            stretches.flat_map(|(tensor, model, words)| self.program.pieces(tensor, model, words)).collect();
        let fit = pieces.iter().map(|(.., range)| range.len()).sum::<usize>() <= most;
        let mut values = Vec::new();
        for pieces in pieces.chunks(if fit { pieces.len().max(1) } else { 1 }) {
            let words = pieces.iter().map(|(.., range)| range.len()).sum();
            values.append(&mut self.receipts.download(words, |encoder, staging| {
                let mut filled = 0;
                for (buffer, at, range) in pieces {
                    let bytes = 4 * range.len() as u64;
                    encoder.copy_buffer_to_buffer(&self.buffers[*buffer], 4 * *at as u64, staging, filled, bytes);
                    filled += bytes;
                }
            })?);
        }
        Ok(values)
    }

    /// Copies stretches of one model's tensor in another plan into a tensor of its own, without passing through the host.
    /// Each stretch is its words there, and the model and the word that it goes to.
    pub(crate) fn copy(
        &self,
        (source, from, from_model): (&Self, Handle, usize),
        to: Handle,
        stretches: &[(Range<usize>, usize, usize)],
    ) -> Result<()> {
        self.receipts.encode(|encoder| {
            for (words, model, start) in stretches {
                for (read, read_at, part) in source.program.pieces(from, from_model, words.clone()) {
                    for (written, at, piece) in self.program.pieces(to, *model, start + part.start..start + part.end) {
                        let [read_at, at, bytes] =
                            [read_at + piece.start, at, piece.len()].map(|words| 4 * words as u64);
                        encoder.copy_buffer_to_buffer(
                            &source.buffers[read],
                            read_at,
                            &self.buffers[written],
                            at,
                            bytes,
                        );
                    }
                }
            }
        })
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
        self.run_models(steps, self.program.models)
    }

    /// The same for only the first `models` models.
    pub(crate) fn run_models(&mut self, steps: usize, models: usize) -> Result<()> {
        let most_work = self.gpu.adapter().capabilities.limits.submit_work;
        let slices = self.program.dispatches.iter().enumerate().flat_map(|(index, dispatch)| {
            (0..dispatch.slices as usize).map(move |slice| (index, slice, dispatch.work() / u64::from(dispatch.slices)))
        });
        let stale = steps > 0 && !self.constants_made.swap(true, Ordering::Relaxed);
        let dispatches = &self.program.dispatches;
        let of_step =
            |step| slices.clone().filter(move |&(index, ..)| !dispatches[index].constant || (stale && step == 0));
        let mut queued = (0..steps).flat_map(of_step).peekable();
        while queued.peek().is_some() {
            let submitted = self.receipts.dispatch(|pass| {
                let mut so_far = 0;
                for _ in 0..DISPATCHES_PER_SUBMIT {
                    let fits = |&(.., work): &(usize, usize, u64)| so_far == 0 || so_far + work <= most_work;
                    let Some((index, slice, work)) = queued.next_if(fits) else { break };
                    self.encode(pass, index, slice, models);
                    so_far += work;
                }
            });
            self.in_flight.extend(submitted?);
            if self.in_flight.len() > SUBMITS_IN_FLIGHT {
                self.gpu.wait(self.in_flight.pop_front())?;
            }
        }
        self.gpu.healthy()
    }

    /// Blocks until everything queued has run, and fails if any of it did not.
    pub fn finish(&self) -> Result<()> {
        self.receipts.download::<u32>(0, |_, _| {}).map(drop)
    }

    pub(super) fn encode(&self, pass: &mut wgpu::ComputePass<'_>, index: usize, slice: usize, models: usize) {
        let ((pipeline, groups), [x, y, z]) = (&self.bound[index], self.program.dispatches[index].grid);
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &groups[slice], &[]);
        pass.dispatch_workgroups(x, y, z.min(models as u32));
    }
}
