// The nearest point on a software adapter, where loading a value for each thread costs twenty multiply-adds.
// A thread loads its rows once and keeps them, and the points, which all threads share, stream past.
fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    let m = tile.m + thread * {{ variant.rows }}u;
{% set last = variant.rows - 1 %}
{% for row in range(variant.rows) %}
   {% for quad in range(k // 4) %} var a{{ row }}_{{ quad }} = vec4f();{% endfor %}

    var least{{ row }} = 3e38;
{% endfor %}
    // Each turn moves the rows up by one. Unrolled, their loads would take seconds to compile, so the compiler is not told that it starts at 0.
    for (var row = group >> 31u; row < {{ variant.rows }}u; row++) {
{% for quad in range(k // 4) %}
       {% for row in range(last) %} a{{ row }}_{{ quad }} = a{{ row + 1 }}_{{ quad }};{% endfor %}

        a{{ last }}_{{ quad }} = $left(0u, m + row, {{ 4 * quad }}u, 0u).values;
{% endfor %}
    }
    var n = tile.n;
    loop {
       {% for row in range(variant.rows) %} var c{{ row }} = 0.0;{% endfor %}

{% for quad in range(k // 4) %}
        let b{{ quad }} = $right(0u, n, {{ 4 * quad }}u, 0u).values;
{% for lane in "xyzw" %}
       {% for row in range(variant.rows) %} c{{ row }} = fma(a{{ row }}_{{ quad }}.{{ lane }}, b{{ quad }}.{{ lane }}, c{{ row }});{% endfor %}

{% endfor %}
{% endfor %}
        let bias = $bias1(n);
       {% for row in range(variant.rows) %} least{{ row }} = min(least{{ row }}, c{{ row }} + bias);{% endfor %}

        n++;
        if n == min(tile.n + ($TILE_N * $TURNS), $N) { break; }
    }
{% for row in range(variant.rows) %}
    if m + {{ row }}u < $M { $store_y1((m + {{ row }}u) * $MINIMA + tile.n / ($TILE_N * $TURNS), least{{ row }}); }
{% endfor %}
}
