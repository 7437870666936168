//! Scheduling. wgpu puts a barrier between dispatches, so kernels that do not depend on each other
//! share one: each takes a range of its workgroups. That also fills a GPU which one alone would not.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kernels, fuse::Group};
use crate::shader::{Feature, SharedArray};

/// How far ahead a kernel may be pulled. One that runs early holds its output's memory for longer.
const LOOKAHEAD: usize = 6;

/// A CPU is full with any kernel that writes more than this, and running one early would only take memory.
const MOST_WORDS_EARLY_ON_CPU: usize = 1 << 18;

/// The groups of one dispatch.
pub(super) type Batch<'a> = Vec<&'a Group>;

/// The workgroup arrays of some groups, by name. They overlay each other, so each is as long as the longest.
pub(super) fn shared_arrays<'a>(kernels: &'a Kernels<'_>, batch: &[&Group]) -> BTreeMap<&'a str, SharedArray> {
    let mut arrays: BTreeMap<&str, SharedArray> = BTreeMap::new();
    for (name, array) in batch.iter().flat_map(|group| &kernels.graph.nodes[group.root].op.code.arrays) {
        let longest = arrays.entry(name).or_insert_with(|| array.clone());
        longest.len = longest.len.max(array.len);
    }
    arrays
}

fn conflict(kernels: &Kernels<'_>, a: &Group, b: &Group) -> bool {
    let overlap = |x: &BTreeSet<usize>, y: &BTreeSet<usize>| {
        x.iter().any(|&tensor| {
            y.contains(&kernels.owner(tensor)) || kernels.graph.contained(tensor).any(|part| y.contains(&part))
        })
    };
    overlap(&a.writes, &b.reads) || overlap(&a.reads, &b.writes) || overlap(&a.writes, &b.writes)
}

fn fit_together(kernels: &Kernels<'_>, batch: &[&Group]) -> bool {
    let limits = kernels.target.capabilities.limits;
    let kind =
        |group: &Group| (kernels.graph.nodes[group.root].op.threads(kernels.target), kernels.is_constant(group.root));
    let shared_bytes: usize = shared_arrays(kernels, batch).values().map(|array| array.len * array.element_bytes).sum();
    let features = kernels.features(batch);
    batch.iter().all(|group| kind(group) == kind(batch[0]))
        && kernels.bindings(batch) <= limits.bindings
        && shared_bytes <= limits.shared_bytes
        // An NVIDIA driver crashes on a module that has both.
        && !(features.contains(&Feature::Matrices) && features.contains(&Feature::SubgroupSums))
        // Its neighbours would get its bounds checks.
        && kernels.untrusted(batch).is_empty()
}

fn may_run_early(kernels: &Kernels<'_>, group: &Group) -> bool {
    let target = kernels.target;
    let words: usize = group.writes.iter().map(|&tensor| kernels.graph.tensors[tensor].words()).sum();
    target.fuse && target.share_dispatches && !(target.capabilities.software && words > MOST_WORDS_EARLY_ON_CPU)
}

/// Takes the groups in order, adding to each the later ones that are ready and fit.
pub(super) fn schedule<'a>(kernels: &Kernels<'_>, groups: &'a [Group]) -> Vec<Batch<'a>> {
    let mut waiting: Vec<&Group> = groups.iter().collect();
    let mut batches = Vec::new();
    while let Some(&first) = waiting.first() {
        let mut batch = vec![first];
        for (position, &group) in waiting.iter().enumerate().skip(1).take(LOOKAHEAD) {
            let ready = !waiting[..position].iter().any(|earlier| conflict(kernels, earlier, group));
            if ready && may_run_early(kernels, group) && fit_together(kernels, &[&batch[..], &[group]].concat()) {
                batch.push(group);
            }
        }
        waiting.retain(|group| batch.iter().all(|taken| taken.root != group.root));
        // The longest kernels start first, and the short ones fill in behind them.
        batch.sort_by_key(|group| std::cmp::Reverse(kernels.graph.nodes[group.root].op.flops));
        batches.push(batch);
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{kernels::Target, lower::fuse::fuse, tape::Tape};

    #[test]
    fn independent_kernels_share_a_dispatch_and_a_dependent_one_waits() {
        let mut tape = Tape::new();
        let [x, w] = [[8, 4], [4, 4]].map(|shape| tape.input(shape));
        let first = tape.dense(x, w);
        let second = tape.dense(first, w);
        let aside = tape.square(w);
        let target = Target::webgpu();
        let kernels = tape.kernels(&target, &[second, aside], 1).unwrap();
        let groups = fuse(&kernels).unwrap().groups;
        let roots = |batch: &Batch<'_>| batch.iter().map(|group| group.root).collect::<Vec<_>>();
        assert_eq!(Vec::from_iter(schedule(&kernels, &groups).iter().map(roots)), [vec![0, 2], vec![1]]);
    }
}
