//! A [`Tape`] records typed operations on tensors, and their gradients. It knows no device.
//!
//! Recording never fails and never panics. The tape keeps its first mistake, such as two shapes
//! that do not fit, and [`Tape::lower`] returns that as an error.

mod custom;
mod differentiate;
mod evaluate;
pub(crate) mod graph;
pub(crate) mod op;
mod ops;
mod tensor;

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
};

pub(crate) use custom::Custom;
pub(crate) use evaluate::Values;
use graph::{Element, Graph, Node, Updates, Within};
use op::Op;
pub use tensor::{Shape, Tensor};
pub(crate) use tensor::{TOO_MANY_VALUES, TensorKey};

use crate::error::{Error, Result, error};
pub use crate::reference::{loss::OutlierPenalty, pool::Window};

/// A record of operations on tensors.
pub struct Tape {
    pub(crate) graph: Graph<Op>,
    /// The gradient rules of custom operations, by their output.
    rules: HashMap<usize, custom::Rule>,
    clock: Option<Tensor>,
    streams: u32,
    mistake: Option<Error>,
}

/// Unless the condition holds, notes a mistake and returns a stand-in for the result.
macro_rules! require {
    ($tape:expr, $condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return $tape.refuse($crate::error::error!(Usage, $($message)+)),
        }
    };
}
pub(crate) use require;

impl Default for Tape {
    fn default() -> Self {
        Self::new()
    }
}

impl Tape {
    /// An empty tape.
    pub fn new() -> Self {
        static TAPES: AtomicU64 = AtomicU64::new(0);
        Self::around(Graph { tape: TAPES.fetch_add(1, Ordering::Relaxed), nodes: Vec::new(), tensors: Vec::new() })
    }

    /// A tape that goes on from a graph, for a pass to record on.
    pub(crate) fn around(graph: Graph<Op>) -> Self {
        Self { graph, rules: HashMap::new(), clock: None, streams: 0, mistake: None }
    }

    /// Notes a mistake, and returns a stand-in for the result, so that recording can go on.
    pub(crate) fn refuse(&mut self, mistake: Error) -> Tensor {
        self.mistake.get_or_insert(mistake);
        self.graph.allocate([1; 4])
    }

    /// Fails unless a tensor is this tape's, in a shape that fits its values.
    fn check(&self, tensor: Tensor) -> Result<()> {
        if tensor.tape != self.graph.tape {
            return Err(error!(Usage, "the tensor {} is of another tape", tensor.shape));
        }
        let made = self.graph.tensors[tensor.id].shape;
        if made.len() != tensor.len() {
            return Err(error!(Usage, "cannot reshape {made} to {}", tensor.shape));
        }
        Ok(())
    }

    /// Whether these tensors can be used. If not, that is noted as a mistake.
    fn accepts(&mut self, tensors: &[Tensor]) -> bool {
        let checked = tensors.iter().try_for_each(|&tensor| self.check(tensor));
        checked.map_err(|mistake| self.refuse(mistake)).is_ok()
    }

    /// Its graph, unless a mistake was made in recording it, or in naming `wanted`.
    pub(crate) fn sound(&self, wanted: &[Tensor]) -> Result<&Graph<Op>> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        wanted.iter().try_for_each(|&tensor| self.check(tensor))?;
        Ok(&self.graph)
    }

    fn allocate(&mut self, shape: Shape) -> Tensor {
        require!(self, shape.len() > 0, "a tensor of shape {shape} is empty");
        if shape.len() >= TOO_MANY_VALUES {
            let advice = "try a smaller batch or model";
            return self.refuse(error!(
                TooLarge,
                "the model is too large: a tensor {shape} is over the limit of 8 GiB; {advice}"
            ));
        }
        self.graph.allocate(shape)
    }

    /// Floats that the host writes, and that last from step to step.
    pub fn input(&mut self, shape: impl Into<Shape>) -> Tensor {
        let input = self.allocate(shape.into());
        self.graph.tensors[input.id].is_input = true;
        input
    }

    /// An input of 32-bit unsigned integers.
    pub(crate) fn words(&mut self, shape: impl Into<Shape>) -> Tensor {
        let input = self.input(shape);
        self.as_words(input)
    }

    /// Declares that a tensor holds integers.
    pub(crate) fn as_words(&mut self, tensor: Tensor) -> Tensor {
        self.graph.tensors[tensor.id].element = Element::Word;
        tensor
    }

    /// An input of which one copy serves all the models of a program. Only the host may change it.
    pub fn shared_input(&mut self, shape: impl Into<Shape>) -> Tensor {
        let input = self.input(shape);
        self.graph.tensors[input.id].shared = true;
        input
    }

    /// The words `[seed, step]`, from which every random number follows.
    pub(crate) fn clock(&mut self) -> Tensor {
        let clock = self.clock.unwrap_or_else(|| self.words([2]));
        *self.clock.insert(clock)
    }

    /// A number that sets one operation's random values apart from all others'.
    pub(crate) fn stream(&mut self) -> u32 {
        self.streams += 1;
        self.streams
    }

    /// Lays tensors out in one flat buffer, each from a multiple of four, and returns it with their offsets. Nothing is copied.
    pub(crate) fn pack(&mut self, members: &[Tensor]) -> (Tensor, Vec<usize>) {
        let mut offsets = Vec::new();
        let mut len = 0_usize;
        for member in members {
            offsets.push(len);
            len = len.saturating_add(member.len().next_multiple_of(4));
        }
        let pack = self.input([len]);
        if self.accepts(members) {
            for (member, &offset) in members.iter().zip(&offsets) {
                self.graph.tensors[member.id].within = Some(Within { pack: pack.id, offset });
                self.graph.tensors[pack.id].members.push(member.id);
            }
        }
        (pack, offsets)
    }

    /// Records an operation whose shapes have been checked.
    pub(crate) fn push<const N: usize>(
        &mut self,
        op: impl Into<Op>,
        inputs: &[Tensor],
        outputs: [Shape; N],
    ) -> [Tensor; N] {
        let op = op.into();
        let accepted = self.accepts(inputs);
        let outputs = outputs.map(|shape| self.allocate(shape));
        if !accepted {
            return outputs;
        }
        for port in op.updated() {
            let storage = &self.graph.tensors[inputs[port].id];
            if storage.shared || !storage.is_input {
                self.refuse(error!(
                    Usage,
                    "{op} changes its input {port} in place, so that must be an input of each model's own"
                ));
            }
        }
        self.graph.push(Node { op, inputs: inputs.into(), outputs: outputs.into() });
        outputs
    }

    /// [`Self::push`] for one output.
    pub(crate) fn compute(&mut self, op: impl Into<Op>, inputs: &[Tensor], output: impl Into<Shape>) -> Tensor {
        self.push(op, inputs, [output.into()])[0]
    }
}
