// The most arithmetic that an adapter does: independent chains of multiply-adds, with no memory traffic.

#elementwise multiply_adds(x) -> y
    let x = $x(i);
{% for chain in range(chains) %}
    var c{{ chain }} = x + {{ chain }}.0;
{% endfor %}
    for (var turn = 0u; turn < $TURNS; turn++) {
{% for step in range(unrolled * chains) %}
        c{{ step % chains }} = fma(c{{ step % chains }}, x, x);
{% endfor %}
    }
    $store_y(i, c0{% for chain in range(1, chains) %} + c{{ chain }}{% endfor %});
