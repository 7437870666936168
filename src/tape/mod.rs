//! Tensors, operations and the reverse pass. A [`Tape`] records them once and lowers them to a
//! [`Program`](crate::gpu::Program).
//!
//! Shapes are checked as operations are recorded. A mismatch is a bug in the model, so it panics,
//! naming both sides.

mod evaluate;
mod lower;
mod ops;
mod tensor;

use std::{collections::HashMap, rc::Rc};

pub use evaluate::Values;
pub use tensor::{Element, Shape, Tensor};

use crate::kernels::{Shader, Target, gemm::Gemm};

type Reference = Box<dyn Fn(&[&[f64]]) -> Vec<Vec<f64>>>;
/// Takes the inputs, then the inputs and outputs of an earlier evaluation.
type HeldReference = Box<dyn Fn(&[&[f64]], &[&[f64]], &[&[f64]]) -> Vec<Vec<f64>>>;
/// Takes the first input.
type Margin = Box<dyn Fn(&[f64]) -> f64>;
type Rule = Rc<dyn Fn(&mut Tape, Tensor) -> Vec<(Tensor, Tensor)>>;

/// A recorded operation.
struct Node {
    shader: Shader,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    reference: Reference,
    held: Option<HeldReference>,
    /// For a sign or a maximum: the least change to an input that would decide it otherwise.
    margin: Option<Margin>,
    /// For a sum down columns: the node in whose store it can be made, and its shader for there.
    guest: Option<(usize, Shader)>,
}

impl Node {
    /// The inputs that it changes in place.
    fn updates(&self) -> impl Iterator<Item = Tensor> {
        self.shader.inputs.iter().zip(&self.inputs).filter(|(port, _)| port.updated).map(|(_, &tensor)| tensor)
    }
}

/// What a tape knows of a tensor's storage.
struct Storage {
    len: usize,
    element: Element,
    /// The node that makes it. Without one, it keeps its contents from step to step.
    producer: Option<usize>,
    /// One copy serves all models: it is a shared input, or is made from nothing else.
    shared: bool,
    /// The pack that it is a slice of, and its offset there.
    within: Option<(usize, usize)>,
    /// If it is a pack, its slices.
    members: Vec<usize>,
}

impl Storage {
    fn words(&self) -> usize {
        if self.element == Element::Byte { self.len / 4 } else { self.len }
    }
}

/// A record of operations on tensors.
pub struct Tape {
    target: Target,
    nodes: Vec<Node>,
    tensors: Vec<Storage>,
    rules: Vec<(Tensor, Rule)>,
    origins: HashMap<Tensor, ops::Origin>,
    gemms: HashMap<usize, Gemm>,
    clock: Option<Tensor>,
    streams: u32,
}

impl Tape {
    /// An empty tape whose kernels are chosen for `target`.
    pub fn new(target: &Target) -> Self {
        let (nodes, tensors, rules, origins, gemms) = Default::default();
        Self { target: target.clone(), nodes, tensors, rules, origins, gemms, clock: None, streams: 0 }
    }

    /// What its kernels are chosen for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    fn allocate(&mut self, shape: Shape, element: Element, producer: Option<usize>) -> Tensor {
        assert!(shape.len() > 0, "a tensor of shape {shape} is empty");
        self.tensors.push(Storage {
            len: shape.len(),
            element,
            producer,
            shared: false,
            within: None,
            members: Vec::new(),
        });
        Tensor { id: self.tensors.len() - 1, shape }
    }

    /// Floats that the host writes, and that last from step to step.
    pub fn input(&mut self, shape: impl Into<Shape>) -> Tensor {
        self.allocate(shape.into(), Element::Float, None)
    }

    /// An input of 32-bit unsigned integers.
    pub fn words(&mut self, shape: impl Into<Shape>) -> Tensor {
        self.allocate(shape.into(), Element::Word, None)
    }

    /// Makes one copy of an input serve all the models of a program. Only the host may change it.
    pub fn share(&mut self, input: Tensor) -> Tensor {
        assert!(self.tensors[input.id].producer.is_none(), "only an input can be shared");
        self.tensors[input.id].shared = true;
        input
    }

    /// The words `[seed, step]`, from which every random number follows.
    pub fn clock(&mut self) -> Tensor {
        let clock = self.clock.unwrap_or_else(|| self.words([2]));
        *self.clock.insert(clock)
    }

    /// A number that sets one operation's random values apart from all others'.
    pub fn stream(&mut self) -> u32 {
        self.streams += 1;
        self.streams
    }

    /// Lays tensors out in one flat buffer, each from a multiple of four, and returns it with their offsets. Nothing is copied.
    pub fn pack(&mut self, members: &[Tensor]) -> (Tensor, Vec<usize>) {
        let (pack, mut len, mut offsets) = (self.tensors.len(), 0, Vec::new());
        for member in members {
            assert!(self.tensors[member.id].within.replace((pack, len)).is_none(), "a tensor can be in one pack only");
            offsets.push(len);
            len += member.len().next_multiple_of(4);
        }
        let packed = self.input([len]);
        self.tensors[pack].members = members.iter().map(|member| member.id).collect();
        (packed, offsets)
    }

    /// Records an operation, as a shader and as its f64 twin. The twin returns the outputs, then
    /// the new values of any inputs that are updated.
    pub fn record<const I: usize, const O: usize, const R: usize>(
        &mut self,
        shader: Shader,
        inputs: [Tensor; I],
        outputs: [Shape; O],
        reference: impl Fn([&[f64]; I]) -> [Vec<f64>; R] + 'static,
    ) -> [Tensor; O] {
        let (name, ports) = (&shader.name, (shader.inputs.len(), shader.outputs.len()));
        assert!(ports == (I, O), "`{name}` has {ports:?} inputs and outputs, and was given {:?}", (I, O));
        let outputs = outputs.map(|shape| self.allocate(shape, Element::Float, Some(self.nodes.len())));
        let updates_shared =
            shader.inputs.iter().zip(inputs).any(|(port, input)| port.updated && self.tensors[input.id].shared);
        assert!(!updates_shared, "`{name}` would change an input that is shared");
        let shared = I > 0 && inputs.iter().all(|input| self.tensors[input.id].shared);
        outputs.iter().for_each(|output| self.tensors[output.id].shared = shared);
        let reference = Box::new(move |values: &[&[f64]]| reference(std::array::from_fn(|port| values[port])).into());
        self.nodes.push(Node {
            shader,
            inputs: inputs.into(),
            outputs: outputs.into(),
            reference,
            held: None,
            margin: None,
            guest: None,
        });
        outputs
    }

    /// Records an operation that has one output.
    pub fn apply<const I: usize>(
        &mut self,
        shader: Shader,
        inputs: [Tensor; I],
        output: impl Into<Shape>,
        reference: impl Fn([&[f64]; I]) -> Vec<f64> + 'static,
    ) -> Tensor {
        self.record(shader, inputs, [output.into()], move |values| [reference(values)])[0]
    }

    /// The operations that `wanted` needs, in order: each one's shader, inputs and first output.
    pub fn operations(&self, wanted: &[Tensor]) -> impl Iterator<Item = (&Shader, &[Tensor], Tensor)> {
        let nodes = self.needed(wanted).into_iter().map(|node| &self.nodes[node]);
        nodes.filter_map(|node| Some((&node.shader, &node.inputs[..], *node.outputs.first()?)))
    }

    /// Declares that an operation's output holds integers.
    pub fn as_words(&mut self, output: Tensor) -> Tensor {
        self.tensors[output.id].element = Element::Word;
        output
    }

    /// Says how the last operation behaves when something that its gradient treats as constant is held so.
    fn hold(&mut self, held: impl Fn(&[&[f64]], &[&[f64]], &[&[f64]]) -> Vec<Vec<f64>> + 'static) {
        self.nodes.last_mut().expect("an operation was just recorded").held = Some(Box::new(held));
    }

    /// Says how narrowly the last operation makes its choices.
    fn decides(&mut self, margin: impl Fn(&[f64]) -> f64 + 'static) {
        self.nodes.last_mut().expect("an operation was just recorded").margin = Some(Box::new(margin));
    }

    /// Gives `output` its gradient rule, which records the operations that turn the output's
    /// gradient into (input, gradient) pairs. Returns `output`.
    pub fn backward<const N: usize>(
        &mut self,
        output: Tensor,
        rule: impl Fn(&mut Tape, Tensor) -> [(Tensor, Tensor); N] + 'static,
    ) -> Tensor {
        self.rules.push((output, Rc::new(move |tape, gradient| rule(tape, gradient).into())));
        output
    }

    /// Records the gradients of the sum of `loss`, one for each of `inputs`.
    pub fn gradients(&mut self, loss: Tensor, inputs: &[Tensor]) -> Vec<Tensor> {
        let ones = self.fill(loss.shape, 1.0);
        self.gradients_from(loss, ones, inputs)
    }

    /// The reverse pass, starting from `seed` as the gradient of `output`. It records the gradient
    /// of everything; lowering drops those that nothing needs.
    pub fn gradients_from(&mut self, output: Tensor, seed: Tensor, inputs: &[Tensor]) -> Vec<Tensor> {
        let mut gradients = HashMap::from([(output.id, seed)]);
        for (result, rule) in self.rules.clone().into_iter().rev() {
            let Some(gradient) = gradients.get(&result.id) else { continue };
            for (input, part) in rule(self, gradient.reshape(result.shape)) {
                let sum = gradients.get(&input.id).map_or(part, |earlier| self.add(earlier.reshape(part.shape), part));
                gradients.insert(input.id, sum);
            }
        }
        // A copy, because two inputs may have one gradient and each needs a place of its own. It is fused away.
        let own = |input: &Tensor| match gradients.get(&input.id) {
            Some(gradient) => self.copy(gradient.reshape(input.shape)),
            None => self.fill(input.shape, 0.0),
        };
        inputs.iter().map(own).collect()
    }
}
