//! Memory. Tensors share a buffer if their lifetimes or their places in it do not overlap. One
//! arena will not do: wgpu forbids binding a buffer for reading and for writing in the same dispatch.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{Kernels, schedule::Batch};
use crate::gpu::{Page, Slot};

const FOR_EVER: RangeInclusive<usize> = 0..=usize::MAX;
/// A binding starts at a multiple of 256 bytes.
const ALIGNMENT: usize = 64;

/// How the dispatches use a tensor's memory.
struct Usage {
    lifetime: RangeInclusive<usize>,
    /// The dispatches that bind it, and whether each writes it.
    written: BTreeMap<usize, bool>,
}

impl Usage {
    fn overlaps(&self, other: &Self) -> bool {
        self.lifetime.start() <= other.lifetime.end() && other.lifetime.start() <= self.lifetime.end()
    }

    /// Whether some dispatch writes one of them and only reads the other.
    fn clashes(&self, other: &Self) -> bool {
        self.written.iter().any(|(dispatch, written)| other.written.get(dispatch) == Some(&!written))
    }
}

/// The first place for `words` more in a buffer that is as long as its first tenant.
fn vacancy(tenants: &[(Page, &Usage)], words: usize, usage: &Usage) -> Option<usize> {
    let mut neighbours: Vec<_> = tenants.iter().filter(|(_, other)| other.overlaps(usage)).collect();
    if usage.lifetime == FOR_EVER || neighbours.iter().any(|(_, other)| other.clashes(usage)) {
        return None;
    }
    neighbours.sort_by_key(|(page, _)| page.start);
    let mut start = 0;
    for (page, _) in neighbours {
        if page.start < start + words {
            start = start.max((page.start + page.words).next_multiple_of(ALIGNMENT));
        }
    }
    (start + words <= tenants[0].0.words).then_some(start)
}

/// By the tensor that owns the memory.
fn usages(kernels: &Kernels<'_>, batches: &[Batch<'_>]) -> BTreeMap<usize, Usage> {
    let unused = |lifetime| Usage { lifetime, written: BTreeMap::new() };
    let tensors = &kernels.graph.tensors;
    let lasting = (0..tensors.len()).filter(|&tensor| tensors[tensor].is_input && tensors[tensor].within.is_none());
    let mut usages: BTreeMap<_, _> = lasting.map(|tensor| (tensor, unused(FOR_EVER))).collect();
    for (now, batch) in batches.iter().enumerate() {
        for group in batch {
            for &tensor in group.reads.union(&group.writes) {
                let end = if kernels.is_result(tensor) { batches.len() } else { now };
                let first = if tensors[tensor].shared { FOR_EVER } else { now..=end };
                let usage = usages.entry(kernels.owner(tensor)).or_insert(unused(first));
                usage.lifetime = *usage.lifetime.start()..=end.max(*usage.lifetime.end());
                *usage.written.entry(now).or_default() |= group.writes.contains(&tensor);
            }
        }
    }
    usages
}

pub(super) struct Memory {
    /// The size of each, in words.
    pub buffers: Vec<usize>,
    /// The buffers whose contents no step needs from the one before.
    pub scratch: Vec<usize>,
    /// By the tensor that owns them.
    pub pages: BTreeMap<usize, Vec<Page>>,
}

impl Memory {
    /// Where the host finds an input or a result.
    pub fn slot(&self, kernels: &Kernels<'_>, tensor: usize) -> Slot {
        let (storage, home) = (&kernels.graph.tensors[tensor], kernels.graph.home(tensor));
        Slot {
            pages: self.pages[&home.pack].clone(),
            offset: home.offset,
            stride: kernels.stride(home.pack),
            shared: storage.shared,
            is_input: storage.is_input,
            len: storage.shape.len(),
        }
    }
}

pub(super) fn assign(kernels: &Kernels<'_>, batches: &[Batch<'_>]) -> Memory {
    let page_words = kernels.target.capabilities.limits.page_words;
    let usages = usages(kernels, batches);
    let size = |owner, page: usize| page_words.min(kernels.words(owner) - page * page_words);
    let mut homeless: Vec<_> =
        usages.keys().flat_map(|&owner| (0..kernels.pages(owner)).map(move |page| (owner, page))).collect();
    // Largest first, so that a buffer is as large as its first tenant and the later ones fit.
    homeless.sort_by_key(|&(owner, page)| std::cmp::Reverse(size(owner, page)));

    let mut buffers: Vec<Vec<(Page, &Usage)>> = Vec::new();
    let mut pages: BTreeMap<usize, Vec<Page>> = BTreeMap::new();
    for (owner, page) in homeless {
        let (words, usage) = (size(owner, page), &usages[&owner]);
        let vacant = (0..buffers.len()).find_map(|buffer| Some((buffer, vacancy(&buffers[buffer], words, usage)?)));
        let (buffer, start) = vacant.unwrap_or_else(|| {
            buffers.push(Vec::new());
            (buffers.len() - 1, 0)
        });
        let page = Page { buffer, start, words };
        buffers[buffer].push((page, usage));
        pages.entry(owner).or_default().push(page);
    }
    Memory {
        scratch: (0..buffers.len()).filter(|&buffer| buffers[buffer][0].1.lifetime != FOR_EVER).collect(),
        buffers: buffers.iter().map(|tenants| tenants[0].0.words).collect(),
        pages,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        kernels::Target,
        lower::{fuse::fuse, schedule::schedule},
        tape::Tape,
    };

    #[test]
    fn a_chain_of_any_length_takes_turns_in_two_buffers() {
        let mut tape = Tape::new();
        let x = tape.input([1024]);
        let y = (0..9).fold(x, |x, _| tape.square(x));
        let target = Target { fuse: false, ..Target::webgpu() };
        let kernels = tape.kernels(&target, &[y], 1).unwrap();
        let memory = assign(&kernels, &schedule(&kernels, &fuse(&kernels).unwrap().groups));
        assert_eq!((memory.buffers, memory.scratch.len()), (vec![1024; 3], 2));
    }
}
