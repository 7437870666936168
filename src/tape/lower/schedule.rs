//! Scheduling. wgpu puts a barrier between dispatches, so kernels that do not depend on each other
//! share one: each takes a range of its workgroups. That also fills a GPU which one alone would not.

use std::collections::{BTreeMap, BTreeSet};

use super::{Lowering, fuse::Group};

/// How far ahead a kernel may be pulled. One that runs early holds its output's memory for longer.
const LOOKAHEAD: usize = 6;

/// A CPU is full with any kernel that writes more than this, and running one early would only take memory.
const MOST_WORDS_EARLY_ON_CPU: usize = 1 << 18;

/// The workgroup arrays that kernels declare, by name: element type and length. Kernels in a dispatch overlay them.
pub(super) fn shared_arrays<'a>(groups: &[&'a Group]) -> BTreeMap<&'a str, (&'a str, usize)> {
    let mut arrays = BTreeMap::new();
    for declaration in
        groups.iter().flat_map(|group| group.kernel.body.lines()).filter_map(|line| line.strip_prefix("#shared "))
    {
        let &[name, element, len] = &declaration.split(' ').collect::<Vec<_>>()[..] else {
            panic!("expected `#shared NAME TYPE LENGTH`, found {declaration:?}")
        };
        let longest = &mut arrays.entry(name).or_insert((element, 0)).1;
        *longest = len.parse::<usize>().expect("a shared array's length").max(*longest);
    }
    arrays
}

impl Lowering<'_> {
    fn conflict(&self, a: &Group, b: &Group) -> bool {
        let overlap = |x: &BTreeSet<usize>, y: &BTreeSet<usize>| {
            x.iter().any(|&tensor| {
                y.contains(&self.owner(tensor).0) || self.overlapping(tensor).any(|part| y.contains(&part))
            })
        };
        overlap(&a.writes, &b.reads) || overlap(&a.reads, &b.writes) || overlap(&a.writes, &b.writes)
    }

    fn fit_together(&self, groups: &[&Group]) -> bool {
        let limits = self.tape.target.capabilities.limits;
        let bytes = |&(element, len): &(&str, usize)| match element {
            "f16" => 2 * len,
            "f32" | "u32" | "i32" => 4 * len,
            _ => 16 * len,
        };
        let any_uses = |name: &str| groups.iter().any(|group| group.kernel.code().any(|line| line.contains(name)));
        groups.iter().all(|group| group.kernel.threads == groups[0].kernel.threads)
&& groups.iter().all(|group| self.is_shared(group) == self.is_shared(groups[0]))
            && self.bindings(groups.iter().copied()) <= limits.bindings
            && shared_arrays(groups).values().map(bytes).sum::<usize>() <= limits.shared_bytes
            // An NVIDIA driver crashes on a module that has both.
            && !(any_uses("coopMultiplyAdd") && (any_uses("subgroupAdd") || any_uses("subgroupMin")))
    }

    fn may_run_early(&self, group: &Group) -> bool {
        let (target, words) = (&self.tape.target, group.writes.iter().map(|&tensor| self.tape.tensors[tensor].words()));
        target.fuse
            && target.share_dispatches
            && !(target.capabilities.software && words.sum::<usize>() > MOST_WORDS_EARLY_ON_CPU)
    }

    /// Takes the groups in order, adding to each the later ones that are ready and fit.
    pub(super) fn schedule<'a>(&self, groups: &'a [Group]) -> Vec<Vec<&'a Group>> {
        let mut waiting: Vec<&Group> = groups.iter().collect();
        let mut batches = Vec::new();
        while let Some(&first) = waiting.first() {
            let mut batch = vec![first];
            for (position, &group) in
                waiting.iter().enumerate().skip(1).take(LOOKAHEAD).filter(|(_, group)| self.may_run_early(group))
            {
                if !waiting[..position].iter().rev().any(|earlier| self.conflict(earlier, group)) {
                    batch.push(group);
                    if !self.fit_together(&batch) {
                        batch.pop();
                    }
                }
            }
            waiting.retain(|group| batch.iter().all(|taken| taken.root != group.root));
            // The longest kernels start first, and the short ones fill in behind them.
            batch.sort_by_key(|group| std::cmp::Reverse(group.kernel.flops));
            batches.push(batch);
        }
        batches
    }
}
