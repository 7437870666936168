// Every convolution and dense layer, in every direction, as one implicit matrix product.
//
// With patches[pixel, tap] the input value that a filter tap sees at an output pixel:
//   forward and data gradient   y[pixel, out] = Σ over taps    patches[pixel, tap] · b[tap, out]
//   weight gradient             y[tap, out]   = Σ over pixels  patches[pixel, tap] · b[pixel, out]
// The patches are never stored. The sum may be cut into `splits`, each with its own copy of y.
// Twins: src/kernels/gemm, src/reference/conv.rs.

#kernel gemm(*x, *b{{ ", *bias" if product == "nearest" }}) -> y{{ ", choice" if product == "pooled" }}
{# Four values of an operand are adjacent in memory along k, or else along m or n. #}
{% set left_along_k = product != "weight_gradient" %}
{% set right_along_k = product == "data_gradient" or resident %}
const $M = {{ m }}u;
const $N = {{ n }}u;
const $K = {{ k }}u;

// A workgroup's share: its first row and column, its split of the sum, and its product of the stack.
struct $Tile { m: u32, n: u32, split: u32, layer: u32 }

// Neighbours share their rows of the left matrix.
fn $tile(group: u32) -> $Tile {
    let copy = group / {{ tiles_m * tiles_n }}u;
    return $Tile(group / {{ tiles_n }}u % {{ tiles_m }}u * {{ tile_m }}u, group % {{ tiles_n }}u * {{ tile_n * turns }}u, copy / {{ stack }}u % {{ splits }}u, copy % {{ stack }}u);
}

{% include "gemm/operands" %}
{% include "gemm/walk" %}
{% include "gemm/results" %}
{% include "gemm/" ~ ("resident" if resident else variant.form) %}
