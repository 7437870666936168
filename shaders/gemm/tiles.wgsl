{% import "gemm/block" as block %}
{% import "gemm/staged" as staged %}
{% set left = {"name": "left", "tile": "m", "extent": tile_m, "along_k": left_along_k, "turned": left_along_k,
    "start": 0, "pitch": tile_m + (4 if left_along_k else 0)} %}
{% set right = {"name": "right", "tile": "n", "extent": tile_n, "along_k": right_along_k, "turned": right_along_k,
    "start": depth * left.pitch, "pitch": tile_n + (4 if right_along_k else 0)} %}
#shared floats f32 {{ right.start + depth * right.pitch }}

// The f32 form for GPUs. Both operands are staged with a line for each k, so a step needs only
// rows + columns registers. A thread's quads of columns alternate with its neighbours', which read adjacent words.
fn $main(group: u32, thread: u32) {
    var tile = $tile(group);
    let row = thread / {{ variant.across }}u * {{ variant.rows }}u;
    let column = thread % {{ variant.across }}u;
    let m = tile.m + row;
{% call block.sums(variant.rows, variant.columns, variant.across) %}
{% call staged.over_slices([left, right], "floats", "f32") %}
        // It starts at 0, which the compiler cannot tell. Unrolled whole, the loop's loads would crowd the sums out of the registers.
        for (var turn = walk.k >> 31u; turn < $DEPTH / $STEPS_IN_TURN; turn++) {
{% for next in range(steps_in_turn) %}
        {
            let step = turn * $STEPS_IN_TURN + {{ next }}u;
{% for i in range(variant.rows // 4) %}
            let a{{ i }} = $staged(step * {{ left.pitch }}u + row + {{ 4 * i }}u);
{% endfor %}
{% for j in range(variant.columns // 4) %}
            let b{{ j }} = $staged({{ right.start + 4 * j * variant.across }}u + step * {{ right.pitch }}u + 4u * column);
{% for i in range(variant.rows) %}
            c{{ i }}_{{ j }} = fma(vec4f(a{{ i // 4 }}[{{ i % 4 }}]), b{{ j }}, c{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
        }
{% endcall %}
{% endcall %}
}
