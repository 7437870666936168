//! A batch of kernels as one dispatch: its grid, its description and its module.

use minijinja::{context, value::Serde};

use super::{
    Lowering,
    fuse::{Fusion, Group, Place},
    link::Linker,
    schedule::shared_arrays,
};
use crate::{
    gpu::{Dispatch, Program},
    kernels::render,
};

fn describe(lowering: &Lowering<'_>, fusion: &Fusion, group: &Group) -> String {
    let nodes = &lowering.tape.nodes;
    let root = &nodes[group.root];
    let shape = root.outputs.first().unwrap_or_else(|| &root.inputs[0]).shape;
    let mut line =
        if root.shader.note.is_empty() { format!("{} {shape}", root.shader.name) } else { root.shader.note.clone() };
    for (inline, side) in [(true, "loads"), (false, "stores")] {
        let there = group.fused.iter().filter(|node| (fusion.places[node] == Place::Inline) == inline);
        let names: Vec<_> = there.map(|&node| nodes[node].shader.name.as_str()).collect();
        if !names.is_empty() {
            line += &format!("; {side} through {}", names.join(", "));
        }
    }
    line
}

/// The dispatch for the kernels in `batch`.
pub(super) fn dispatch(lowering: &Lowering<'_>, fusion: &Fusion, program: &Program, batch: &[&Group]) -> Dispatch {
    let constant = lowering.is_shared(batch[0]);
    let models = if constant { 1 } else { lowering.models };
    let total = |count: &dyn Fn(&Group) -> u64| batch.iter().map(|group| count(group)).sum::<u64>() * models as u64;
    let words = |group: &Group| {
        group.reads.iter().chain(&group.writes).map(|&tensor| lowering.tape.tensors[tensor].words()).sum::<usize>()
    };
    let mut dispatch = Dispatch {
        label: batch.iter().map(|group| group.kernel.name.as_str()).collect::<Vec<_>>().join(" | "),
        details: batch.iter().map(|group| describe(lowering, fusion, group)).collect(),
        source: String::new(),
        bindings: Vec::new(),
        grid: [0; 3],
        slices: 1,
        constant,
        flops: total(&|group| group.kernel.flops),
        bytes: total(&|group| 4 * words(group) as u64),
        partial_bytes: total(&|group| 4 * group.kernel.partial_words as u64),
    };

    let mut linker = Linker::new(lowering, fusion, batch);
    let (mut kernels, mut end) = (Vec::new(), 0);
    for group in batch {
        let start = end;
        end += group.kernel.items;
        kernels.push(context! { name => linker.kernel(group), start, end });
    }
    let limits = lowering.tape.target.capabilities.limits;
    let in_slice = end.div_ceil(dispatch.work().div_ceil(limits.submit_work).max(1) as usize);
    let grid_height = in_slice.div_ceil(limits.groups);
    let grid_width = in_slice.div_ceil(grid_height);
    dispatch.grid = [grid_width, grid_height, models].map(|count| count as u32);
    dispatch.slices = end.div_ceil(grid_width * grid_height) as u32;
    dispatch.bindings = linker.bindings(program);
    let constants = context! {
        details => Serde(&dispatch.details), sliced => dispatch.slices > 1, bindings => dispatch.bindings.len(),
        subgroups => batch.iter().flat_map(|group| group.kernel.code()).any(|line| line.contains("subgroup_")),
        shared => Serde(shared_arrays(batch)), threads => batch[0].kernel.threads, page_words => program.page_words,
        kernels, grid_width, ..linker.definitions()
    };
    Dispatch { source: render("module", include_str!("../../../shaders/module.wgsl"), constants), ..dispatch }
}
