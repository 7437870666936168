//! Fusion. A formula moves into the store of the kernel before it, or into the loads of the one
//! after it, and the tensor between them never reaches memory. An elementwise shader, or a sum down
//! columns, can only move into a store.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail};

use super::Lowering;
use crate::{
    kernels::{Form, Shader},
    tape::Tensor,
};

/// Where a node's code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// As a kernel.
    Root,
    /// In the loads of its readers.
    Inline,
    /// In the store of its input `port`, inside the kernel `root`.
    Epilogue { root: usize, port: usize },
}

/// A kernel with all that was fused into it.
pub(super) struct Group {
    pub root: usize,
    pub kernel: Shader,
    pub fused: BTreeSet<usize>,
    /// The tensors that it loads from memory.
    pub reads: BTreeSet<usize>,
    /// The tensors that it stores to memory.
    pub writes: BTreeSet<usize>,
}

pub(super) struct Fusion {
    pub places: HashMap<usize, Place>,
    pub groups: Vec<Group>,
}

/// For each tensor, the (node, port) pairs that read it.
type Readers = HashMap<usize, Vec<(usize, usize)>>;

impl Lowering<'_> {
    /// Fuses as much as the limit on bindings allows.
    pub(super) fn fuse(&self) -> Result<Fusion> {
        let limit = self.tape.target.capabilities.limits.bindings;
        let mut unfused = HashSet::new();
        loop {
            let places = self.place(&unfused);
            let groups = self.group(&places);
            let Some(crowded) = groups.iter().find(|group| self.bindings([*group]) > limit) else {
                return Ok(Fusion { places, groups });
            };
            let Some(&last) = crowded.fused.last() else {
                let mebibytes = self.tape.target.capabilities.limits.page_words >> 18;
                bail!(
                    "the model is too large: `{}` needs {} buffers of {mebibytes} MiB and the adapter binds {limit}; \
                     try a smaller batch or model",
                    crowded.kernel.name,
                    self.bindings([crowded])
                )
            };
            unfused.insert(last);
        }
    }

    /// The storage buffers that these groups need between them.
    pub(super) fn bindings<'a>(&self, groups: impl IntoIterator<Item = &'a Group>) -> usize {
        let tensors = groups.into_iter().flat_map(|group| group.reads.union(&group.writes));
        tensors
            .map(|&tensor| self.owner(tensor).0)
            .collect::<HashSet<_>>()
            .into_iter()
            .map(|owner| self.pages(owner))
            .sum()
    }

    fn must_store(&self, tensor: usize) -> bool {
        self.kept.contains(&tensor) || self.tape.tensors[tensor].within.is_some()
    }

    /// Numbers the stretches between updates of state that other nodes read. No code that could see one may move across it.
    fn epochs(&self, readers: &Readers) -> HashMap<usize, usize> {
        let mut epoch = 0;
        let read_by_others = |node, tensor| {
            self.overlapping(tensor)
                .flat_map(|tensor| readers.get(&tensor))
                .flatten()
                .any(|&(reader, _)| reader != node)
        };
        let numbered = self.live.iter().map(|&node| {
            let fence = usize::from(self.tape.nodes[node].updates().any(|tensor| read_by_others(node, tensor.id)));
            epoch += 2 * fence;
            (node, epoch - fence)
        });
        numbered.collect()
    }

    /// Whether a node's code can be handed each element of an input, as the kernel `root` stores it.
    fn can_follow(&self, node: usize, port: usize, root: usize) -> bool {
        let (node, host) = (&self.tape.nodes[node], &self.tape.nodes[root].shader);
        let (input, output) = (node.inputs[port], node.outputs[0]);
        let one_by_one = node.shader.follows(port) && !node.shader.inputs[port].repeated;
        let fits = match node.shader.form {
            Form::Formula | Form::Permutation => one_by_one && input.len() == output.len(),
            // A product's store is unrolled, and would repeat so much code many times.
            Form::Elementwise => one_by_one && input.len() == node.shader.items && host.flops == 0,
            Form::Kernel => port == 0 && node.guest.as_ref().is_some_and(|(its_host, _)| *its_host == root),
        };
        fits && self.tape.tensors[input.id].shared == self.tape.tensors[output.id].shared
    }

    /// Whether loading a tensor computes only formulas that are cheap, or take four elements at once.
    fn is_brief(&self, tensor: Tensor, places: &HashMap<usize, Place>) -> bool {
        let inline = self.tape.tensors[tensor.id].producer.filter(|producer| places[producer] == Place::Inline);
        inline.map(|producer| &self.tape.nodes[producer]).is_none_or(|node| {
            (node.shader.cheap || node.shader.vector) && node.inputs.iter().all(|&input| self.is_brief(input, places))
        })
    }

    fn place(&self, unfused: &HashSet<usize>) -> HashMap<usize, Place> {
        let nodes = &self.tape.nodes;
        let mut readers = Readers::new();
        for &node in &self.live {
            nodes[node]
                .inputs
                .iter()
                .enumerate()
                .for_each(|(port, input)| readers.entry(input.id).or_default().push((node, port)));
        }
        let epochs = self.epochs(&readers);
        let updated: HashSet<usize> =
            self.live.iter().flat_map(|&node| nodes[node].updates()).map(|tensor| self.owner(tensor.id).0).collect();
        let constant = |tensor: usize| {
            let storage = &self.tape.tensors[tensor];
            storage.producer.is_none() && storage.members.is_empty() && !updated.contains(&self.owner(tensor).0)
        };
        let mut places = HashMap::new();
        // For each tensor, the last kernel that it has to wait for.
        let mut ready: HashMap<usize, Option<usize>> = HashMap::new();
        for &index in &self.live {
            let node = &nodes[index];
            let waits: Vec<_> = (node.inputs.iter())
                .map(|input| self.overlapping(input.id).filter_map(|tensor| *ready.get(&tensor)?).max())
                .collect();
            let mut place = Place::Root;
            let movable = !node.outputs.is_empty() && node.updates().next().is_none();
            if self.tape.target.fuse && movable && !unfused.contains(&index) {
                let output = node.outputs[0];
                let its_readers = readers.get(&output.id).map_or(&[][..], Vec::as_slice);
                let read_once = matches!(its_readers, &[(reader, port)] if !nodes[reader].shader.inputs[port].repeated);
                let inline = node.shader.is_formula()
                    && (node.shader.cheap || read_once)
                    && !self.must_store(output.id)
                    && (node.inputs.iter().all(|input| constant(input.id))
                        || its_readers.iter().all(|(reader, _)| epochs[reader] == epochs[&index]));
                let epilogue = node.inputs.iter().enumerate().find_map(|(port, input)| {
                    let (producer, root) = (self.tape.tensors[input.id].producer?, waits[port]?);
                    let others_come_first =
                        waits.iter().enumerate().all(|(other, &wait)| other == port || wait < Some(root));
                    // A product's store is unrolled, and would repeat all that is computed in the loads of the other inputs.
                    let brief =
                        nodes[root].shader.flops == 0 || node.inputs.iter().all(|&other| self.is_brief(other, &places));
                    let fits = brief && self.can_follow(index, port, root);
                    // If the input is stored for other readers anyway, reading it again beats storing this too.
                    let pays = !inline || (readers[&input.id].len() == 1 && !node.shader.cheap);
                    (fits
                        && pays
                        && others_come_first
                        && places[&producer] != Place::Inline
                        && epochs[&root] == epochs[&index])
                        .then_some(Place::Epilogue { root, port })
                });
                place = epilogue.unwrap_or(if inline { Place::Inline } else { Place::Root });
            }
            let last = if place == Place::Root { Some(index) } else { waits.into_iter().max().flatten() };
            ready.extend(node.outputs.iter().map(|output| (output.id, last)));
            places.insert(index, place);
        }
        places
    }

    fn group(&self, places: &HashMap<usize, Place>) -> Vec<Group> {
        let (tape, nodes) = (self.tape, &self.tape.nodes);
        let gather = |root: usize| {
            let follows = |node: &usize| matches!(places[node], Place::Epilogue { root: its, .. } if its == root);
            let mut fused: BTreeSet<usize> = self.live.iter().copied().filter(follows).collect();
            let mut pending: Vec<usize> = fused.iter().copied().chain([root]).collect();
            let made =
                pending.iter().flat_map(|&node| nodes[node].outputs.iter().copied().chain(nodes[node].updates()));
            let (writes, mut reads) = (made.map(|tensor| tensor.id).collect(), BTreeSet::new());
            while let Some(node) = pending.pop() {
                for (port, input) in nodes[node].inputs.iter().enumerate() {
                    match tape.tensors[input.id].producer.filter(|producer| places[producer] == Place::Inline) {
                        Some(inline) => pending.extend(fused.insert(inline).then_some(inline)),
                        None if places[&node] == (Place::Epilogue { root, port }) => {}
                        None => drop(reads.insert(input.id)),
                    }
                }
            }
            let kernel = nodes[root]
                .shader
                .as_kernel(&tape.target, nodes[root].outputs.first().map_or(0, |output| output.len()));
            Group { root, kernel, fused, reads, writes }
        };
        let mut groups: Vec<Group> =
            self.live.iter().copied().filter(|node| places[node] == Place::Root).map(gather).collect();
        let loaded: HashSet<usize> = groups.iter().flat_map(|group| group.reads.iter().copied()).collect();
        for group in &mut groups {
            group.writes.retain(|&tensor| loaded.contains(&tensor) || self.must_store(tensor));
        }
        groups
    }
}
