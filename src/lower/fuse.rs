//! Fusion. A formula moves into the store of the kernel before it, or into the loads of the one
//! after it, and the tensor between them never reaches memory. An elementwise shader, or a sum down
//! columns, can only move into a store.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Kernels;
use crate::{
    error::{Result, error},
    shader::{Feature, Form},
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
#[derive(Debug)]
pub(super) struct Group {
    pub root: usize,
    pub fused: BTreeSet<usize>,
    /// The tensors that it loads from memory.
    pub reads: BTreeSet<usize>,
    /// The tensors that it stores to memory.
    pub writes: BTreeSet<usize>,
}

impl Group {
    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        self.fused.iter().copied().chain([self.root])
    }
}

pub(super) struct Fusion {
    /// For each node.
    pub places: Vec<Place>,
    pub groups: Vec<Group>,
}

impl Kernels<'_> {
    /// The storage buffers that these groups need between them.
    pub fn bindings(&self, groups: &[&Group]) -> usize {
        let tensors = groups.iter().flat_map(|group| group.reads.union(&group.writes));
        let owners: HashSet<usize> = tensors.map(|&tensor| self.owner(tensor)).collect();
        owners.into_iter().map(|owner| self.pages(owner)).sum()
    }

    /// What these groups ask of the device.
    pub fn features(&self, groups: &[&Group]) -> BTreeSet<Feature> {
        let nodes = groups.iter().flat_map(|group| group.nodes());
        nodes.flat_map(|node| &self.graph.nodes[node].op.code.features).copied().collect()
    }

    /// Their nodes that need bounds checks.
    pub fn untrusted(&self, groups: &[&Group]) -> Vec<usize> {
        groups.iter().flat_map(|group| group.nodes()).filter(|&node| !self.graph.nodes[node].op.trusted).collect()
    }

    fn must_store(&self, tensor: usize) -> bool {
        self.is_result(tensor) || self.graph.tensors[tensor].within.is_some()
    }
}

/// Fuses as much as the limit on bindings allows.
pub(super) fn fuse(kernels: &Kernels<'_>) -> Result<Fusion> {
    let mut placing = Placing::new(kernels);
    loop {
        let places = placing.places();
        let groups = groups(kernels, &places);
        let Some(misfit) = groups.iter().find_map(|group| misfit(kernels, group)) else {
            return Ok(Fusion { places, groups });
        };
        placing.alone.insert(misfit?);
    }
}

/// A node that has to leave a group, if one has to.
fn misfit(kernels: &Kernels<'_>, group: &Group) -> Option<Result<usize>> {
    // A module with cooperative matrices would let any of its code load one, which no bounds check covers.
    if let Some(&untrusted) = kernels.untrusted(&[group]).first()
        && kernels.features(&[group]).contains(&Feature::Matrices)
    {
        let has_matrices = |node: &usize| kernels.graph.nodes[*node].op.code.features.contains(&Feature::Matrices);
        return if untrusted == group.root { group.nodes().find(has_matrices).map(Ok) } else { Some(Ok(untrusted)) };
    }
    let (limits, bindings) = (kernels.target.capabilities.limits, kernels.bindings(&[group]));
    let too_large = || {
        error!(
            TooLarge,
            "the model is too large: `{}` needs {bindings} buffers of {} MiB and the adapter binds {}; try a smaller batch or model",
            kernels.graph.nodes[group.root].op.code.name,
            limits.page_words >> 18,
            limits.bindings
        )
    };
    (bindings > limits.bindings).then(|| group.fused.last().copied().ok_or_else(too_large))
}

/// A use of a tensor.
#[derive(Clone, Copy)]
struct Reader {
    node: usize,
    port: usize,
}

/// Decides each node's place.
struct Placing<'a> {
    kernels: &'a Kernels<'a>,
    /// By tensor.
    readers: HashMap<usize, Vec<Reader>>,
    /// For each node, its stretch between the updates of state that other nodes read. No code that could see one may move across it.
    epochs: Vec<usize>,
    /// The owners of the tensors that some node changes in place.
    updated: HashSet<usize>,
    /// The nodes that must be kernels of their own.
    alone: HashSet<usize>,
}

impl<'a> Placing<'a> {
    fn new(kernels: &'a Kernels<'a>) -> Self {
        let graph = &kernels.graph;
        let mut readers: HashMap<usize, Vec<Reader>> = HashMap::new();
        for (node, its) in graph.nodes.iter().enumerate() {
            for (port, input) in its.inputs.iter().enumerate() {
                readers.entry(input.id).or_default().push(Reader { node, port });
            }
        }
        let mut epochs = Vec::new();
        let mut epoch = 0;
        for (node, its) in graph.nodes.iter().enumerate() {
            let changed = its.updates().flat_map(|tensor| graph.contained(tensor.id));
            let is_fence = changed.flat_map(|tensor| readers.get(&tensor)).flatten().any(|reader| reader.node != node);
            // A fence has an epoch to itself.
            epochs.push(epoch + usize::from(is_fence));
            epoch += 2 * usize::from(is_fence);
        }
        let updated =
            graph.nodes.iter().flat_map(|node| node.updates()).map(|tensor| kernels.owner(tensor.id)).collect();
        Self { kernels, readers, epochs, updated, alone: HashSet::new() }
    }

    fn readers(&self, tensor: Tensor) -> &[Reader] {
        self.readers.get(&tensor.id).map_or(&[], Vec::as_slice)
    }

    fn never_changes(&self, tensor: Tensor) -> bool {
        let storage = &self.kernels.graph.tensors[tensor.id];
        storage.is_input && storage.members.is_empty() && !self.updated.contains(&self.kernels.owner(tensor.id))
    }

    /// Whether a node may be computed wherever its result is loaded.
    fn can_be_inline(&self, index: usize) -> bool {
        let nodes = &self.kernels.graph.nodes;
        let (node, readers) = (&nodes[index], self.readers(nodes[index].outputs[0]));
        let read_once = matches!(readers, [reader] if !nodes[reader.node].op.code.inputs[reader.port].repeated);
        let sees_the_same = node.inputs.iter().all(|&input| self.never_changes(input))
            || readers.iter().all(|reader| self.epochs[reader.node] == self.epochs[index]);
        node.op.code.is_formula()
            && (node.op.cheap || read_once)
            && !self.kernels.must_store(node.outputs[0].id)
            && sees_the_same
    }

    /// Whether a node's code can be handed each element of an input, as the kernel `root` stores it.
    fn can_follow(&self, index: usize, port: usize, root: usize) -> bool {
        let graph = &self.kernels.graph;
        let (node, host) = (&graph.nodes[index], &graph.nodes[root]);
        let (input, output) = (node.inputs[port], node.outputs[0]);
        let one_by_one =
            node.op.code.follows(port) && !node.op.code.inputs[port].repeated && input.len() == node.op.items;
        let fits = match node.op.code.form {
            Form::Formula | Form::Permutation => one_by_one,
            // A product's store is unrolled, and would repeat so much code many times.
            Form::Elementwise => one_by_one && host.op.gemm.is_none(),
            Form::Kernel => port == 0 && node.op.guest.as_ref().is_some_and(|guest| guest.host == host.outputs[0].id),
        };
        let shared = |tensor: Tensor| graph.tensors[tensor.id].shared;
        fits && shared(input) == shared(output) && self.epochs[root] == self.epochs[index]
    }

    /// Whether loading a tensor computes only formulas that are cheap, or take four elements at once.
    fn is_brief(&self, tensor: Tensor, places: &[Place]) -> bool {
        let graph = &self.kernels.graph;
        let inline = graph.tensors[tensor.id].producer.filter(|&producer| places[producer] == Place::Inline);
        inline.map(|producer| &graph.nodes[producer]).is_none_or(|node| {
            (node.op.cheap || node.op.vector) && node.inputs.iter().all(|&input| self.is_brief(input, places))
        })
    }

    /// The place of the next node, given those of the earlier ones, and the last kernel that each of its inputs waits for.
    fn place(&self, places: &[Place], waits: &[Option<usize>]) -> Place {
        let (graph, index) = (&self.kernels.graph, places.len());
        let node = &graph.nodes[index];
        let movable = !node.outputs.is_empty() && node.updates().next().is_none();
        if !self.kernels.target.fuse || !movable || self.alone.contains(&index) {
            return Place::Root;
        }
        let inline = self.can_be_inline(index);
        let in_store = |(port, &input): (usize, &Tensor)| {
            let (producer, root) = (graph.tensors[input.id].producer?, waits[port]?);
            let others_come_first = waits.iter().enumerate().all(|(other, &wait)| other == port || wait < Some(root));
            // A product's store is unrolled, and would repeat all that is computed in the loads of the other inputs.
            let brief =
                graph.nodes[root].op.gemm.is_none() || node.inputs.iter().all(|&other| self.is_brief(other, places));
            // If the input is stored for other readers anyway, reading it again beats storing this too.
            let pays = !inline || (self.readers(input).len() == 1 && !node.op.cheap);
            let fits = places[producer] != Place::Inline && others_come_first && self.can_follow(index, port, root);
            (fits && brief && pays).then_some(Place::Epilogue { root, port })
        };
        node.inputs.iter().enumerate().find_map(in_store).unwrap_or(if inline { Place::Inline } else { Place::Root })
    }

    fn places(&self) -> Vec<Place> {
        let graph = &self.kernels.graph;
        let mut places = Vec::new();
        // For each tensor, the last kernel that it has to wait for.
        let mut ready: HashMap<usize, Option<usize>> = HashMap::new();
        for (index, node) in graph.nodes.iter().enumerate() {
            let wait = |input: &Tensor| graph.contained(input.id).filter_map(|tensor| *ready.get(&tensor)?).max();
            let waits: Vec<_> = node.inputs.iter().map(wait).collect();
            let place = self.place(&places, &waits);
            let last = if place == Place::Root { Some(index) } else { waits.into_iter().max().flatten() };
            ready.extend(node.outputs.iter().map(|output| (output.id, last)));
            places.push(place);
        }
        places
    }
}

fn group(kernels: &Kernels<'_>, places: &[Place], root: usize) -> Group {
    let graph = &kernels.graph;
    let follows = |node: &usize| matches!(places[*node], Place::Epilogue { root: its, .. } if its == root);
    let mut fused: BTreeSet<usize> = (root..places.len()).filter(follows).collect();
    let mut pending: Vec<usize> = fused.iter().copied().chain([root]).collect();
    let made =
        pending.iter().flat_map(|&node| graph.nodes[node].outputs.iter().copied().chain(graph.nodes[node].updates()));
    let writes = made.map(|tensor| tensor.id).collect();
    let mut reads = BTreeSet::new();
    while let Some(node) = pending.pop() {
        for (port, input) in graph.nodes[node].inputs.iter().enumerate() {
            match graph.tensors[input.id].producer.filter(|&producer| places[producer] == Place::Inline) {
                Some(inline) => pending.extend(fused.insert(inline).then_some(inline)),
                None if places[node] == (Place::Epilogue { root, port }) => {}
                None => _ = reads.insert(input.id),
            }
        }
    }
    Group { root, fused, reads, writes }
}

fn groups(kernels: &Kernels<'_>, places: &[Place]) -> Vec<Group> {
    let roots = (0..places.len()).filter(|&node| places[node] == Place::Root);
    let mut groups: Vec<Group> = roots.map(|root| group(kernels, places, root)).collect();
    let loaded: HashSet<usize> = groups.iter().flat_map(|group| group.reads.iter().copied()).collect();
    for group in &mut groups {
        group.writes.retain(|&tensor| loaded.contains(&tensor) || kernels.must_store(tensor));
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{kernels::Target, tape::Tape};

    #[test]
    fn a_formula_follows_a_product_and_stays_out_of_its_loads() {
        let mut tape = Tape::new();
        let [x, w, bias] = [[8, 4], [4, 4], [1, 4]].map(|shape| tape.input(shape));
        let squares = tape.square(x);
        let product = tape.dense(squares, w);
        let y = tape.add_bias(product, bias);
        let target = Target::webgpu();
        let Fusion { places, groups } = fuse(&tape.kernels(&target, &[y], 1).unwrap()).unwrap();
        assert_eq!(places, [Place::Root, Place::Root, Place::Inline, Place::Epilogue { root: 1, port: 0 }]);
        assert_eq!(groups[1].writes, [y.id].into());
        assert_eq!(groups[1].reads, [squares.id, w.id, bias.id].into());
    }
}
