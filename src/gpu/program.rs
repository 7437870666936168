//! Work described as data: what lowering produces and a [`Plan`](super::Plan) executes.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use super::{Capabilities, Stretch};
use crate::{
    error::{Result, ensure, error},
    shader::Feature,
    tape::{Tensor, TensorKey},
};

/// A stretch of a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// An index into [`Program::buffers`].
    pub buffer: usize,
    /// Its first word there.
    pub start: usize,
    /// Its length.
    pub words: usize,
}

/// Where a tensor lives. Model `m`'s values start at word `m * stride + offset` of its pages laid end to end.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Its memory.
    pub pages: Vec<Page>,
    /// Words before its first value.
    pub offset: usize,
    /// Words from one model to the next; 0 if the models share it.
    pub stride: usize,
    /// Whether one copy serves all models, and only the host changes it.
    pub shared: bool,
    /// Whether it lasts from step to step, and the host may write it.
    pub is_input: bool,
    /// Words in one model's copy.
    pub len: usize,
}

/// As much of a [`Stretch`] as lies in one page.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub buffer: usize,
    /// The word of the buffer that it starts at.
    pub at: usize,
    /// Its words, counted from the start of the stretch.
    pub among: Range<usize>,
}

/// A page as one dispatch uses it.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// What is bound.
    pub page: Page,
    /// Whether the shader stores to it.
    pub written: bool,
}

/// One shader over one grid.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The kernels in it, by name.
    pub label: String,
    /// A line for each kernel: its shapes, and what was fused into it.
    pub details: Vec<String>,
    /// The whole WGSL module.
    pub source: String,
    /// What it needs of the device.
    pub features: BTreeSet<Feature>,
    /// Whether all its code may run without bounds checks.
    pub trusted: bool,
    /// In binding order.
    pub bindings: Vec<Binding>,
    /// Workgroups; the last axis counts models.
    pub grid: [u32; 3],
    /// The times that the grid is run, each on the next workgroups. More than one only if it is too long for a submit.
    pub slices: u32,
    /// Whether it reads only [shared](Slot::shared) inputs, and so runs only in the first step after one is written.
    pub constant: bool,
    /// Floating-point operations in its matrix products.
    pub flops: u64,
    /// Bytes moved if each of its tensors is touched once.
    pub bytes: u64,
    /// Those of them that it writes as the partial results of split products.
    pub partial_bytes: u64,
}

impl Dispatch {
    /// A measure of its time: its arithmetic, and as much again as could be done while its bytes move.
    pub fn work(&self) -> u64 {
        self.flops + 16 * self.bytes
    }
}

/// A list of dispatches over buffers of known sizes. It displays as a line for each kernel.
#[derive(Clone, Debug)]
pub struct Program {
    /// The size of each buffer, in words.
    pub(crate) buffers: Vec<usize>,
    /// The buffers whose contents no step needs from the one before.
    pub(crate) scratch: Vec<usize>,
    /// The size of every page of a tensor but its last.
    pub(crate) page_words: usize,
    /// The inputs, and the results that were asked for.
    pub(crate) slots: HashMap<TensorKey, Slot>,
    /// In order.
    pub(crate) dispatches: Vec<Dispatch>,
    /// Independent models that run side by side.
    pub(crate) models: usize,
    /// What its kernels count on.
    pub(crate) capabilities: Capabilities,
}

impl Program {
    /// The device memory that it needs.
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|&words| 4 * words as u64).sum()
    }

    pub(super) fn slot(&self, tensor: Tensor) -> Result<&Slot> {
        self.slots.get(&tensor.key()).ok_or_else(|| {
            error!(
                Usage,
                "the tensor {} is no input of this program, and was not asked for when it was lowered", tensor.shape
            )
        })
    }

    pub(super) fn pieces(&self, Stretch { tensor, model, words }: &Stretch) -> Result<Vec<Piece>> {
        let slot = self.slot(*tensor)?;
        ensure!(words.end <= slot.len, Usage, "{} words do not fit in a tensor of {}", words.end, slot.len);
        ensure!(*model < self.models, Usage, "there is no model {model} among {}", self.models);
        let start = model * slot.stride + slot.offset + words.start;
        let mut pieces = Vec::new();
        let mut done = 0;
        while done < words.len() {
            let page = slot.pages[(start + done) / self.page_words];
            let within = (start + done) % self.page_words;
            let end = words.len().min(done + self.page_words - within);
            pieces.push(Piece { buffer: page.buffer, at: page.start + within, among: done..end });
            done = end;
        }
        Ok(pieces)
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (index, dispatch) in self.dispatches.iter().enumerate() {
            let slices = if dispatch.slices > 1 { format!(" in {} slices", dispatch.slices) } else { String::new() };
            let once = if dispatch.constant { ", only when the weights change" } else { "" };
            writeln!(
                f,
                "{:3}  grid {:?}{slices}, {} buffers{once}",
                index + 1,
                dispatch.grid,
                dispatch.bindings.len()
            )?;
            dispatch.details.iter().try_for_each(|line| writeln!(f, "       {line}"))?;
        }
        let total = |count: fn(&Dispatch) -> u64| self.dispatches.iter().map(count).sum::<u64>() as f64;
        let (partial, flops) = (total(|dispatch| dispatch.partial_bytes), total(|dispatch| dispatch.flops));
        let mebibyte = f64::from(1 << 20);
        writeln!(f, "split products write {:.1} MiB of partial sums", partial / mebibyte)?;
        let (count, mebibytes) = (self.dispatches.len(), self.bytes() as f64 / mebibyte);
        write!(f, "{count} dispatches, {:.2} GFLOP, {mebibytes:.1} MiB", flops / 1e9)
    }
}
