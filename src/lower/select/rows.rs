//! Functions of a whole row, and the threads that share one.

use super::in_fours;
use crate::{
    kernels::Target,
    shader::{Shader, shader},
    tape::{Tensor, op::RowOp},
};

/// The loads that a thread makes in one pass. More threads to a row would wait longer at its barriers, which a software adapter does at great cost.
const GPU_LOADS: usize = 4;
const SOFTWARE_LOADS: usize = 4096;

pub(super) fn shader(op: RowOp, x: Tensor, target: &Target) -> Shader {
    let (entry, epsilon) = match op {
        RowOp::Standardise { epsilon } => ("standardise", epsilon),
        RowOp::StandardiseBackward => ("standardise_backward", 0.0),
        RowOp::Softmax => ("softmax", 0.0),
        RowOp::SoftmaxBackward => ("softmax_backward", 0.0),
    };
    let (rows, len, threads) = (x.as_rows().batch(), x.channels(), target.threads());
    let width = if in_fours(len) { 4 } else { 1 };
    let loads = if target.capabilities.software { SOFTWARE_LOADS } else { GPU_LOADS };
    let lanes = len.div_ceil(loads * width).next_power_of_two().min(threads);
    shader!("rows", entry, rows, len, width, lanes, threads, epsilon, subgroups => target.subgroup_sums)
        .vector(width == 4)
        .grid(rows.div_ceil(threads / lanes), threads)
}
