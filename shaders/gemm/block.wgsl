// A thread's share of the product, unrolled into named values: one NVIDIA driver reads zeros from
// local arrays that are indexed dynamically. c{row}_{j} holds columns 4j..4j + 4 of a row.

{% macro declare(rows, columns) %}
{% for row in range(rows) %}
   {% for j in range(columns // 4) %} var c{{ row }}_{{ j }} = vec4f();{% endfor %}

{% endfor %}
{% endmacro %}

// Four steps of k for columns 4j..4j + 4, from a0.. and b0..b3. Each four of the a's are a 4 x 4
// block of the left matrix: one row each, or one k each when transposed.
{% macro accumulate(rows, j, transposed) %}
{% for k in range(4) %}
{% for row in range(rows) %}
{% set a = "a" ~ (row - row % 4 + k) ~ "[" ~ row % 4 ~ "]" if transposed else "a" ~ row ~ "[" ~ k ~ "]" %}
            c{{ row }}_{{ j }} = fma(vec4f({{ a }}), b{{ k }}, c{{ row }}_{{ j }});
{% endfor %}
{% endfor %}
{% endmacro %}

// Blocks of four columns are `pitch` apart.
{% macro store(rows, columns, pitch) %}
{% for top in range(0, rows, 4) %}
{% for j in range(columns // 4) %}
    $store_block(tile.z, m + {{ top }}u, n + {{ j * pitch }}u{% for row in range(top, top + 4) %}, c{{ row }}_{{ j }}{% endfor %});
{% endfor %}
{% endfor %}
{% endmacro %}
