//! Shaders as data: a section of a `.wgsl` file, filled in and parsed once. `docs/engine.md` describes the syntax.

mod code;
mod parse;
mod template;

pub use code::{Code, Feature, Form, SharedArray, Token, Width};
use minijinja::Value;
pub use template::render;

use crate::error::{Context, Result};

/// One operation's WGSL, before it is linked to its tensors.
///
/// It runs with bounds checks, and so does everything that it is fused with.
#[derive(Clone, Debug)]
pub struct Shader {
    /// A mistake in the source is reported when the tape is lowered.
    pub(crate) code: Result<Code>,
    pub(crate) vector: bool,
    pub(crate) cheap: bool,
    /// Workgroups of a kernel, or elements of an elementwise shader.
    pub(crate) items: usize,
    pub(crate) threads: usize,
    pub(crate) trusted: bool,
}

impl Shader {
    /// Fills in the section of `source` that is called `entry`.
    pub fn new(source: &str, entry: &str, constants: Value) -> Self {
        let code = parse::section(source, entry, &constants).with_context(|| format!("in the shader `{entry}`"));
        Self { code, vector: false, cheap: false, items: 0, threads: 0, trusted: false }
    }

    /// Says whether the code is also right with `$V` as `vec4f`, for four elements from a multiple of four.
    pub fn vector(self, vector: bool) -> Self {
        Self { vector, ..self }
    }

    /// Says that a formula costs no more than a load, so that it is never worth storing.
    pub fn cheap(self) -> Self {
        Self { cheap: true, ..self }
    }

    /// Sets the number of elements of an elementwise shader.
    pub fn over(self, elements: usize) -> Self {
        Self { items: elements, ..self }
    }

    /// Sets a kernel's number of workgroups and their size.
    pub fn grid(self, groups: usize, threads: usize) -> Self {
        Self { items: groups, threads, ..self }
    }

    /// Runs it without bounds checks, as gvae's own shaders run.
    ///
    /// # Safety
    /// With the tensors that it is given, whatever their values, every index must be in range and every loop must end.
    pub unsafe fn unchecked(self) -> Self {
        Self { trusted: true, ..self }
    }
}

/// The section `$entry` of `shaders/$file.wgsl`, with its constants as in `minijinja::context!`.
macro_rules! shader {
    ($file:literal, $entry:expr $(, $($constants:tt)*)?) => {
        $crate::shader::Shader {
            trusted: true,
            ..$crate::shader::Shader::new(
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $file, ".wgsl")),
                $entry,
                minijinja::context! { $($($constants)*)? },
            )
        }
    };
}
pub(crate) use shader;
