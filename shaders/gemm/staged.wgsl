{# The loop of the two GPU forms. A slice of both operands goes through workgroup memory, and the
   next is fetched into registers while this one is multiplied.

   An operand is a dictionary: its `name`, the `tile`'s field for its first row or column, its
   `extent` there, whether it is loaded `along_k`, whether it is `turned` as it is staged, and the
   `start` and `pitch` of its lines in the workgroup array. #}

{% macro each_quad(operands) %}
{% for operand in operands %}
{% set lines = operand.extent if operand.along_k else depth %}
{% set count = operand.extent * depth // 4 %}
{% for first in range(0, count, threads) %}
        {
            let item = (thread + {{ first }}u) % {{ count }}u;
{% if operand.turned %}
            let line = item / 2u % {{ lines }}u;
            let along = item / {{ 2 * lines }}u * 8u + item % 2u * 4u;
{% else %}
            let line = item / {{ count // lines }}u;
            let along = item % {{ count // lines }}u * 4u;
{% endif %}
{{ caller(operand, operand.name ~ first, count - first) }}
        }
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro fetch(operands) %}
{% call(operand, register, takers) each_quad(operands) %}
            {{ register }} = ${{ operand.name }}(tile.layer, tile.{{ operand.tile }} + {{ "line, walk.k, along" if operand.along_k else "along, walk.k, line" }});
{% endcall %}
{% endmacro %}

{# Where a quad is turned, 32 threads take 16 lines by two quads, and so write to 32 different banks. #}
{% macro stage(operands, array, element) %}
{% call(operand, register, takers) each_quad(operands) %}
            let values = vec4<{{ element }}>($kept({{ register }}));
            let at = {{ operand.start }}u + {{ "along" if operand.turned else "line" }} * {{ operand.pitch }}u + {{ "line" if operand.turned else "along" }};
            {{ "if thread < " ~ takers ~ "u " if takers < threads }}{{ "{" }}{% for lane in range(4) %} {{ array }}[at + {{ lane * (operand.pitch if operand.turned else 1) }}u] = values[{{ lane }}];{% endfor %} }
{% endcall %}
        workgroupBarrier();
{% endmacro %}

{% macro over_slices(operands, array, element) %}
{% set multiply = caller() %}
{% for operand in operands %}
   {% for first in range(0, operand.extent * depth // 4, threads) %} var {{ operand.name }}{{ first }}: $Fetched;{% endfor %}

{% endfor %}
    var walk = $walk(tile);
{{ fetch(operands) }}
{{ stage(operands, array, element) }}
    while walk.remaining > 1u {
        // The next slice is on its way while this one is multiplied.
        walk = $next(walk);
{{ fetch(operands) }}
        // Never taken. Mesa moves a load down to its first use, and this one keeps the loads above the multiplication.
        if walk.k == 0xffffffffu - group {
            let all = vec4f(){% for operand in operands %}{% for first in range(0, operand.extent * depth // 4, threads) %} + {{ operand.name }}{{ first }}.values{% endfor %}{% endfor %};
            {{ array }}[thread] = {{ element }}(dot(all, all));
        }
{{ multiply }}
        workgroupBarrier();
{{ stage(operands, array, element) }}
    }
{{ multiply }}
{% if turns > 1 %}
    workgroupBarrier();
{% endif %}
{% endmacro %}
