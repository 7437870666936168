//! The grid for shaders that are written for one element.

use super::{Form, Shader, Target, shader};

impl Shader {
    /// The kernel that runs this shader alone. A formula's kernel reads the formula as its one input.
    pub(crate) fn as_kernel(&self, target: &Target, output_len: usize) -> Self {
        if self.form == Form::Kernel {
            return self.clone();
        }
        let (len, body) = if self.is_formula() { (output_len, None) } else { (self.items, Some(self.body.as_str())) };
        let (threads, width) = (target.threads(), if self.vector { 4 } else { 1 });
        // Starting a workgroup costs a software adapter more than a few elements do.
        let turns = if target.capabilities.software { 16 } else { 1 };
        let map = shader!("map", "map", body, len, threads, width, turns);
        let inputs = if self.is_formula() { map.inputs } else { self.inputs.clone() };
        Self { form: Form::Kernel, body: map.body, inputs, ..self.clone() }
            .grid(len.div_ceil(turns * threads * width), threads)
    }
}
