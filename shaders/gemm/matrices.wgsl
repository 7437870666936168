// The tensor-core form: f16 operands, rounded as they are staged, and f32 sums. Each subgroup
// holds rows x columns cooperative matrices. Lines are padded by 8 halves against bank conflicts.
#enable f16
#enable wgpu_cooperative_matrix
{% import "gemm/staged" as staged %}
{% set side = variant.side %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}
{% set down = variant.subgroups // variant.across %}
{% set left_pitch = (tile_m if transposed else variant.depth) + 8 %}
{% set right_pitch = tile_n + 8 %}
{% set right = left_pitch * (variant.depth if transposed else tile_m) %}
{% set results_pitch = variant.across * side %}
#shared halves f16 {{ right + variant.depth * right_pitch }}
#shared partial f32 {{ variant.subgroups * side * side }}

fn $stage(at: u32, values: vec4f) {
    let rounded = vec4<f16>(values);
{% for lane in range(4) %}
    halves[at + {{ lane }}u] = rounded[{{ lane }}];
{% endfor %}
}
fn $stage_left(line: u32, along: u32, values: vec4f) { $stage(line * {{ left_pitch }}u + along, values); }
fn $stage_right(line: u32, along: u32, values: vec4f) { $stage({{ right }}u + line * {{ right_pitch }}u + along, values); }

fn $results(at: u32) -> vec4f {
    return vec4f(partial[at], partial[at + 1u], partial[at + 2u], partial[at + 3u]);
}

// A matrix's elements cannot be read in place, so each subgroup passes one through workgroup memory.
fn $store_results(split: u32, m: u32, n: u32, thread: u32) {
    workgroupBarrier();
    for (var block = thread; block < {{ variant.subgroups * side * side // 16 }}u; block += {{ threads }}u) {
        let row = block / {{ results_pitch // 4 }}u * 4u;
        let column = block % {{ results_pitch // 4 }}u * 4u;
        let at = row * {{ results_pitch }}u + column;
        $store_block(split, m + row, n + column{% for line in range(4) %}, $results(at + {{ line * results_pitch }}u){% endfor %});
    }
    workgroupBarrier();
}

fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    // The driver picks the subgroup size. If it picks a smaller one, the extra subgroups repeat the others' work.
    let row = subgroup_index / {{ variant.across }}u % {{ down }}u * {{ side }}u;
    let column = subgroup_index % {{ variant.across }}u * {{ side }}u;
{% for i in range(variant.rows) %}
   {% for j in range(variant.columns) %} var c{{ i }}_{{ j }}: {{ matrix }}<f32, C>;{% endfor %}

{% endfor %}
{% call staged.over_slices(threads, tile_m, tile_n, variant.depth, span, transposed) %}
{% for step in range(0, variant.depth, side) %}
        {
{% for i in range(variant.rows) %}
{% if transposed %}
            let a{{ i }} = coopLoad<{{ matrix }}<f16, A>>(&halves[{{ step * left_pitch + i * down * side }}u + row], {{ left_pitch }}u);
{% else %}
            let a{{ i }} = coopLoadT<{{ matrix }}<f16, A>>(&halves[(row + {{ i * down * side }}u) * {{ left_pitch }}u + {{ step }}u], {{ left_pitch }}u);
{% endif %}
{% endfor %}
{% for j in range(variant.columns) %}
            let b{{ j }} = coopLoadT<{{ matrix }}<f16, B>>(&halves[{{ right + step * right_pitch + j * results_pitch }}u + column], {{ right_pitch }}u);
{% for i in range(variant.rows) %}
            c{{ i }}_{{ j }} = coopMultiplyAdd(a{{ i }}, b{{ j }}, c{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
{% endcall %}
    let mine = row * {{ results_pitch }}u + column;
{% for i in range(variant.rows) %}
{% for j in range(variant.columns) %}
    coopStoreT(c{{ i }}_{{ j }}, &partial[mine], {{ results_pitch }}u);
    $store_results(tile.z, tile.x + {{ i * down * side }}u, tile.y + {{ j * results_pitch }}u, thread);
{% endfor %}
{% endfor %}
}
