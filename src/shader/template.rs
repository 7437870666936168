//! The templates' engine, and the files that a shader can import or include.

use std::sync::LazyLock;

use minijinja::{Environment, UndefinedBehavior, Value, syntax::SyntaxConfig};

use crate::error::{Result, error};

macro_rules! library {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../shaders/", $name, ".wgsl")))),*] };
}

const LIBRARY: &[(&str, &str)] = &library![
    "attention/resident",
    "attention/tiles",
    "common/adam",
    "common/columns",
    "common/feed",
    "common/gamma",
    "common/gg",
    "common/loss",
    "common/pool",
    "common/random",
    "common/reduce",
    "common/rows",
    "common/special",
    "common/tally",
    "gemm/block",
    "gemm/matrices",
    "gemm/operands",
    "gemm/registers",
    "gemm/resident",
    "gemm/results",
    "gemm/staged",
    "gemm/tiles",
    "gemm/walk",
    "module/entry",
    "module/memory"
];

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the default delimiters"));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    for (name, source) in LIBRARY {
        environment.add_template(name, source).expect("the library's templates parse");
    }
    environment
});

/// Fills in a template. An error shows the line.
pub fn render(name: &str, template: &str, constants: &Value) -> Result<String> {
    TEMPLATES.render_named_str(name, template, constants.clone()).map_err(|error| error!(Usage, "{error:#}"))
}

/// The file `shaders/common/{name}.wgsl`.
pub(super) fn common(name: &str) -> Result<&'static str> {
    let found = LIBRARY.iter().find(|(path, _)| path.strip_prefix("common/") == Some(name));
    found.map(|&(_, text)| text).ok_or_else(|| error!(Usage, "there is no `{name}` to import"))
}
