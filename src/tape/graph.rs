//! Nodes in order, and the tensors between them. A tape's nodes are operations, and a lowered one's are kernels.

use std::collections::HashSet;

use serde::Serialize;

use super::{Shape, Tensor};

/// What a tensor's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `f32`.
    Float,
    /// `u32`.
    Word,
    /// Whole numbers under 256, four to a word. Shaders see floats, and store them four at a time.
    Byte,
}

/// A tensor's place in a pack.
#[derive(Clone, Copy, Debug)]
pub struct Within {
    pub pack: usize,
    pub offset: usize,
}

/// What is known of a tensor, by its id.
#[derive(Clone, Debug)]
pub struct Storage {
    pub shape: Shape,
    pub element: Element,
    /// It keeps its contents from step to step, and the host may write it.
    pub is_input: bool,
    /// The node that makes it.
    pub producer: Option<usize>,
    /// One copy serves all models: it is a shared input, or is made from nothing else.
    pub shared: bool,
    pub within: Option<Within>,
    /// If it is a pack, the tensors that are slices of it.
    pub members: Vec<usize>,
}

impl Storage {
    pub fn words(&self) -> usize {
        if self.element == Element::Byte { self.shape.len() / 4 } else { self.shape.len() }
    }
}

/// An operation or a kernel, with its tensors.
#[derive(Clone, Debug, Serialize)]
pub struct Node<T> {
    pub op: T,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

/// What a graph has to know of its nodes.
pub trait Updates {
    /// The inputs that it changes in place, by their place among the inputs.
    fn updated(&self) -> Vec<usize>;
}

impl<T: Updates> Node<T> {
    pub fn updates(&self) -> impl Iterator<Item = Tensor> {
        self.op.updated().into_iter().map(|port| self.inputs[port])
    }
}

#[derive(Clone, Debug)]
pub struct Graph<T> {
    /// The number of the tape that it comes from, which each of its tensors carries.
    pub(super) tape: u64,
    pub nodes: Vec<Node<T>>,
    pub tensors: Vec<Storage>,
}

impl<T: Updates> Graph<T> {
    /// A graph with the same tensors and no nodes, for a pass to fill.
    pub fn emptied<U>(&self) -> Graph<U> {
        let tensors = self.tensors.iter().map(|storage| Storage { producer: None, ..storage.clone() });
        Graph { tape: self.tape, nodes: Vec::new(), tensors: tensors.collect() }
    }

    /// The tensor with this id, in the shape that it was made with.
    pub fn tensor(&self, id: usize) -> Tensor {
        Tensor { tape: self.tape, id, shape: self.tensors[id].shape }
    }

    /// A tensor of floats that nothing makes yet.
    pub fn allocate(&mut self, shape: impl Into<Shape>) -> Tensor {
        self.tensors.push(Storage {
            shape: shape.into(),
            element: Element::Float,
            is_input: false,
            producer: None,
            shared: false,
            within: None,
            members: Vec::new(),
        });
        self.tensor(self.tensors.len() - 1)
    }

    pub fn push(&mut self, node: Node<T>) {
        let shared = !node.inputs.is_empty() && node.inputs.iter().all(|input| self.tensors[input.id].shared);
        for output in &node.outputs {
            self.tensors[output.id].producer = Some(self.nodes.len());
            self.tensors[output.id].shared = shared;
        }
        self.nodes.push(node);
    }

    /// The tensor that owns the memory of this one, and the offset there.
    pub fn home(&self, tensor: usize) -> Within {
        self.tensors[tensor].within.unwrap_or(Within { pack: tensor, offset: 0 })
    }

    /// The tensors whose memory lies in this one's: itself, and its slices if it is a pack.
    pub fn contained(&self, tensor: usize) -> impl Iterator<Item = usize> {
        self.tensors[tensor].members.iter().copied().chain([tensor])
    }

    /// The nodes that `wanted` depends on, and those that exist only to update something, in order.
    pub fn needed(&self, wanted: &[Tensor]) -> Vec<&Node<T>> {
        let mut read: HashSet<usize> = wanted.iter().map(|tensor| tensor.id).collect();
        let mut needed = Vec::new();
        for node in self.nodes.iter().rev() {
            let is_read = |tensor: Tensor| read.contains(&tensor.id) || read.contains(&self.home(tensor.id).pack);
            if node.outputs.is_empty() || node.outputs.iter().copied().chain(node.updates()).any(is_read) {
                read.extend(node.inputs.iter().map(|input| input.id));
                needed.push(node);
            }
        }
        needed.reverse();
        needed
    }

    /// The same graph with only the nodes that are [`Self::needed`].
    pub fn pruned(&self, wanted: &[Tensor]) -> Self
    where
        T: Clone,
    {
        let mut pruned = self.emptied();
        self.needed(wanted).into_iter().for_each(|node| pruned.push(node.clone()));
        pruned
    }
}
