//! A program made ready on a device, and replayed.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use rayon::prelude::*;
use wgpu::BufferUsages;

use super::{Dispatch, Gpu, Page, Program, block, pipeline::Module, receipts::Receipts};
use crate::{
    error::{Result, ensure},
    shader::Feature,
    tape::Tensor,
};

const DISPATCHES_PER_SUBMIT: usize = 512;
const SUBMITS_IN_FLIGHT: usize = 3;
/// A software adapter's allocations never fail; the system kills the process instead.
const SOFTWARE_MEMORY: u64 = 8 << 30;

/// Pipelines, bind groups and grids over buffers that were allocated up front.
///
/// After an error from the device, every later call on that plan fails, and other plans go on.
pub struct Plan {
    pub(super) gpu: Gpu,
    pub(super) program: Program,
    pub(super) buffers: Vec<wgpu::Buffer>,
    /// For each dispatch.
    bound: Vec<Bound>,
    pub(super) receipts: Receipts,
    in_flight: VecDeque<Option<wgpu::SubmissionIndex>>,
    /// Counts the writes to shared inputs, for all the plans that have them.
    pub(super) revision: Arc<AtomicU64>,
    /// The revision that the constant dispatches last ran on. None before the first step.
    pub(super) ran_on: Option<u64>,
}

struct Bound {
    pipeline: wgpu::ComputePipeline,
    /// For each slice.
    groups: Vec<wgpu::BindGroup>,
}

/// One run of a dispatch's grid.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub dispatch: usize,
    pub number: usize,
}

fn module(dispatch: &Dispatch) -> Module<'_> {
    Module {
        label: &dispatch.label,
        source: &dispatch.source,
        written: dispatch.bindings.iter().map(|bound| bound.written).collect(),
        sliced: dispatch.slices > 1,
        trusted: dispatch.trusted,
        has_matrices: dispatch.features.contains(&Feature::Matrices),
    }
}

fn bind(gpu: &Gpu, buffers: &[wgpu::Buffer], dispatch: &Dispatch, pipeline: wgpu::ComputePipeline) -> Bound {
    let group = |slice: u32| {
        let storage = dispatch.bindings.iter().map(|bound| {
            let Page { buffer, start, words } = bound.page;
            let (offset, size) = (4 * start as u64, NonZero::new(4 * words as u64));
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &buffers[buffer], offset, size })
        });
        let first_group = (dispatch.slices > 1).then(|| {
            let uniform = gpu.buffer(4, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            gpu.queue.write_buffer(&uniform, 0, bytemuck::bytes_of(&(slice * dispatch.grid[0] * dispatch.grid[1])));
            uniform
        });
        gpu.bind(&pipeline, storage.chain(first_group.as_ref().map(wgpu::Buffer::as_entire_binding)))
    };
    Bound { groups: (0..dispatch.slices).map(group).collect(), pipeline }
}

/// Kernels that count on other subgroups or matrices than the device's would run, and give wrong numbers.
fn check_fit(gpu: &Gpu, program: &Program) -> Result<()> {
    let (has, assumed) = (gpu.adapter().capabilities, program.capabilities);
    let uses = |feature| program.dispatches.iter().any(|dispatch| dispatch.features.contains(&feature));
    let subgroups_fit = !uses(Feature::Subgroups) || has.subgroup_sizes == assumed.subgroup_sizes;
    let matrices_fit = !uses(Feature::Matrices) || has.matrix_tile == assumed.matrix_tile;
    ensure!(subgroups_fit && matrices_fit, Usage, "the program was lowered for another adapter than {}", gpu.adapter());
    ensure!(
        !has.software || program.bytes() <= SOFTWARE_MEMORY,
        TooLarge,
        "this model needs {} GiB and a software adapter is given {}; try a smaller batch or model",
        program.bytes().div_ceil(1 << 30),
        SOFTWARE_MEMORY >> 30
    );
    Ok(())
}

impl Plan {
    /// Allocates and compiles. Every input starts at zero.
    pub fn new(gpu: &Gpu, program: Program) -> Result<Self> {
        block(Self::new_async(gpu, program))
    }

    /// [`Self::new`] without blocking.
    pub async fn new_async(gpu: &Gpu, program: Program) -> Result<Self> {
        Self::around(gpu, program, HashMap::new(), Arc::default()).await
    }

    /// A plan for another program, which reads some shared inputs from this one's memory.
    /// Each pair is a tensor of this plan and the same of that program.
    pub(crate) async fn beside(&self, program: Program, pairs: &[(Tensor, Tensor)]) -> Result<Self> {
        let mut borrowed = HashMap::new();
        for &(own, other) in pairs {
            let (own, other) = (self.program.slot(own)?, program.slot(other)?);
            let alike = own.shared && other.shared && own.len == other.len;
            ensure!(alike, Usage, "plans can have in common only shared inputs of one size");
            // A shared tensor's pages are whole buffers.
            for (own, other) in own.pages.iter().zip(&other.pages) {
                borrowed.insert(other.buffer, self.buffers[own.buffer].clone());
            }
        }
        Self::around(&self.gpu, program, borrowed, self.revision.clone()).await
    }

    async fn around(
        gpu: &Gpu,
        program: Program,
        mut borrowed: HashMap<usize, wgpu::Buffer>,
        revision: Arc<AtomicU64>,
    ) -> Result<Self> {
        check_fit(gpu, &program)?;
        let receipts = Receipts::new(gpu);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let allocate = |(index, &words)| borrowed.remove(&index).unwrap_or_else(|| gpu.buffer(words, usage));
        let buffers: Vec<_> = receipts.faults.watch(|| program.buffers.iter().enumerate().map(allocate).collect());
        receipts.faults.check().await?;

        let compiled: Vec<_> = program.dispatches.par_iter().map(|dispatch| gpu.compile(&module(dispatch))).collect();
        let mut bound = Vec::new();
        for (dispatch, compiled) in program.dispatches.iter().zip(compiled) {
            let pipeline = compiled.await?;
            bound.push(receipts.faults.watch(|| bind(gpu, &buffers, dispatch, pipeline)));
        }
        receipts.faults.check().await?;
        let in_flight = VecDeque::new();
        Ok(Self { gpu: gpu.clone(), program, buffers, bound, receipts, in_flight, revision, ran_on: None })
    }

    /// What it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Queues `steps` replays. It waits only to bound the work in flight.
    pub fn run(&mut self, steps: usize) -> Result<()> {
        block(self.run_async(steps))
    }

    /// [`Self::run`] without blocking.
    pub async fn run_async(&mut self, steps: usize) -> Result<()> {
        self.run_models(steps, self.program.models).await
    }

    fn slices(&self, with_constants: bool) -> Vec<Slice> {
        let dispatches = self.program.dispatches.iter().enumerate();
        let due = dispatches.filter(|(_, dispatch)| with_constants || !dispatch.constant);
        due.flat_map(|(dispatch, its)| (0..its.slices as usize).map(move |number| Slice { dispatch, number })).collect()
    }

    /// Queues replays of only the first `models` models.
    pub(crate) async fn run_models(&mut self, steps: usize, models: usize) -> Result<()> {
        let Some(later_steps) = steps.checked_sub(1) else { return self.receipts.faults.check().await };
        let revision = self.revision.load(Ordering::Relaxed);
        let stale = self.ran_on != Some(revision);
        let (first, later) = (self.slices(stale), self.slices(false));
        let mut queued = first.iter().chain(std::iter::repeat_n(&later, later_steps).flatten()).peekable();
        let most_work = self.gpu.adapter().capabilities.limits.submit_work;
        while queued.peek().is_some() {
            let mut submit = Vec::new();
            let mut work = 0;
            while let Some(&&slice) = queued.peek() {
                let dispatch = &self.program.dispatches[slice.dispatch];
                work += dispatch.work() / u64::from(dispatch.slices);
                if submit.len() == DISPATCHES_PER_SUBMIT || (work > most_work && !submit.is_empty()) {
                    break;
                }
                submit.extend(queued.next());
            }
            let record =
                |pass: &mut wgpu::ComputePass<'_>| submit.iter().for_each(|&slice| self.encode(pass, slice, models));
            let submitted = self.receipts.dispatch(record).await?;
            self.in_flight.push_back(submitted);
            if self.in_flight.len() > SUBMITS_IN_FLIGHT {
                let oldest = self.in_flight.pop_front().flatten();
                self.gpu.wait(oldest).await?;
            }
        }
        // Only now, since a future can be dropped wherever it waits.
        self.ran_on = Some(revision);
        Ok(())
    }

    /// Waits until everything queued has run, and fails if any of it did not.
    pub fn finish(&self) -> Result<()> {
        block(self.finish_async())
    }

    /// [`Self::finish`] without blocking.
    pub async fn finish_async(&self) -> Result<()> {
        self.receipts.download::<u32>(0, |_, _| {}).await.map(drop)
    }

    pub(super) fn encode(&self, pass: &mut wgpu::ComputePass<'_>, slice: Slice, models: usize) {
        let Bound { pipeline, groups } = &self.bound[slice.dispatch];
        let [x, y, z] = self.program.dispatches[slice.dispatch].grid;
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &groups[slice.number], &[]);
        pass.dispatch_workgroups(x, y, z.min(models as u32));
    }
}
