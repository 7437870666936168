//! Memory. Tensors share a buffer if their lifetimes or their places in it do not overlap. One
//! arena will not do: wgpu forbids binding a buffer for reading and for writing in the same dispatch.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{Lowering, fuse::Group};
use crate::gpu::{Handle, Page, Program, Slot};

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

impl Lowering<'_> {
    fn usages(&self, batches: &[Vec<&Group>]) -> BTreeMap<usize, Usage> {
        let unused = |lifetime| Usage { lifetime, written: BTreeMap::new() };
        let tensors = self.tape.tensors.iter().enumerate();
        let lasting = tensors.filter(|(_, storage)| storage.producer.is_none() && storage.within.is_none());
        let mut usages: BTreeMap<_, _> = lasting.map(|(tensor, _)| (tensor, unused(FOR_EVER))).collect();
        for (now, batch) in batches.iter().enumerate() {
            for group in batch {
                for &tensor in group.reads.union(&group.writes) {
                    let end = if self.kept.contains(&tensor) { batches.len() } else { now };
                    let first = if self.tape.tensors[tensor].shared { FOR_EVER } else { now..=end };
                    let usage = usages.entry(self.owner(tensor).0).or_insert(unused(first));
                    usage.lifetime = *usage.lifetime.start()..=end.max(*usage.lifetime.end());
                    *usage.written.entry(now).or_default() |= group.writes.contains(&tensor);
                }
            }
        }
        usages
    }

    /// A program with its buffers and slots, and as yet no dispatches.
    pub(super) fn assign_memory(&self, batches: &[Vec<&Group>]) -> Program {
        let page_words = self.tape.target.capabilities.limits.page_words;
        let usages = self.usages(batches);
        let size = |owner, page: usize| page_words.min(self.words(owner) - page * page_words);
        let mut pages: Vec<_> =
            usages.keys().flat_map(|&owner| (0..self.pages(owner)).map(move |page| (owner, page))).collect();
        // Largest first, so that a buffer is as large as its first tenant and the later ones fit.
        pages.sort_by_key(|&(owner, page)| std::cmp::Reverse(size(owner, page)));

        let mut buffers: Vec<Vec<(Page, &Usage)>> = Vec::new();
        let mut homes: BTreeMap<usize, Vec<Page>> = BTreeMap::new();
        for (owner, page) in pages {
            let (words, usage) = (size(owner, page), &usages[&owner]);
            let vacant = (0..buffers.len()).find_map(|buffer| Some((buffer, vacancy(&buffers[buffer], words, usage)?)));
            let (buffer, start) = vacant.unwrap_or_else(|| {
                buffers.push(Vec::new());
                (buffers.len() - 1, 0)
            });
            let page = Page { buffer, start, words };
            buffers[buffer].push((page, usage));
            homes.entry(owner).or_default().push(page);
        }

        let slot = |tensor: usize| {
            let (owner, offset) = self.owner(tensor);
            let (pages, len) = (homes.get(&owner)?.clone(), self.tape.tensors[tensor].len);
            Some((
                Handle(tensor),
                Slot { pages, offset, stride: self.stride(owner), shared: self.tape.tensors[owner].shared, len },
            ))
        };
        Program {
            scratch: (0..buffers.len()).filter(|&buffer| buffers[buffer][0].1.lifetime != FOR_EVER).collect(),
            buffers: buffers.iter().map(|tenants| tenants[0].0.words).collect(),
            page_words,
            slots: (0..self.tape.tensors.len()).filter_map(slot).collect(),
            dispatches: Vec::new(),
            models: self.models,
        }
    }
}
