// The form for software adapters, where a workgroup is one SIMD register and barriers are dear.
// Each thread has its own rows and all have the same columns. With `broadcast`, each loads an
// eighth of b and passes it to the others, which is cheaper than eight times the scalar loads.
{% import "gemm/block" as block %}
{% set quads = variant.columns // 4 %}

fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    let m = tile.x + thread * {{ variant.rows }}u;
    let n = tile.y;
{{ block.declare(variant.rows, variant.columns) }}
    for (var step = 0u; step < {{ span }}u; step += 4u) {
        let k = tile.z * {{ span }}u + step;
{% for i in range(variant.rows) %}
        let a{{ i }} = $left(m + {{ i - i % 4 if transposed else i }}u, k + {{ i % 4 if transposed else 0 }}u);
{% endfor %}
{% if variant.broadcast %}
{% for turn in range((quads + 1) // 2) %}
        let share{{ turn }} = $right(k + subgroup_lane % 4u, n + (subgroup_lane / 4u + {{ 2 * turn }}u) * 4u);
{% endfor %}
{% endif %}
{% for j in range(quads) %}
        {
{% for i in range(4) %}
{% if variant.broadcast %}
            let b{{ i }} = subgroupBroadcast(share{{ j // 2 }}, {{ j % 2 * 4 + i }}u);
{% else %}
            let b{{ i }} = $right(k + {{ i }}u, n + {{ 4 * j }}u);
{% endif %}
{% endfor %}
{{ block.accumulate(variant.rows, j, transposed) }}
        }
{% endfor %}
    }
{{ block.store(variant.rows, variant.columns, 4) }}
}
