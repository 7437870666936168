// The loop of the two GPU forms. A slice of both operands, `depth` steps of k, goes through
// workgroup memory, and the next slice is fetched into registers while this one is multiplied.
// Each operand keeps the layout it is loaded in, so staging is whole vec4 copies.
// The including form defines $stage_left and $stage_right, and supplies the product.

{% macro over_slices(threads, tile_m, tile_n, depth, span, transposed) %}
{% set left_quads = (tile_m if transposed else depth) // 4 %}
{% set operands = [("left", tile_m * depth // 4, left_quads), ("right", tile_n * depth // 4, tile_n // 4)] %}
{% macro each(action) %}
{% for side, count, quads in operands %}
{% for first in range(0, count, threads) %}
        {{ "if thread < " ~ (count - first) ~ "u" if count - first < threads }} {
            let line = (thread + {{ first }}u) / {{ quads }}u;
            let along = (thread + {{ first }}u) % {{ quads }}u * 4u;
{% if action == "stage" %}
            $stage_{{ side }}(line, along, {{ side }}{{ first }});
{% elif side == "right" %}
            right{{ first }} = $right(k + line, tile.y + along);
{% else %}
            left{{ first }} = $left({{ "tile.x + along, k + line" if transposed else "tile.x + line, k + along" }});
{% endif %}
        }
{% endfor %}
{% endfor %}
{% endmacro %}
{% for side, count, quads in operands %}
   {% for first in range(0, count, threads) %} var {{ side }}{{ first }} = vec4f();{% endfor %}

{% endfor %}
    var k = tile.z * {{ span }}u;
{{ each("fetch") }}
    for (var slice = 1u; slice <= {{ span // depth }}u; slice++) {
{{ each("stage") }}
        workgroupBarrier();
        k += {{ depth }}u;
        if slice < {{ span // depth }}u {
{{ each("fetch") }}
        }
{{ caller() }}
        workgroupBarrier();
    }
{% endmacro %}
