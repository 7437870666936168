// The f32 form for GPUs. A thread's blocks of four columns are interleaved with its neighbours',
// so that they read adjacent words of workgroup memory. The left tile's lines are padded by one
// vec4, which spreads the rows of different threads over its banks.
{% import "gemm/block" as block %}
{% import "gemm/staged" as staged %}
{% set pitch = tile_m // 4 if transposed else variant.depth // 4 + 1 %}
{% set right = pitch * (variant.depth if transposed else tile_m) %}
#shared stage vec4f {{ right + variant.depth * tile_n // 4 }}

fn $stage_left(line: u32, along: u32, values: vec4f) { stage[line * {{ pitch }}u + along / 4u] = values; }
fn $stage_right(line: u32, along: u32, values: vec4f) { stage[{{ right }}u + line * {{ tile_n // 4 }}u + along / 4u] = values; }

fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    let row = thread / {{ variant.across }}u * {{ variant.rows }}u;
    let quad = thread % {{ variant.across }}u;
{{ block.declare(variant.rows, variant.columns) }}
{% call staged.over_slices(threads, tile_m, tile_n, variant.depth, span, transposed) %}
        for (var step = 0u; step < {{ variant.depth }}u; step += 4u) {
{% for i in range(variant.rows) %}
{% if transposed %}
            let a{{ i }} = stage[(step + {{ i % 4 }}u) * {{ pitch }}u + row / 4u + {{ i // 4 }}u];
{% else %}
            let a{{ i }} = stage[(row + {{ i }}u) * {{ pitch }}u + step / 4u];
{% endif %}
{% endfor %}
{% for j in range(variant.columns // 4) %}
            {
{% for i in range(4) %}
            let b{{ i }} = stage[{{ right + j * variant.across }}u + (step + {{ i }}u) * {{ tile_n // 4 }}u + quad];
{% endfor %}
{{ block.accumulate(variant.rows, j, transposed) }}
            }
{% endfor %}
        }
{% endcall %}
    let m = tile.x + row;
    let n = tile.y + quad * 4u;
{{ block.store(variant.rows, variant.columns, 4 * variant.across) }}
}
