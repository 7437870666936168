//! From shapes to kernels: variants, tilings and grids, chosen for a [`Target`].

mod attention;
pub(crate) mod gemm;
mod kernel;
pub(crate) mod reduce;
mod target;
pub(crate) mod winograd;

pub(crate) use kernel::{Guest, Host, Kernel, Map};
pub use minijinja::context;
pub(crate) use target::Use;
pub use target::{Precision, Target};

pub use crate::shader::Shader;
