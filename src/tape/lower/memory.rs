//! Memory. Tensors whose lifetimes do not overlap share a buffer. One arena will not do: wgpu
//! forbids binding a buffer for reading and for writing in the same dispatch.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{Lowering, fuse::Group};
use crate::gpu::{Handle, Program, Slot};

const FOR_EVER: RangeInclusive<usize> = 0..=usize::MAX;

impl Lowering<'_> {
    /// The dispatches from each owner's first use to its last.
    fn lifetimes(&self, batches: &[Vec<&Group>]) -> BTreeMap<usize, RangeInclusive<usize>> {
        let tensors = self.tape.tensors.iter().enumerate();
        let lasting = tensors.filter(|(_, storage)| storage.producer.is_none() && storage.within.is_none());
        let mut lifetimes: BTreeMap<_, _> = lasting.map(|(tensor, _)| (tensor, FOR_EVER)).collect();
        for (now, batch) in batches.iter().enumerate() {
            for &tensor in batch.iter().flat_map(|group| group.reads.union(&group.writes)) {
                let end = if self.kept.contains(&tensor) { batches.len() } else { now };
                let lifetime = lifetimes.entry(self.owner(tensor).0).or_insert(now..=end);
                *lifetime = *lifetime.start()..=end.max(*lifetime.end());
            }
        }
        lifetimes
    }

    /// A program with its buffers and slots, and as yet no dispatches.
    pub(super) fn assign_memory(&self, batches: &[Vec<&Group>]) -> Program {
        let page_words = self.tape.target.capabilities.limits.page_words;
        let lifetimes = self.lifetimes(batches);
        let size = |owner, page: usize| page_words.min(self.words(owner) - page * page_words);
        let mut pages: Vec<_> =
            lifetimes.keys().flat_map(|&owner| (0..self.pages(owner)).map(move |page| (owner, page))).collect();
        // Largest first, so that a buffer is as large as its first tenant and the later ones fit.
        pages.sort_by_key(|&(owner, page)| std::cmp::Reverse(size(owner, page)));

        let (mut buffers, mut tenants) = (Vec::new(), Vec::<Vec<&RangeInclusive<usize>>>::new());
        let mut homes: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (owner, page) in pages {
            let lifetime = &lifetimes[&owner];
            let apart =
                |other: &&RangeInclusive<usize>| other.end() < lifetime.start() || lifetime.end() < other.start();
            let buffer = tenants.iter().rposition(|others| others.iter().all(apart)).unwrap_or_else(|| {
                buffers.push(size(owner, page));
                tenants.push(Vec::new());
                buffers.len() - 1
            });
            tenants[buffer].push(lifetime);
            homes.entry(owner).or_default().push(buffer);
        }

        let slot = |tensor: usize| {
            let (owner, offset) = self.owner(tensor);
            let (pages, len) = (homes.get(&owner)?.clone(), self.tape.tensors[tensor].len);
            Some((Handle(tensor), Slot { pages, offset, stride: self.stride(owner), len }))
        };
        Program {
            scratch: (0..buffers.len()).filter(|&buffer| *tenants[buffer][0] != FOR_EVER).collect(),
            buffers,
            page_words,
            slots: (0..self.tape.tensors.len()).filter_map(slot).collect(),
            dispatches: Vec::new(),
            models: self.models,
        }
    }
}
