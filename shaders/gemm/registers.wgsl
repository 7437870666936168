{% import "gemm/block" as block %}
{% set quads = variant.columns // 4 %}
// The form for software adapters, where a workgroup is one SIMD register and barriers are dear.
// Each thread has its own rows and all have the same columns. Each four a's, and each four b's, are a 4 x 4 block.
fn $main(group: u32, thread: u32) {
    var tile = $tile(group);
    let m = tile.m + thread * {{ variant.rows }}u;
    let column = 0u;
{% call block.sums(variant.rows, variant.columns, 1) %}
    var walk = $walk(tile);
    loop {
{% for i in range(variant.rows) %}
        let a{{ i }} = $kept($left(tile.layer, m + {{ i if left_along_k else i - i % 4 }}u, walk.k, {{ 0 if left_along_k else i % 4 }}u));
{% endfor %}
{% if variant.broadcast %}
#enable subgroups
        // Each thread loads an eighth of b and passes it to the others.
{% for turn in range((quads + 1) // 2) %}
        let share{{ turn }} = $kept($right(tile.layer, tile.n + {{ 8 * turn }}u + {{ "subgroup_lane, walk.k, 0u" if right_along_k else "subgroup_lane / 4u * 4u, walk.k, subgroup_lane % 4u" }}));
{% endfor %}
{% endif %}
{% for j in range(quads) %}
        {
{% for i in range(4) %}
{% if variant.broadcast %}
            let b{{ i }} = subgroupBroadcast(share{{ j // 2 }}, {{ j % 2 * 4 + i }}u);
{% else %}
            let b{{ i }} = $kept($right(tile.layer, tile.n + {{ 4 * j + (i if right_along_k else 0) }}u, walk.k, {{ 0 if right_along_k else i }}u));
{% endif %}
{% endfor %}
            let b = {{ "transpose" if right_along_k }}(mat4x4f(b0, b1, b2, b3));
{% for step in range(4) %}
{% for row in range(variant.rows) %}
{% set a = "a" ~ row ~ "[" ~ step ~ "]" if left_along_k else "a" ~ (row - row % 4 + step) ~ "[" ~ row % 4 ~ "]" %}
            c{{ row }}_{{ j }} = fma(vec4f({{ a }}), b[{{ step }}], c{{ row }}_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
        walk = $next(walk);
        if walk.remaining == 0u { break; }
    }
{% endcall %}
}
