#enable f16
#enable subgroups
#enable wgpu_cooperative_matrix
{% import "gemm/staged" as staged %}
{% set side = variant.side %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}
{% set down = variant.subgroups // variant.across %}
{# AMD loads a matrix in wide words only along k. The others turn it for nothing as they load it. #}
{% set left_lines_along_k = stages_along_k or left_along_k %}
{% set right_lines_along_k = stages_along_k or right_along_k %}
{# Lines are padded by 8 halves against bank conflicts. #}
{% set left = {"name": "left", "tile": "m", "extent": tile_m, "along_k": left_along_k, "turned": left_lines_along_k != left_along_k,
    "start": 0, "pitch": (depth if left_lines_along_k else tile_m) + 8} %}
{% set right = {"name": "right", "tile": "n", "extent": tile_n, "along_k": right_along_k, "turned": right_lines_along_k != right_along_k,
    "start": left.pitch * (tile_m if left_lines_along_k else depth), "pitch": (depth if right_lines_along_k else tile_n) + 8} %}
{% set results_pitch = variant.across * side %}
#shared halves f16 {{ right.start + right.pitch * (tile_n if right_lines_along_k else depth) }}
#shared floats f32 {{ variant.subgroups * side * side }}

{% macro staged_at(operand, lines_along_k, index, step) -%}
&halves[{{ operand.start + step * (1 if lines_along_k else operand.pitch) }}u + ({{ index }}) * {{ operand.pitch if lines_along_k else 1 }}u], {{ operand.pitch }}u
{%- endmacro %}

// The tensor-core form: f16 operands, rounded as they are staged, and f32 sums. Each subgroup holds rows x columns cooperative matrices.
fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    // The driver picks the subgroup size. If it picks a smaller one, the extra subgroups repeat the others' work.
    let row = subgroup_index / {{ variant.across }}u % {{ down }}u * {{ side }}u;
    let column = subgroup_index % {{ variant.across }}u * {{ side }}u;
{% for i in range(variant.rows) %}
   {% for j in range(variant.columns) %} var c{{ i }}_{{ j }}: {{ matrix }}<f32, C>;{% endfor %}

{% endfor %}
{% call staged.over_slices([left, right], "halves", "f16") %}
{% for step in range(0, depth, side) %}
        {
{% for i in range(variant.rows) %}
            let a{{ i }} = coopLoad{{ "T" if left_lines_along_k }}<{{ matrix }}<f16, A>>({{ staged_at(left, left_lines_along_k, "row + " ~ i * down * side ~ "u", step) }});
{% endfor %}
{% for j in range(variant.columns) %}
            let b{{ j }} = coopLoad{{ "T" if not right_lines_along_k }}<{{ matrix }}<f16, B>>({{ staged_at(right, right_lines_along_k, "column + " ~ j * results_pitch ~ "u", step) }});
{% for i in range(variant.rows) %}
            c{{ i }}_{{ j }} = coopMultiplyAdd(a{{ i }}, b{{ j }}, c{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
{% endcall %}
    // A matrix's elements cannot be read in place. Each subgroup passes one through workgroup memory, where a thread takes a 4 x 4 block.
    let mine = row * {{ results_pitch }}u + column;
    let block = 4u * vec2u(thread / {{ results_pitch // 4 }}u, thread % {{ results_pitch // 4 }}u);
    let at = block.x * {{ results_pitch }}u + block.y;
{% for j in range(variant.columns) %}
    let n{{ j }} = tile.n + {{ j * results_pitch }}u + block.y;
{% for i in range(variant.rows) %}
    workgroupBarrier();
    coopStoreT(c{{ i }}_{{ j }}, &floats[mine], {{ results_pitch }}u);
    workgroupBarrier();
    if block.x < {{ down * side }}u {
        $store_block(tile, tile.m + {{ i * down * side }}u + block.x, n{{ j }}{% for line in range(4) %}, $staged(at + {{ line * results_pitch }}u){% endfor %});
    }
{% endfor %}
    $finish_column(tile, n{{ j }}, {{ results_pitch // 4 }}u, thread);
{% endfor %}
}
