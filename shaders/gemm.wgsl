// Every convolution, dense layer and product of two activations, in every direction, as one implicit
// matrix product: M x K by K x N, for each of a STACK of them.
//
// With patches[pixel, tap] the input value that a filter tap sees at an output pixel:
//   forward and data gradient   y[pixel, out] = Σ over taps    patches[pixel, tap] · b[tap, out]
//   weight gradient             y[tap, out]   = Σ over pixels  patches[pixel, tap] · b[pixel, out]
// The patches are never stored. The sum may be cut into SPLITS, each with its own copy of y.
// Four values of an operand are adjacent in memory along k (LEFT_ALONG_K, RIGHT_ALONG_K), or else along m or n.
// Twins: src/kernels/gemm, src/reference/product.rs.

#kernel gemm(*x, *b{{ ", *bias" if product == "nearest" }}) -> y{{ ", choice" if product == "pooled" }}
// A workgroup's share of the work.
struct $Tile {
    // Its first row and column.
    m: u32,
    n: u32,
    // Its split of the sum, and its product of the stack.
    split: u32,
    layer: u32,
}

// Neighbours share their rows of the left matrix.
fn $tile(group: u32) -> $Tile {
    let m = group / $TILES_N % $TILES_M * $TILE_M;
    let n = group % $TILES_N * ($TILE_N * $TURNS);
    let copy = group / ($TILES_M * $TILES_N);
    return $Tile(m, n, copy / $STACK % $SPLITS, copy % $STACK);
}

{% if variant.form != "registers" %}
// Four adjacent floats of workgroup memory.
fn $staged(at: u32) -> vec4f {
    return vec4f(floats[at], floats[at + 1u], floats[at + 2u], floats[at + 3u]);
}

{% endif %}
{% include "gemm/operands" %}
{% include "gemm/walk" %}
{% include "gemm/results" %}
{% include "gemm/" ~ ("resident" if resident else variant.form) %}
