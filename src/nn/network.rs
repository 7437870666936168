//! Layers: operations that own named variables.

use rand::RngExt;

use super::{Array, Weights, rng};
use crate::{
    error::{Result, ensure, error},
    tape::{Shape, Tape, Tensor, require},
};

/// Which statistics batch norm uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The batch's.
    Training,
    /// The running ones.
    Inference,
}

/// The shape of a convolution layer's filter.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    /// Its side, which is odd.
    pub size: usize,
    /// Pixels from one window to the next.
    pub stride: usize,
}

impl Filter {
    /// A filter of this side, with a stride of 1.
    pub const fn square(size: usize) -> Self {
        Self { size, stride: 1 }
    }
}

/// A variable's first values.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub enum Init {
    /// Uniform within ±1/√(inputs to one output).
    FanIn,
    /// The same in the first so many outputs, and zero in the others.
    FanInFirst(usize),
    /// One value in the first half, and another in the second.
    Halves(f32, f32),
}

impl Init {
    /// All zeros.
    pub const ZERO: Self = Self::Halves(0.0, 0.0);
}

/// A tensor that is saved with the model.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Variable {
    /// Its key in [`Weights`].
    pub name: String,
    /// Its place on the tape.
    pub tensor: Tensor,
    /// Whether Adam changes it.
    pub trained: bool,
    init: Init,
}

impl Variable {
    /// Its first values, which depend only on the seed and its name.
    pub(crate) fn initial(&self, seed: u64) -> Array {
        let (len, outputs, mut rng) = (self.tensor.len(), self.tensor.channels(), rng(seed, &self.name));
        let bound = (outputs as f32 / len as f32).sqrt();
        let value = |i: usize| match self.init {
            Init::FanInFirst(live) if i % outputs >= live => 0.0,
            Init::FanIn | Init::FanInFirst(_) => rng.random_range(-bound..bound),
            Init::Halves(first, second) => {
                if i < len / 2 {
                    first
                } else {
                    second
                }
            }
        };
        Array { shape: self.tensor.shape.dims().to_vec(), values: (0..len).map(value).collect() }
    }

    /// Its values in `weights`, if they have its shape.
    pub(crate) fn find<'a>(&self, weights: &'a Weights) -> Result<&'a [f32]> {
        let array = weights.get(&self.name).ok_or_else(|| error!(Model, "the weights have no `{}`", self.name))?;
        ensure!(
            array.shape == self.tensor.shape.dims(),
            Model,
            "`{}` is {:?}, not {}",
            self.name,
            array.shape,
            self.tensor.shape
        );
        Ok(&array.values)
    }
}

/// A tape with named variables. It dereferences to the tape for operations that have none.
pub struct Network {
    tape: Tape,
    mode: Mode,
    variables: Vec<Variable>,
    /// Present if it is for a [`Predictor`](super::Predictor).
    parts: Option<usize>,
}

impl std::ops::Deref for Network {
    type Target = Tape;

    fn deref(&self) -> &Tape {
        &self.tape
    }
}

impl std::ops::DerefMut for Network {
    fn deref_mut(&mut self) -> &mut Tape {
        &mut self.tape
    }
}

impl Network {
    /// An empty network.
    pub fn new(mode: Mode) -> Self {
        Self { tape: Tape::new(), mode, variables: Vec::new(), parts: None }
    }

    /// An empty network for inference, recorded for one of `parts` equal parts of a batch. They run
    /// side by side on the same variables, and a [`Predictor`](super::Predictor) leaves out those that have no rows.
    /// What follows from the variables alone, such as a transformed filter, is computed only when they change.
    pub(crate) fn in_parts(parts: usize) -> Self {
        Self { parts: Some(parts), ..Self::new(Mode::Inference) }
    }

    /// The parts of a batch.
    pub(crate) fn parts(&self) -> usize {
        self.parts.unwrap_or(1)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    /// Its variables, in the order of their first use.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The tensors of the variables that Adam trains.
    pub fn parameters(&self) -> Vec<Tensor> {
        self.variables.iter().filter(|variable| variable.trained).map(|variable| variable.tensor).collect()
    }

    /// The variables that `outputs` depend on.
    pub(crate) fn variables_of(&self, outputs: &[Tensor]) -> Vec<Variable> {
        let inputs = self.graph.needed(outputs).into_iter().flat_map(|node| &node.inputs);
        let read: std::collections::HashSet<usize> = inputs.chain(outputs).map(|tensor| tensor.id).collect();
        self.variables.iter().filter(|variable| read.contains(&variable.tensor.id)).cloned().collect()
    }

    fn variable(&mut self, name: &str, shape: Shape, init: Init, trained: bool) -> Tensor {
        if let Some(earlier) =
            self.variables.iter().find(|variable| variable.name == name).map(|variable| variable.tensor)
        {
            require!(self, earlier.shape == shape, "`{name}` is used as {} and as {shape}", earlier.shape);
            return earlier;
        }
        let tensor = if self.parts.is_some() { self.shared_input(shape) } else { self.input(shape) };
        self.variables.push(Variable { name: name.to_owned(), tensor, trained, init });
        tensor
    }

    /// A variable that Adam trains. Using a name again gives the same variable.
    pub fn parameter(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Tensor {
        self.variable(name, shape.into(), init, true)
    }

    /// A variable that Adam leaves alone.
    pub fn state(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Tensor {
        self.variable(name, shape.into(), init, false)
    }

    /// A convolution with no bias, padded so that stride 1 keeps the image's size.
    pub fn conv_layer(
        &mut self,
        name: &str,
        x: Tensor,
        Filter { size, stride }: Filter,
        outputs: usize,
        init: Init,
    ) -> Tensor {
        require!(self, size % 2 == 1, "the filter of `{name}` has an even size, {size}");
        let w = self.parameter(&format!("{name}.weight"), [size, size, x.channels(), outputs], init);
        self.conv(x, w, stride, size / 2)
    }

    /// A dense layer without a bias.
    pub fn dense_layer(&mut self, name: &str, x: Tensor, outputs: usize, init: Init) -> Tensor {
        let w = self.parameter(&format!("{name}.weight"), [x.flatten().channels(), outputs], init);
        self.dense(x, w)
    }

    /// A bias for each channel.
    pub fn bias_layer(&mut self, name: &str, x: Tensor) -> Tensor {
        let bias = self.parameter(&format!("{name}.bias"), [x.channels()], Init::ZERO);
        self.add_bias(x, bias)
    }

    /// Batch norm. Unless `affine`, its gain stays 1 and its shift 0.
    pub fn norm_layer(&mut self, name: &str, x: Tensor, affine: bool) -> Tensor {
        let pair = [2, x.channels()];
        let affine = self.variable(&format!("{name}.affine"), pair.into(), Init::Halves(1.0, 0.0), affine);
        let running = self.state(&format!("{name}.running"), pair, Init::Halves(0.0, 1.0));
        match self.mode {
            Mode::Training => self.batch_norm(x, affine, running),
            Mode::Inference => self.running_norm(x, affine, running),
        }
    }
}
