//! A WGSL template, filled in for one operation's shapes. `docs/engine.md` describes the syntax.

use std::sync::LazyLock;

use minijinja::{Environment, UndefinedBehavior, Value, syntax::SyntaxConfig};

macro_rules! library {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../shaders/", $name, ".wgsl")))),*] };
}

/// The files that a shader can import or include.
const LIBRARY: &[(&str, &str)] = &library![
    "common/columns",
    "common/gamma",
    "common/gg",
    "common/heads",
    "common/pool",
    "common/random",
    "common/reduce",
    "common/special",
    "common/store_heads",
    "common/tally",
    "gemm/block",
    "gemm/matrices",
    "gemm/operands",
    "gemm/registers",
    "gemm/resident",
    "gemm/results",
    "gemm/staged",
    "gemm/tiles",
    "gemm/walk"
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

/// Fills in a template. A mistake in one is a bug, so it panics with the line.
pub(crate) fn render(name: &str, template: &str, constants: Value) -> String {
    TEMPLATES.render_named_str(name, template, constants).unwrap_or_else(|error| panic!("{error:#}"))
}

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
    /// Its name in the shader.
    pub name: String,
    /// Its elements are read many times, so it should not be computed at each read.
    pub repeated: bool,
    /// It is also changed in place.
    pub updated: bool,
}

/// How a kernel's stores are laid out, if a sum down their columns can be made there. Each thread
/// stores all that it has of one column, and then calls `$end_tally`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Host {
    pub columns: usize,
    /// The workgroups that share a column.
    pub parts: usize,
    /// Whether it stores four columns at a time.
    pub wide: bool,
}

/// One operation's WGSL, before it is linked to its tensors.
#[derive(Clone, Debug)]
pub struct Shader {
    /// The name of its section.
    pub name: String,
    /// What its template was filled in with.
    pub constants: Value,
    pub(crate) note: String,
    /// The comments at the top of its file and above its header.
    pub(crate) preface: String,
    pub(crate) form: Form,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<String>,
    pub(crate) body: String,
    pub(crate) vector: bool,
    pub(crate) cheap: bool,
    /// Workgroups of a kernel, or elements of an elementwise shader.
    pub(crate) items: usize,
    pub(crate) threads: usize,
    pub(crate) flops: u64,
    /// What it stores only to be added up, if it is a split product.
    pub(crate) partial_words: usize,
    pub(crate) host: Option<Host>,
}

fn form(line: &str) -> Option<(Form, &str)> {
    let (keyword, rest) = line.split_once(' ')?;
    let forms = [
        ("#formula", Form::Formula),
        ("#permutation", Form::Permutation),
        ("#elementwise", Form::Elementwise),
        ("#kernel", Form::Kernel),
    ];
    forms.into_iter().find(|&(name, _)| name == keyword).map(|(_, form)| (form, rest))
}

pub(crate) fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with("//")
}

impl Shader {
    /// Fills in the section of `source` that is called `entry`.
    ///
    /// # Panics
    /// If there is no such section, or it uses a constant that is not given.
    pub fn new(source: &str, entry: &str, constants: Value) -> Self {
        let all: Vec<&str> = source.lines().collect();
        let starts = |line: &&str| form(line).is_some_and(|(_, rest)| rest.split('(').next() == Some(entry));
        let header = all.iter().position(starts).unwrap_or_else(|| panic!("the shader has no section `{entry}`"));
        // A section starts with the comment above its header.
        let start_of = |header: usize| header - all[..header].iter().rev().take_while(|line| is_comment(line)).count();
        let end = (header + 1..all.len()).find(|&line| form(all[line]).is_some()).map_or(all.len(), start_of);
        let opening = all[..start_of(header)].iter().take_while(|line| is_comment(line));
        let preface = opening.chain(&all[start_of(header)..header]).flat_map(|line| [line, "\n"]).collect();
        let text = render(entry, &all[header..end].join("\n"), constants.clone());

        let mut lines = text.lines().filter(|line| !line.trim().is_empty());
        let (form, signature) = lines.next().and_then(form).expect("the section starts with its header");
        let (inputs, outputs) = signature[entry.len() + 1..].split_once(')').expect("a header closes its parenthesis");
        let names = |list: &str| -> Vec<String> {
            list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect()
        };
        let port = |name: String| Port {
            repeated: name.starts_with('*'),
            updated: name.starts_with('&'),
            name: name.trim_start_matches(['*', '&']).to_owned(),
        };
        Self {
            name: entry.to_owned(),
            constants,
            note: String::new(),
            preface,
            form,
            inputs: names(inputs).into_iter().map(port).collect(),
            outputs: match form {
                Form::Formula | Form::Permutation => vec![String::from("result")],
                Form::Elementwise | Form::Kernel => names(outputs.trim_start_matches(" ->")),
            },
            body: lines.flat_map(|line| [line, "\n"]).collect(),
            vector: false,
            cheap: false,
            items: 0,
            threads: 0,
            flops: 0,
            partial_words: 0,
            host: None,
        }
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

    /// The file `shaders/common/{name}.wgsl`, for `#import`.
    pub(crate) fn import(name: &str) -> &'static str {
        let found = LIBRARY.iter().find(|(path, _)| path.strip_prefix("common/") == Some(name));
        found.unwrap_or_else(|| panic!("there is no `{name}` to import")).1
    }

    pub(crate) fn is_formula(&self) -> bool {
        matches!(self.form, Form::Formula | Form::Permutation)
    }

    /// Its body without the comments.
    pub(crate) fn code(&self) -> impl Iterator<Item = &str> {
        self.body.lines().filter(|line| !is_comment(line))
    }

    /// Whether it uses no element of this input but element `i`, so that it can be handed that element.
    pub(crate) fn follows(&self, port: usize) -> bool {
        let name = &self.inputs[port].name;
        let uses =
            |suffix: &str| self.code().map(|line| line.matches(&format!("${name}{suffix}")).count()).sum::<usize>();
        match self.form {
            Form::Permutation => true,
            Form::Formula | Form::Elementwise => uses("(") + uses("1(") + uses("4(") == uses("(i)"),
            Form::Kernel => false,
        }
    }
}
