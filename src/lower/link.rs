//! Linking. Each token of a shader becomes a load, a store, or a name of its own, and each load and
//! store is defined once: from memory, or from the formulas that were fused there.
//! `shaders/module.wgsl` turns the definitions into WGSL.

use std::collections::HashSet;

use serde::Serialize;

use super::{
    Kernels,
    fuse::{Fusion, Group, Place},
};
use crate::{
    kernels::{Kernel, Map},
    shader::{Form, Token, Width},
    tape::graph::Element,
};

/// One owner's memory, as the module binds it.
#[derive(Serialize)]
pub(super) struct Buffer {
    #[serde(skip)]
    pub owner: usize,
    /// That of its first page.
    binding: usize,
    pages: usize,
    pub written: bool,
    /// Declared as vec4s. Not if single words are stored: storing one lane of a vector may rewrite the others.
    wide: bool,
    /// Declared as pairs of 64-bit words. Only if nothing but vec4s passes through it.
    paired: bool,
    #[serde(skip)]
    narrow_stores: bool,
}

/// Where a tensor is in a [`Buffer`].
#[derive(Serialize)]
struct Location {
    buffer: usize,
    offset: usize,
    stride: usize,
    /// Whether its values are bytes, four to a word.
    bytes: bool,
}

/// A function that takes or gives one or four values of a tensor.
#[derive(Clone, Serialize)]
struct Access {
    name: String,
    wide: bool,
    /// Their WGSL type.
    values: &'static str,
}

/// A load from memory.
#[derive(Serialize)]
struct Load {
    access: Access,
    location: Location,
}

/// A store, to the code that follows it and perhaps to memory.
#[derive(Serialize)]
struct Store {
    access: Access,
    followers: Vec<Access>,
    location: Option<Location>,
}

/// A kernel's entry.
#[derive(Serialize)]
pub(super) struct Entry {
    name: String,
    /// For a shader that is written for one element: that function, and how threads cover the elements.
    element: Option<(String, Map)>,
}

/// What `shaders/module.wgsl` is given.
#[derive(Default, Serialize)]
pub(super) struct Definitions {
    pub buffers: Vec<Buffer>,
    loads: Vec<Load>,
    stores: Vec<Store>,
    code: Vec<String>,
    /// Whether a kernel ends a tally that nothing makes.
    no_tally: bool,
}

/// A node's code at one width.
#[derive(Clone, Copy)]
struct Instance<'a> {
    node: usize,
    kernel: &'a Kernel,
    /// Whether `$V` is a vec4.
    wide: bool,
    /// The input whose element it is handed, as `held`.
    held: Option<usize>,
}

pub(super) struct Linker<'a> {
    kernels: &'a Kernels<'a>,
    fusion: &'a Fusion,
    batch: &'a [&'a Group],
    /// Nodes and tensors in order of appearance. Their places here name them, so that equal work gives equal text.
    nodes: Vec<usize>,
    tensors: Vec<usize>,
    /// The names, imports and comments that the module has so far.
    defined: HashSet<String>,
    pub definitions: Definitions,
}

fn number(seen: &mut Vec<usize>, id: usize) -> usize {
    seen.iter().position(|&other| other == id).unwrap_or_else(|| {
        seen.push(id);
        seen.len() - 1
    })
}

impl<'a> Linker<'a> {
    pub fn new(kernels: &'a Kernels<'a>, fusion: &'a Fusion, batch: &'a [&'a Group]) -> Self {
        let definitions = Definitions::default();
        Self { kernels, fusion, batch, nodes: Vec::new(), tensors: Vec::new(), defined: HashSet::new(), definitions }
    }

    fn is_new(&mut self, name: &str) -> bool {
        self.defined.insert(name.to_owned())
    }

    fn instance(&self, node: usize, wide: bool) -> Instance<'a> {
        Instance { node, kernel: &self.kernels.graph.nodes[node].op, wide, held: None }
    }

    fn input(&self, node: usize, port: usize) -> usize {
        self.kernels.graph.nodes[node].inputs[port].id
    }

    fn output(&self, node: usize, port: usize) -> usize {
        self.kernels.graph.nodes[node].outputs[port].id
    }

    fn access(&mut self, verb: &str, tensor: usize, wide: bool) -> Access {
        let name = format!("{verb}{}_t{}", if wide { "4" } else { "" }, number(&mut self.tensors, tensor));
        let values = match (self.kernels.graph.tensors[tensor].element, wide) {
            (Element::Word, true) => "vec4u",
            (Element::Word, false) => "u32",
            (Element::Float | Element::Byte, true) => "vec4f",
            (Element::Float | Element::Byte, false) => "f32",
        };
        Access { name, wide, values }
    }

    fn own_name(&mut self, node: usize, name: &str) -> String {
        format!("{}{}_{name}", self.kernels.graph.nodes[node].op.code.name, number(&mut self.nodes, node))
    }

    /// The nodes in the stores of this dispatch, each with its root and the port that it follows.
    fn epilogues(&self) -> impl Iterator<Item = (usize, usize, usize)> + use<'a> {
        let places = &self.fusion.places;
        self.batch.iter().flat_map(|group| &group.fused).filter_map(move |&node| match places[node] {
            Place::Epilogue { root, port } => Some((node, root, port)),
            Place::Root | Place::Inline => None,
        })
    }

    fn end_tally(&mut self, host: usize) -> String {
        let is_guest = |node: usize| self.kernels.graph.nodes[node].op.guest.is_some();
        let guest = self.epilogues().find(|&(node, root, _)| root == host && is_guest(node));
        self.definitions.no_tally |= guest.is_none();
        guest.map_or_else(|| String::from("no_tally"), |(guest, ..)| self.own_name(guest, "end"))
    }

    /// A shader's body as WGSL. All that it names is defined along the way.
    fn resolve(&mut self, instance: Instance<'a>) -> String {
        let node = instance.node;
        let is_wide = |width: &Width| *width == Width::Four || (*width == Width::Own && instance.wide);
        let mut text = String::new();
        for token in &instance.kernel.code.body {
            text += &match token {
                Token::Text(text) => text.clone(),
                Token::Vector => String::from(if instance.wide { "vec4f" } else { "f32" }),
                Token::Element { input } if instance.held == Some(*input) => String::from("held"),
                Token::Element { input } => self.load(self.input(node, *input), instance.wide) + "(i)",
                Token::Load { input, width } => self.load(self.input(node, *input), is_wide(width)),
                Token::Store { output, width } => self.store(self.output(node, *output), is_wide(width)),
                Token::Update { input, width } => self.store(self.input(node, *input), is_wide(width)),
                Token::EndTally => self.end_tally(node),
                Token::Own(name) => self.own_name(node, name),
            };
        }
        text
    }

    /// Adds a shader's text, after whichever of its imports, comments and constants the module does not have yet.
    fn define(&mut self, instance: Instance<'a>, text: &str) {
        let code = &instance.kernel.code;
        for import in &code.imports {
            if self.is_new(&import.name) {
                self.definitions.code.push(import.text.clone());
            }
        }
        let mut whole: String = code.preface.split_inclusive('\n').filter(|line| self.is_new(line)).collect();
        for (name, value) in &code.constants {
            let name = self.own_name(instance.node, name);
            if self.is_new(&name) {
                whole += &format!("const {name} = {value};\n");
            }
        }
        self.definitions.code.push(whole + text);
    }

    /// Adds a shader whose body is whole functions, if it is not there yet.
    fn define_functions(&mut self, instance: Instance<'a>) {
        let mark = self.own_name(instance.node, "");
        if self.is_new(&mark) {
            let functions = self.resolve(instance);
            self.define(instance, &functions);
        }
    }

    /// Adds a shader whose body is that of one function.
    fn define_function(&mut self, instance: Instance<'a>, signature: &str) {
        let body = self.resolve(instance);
        self.define(instance, &format!("fn {signature} {{\n{body}}}\n"));
    }

    fn locate(&mut self, tensor: usize, wide: bool, store: bool) -> Location {
        let (kernels, buffers) = (self.kernels, &mut self.definitions.buffers);
        let home = kernels.graph.home(tensor);
        let index = buffers.iter().position(|buffer| buffer.owner == home.pack).unwrap_or_else(|| {
            buffers.push(Buffer {
                owner: home.pack,
                binding: buffers.iter().map(|buffer| buffer.pages).sum(),
                pages: kernels.pages(home.pack),
                written: false,
                wide: false,
                paired: kernels.target.capabilities.paired_loads,
                narrow_stores: false,
            });
            buffers.len() - 1
        });
        let bytes = kernels.graph.tensors[tensor].element == Element::Byte;
        let four_words = wide && !bytes;
        let buffer = &mut buffers[index];
        buffer.written |= store;
        buffer.paired &= four_words;
        buffer.narrow_stores |= store && !four_words;
        buffer.wide = (buffer.wide || four_words) && !buffer.narrow_stores;
        Location { buffer: index, offset: home.offset, stride: kernels.stride(home.pack), bytes }
    }

    /// The name of the function that gives a tensor's values.
    fn load(&mut self, tensor: usize, wide: bool) -> String {
        let access = self.access("load", tensor, wide);
        let name = access.name.clone();
        if !self.is_new(&name) {
            return name;
        }
        let computed_here = |&node: &usize| {
            self.fusion.places[node] == Place::Inline || self.batch.iter().any(|group| group.root == node)
        };
        let signature = format!("{name}(i: u32) -> {}", access.values);
        match self.kernels.graph.tensors[tensor].producer.filter(computed_here).map(|node| self.instance(node, wide)) {
            None => {
                let location = self.locate(tensor, wide, false);
                self.definitions.loads.push(Load { access, location });
            }
            Some(formula) if wide && !formula.kernel.vector => {
                let one = self.load(tensor, false);
                let four = format!("{}({one}(i), {one}(i + 1u), {one}(i + 2u), {one}(i + 3u))", access.values);
                self.definitions.code.push(format!("fn {signature} {{ return {four}; }}\n"));
            }
            Some(permutation) if permutation.kernel.code.form == Form::Permutation => {
                self.define_functions(permutation);
                let load = self.load(self.input(permutation.node, 0), wide);
                let source = self.own_name(permutation.node, "source");
                self.definitions.code.push(format!("fn {signature} {{ return {load}({source}(i)); }}\n"));
            }
            Some(formula) => self.define_function(formula, &signature),
        }
        name
    }

    /// The name of the function that takes a tensor's values.
    fn store(&mut self, tensor: usize, wide: bool) -> String {
        let access = self.access("store", tensor, wide);
        let name = access.name.clone();
        if !self.is_new(&name) {
            return name;
        }
        let mut followers = Vec::new();
        for (node, _, port) in self.epilogues() {
            if self.input(node, port) == tensor {
                let own = &self.kernels.graph.nodes[node].op;
                let kernel = own.guest.as_ref().map_or(own, |guest| &guest.kernel);
                followers.push(
                    self.follower(Instance { node, kernel, wide: wide && kernel.vector, held: Some(port) }, tensor),
                );
            }
        }
        let in_memory = self.batch.iter().any(|group| group.writes.contains(&tensor));
        let location = in_memory.then(|| self.locate(tensor, wide, true));
        self.definitions.stores.push(Store { access, followers, location });
        name
    }

    /// The function that is handed the values of `tensor` as they are stored, and stores what follows from them.
    fn follower(&mut self, instance: Instance<'a>, tensor: usize) -> Access {
        let (node, wide) = (instance.node, instance.wide);
        let output = self.output(node, 0);
        let held = self.access("store", tensor, wide).values;
        let Access { name, values, .. } = self.access("make", output, wide);
        let signature = format!("{name}(i: u32, held: {held})");
        match instance.kernel.code.form {
            Form::Kernel => {
                self.define_functions(instance);
                return Access { name: self.own_name(node, "take"), wide, values: held };
            }
            _ if !self.is_new(&name) => {}
            Form::Elementwise => self.define_function(instance, &signature),
            Form::Permutation => {
                self.define_functions(instance);
                let (store, destination) = (self.store(output, wide), self.own_name(node, "destination"));
                self.definitions.code.push(format!("fn {signature} {{ {store}({destination}(i), held); }}\n"));
            }
            Form::Formula => {
                self.define_function(instance, &format!("{name}_value(i: u32, held: {held}) -> {values}"));
                let store = self.store(output, wide);
                self.definitions.code.push(format!("fn {signature} {{ {store}(i, {name}_value(i, held)); }}\n"));
            }
        }
        Access { name, wide, values: held }
    }

    /// Adds a group's code.
    pub fn entry(&mut self, group: &Group) -> Entry {
        let root = group.root;
        let instance = self.instance(root, self.kernels.graph.nodes[root].op.vector);
        let element = self.own_name(root, "element");
        match instance.kernel.code.form {
            Form::Kernel => self.define_functions(instance),
            Form::Elementwise => self.define_function(instance, &format!("{element}(i: u32)")),
            Form::Formula | Form::Permutation => {
                let output = self.output(root, 0);
                let (store, load) = (self.store(output, instance.wide), self.load(output, instance.wide));
                self.definitions.code.push(format!("fn {element}(i: u32) {{ {store}(i, {load}(i)); }}\n"));
            }
        }
        Entry {
            name: self.own_name(root, "main"),
            element: instance.kernel.map(self.kernels.target).map(|map| (element, map)),
        }
    }
}
