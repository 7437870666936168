//! SPIR-V whose barriers order workgroup memory under Vulkan's memory model.
//!
//! naga declares that model in any module with cooperative matrices, but leaves every access
//! private to its thread (wgpu#8805), so a driver may move it across a barrier. This marks each one.
//! It also drops the strides that naga wrongly gives workgroup arrays (wgpu#7696), so that the validator can see past them.

use std::collections::HashSet;

use naga::{
    back::spv,
    proc::{BoundsCheckPolicies, BoundsCheckPolicy},
    valid::{Capabilities, ValidationFlags, Validator},
};
use spirv::{Decoration, MemoryAccess, Op, Scope, StorageClass};

use crate::error::{ErrorKind, Result, WithKind, error};

const HEADER_WORDS: usize = 5;
/// The header's word that holds the first unused id.
const ID_BOUND: usize = 3;

/// Translates a module as wgpu would, and marks its accesses.
pub(super) fn translate(source: &str, checked: bool) -> Result<Vec<u32>> {
    let module = naga::front::wgsl::parse_str(source).with_kind(ErrorKind::Plan)?;
    let info =
        Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).with_kind(ErrorKind::Plan)?;

    let policy = if checked { BoundsCheckPolicy::Restrict } else { BoundsCheckPolicy::Unchecked };
    let options = spv::Options {
        // Vulkan 1.2, the first to have the memory model.
        lang_version: (1, 5),
        flags: spv::WriterFlags::empty(),
        bounds_check_policies: BoundsCheckPolicies { index: policy, buffer: policy, ..Default::default() },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: checked,
        emit_int_div_checks: checked,
        use_storage_input_output_16: false,
        ..Default::default()
    };
    mark_workgroup_accesses(&spv::write_vec(&module, &info, &options, None).with_kind(ErrorKind::Plan)?)
}

/// Each instruction's operation and operands.
fn instructions(module: &[u32]) -> impl Iterator<Item = (Op, &[u32])> {
    let mut rest = &module[HEADER_WORDS..];
    std::iter::from_fn(move || {
        let instruction;
        (instruction, rest) = rest.split_at((rest.first()? >> 16) as usize);
        Some((Op::from_u32(instruction[0] & 0xffff)?, &instruction[1..]))
    })
}

fn mark_workgroup_accesses(module: &[u32]) -> Result<Vec<u32>> {
    let (mut marked, scope) = (module[..HEADER_WORDS].to_vec(), module[ID_BOUND]);
    marked[ID_BOUND] += 1;
    let mut emit = |op: Op, operands: &[u32]| {
        marked.push((operands.len() as u32 + 1) << 16 | op as u32);
        marked.extend(operands);
    };
    // The ids of workgroup pointers, and of their types.
    let (mut pointers, mut scope_declared) = (HashSet::new(), false);
    let in_workgroup = |id: u32| {
        instructions(module)
            .any(|(op, operands)| op == Op::TypePointer && operands[1..] == [StorageClass::Workgroup as u32, id])
    };
    for (op, operands) in instructions(module) {
        let access = match (op, operands) {
            (Op::Decorate, &[id, decoration, _])
                if decoration == Decoration::ArrayStride as u32 && in_workgroup(id) =>
            {
                continue;
            }
            (Op::TypePointer, &[id, class, _]) if class == StorageClass::Workgroup as u32 => {
                pointers.insert(id);
                None
            }
            (Op::Variable | Op::AccessChain, &[kind, id, ..]) if pointers.contains(&kind) => {
                pointers.insert(id);
                None
            }
            (Op::Load, &[_, _, pointer]) | (Op::CooperativeMatrixLoadKHR, &[_, _, pointer, _, _]) => {
                pointers.contains(&pointer).then_some(MemoryAccess::MAKE_POINTER_VISIBLE)
            }
            (Op::Store, &[pointer, _]) | (Op::CooperativeMatrixStoreKHR, &[pointer, _, _, _]) => {
                pointers.contains(&pointer).then_some(MemoryAccess::MAKE_POINTER_AVAILABLE)
            }
            _ => None,
        };
        match access {
            Some(access) => {
                emit(op, &[operands, &[(access | MemoryAccess::NON_PRIVATE_POINTER).bits(), scope]].concat())
            }
            None => emit(op, operands),
        }
        if let (Op::TypeInt, &[unsigned, 32, 0]) = (op, operands) {
            emit(Op::Constant, &[unsigned, scope, Scope::Workgroup as u32]);
            scope_declared = true;
        }
    }
    scope_declared.then_some(marked).ok_or_else(|| error!(Plan, "the module has no unsigned type"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workgroup_accesses_are_marked_and_no_others() {
        let source = "enable f16; enable wgpu_cooperative_matrix;
            @group(0) @binding(0) var<storage, read_write> out: array<f16>;
            var<workgroup> tile: array<f16, 64>;
            @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) thread: u32) {
                tile[thread] = out[thread];
                workgroupBarrier();
                coopStore(coopLoadT<coop_mat8x8<f16, C>>(&tile[0], 8u), &tile[0], 8u);
                workgroupBarrier();
                out[thread] = tile[thread];
            }";
        let module = translate(source, false).unwrap();
        let plain =
            [(Op::Store, 2), (Op::CooperativeMatrixLoadKHR, 5), (Op::CooperativeMatrixStoreKHR, 4), (Op::Load, 3)];
        let marks = instructions(&module).filter_map(|(op, operands)| {
            let (_, len) = plain.iter().find(|(other, _)| *other == op)?;
            Some((op, operands.get(*len)? & MemoryAccess::NON_PRIVATE_POINTER.bits() != 0))
        });
        assert_eq!(Vec::from_iter(marks), plain.map(|(op, _)| (op, true)));
    }
}
