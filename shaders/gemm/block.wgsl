{# A thread's share of the product, unrolled into named values: one NVIDIA driver reads zeros from
   local arrays that are indexed dynamically. c{row}_{j} holds four columns of a row. #}

{# Declares the sums, lets the caller make them for the columns from `tile.n`, and stores them.
   The thread is number `column` of `across`, and its rows start at `m`. #}
{% macro sums(rows, columns, across) %}
{% set nearest = product == "nearest" %}
{% if nearest %}
   {% for row in range(rows) %} var least{{ row }} = 3e38;{% endfor %}

    let slot = tile.n / ($TILE_N * $TURNS) * {{ across }}u + column;
    // Only each row's minimum outlasts a tile of columns, so the distances are never stored.
    for (var turn = 0u; turn < $TURNS; turn++) {
{% endif %}
{% for row in range(rows) %}
   {% for j in range(columns // 4) %} var c{{ row }}_{{ j }} = vec4f();{% endfor %}

{% endfor %}
{{ caller() }}
{% for j in range(columns // 4) %}
    let n{{ j }} = tile.n + 4u * (column + {{ j * across }}u);
{% if nearest %}
{% for row in range(rows) %}
    least{{ row }} = min(least{{ row }}, $least(n{{ j }}, c{{ row }}_{{ j }}));
{% endfor %}
{% else %}
{% for top in range(0, rows, 4) %}
    $store_block(tile, m + {{ top }}u, n{{ j }}{% for row in range(top, top + 4) %}, c{{ row }}_{{ j }}{% endfor %});
{% endfor %}
{% if variant.form == "tiles" %}
    $finish_column(tile, n{{ j }}, {{ across }}u, thread);
{% endif %}
{% endif %}
{% endfor %}
{% if nearest %}
    tile.n += $TILE_N;
    }
{% for row in range(rows) %}
    if m + {{ row }}u < $M { $store_y1((m + {{ row }}u) * $MINIMA + slot, least{{ row }}); }
{% endfor %}
{% endif %}
{% endmacro %}
