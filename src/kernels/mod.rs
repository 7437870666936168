//! From shapes to shaders: templates, variants, tilings and grids.

pub mod gemm;
mod map;
pub mod reduce;
mod target;
mod template;
pub(crate) mod winograd;

pub use minijinja::context;
pub use target::{Precision, Target, Use};
pub use template::{Form, Port, Shader};
pub(crate) use template::{is_comment, render};

/// The section `$entry` of `shaders/$file.wgsl`, with the template's constants as in `minijinja::context!`.
macro_rules! shader {
    ($file:literal, $entry:expr $(, $($constants:tt)*)?) => {
        $crate::kernels::Shader::new(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $file, ".wgsl")),
            $entry,
            $crate::kernels::context! { $($($constants)*)? },
        )
    };
}
pub(crate) use shader;
