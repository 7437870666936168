//! A batch of kernels as one dispatch: its grid, its description and its module.

use minijinja::{context, value::Serde};

use super::{
    Kernels,
    fuse::{Fusion, Group, Place},
    link::Linker,
    memory::Memory,
    schedule::shared_arrays,
};
use crate::{
    error::Result,
    gpu::{Binding, Dispatch},
    shader::{Feature, render},
};

fn describe(kernels: &Kernels<'_>, fusion: &Fusion, group: &Group) -> String {
    let nodes = &kernels.graph.nodes;
    let root = &nodes[group.root];
    let shape = root.outputs.first().unwrap_or_else(|| &root.inputs[0]).shape;
    let mut line = root.op.note.clone().unwrap_or_else(|| format!("{} {shape}", root.op.code.name));
    for (inline, side) in [(true, "loads"), (false, "stores")] {
        let there = group.fused.iter().filter(|&&node| (fusion.places[node] == Place::Inline) == inline);
        let names: Vec<_> = there.map(|&node| nodes[node].op.code.name.as_str()).collect();
        if !names.is_empty() {
            line += &format!("; {side} through {}", names.join(", "));
        }
    }
    line
}

/// The dispatch for the kernels in `batch`.
pub(super) fn link(kernels: &Kernels<'_>, fusion: &Fusion, memory: &Memory, batch: &[&Group]) -> Result<Dispatch> {
    let (target, limits) = (kernels.target, kernels.target.capabilities.limits);
    let root = |group: &Group| &kernels.graph.nodes[group.root].op;
    let mut linker = Linker::new(kernels, fusion, batch);
    let mut entries = Vec::new();
    let mut groups = 0;
    for group in batch {
        let start = groups;
        groups += root(group).groups(target);
        entries.push(context! { entry => Serde(linker.entry(group)), start, end => groups });
    }
    let definitions = linker.definitions;

    let constant = kernels.is_constant(batch[0].root);
    let models = if constant { 1 } else { kernels.models };
    let total = |count: &dyn Fn(&Group) -> u64| batch.iter().map(|group| count(group)).sum::<u64>() * models as u64;
    let words = |group: &Group| {
        group.reads.iter().chain(&group.writes).map(|&tensor| kernels.graph.tensors[tensor].words() as u64).sum::<u64>()
    };
    let bindings = definitions
        .buffers
        .iter()
        .flat_map(|buffer| memory.pages[&buffer.owner].iter().map(|&page| Binding { page, written: buffer.written }));
    let mut dispatch = Dispatch {
        label: batch.iter().map(|group| root(group).code.name.as_str()).collect::<Vec<_>>().join(" | "),
        details: batch.iter().map(|group| describe(kernels, fusion, group)).collect(),
        source: String::new(),
        features: kernels.features(batch),
        trusted: kernels.untrusted(batch).is_empty(),
        bindings: bindings.collect(),
        grid: [0; 3],
        slices: 1,
        constant,
        flops: total(&|group| root(group).flops),
        bytes: total(&|group| 4 * words(group)),
        partial_bytes: total(&|group| 4 * root(group).partial_words as u64),
    };
    let in_slice = groups.div_ceil(dispatch.work().div_ceil(limits.submit_work).max(1) as usize);
    let grid_height = in_slice.div_ceil(limits.groups);
    let grid_width = in_slice.div_ceil(grid_height);
    dispatch.grid = [grid_width, grid_height, models].map(|count| count as u32);
    dispatch.slices = groups.div_ceil(grid_width * grid_height) as u32;

    let has = |feature| dispatch.features.contains(&feature);
    let constants = context! {
        details => Serde(&dispatch.details),
        f16 => has(Feature::F16),
        matrices => has(Feature::Matrices),
        subgroups => has(Feature::Subgroups),
        threads => root(batch[0]).threads(target),
        shared => Serde(shared_arrays(kernels, batch)),
        sliced => dispatch.slices > 1,
        bindings => dispatch.bindings.len(),
        page_words => limits.page_words,
        entries,
        grid_width,
        ..minijinja::Value::from(Serde(&definitions))
    };
    Ok(Dispatch { source: render("module", include_str!("../../shaders/module.wgsl"), &constants)?, ..dispatch })
}

#[cfg(test)]
mod tests {
    use crate::{kernels::Target, tape::Tape};

    #[test]
    fn equal_work_gives_equal_text_in_which_a_fused_tensor_has_no_buffer() {
        let mut tape = Tape::new();
        let [a, b] = [(); 2].map(|()| {
            let x = tape.input([64]);
            let squares = tape.square(x);
            tape.affine(squares, 2.0, 1.0)
        });
        let target = Target { share_dispatches: false, ..Target::webgpu() };
        let [first, second] = &tape.lower(&target, &[a, b], 1).unwrap().dispatches[..] else {
            panic!("two dispatches")
        };
        assert_eq!((&first.source, first.bindings.len()), (&second.source, 2));
    }
}
