//! What the passes know of a shader, so that none has to read its text.

use std::collections::{BTreeMap, BTreeSet};

/// What kind of code a shader is, which decides how it can be fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The body of a function that returns element `i`. It can move into a neighbour's load or store.
    Formula,
    /// A formula that only reorders, given as the functions `$source` and `$destination` of an index.
    Permutation,
    /// The body of a function that stores the results for element `i`.
    Elementwise,
    /// A whole kernel, entered at `$main(group, thread)`.
    Kernel,
}

/// A tensor that a shader reads.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// Its elements are read many times, so it should not be computed at each read.
    pub repeated: bool,
    /// It is also changed in place.
    pub updated: bool,
}

/// Something that a shader asks of the device, with `#enable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    F16,
    /// Cooperative matrices.
    Matrices,
    /// `subgroup_index`, `subgroup_count` and `subgroup_lane`.
    Subgroups,
    /// Sums and minima across a subgroup.
    SubgroupSums,
}

/// An array in workgroup memory. Kernels in one dispatch overlay those of one name.
#[derive(Clone, Debug, serde::Serialize)]
pub struct SharedArray {
    pub element: &'static str,
    pub element_bytes: usize,
    pub len: usize,
}

/// How many elements a load or a store takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// As many as `$V` has.
    Own,
    One,
    Four,
}

/// A piece of a shader's body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Text(String),
    /// `$V`.
    Vector,
    /// `$x(i)` where `i` is the element that the shader is for: a whole expression.
    Element {
        input: usize,
    },
    /// Any other `$x`: a function.
    Load {
        input: usize,
        width: Width,
    },
    /// `$store_y`.
    Store {
        output: usize,
        width: Width,
    },
    /// `$store_state`, for an input that is changed in place.
    Update {
        input: usize,
        width: Width,
    },
    /// `$end_tally`: the end of a sum down columns that is made in this kernel's store.
    EndTally,
    /// Any other `$name`.
    Own(String),
}

/// A file of `shaders/common`.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    pub text: String,
}

/// A parsed section.
#[derive(Clone, Debug)]
pub struct Code {
    pub name: String,
    /// The comments at the top of its file and above its header.
    pub preface: String,
    pub form: Form,
    pub inputs: Vec<Port>,
    pub outputs: Vec<String>,
    pub body: Vec<Token>,
    /// The value of each `$NAME` that stands for one of its constants.
    pub constants: BTreeMap<String, String>,
    /// Each after those that it needs.
    pub imports: Vec<Import>,
    pub features: BTreeSet<Feature>,
    pub arrays: BTreeMap<String, SharedArray>,
}

impl Code {
    pub fn is_formula(&self) -> bool {
        matches!(self.form, Form::Formula | Form::Permutation)
    }

    /// Whether it uses each element of an input only for the same element of its own, so that it can be handed them in turn.
    pub fn follows(&self, port: usize) -> bool {
        let loads_others = |token: &Token| matches!(token, Token::Load { input, .. } if *input == port);
        match self.form {
            Form::Permutation => true,
            Form::Formula | Form::Elementwise => !self.body.iter().any(loads_others),
            Form::Kernel => false,
        }
    }

    /// The inputs that it changes in place.
    pub fn updated(&self) -> Vec<usize> {
        (0..self.inputs.len()).filter(|&port| self.inputs[port].updated).collect()
    }
}
