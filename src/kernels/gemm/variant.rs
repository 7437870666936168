//! The forms of the product's inner loop, their tiles, and which of them each family of chips is given.

use serde::{Deserialize, Serialize};

use crate::{
    gpu::Family,
    kernels::{Precision, Target},
};

/// The sums and fetched values that leave room for a thread's addresses, within the 84 registers
/// that give GCN three waves a SIMD, or the 128 that Intel has.
const FEW_REGISTERS: usize = 44;

/// A form of the inner loop, with its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "form", rename_all = "snake_case")]
pub enum Variant {
    /// Each of eight threads keeps `rows` x `columns` results. With `broadcast` they share their loads of b.
    Registers { rows: usize, columns: usize, broadcast: bool },
    /// Each of 256 threads, `across` to a row, keeps `rows` x `columns` results, from slices `depth` deep.
    Tiles { rows: usize, columns: usize, across: usize, depth: usize },
    /// Each of `subgroups`, `across` to a row, keeps `rows` x `columns` cooperative matrices of this `side`.
    Matrices { side: usize, rows: usize, columns: usize, across: usize, subgroups: usize, depth: usize },
}

impl Variant {
    /// A workgroup's tile: m, n and the steps of k in a slice.
    pub(super) fn tile(self) -> [usize; 3] {
        match self {
            Self::Registers { rows, columns, .. } => [8 * rows, columns, 4],
            Self::Tiles { rows, columns, across, depth } => [256 / across * rows, across * columns, depth],
            Self::Matrices { side, rows, columns, across, subgroups, depth } => {
                [subgroups / across * rows * side, across * columns * side, depth]
            }
        }
    }

    pub(super) fn threads(self, target: &Target) -> usize {
        match self {
            Self::Registers { .. } => 8,
            Self::Tiles { .. } => 256,
            Self::Matrices { subgroups, .. } => {
                subgroups * target.capabilities.subgroup_sizes.map_or(32, |(_, largest)| largest)
            }
        }
    }

    /// The steps of k in one turn of the innermost loop of [`Self::Tiles`]. More spread its overhead, and take more registers.
    pub(super) fn steps_in_turn(self, target: &Target) -> usize {
        match self {
            _ if !target.capabilities.family.has_many_registers() => 2,
            Self::Tiles { rows: 4, columns: 4, depth, .. } => depth / 2,
            _ => 4,
        }
    }

    /// Whether a thread has room for its sums, the slice that it fetches, and `extra` more values.
    pub(super) fn has_registers(self, target: &Target, extra: usize) -> bool {
        let Self::Tiles { rows, columns, depth, .. } = self else { return true };
        let fetched: usize = self.tile()[..2].iter().map(|side| 4 * (side * depth).div_ceil(4 * 256)).sum();
        target.capabilities.family.has_many_registers() || rows * columns + fetched + extra <= FEW_REGISTERS
    }

    /// An upper bound on its workgroup memory, however its operands are turned.
    fn shared_bytes(self, target: &Target) -> usize {
        let ([m, n, depth], tallies) = (self.tile(), crate::kernels::reduce::TALLY_FLOATS * self.threads(target));
        match self {
            Self::Registers { .. } => 0,
            Self::Tiles { .. } => 4 * tallies.max((m + n + 8) * depth),
            Self::Matrices { side, subgroups, .. } => {
                2 * (m + n + 16) * (depth + 8) + 4 * tallies.max(subgroups * side * side)
            }
        }
    }

    /// The precision of its operands.
    pub fn precision(self) -> Precision {
        if matches!(self, Self::Matrices { .. }) { Precision::F16 } else { Precision::F32 }
    }

    /// Whether `target` may be given it, at either precision. `scripts/compile-report` shows why the others are not.
    pub fn suits(self, target: &Target) -> bool {
        match (self, target.capabilities.family) {
            // Without a gather instruction each load is a branch for every thread, and a longer loop outgrows the CPU's caches of code.
            (Self::Registers { rows, columns, broadcast }, Family::Cpu) => rows * columns <= 64 && !broadcast,
            (Self::Registers { .. }, family) => family.is_software(),
            (Self::Tiles { .. }, family) => !family.is_software() && self.has_registers(target, 0),
            // RDNA3 loads each matrix whole into every lane, which only several uses of it repay.
            (Self::Matrices { rows, columns, .. }, Family::Rdna) => rows.min(columns) >= 2,
            (Self::Matrices { .. }, _) => true,
        }
    }

    /// Every variant that `target` can run, of all forms and both precisions.
    pub fn all(target: &Target) -> Vec<Self> {
        let capabilities = target.capabilities;
        let mut all = Vec::new();
        // The broadcast form needs its eight threads to be exactly one subgroup.
        let broadcasts: &[bool] = if capabilities.subgroup_sizes == Some((8, 8)) { &[false, true] } else { &[false] };
        for &broadcast in broadcasts {
            let shapes = [(4, 4), (4, 8), (4, 12), (4, 16), (4, 32), (4, 40), (4, 64), (8, 16)];
            all.extend(shapes.map(|(rows, columns)| Self::Registers { rows, columns, broadcast }));
        }
        for depth in [8, 16] {
            let shapes = [(8, 8, 16), (8, 4, 16), (4, 4, 16), (8, 4, 8), (4, 4, 8), (4, 4, 4)];
            all.extend(shapes.map(|(rows, columns, across)| Self::Tiles { rows, columns, across, depth }));
        }
        if let (Some(side), Some((_, largest))) = (capabilities.matrix_tile, capabilities.subgroup_sizes) {
            let subgroups = (256 / largest).clamp(2, 8);
            for depth in [16, 32] {
                let shapes = [(2, 4, 2), (2, 2, 2), (2, 2, 1), (1, 2, 2), (1, 2, 1), (1, 1, 1)];
                all.extend(shapes.map(|(rows, columns, across)| Self::Matrices {
                    side,
                    rows,
                    columns,
                    across,
                    subgroups,
                    depth,
                }));
            }
        }
        all.retain(|variant| variant.shared_bytes(target) <= capabilities.limits.shared_bytes);
        all
    }
}

impl std::fmt::Display for Variant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [m, n, depth] = self.tile();
        match self {
            Self::Registers { rows, broadcast: false, .. } => write!(f, "registers {rows}x{n}"),
            Self::Registers { rows, broadcast: true, .. } => write!(f, "broadcast {rows}x{n}"),
            Self::Tiles { .. } => write!(f, "tiles {m}x{n}x{depth}"),
            Self::Matrices { .. } => write!(f, "matrices {m}x{n}x{depth}"),
        }
    }
}
