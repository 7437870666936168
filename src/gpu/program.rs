//! Work described as data: what lowering produces and a [`Plan`](super::Plan) executes.

use std::{collections::HashMap, ops::Range};

/// Names a tensor that the host can read or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub(crate) usize);

/// Where a tensor lives. Model `m`'s values start at word `m * stride + offset` of its pages laid end to end.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Indices into [`Program::buffers`].
    pub pages: Vec<usize>,
    /// Words before its first value.
    pub offset: usize,
    /// Words from one model to the next; 0 if the models share it.
    pub stride: usize,
    /// Words in one model's copy.
    pub len: usize,
}

/// A buffer as one dispatch uses it.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// An index into [`Program::buffers`].
    pub buffer: usize,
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
    /// In binding order.
    pub bindings: Vec<Binding>,
    /// Workgroups; the last axis counts models.
    pub grid: [u32; 3],
    /// Floating-point operations in its matrix products.
    pub flops: u64,
    /// Bytes moved if each of its tensors is touched once.
    pub bytes: u64,
}

/// A list of dispatches over buffers of known sizes.
#[derive(Clone, Debug)]
pub struct Program {
    /// The size of each buffer, in words.
    pub buffers: Vec<usize>,
    /// The buffers whose contents no step needs from the one before.
    pub scratch: Vec<usize>,
    /// The size of every page of a tensor but its last.
    pub page_words: usize,
    /// The inputs, and the results that were asked for.
    pub slots: HashMap<Handle, Slot>,
    /// In order.
    pub dispatches: Vec<Dispatch>,
    /// Independent models that run side by side.
    pub models: usize,
}

impl Program {
    /// The device memory that it needs.
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|&words| 4 * words as u64).sum()
    }

    /// The pieces of a tensor's first `len` words: a buffer, the word it starts at there, and its range of the tensor.
    pub(super) fn pieces(&self, tensor: Handle, model: usize, len: usize) -> Vec<(usize, usize, Range<usize>)> {
        let slot = self.slots.get(&tensor).expect("the tensor is an input, or was named when the tape was lowered");
        assert!(len <= slot.len, "{len} words do not fit in a tensor of {}", slot.len);
        assert!(model < self.models, "there is no model {model} among {}", self.models);
        let (start, mut done, mut pieces) = (model * slot.stride + slot.offset, 0, Vec::new());
        while done < len {
            let (page, at) = ((start + done) / self.page_words, (start + done) % self.page_words);
            let end = len.min(done + self.page_words - at);
            pieces.push((slot.pages[page], at, done..end));
            done = end;
        }
        pieces
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (index, dispatch) in self.dispatches.iter().enumerate() {
            writeln!(f, "{:3}  grid {:?}, {} buffers", index + 1, dispatch.grid, dispatch.bindings.len())?;
            dispatch.details.iter().try_for_each(|line| writeln!(f, "       {line}"))?;
        }
        let flops: u64 = self.dispatches.iter().map(|dispatch| dispatch.flops).sum();
        let (count, mebibytes) = (self.dispatches.len(), self.bytes() as f64 / f64::from(1 << 20));
        write!(f, "{count} dispatches, {:.2} GFLOP, {mebibytes:.1} MiB", flops as f64 / 1e9)
    }
}
