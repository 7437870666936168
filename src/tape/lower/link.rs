//! Linking. Each `$name` in a shader becomes a load, a store, or a name of its own, and each load
//! and store is defined once: from memory, or from the formulas that were fused there.
//! `shaders/module.wgsl` turns the definitions into WGSL.

use std::collections::{BTreeSet, HashSet};

use minijinja::{Value, context, value::Serde};
use serde::Serialize;

use super::{
    Lowering,
    fuse::{Fusion, Group, Place},
};
use crate::{
    gpu::{Binding, Handle, Program},
    kernels::{Form, Shader, is_comment},
    tape::{Element, Tensor},
};

/// One tensor's memory, as the module binds it.
#[derive(Serialize)]
struct Buffer {
    #[serde(skip)]
    owner: usize,
    binding: usize,
    pages: usize,
    written: bool,
    /// Declared as vec4s. Not if single words are stored: storing one lane of a vector may rewrite the others.
    wide: bool,
    /// Declared as pairs of 64-bit words. Only if nothing but vec4s passes through it.
    paired: bool,
    #[serde(skip)]
    narrow_stores: bool,
}

/// A shader with the tensors that its ports stand for.
#[derive(Clone, Copy)]
struct Instance<'a> {
    node: usize,
    shader: &'a Shader,
    inputs: &'a [Tensor],
    /// Whether a port without a width is four wide.
    wide: bool,
}

pub(super) struct Linker<'a> {
    lowering: &'a Lowering<'a>,
    fusion: &'a Fusion,
    batch: &'a [&'a Group],
    /// Nodes and tensors in order of appearance. Their places here name them, so that equal work gives equal text.
    seen: [Vec<usize>; 2],
    defined: HashSet<String>,
    buffers: Vec<Buffer>,
    loads: Vec<Value>,
    stores: Vec<Value>,
    epilogues: Vec<Value>,
    code: Vec<String>,
    enables: BTreeSet<String>,
}

fn number(seen: &mut Vec<usize>, id: usize) -> usize {
    seen.iter().position(|&other| other == id).unwrap_or_else(|| {
        seen.push(id);
        seen.len() - 1
    })
}

impl<'a> Linker<'a> {
    pub fn new(lowering: &'a Lowering<'a>, fusion: &'a Fusion, batch: &'a [&'a Group]) -> Self {
        Self {
            lowering,
            fusion,
            batch,
            seen: Default::default(),
            defined: HashSet::new(),
            buffers: Vec::new(),
            loads: Vec::new(),
            stores: Vec::new(),
            epilogues: Vec::new(),
            code: Vec::new(),
            enables: BTreeSet::new(),
        }
    }

    fn instance(&self, node: usize, wide: bool) -> Instance<'a> {
        let recorded = &self.lowering.tape.nodes[node];
        Instance { node, shader: &recorded.shader, inputs: &recorded.inputs, wide }
    }

    fn element(&self, tensor: usize) -> &'static str {
        if self.lowering.tape.tensors[tensor].element == Element::Word { "u32" } else { "f32" }
    }

    /// The name of a function on a tensor, and whether it has yet to be defined.
    fn function(&mut self, verb: &str, tensor: usize, wide: bool) -> (String, bool) {
        let name = format!("{verb}{}_t{}", if wide { "4" } else { "" }, number(&mut self.seen[1], tensor));
        (name.clone(), self.defined.insert(name))
    }

    fn own_name(&mut self, node: usize, name: &str) -> String {
        format!("{}{}_{name}", self.lowering.tape.nodes[node].shader.name, number(&mut self.seen[0], node))
    }

    /// Handles a shader's directives and returns the rest.
    fn take_directives(&mut self, text: &str) -> String {
        let mut rest = String::new();
        for line in text.lines() {
            match line.split_once(' ') {
                Some(("#import", name)) if self.defined.insert(line.to_owned()) => {
                    let imported = self.take_directives(Shader::import(name));
                    self.code.push(imported);
                }
                Some(("#enable", name)) => drop(self.enables.insert(name.to_owned())),
                Some(("#import" | "#shared", _)) => {}
                _ if is_comment(line) => rest.extend([&line.replace('$', ""), "\n"]),
                _ => rest.extend([line, "\n"]),
            }
        }
        rest
    }

    fn resolve(&mut self, instance: Instance<'a>, text: &str) -> String {
        let text = self.take_directives(text);
        let mut pieces = text.split('$');
        let mut resolved = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
            resolved += &self.resolve_name(instance, name);
            resolved += rest;
        }
        resolved
    }

    fn resolve_name(&mut self, instance: Instance<'a>, name: &str) -> String {
        let (port, wide) = match (name.strip_suffix('4'), name.strip_suffix('1')) {
            (Some(port), _) => (port, true),
            (_, Some(port)) => (port, false),
            _ => (name, instance.wide),
        };
        let input =
            |port: &str| instance.shader.inputs.iter().position(|p| p.name == port).map(|at| instance.inputs[at].id);
        let outputs = &self.lowering.tape.nodes[instance.node].outputs;
        let output = |port: &str| instance.shader.outputs.iter().position(|p| p == port).map(|at| outputs[at].id);
        if name == "V" {
            String::from(if wide { "vec4f" } else { "f32" })
        } else if name == "end_tally" {
            let hosted = |node: &&usize| matches!(self.fusion.places[node], Place::Epilogue { root, .. } if root == instance.node);
            let mut fused = self.batch.iter().flat_map(|group| &group.fused).filter(hosted);
            let guest = fused.find(|&&node| self.lowering.tape.nodes[node].guest.is_some());
            guest.map_or_else(|| String::from("no_tally"), |&guest| self.own_name(guest, "end"))
        } else if let Some(tensor) = input(port) {
            self.load(tensor, wide)
        } else if let Some(tensor) = port.strip_prefix("store_").and_then(|port| output(port).or(input(port))) {
            self.store(tensor, wide)
        } else {
            self.own_name(instance.node, name)
        }
    }

    fn slot(&mut self, tensor: usize, wide: bool, store: bool) -> Value {
        let (owner, offset) = self.lowering.owner(tensor);
        let bytes = self.lowering.tape.tensors[tensor].element == Element::Byte;
        let wide = wide && !bytes;
        let index = self.buffers.iter().position(|buffer| buffer.owner == owner).unwrap_or_else(|| {
            let (binding, pages) = (self.buffers.iter().map(|buffer| buffer.pages).sum(), self.lowering.pages(owner));
            let paired = self.lowering.tape.target.capabilities.paired_loads;
            self.buffers.push(Buffer {
                owner,
                binding,
                pages,
                written: false,
                wide: false,
                paired,
                narrow_stores: false,
            });
            self.buffers.len() - 1
        });
        let buffer = &mut self.buffers[index];
        buffer.written |= store;
        buffer.paired &= wide;
        buffer.narrow_stores |= store && !wide;
        buffer.wide = (buffer.wide || wide) && !buffer.narrow_stores;
        context! { buffer => index, offset, bytes, stride => self.lowering.stride(owner) }
    }

    /// Defines a permutation's `$source` and `$destination`.
    fn index_functions(&mut self, instance: Instance<'a>) {
        let name = self.own_name(instance.node, "source");
        if self.defined.insert(name) {
            self.define(instance);
        }
    }

    fn load(&mut self, tensor: usize, wide: bool) -> String {
        let (name, new) = self.function("load", tensor, wide);
        if !new {
            return name;
        }
        let computed_here = |&node: &usize| {
            self.fusion.places[&node] == Place::Inline || self.batch.iter().any(|group| group.root == node)
        };
        let (mut preface, mut body, mut scalar, mut slot) = (String::new(), None, None, None);
        match self.lowering.tape.tensors[tensor].producer.filter(computed_here).map(|node| self.instance(node, wide)) {
            None => slot = Some(self.slot(tensor, wide, false)),
            Some(formula) if wide && !formula.shader.vector => scalar = Some(self.load(tensor, false)),
            Some(formula) if formula.shader.form == Form::Permutation => {
                self.index_functions(formula);
                body = Some(self.resolve(formula, &format!("return ${}($source(i));", formula.shader.inputs[0].name)));
            }
            Some(formula) => {
                preface = self.preface(formula.shader);
                body = Some(self.resolve(formula, &formula.shader.body));
            }
        }
        self.loads.push(
            context! { name => name.as_str(), wide, element => self.element(tensor), preface, body, scalar, slot },
        );
        name
    }

    fn store(&mut self, tensor: usize, wide: bool) -> String {
        let (name, new) = self.function("store", tensor, wide);
        if !new {
            return name;
        }
        let mut followers = Vec::new();
        for &node in self.batch.iter().flat_map(|group| &group.fused) {
            let recorded = &self.lowering.tape.nodes[node];
            let shader = recorded.guest.as_ref().map_or(&recorded.shader, |(_, hosted)| hosted);
            let formula = Instance { shader, ..self.instance(node, wide && shader.vector) };
            if let Place::Epilogue { port, .. } = self.fusion.places[&node]
                && formula.inputs[port].id == tensor
            {
                followers.push(context! { name => self.epilogue(formula, port), by_lane => wide && !formula.wide });
            }
        }
        let slot = self.batch.iter().any(|group| group.writes.contains(&tensor)).then(|| self.slot(tensor, wide, true));
        self.stores.push(context! { name => name.as_str(), wide, element => self.element(tensor), followers, slot });
        name
    }

    /// Defines the function that is handed an element of input `port`, and stores what follows from it.
    fn epilogue(&mut self, formula: Instance<'a>, port: usize) -> String {
        let output = self.lowering.tape.nodes[formula.node].outputs[0].id;
        let (name, new) = self.function("make", output, formula.wide);
        if formula.shader.form == Form::Kernel {
            if new {
                self.define(formula);
            }
            return self.own_name(formula.node, "take");
        }
        if !new {
            return name;
        }
        let (mut body, mut destination) = (None, None);
        if formula.shader.form == Form::Permutation {
            self.index_functions(formula);
            destination = Some(self.own_name(formula.node, "destination"));
        } else {
            let held = formula.shader.body.replace(&format!("${}(i)", formula.shader.inputs[port].name), "held");
            body = Some(self.resolve(formula, &held));
        }
        let store = formula.shader.is_formula().then(|| self.store(output, formula.wide));
        let (element, preface) = (self.element(formula.inputs[port].id), self.preface(formula.shader));
        self.epilogues
            .push(context! { name => name.as_str(), wide => formula.wide, element, preface, store, body, destination });
        name
    }

    /// The lines of a shader's preface that the module does not have yet.
    fn preface(&mut self, shader: &Shader) -> String {
        shader.preface.split_inclusive('\n').filter(|&line| self.defined.insert(line.to_owned())).collect()
    }

    /// Adds the functions that make up a shader's body.
    fn define(&mut self, instance: Instance<'a>) {
        let preface = self.preface(instance.shader);
        let functions = self.resolve(instance, &instance.shader.body);
        self.code.push(preface + &functions);
    }

    /// Adds a kernel and returns the name of its entry.
    pub fn kernel(&mut self, group: &'a Group) -> String {
        let root = &self.lowering.tape.nodes[group.root];
        let inputs = if root.shader.is_formula() { &root.outputs } else { &root.inputs };
        let instance = Instance { node: group.root, shader: &group.kernel, inputs, wide: group.kernel.vector };
        self.define(instance);
        self.own_name(group.root, "main")
    }

    /// The pages that the kernels so far use, in binding order.
    pub fn bindings(&self, program: &Program) -> Vec<Binding> {
        let pages = |bound: &Buffer| program.slots[&Handle(bound.owner)].pages.iter();
        self.buffers
            .iter()
            .flat_map(|bound| pages(bound).map(|&page| Binding { page, written: bound.written }))
            .collect()
    }

    /// All that the kernels need, as constants of `shaders/module.wgsl`.
    pub fn definitions(self) -> Value {
        context! {
            no_tally => self.code.iter().any(|code| code.contains("no_tally")),
            buffers => Serde(&self.buffers), enables => Serde(&self.enables),
            loads => self.loads, stores => self.stores, epilogues => self.epilogues, code => self.code,
        }
    }
}
