//! A shader that has been chosen for an operation, with what the later passes need to know of it.

use serde::Serialize;

use super::Target;
use crate::{
    error::Result,
    reference::product::Gemm,
    shader::{Code, Form, Shader},
    tape::graph::Updates,
};

/// How a kernel's stores are laid out, if a sum down their columns can be made there. Each thread
/// stores all that it has of one column, and then calls `$end_tally`.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub columns: usize,
    /// The workgroups that share a column.
    pub parts: usize,
    /// Whether it stores four columns at a time.
    pub wide: bool,
}

/// A sum down columns, in the form for the store of another kernel.
#[derive(Clone, Debug)]
pub struct Guest {
    /// That kernel's first output.
    pub host: usize,
    pub kernel: Box<Kernel>,
}

/// How workgroups cover the elements of a shader that is written for one. Twin: `shaders/module/entry.wgsl`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Map {
    elements: usize,
    /// The elements that a thread takes at once.
    width: usize,
    /// The times that it does so.
    turns: usize,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub code: Code,
    pub vector: bool,
    pub cheap: bool,
    pub trusted: bool,
    /// Workgroups, or the elements of any other form than [`Form::Kernel`].
    pub items: usize,
    pub threads: usize,
    /// Describes it, if its name and shape do not.
    pub note: Option<String>,
    /// The product that it makes, if any.
    pub gemm: Option<Gemm>,
    pub flops: u64,
    /// What it stores only to be added up, if it is a split product.
    pub partial_words: usize,
    /// For a permutation, how many elements in a row stay together.
    pub run: Option<usize>,
    pub host: Option<Host>,
    pub guest: Option<Guest>,
}

impl Kernel {
    pub fn new(Shader { code, vector, cheap, items, threads, trusted }: Shader) -> Result<Self> {
        Ok(Self {
            code: code?,
            vector,
            cheap,
            trusted,
            items,
            threads,
            note: None,
            gemm: None,
            flops: 0,
            partial_words: 0,
            run: None,
            host: None,
            guest: None,
        })
    }

    /// None for a kernel that has a grid of its own.
    pub fn map(&self, target: &Target) -> Option<Map> {
        // Starting a workgroup costs a software adapter more than a few elements do.
        let turns = if target.capabilities.software { 16 } else { 1 };
        (self.code.form != Form::Kernel).then_some(Map {
            elements: self.items,
            width: if self.vector { 4 } else { 1 },
            turns,
        })
    }

    /// The size of its workgroups when it runs alone.
    pub fn threads(&self, target: &Target) -> usize {
        if self.code.form == Form::Kernel { self.threads } else { target.threads() }
    }

    /// Its workgroups when it runs alone.
    pub fn groups(&self, target: &Target) -> usize {
        self.map(target).map_or(self.items, |map| map.elements.div_ceil(map.turns * map.width * target.threads()))
    }
}

impl Updates for Kernel {
    fn updated(&self) -> Vec<usize> {
        self.code.updated()
    }
}
