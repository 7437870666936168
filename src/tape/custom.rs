//! Operations from outside the crate: a shader, its f64 twin and a gradient rule.

use std::sync::Arc;

use super::{Shape, Tape, Tensor, op::Op, require};
use crate::{
    error::{Result, ensure},
    shader::{Feature, Form, Shader},
};

type Twin = Box<dyn Fn(&[&[f64]]) -> Vec<Vec<f64>> + Send + Sync>;
/// From an output's gradient to pairs of an input and its gradient.
pub(super) type Rule = Arc<dyn Fn(&mut Tape, Tensor) -> Vec<(Tensor, Tensor)> + Send + Sync>;

pub struct Custom {
    pub name: String,
    pub shader: Shader,
    pub updated: Vec<usize>,
    pub twin: Twin,
}

impl std::fmt::Debug for Custom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Custom {
    fn new(shader: Shader, inputs: &[Tensor], outputs: &[Shape], twin: Twin) -> Result<Self> {
        let code = shader.code.as_ref().map_err(Clone::clone)?;
        let name = code.name.clone();
        let (ports, given) = ((code.inputs.len(), code.outputs.len()), (inputs.len(), outputs.len()));
        ensure!(ports == given, Usage, "`{name}` has {ports:?} inputs and outputs, and was given {given:?}");
        ensure!(!outputs.is_empty() || !code.updated().is_empty(), Usage, "`{name}` stores nothing");
        let items = 1..super::TOO_MANY_VALUES;
        match code.form {
            Form::Formula => {}
            Form::Permutation => {
                let (input, output) = (inputs[0].shape, outputs[0]);
                ensure!(input.len() == output.len(), Usage, "`{name}` cannot reorder {input} as {output}");
            }
            Form::Elementwise => ensure!(items.contains(&shader.items), Usage, "`{name}` needs `Shader::over`"),
            Form::Kernel => {
                let has_grid = items.contains(&shader.items) && (1..=1024).contains(&shader.threads);
                ensure!(has_grid, Usage, "`{name}` needs `Shader::grid`");
            }
        }
        ensure!(
            shader.trusted || !code.features.contains(&Feature::Matrices),
            Usage,
            "`{name}` needs `Shader::unchecked`: nothing can check the bounds of a cooperative matrix's load"
        );
        // A last vector that is not whole would be stored past the end.
        let elements = if code.is_formula() { outputs[0].len() } else { shader.items };
        let vector = shader.vector && (code.form == Form::Kernel || elements.is_multiple_of(4));
        Ok(Self { name, updated: code.updated(), shader: shader.vector(vector), twin })
    }
}

impl Tape {
    /// Records a custom operation. The twin returns the outputs, then the new values of any inputs that are changed in place.
    pub fn record<const I: usize, const O: usize, const R: usize>(
        &mut self,
        shader: Shader,
        inputs: [Tensor; I],
        outputs: [Shape; O],
        twin: impl Fn([&[f64]; I]) -> [Vec<f64>; R] + Send + Sync + 'static,
    ) -> [Tensor; O] {
        let twin = Box::new(move |values: &[&[f64]]| twin(std::array::from_fn(|port| values[port])).into());
        match Custom::new(shader, &inputs, &outputs, twin) {
            Ok(custom) => self.push(Op::Custom(Arc::new(custom)), &inputs, outputs),
            Err(mistake) => [self.refuse(mistake); O],
        }
    }

    /// Records a custom operation that has one output.
    pub fn apply<const I: usize>(
        &mut self,
        shader: Shader,
        inputs: [Tensor; I],
        output: impl Into<Shape>,
        twin: impl Fn([&[f64]; I]) -> Vec<f64> + Send + Sync + 'static,
    ) -> Tensor {
        self.record(shader, inputs, [output.into()], move |values| [twin(values)])[0]
    }

    /// Records a custom formula whose inputs and output have one shape, with its twin for one element.
    pub fn pointwise<const N: usize>(
        &mut self,
        shader: Shader,
        inputs: [Tensor; N],
        twin: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
    ) -> Tensor {
        const { assert!(N > 0, "a pointwise formula has an input") };
        let shape = inputs[0].shape;
        for other in inputs {
            require!(
                self,
                other.shape == shape,
                "a pointwise formula needs equal shapes, and has {shape} and {}",
                other.shape
            );
        }
        self.apply(shader, inputs, shape, move |values| {
            (0..shape.len()).map(|i| twin(values.map(|input| input[i]))).collect()
        })
    }

    /// Gives a custom operation's output its gradient rule, and returns that output. The rule records the
    /// operations that turn the output's gradient into pairs of an input and its gradient.
    pub fn backward<const N: usize>(
        &mut self,
        output: Tensor,
        rule: impl Fn(&mut Tape, Tensor) -> [(Tensor, Tensor); N] + Send + Sync + 'static,
    ) -> Tensor {
        if self.accepts(&[output]) {
            let producer = self.graph.tensors[output.id].producer.map(|node| &self.graph.nodes[node].op);
            require!(
                self,
                matches!(producer, Some(Op::Custom(_))),
                "only a custom operation's output can be given a rule"
            );
            self.rules.insert(output.id, Arc::new(move |tape, gradient| rule(tape, gradient).into()));
        }
        output
    }
}
