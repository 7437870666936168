// One step of MeanShift with a flat kernel. Twin: src/reference/mean_shift.rs.

// For few dimensions: the sum and the count of the points within the bandwidth of each seed.
// Points come in compact blocks, each with its bounding box and its totals, so that only the
// blocks that the sphere cuts are read point by point. A point is (coordinates, 1), padded to
// WIDTH, and padding points are zeros. Thread i takes one seed and every PART_COUNT-th block.
#elementwise sum_neighbours(*seeds, *points, *blocks, *radius) -> parts
    let seed = i % $SEED_COUNT * $WIDTH;
    let limit = $radius(0u) * $radius(0u);
{% for q in range(quads) %}
    let centre{{ q }} = $seeds4(seed + {{ 4 * q }}u);
    var sum{{ q }} = vec4f();
{% endfor %}
    for (var block = i / $SEED_COUNT; block < $BLOCK_COUNT; block += $PART_COUNT) {
        let lows = block * (3 * $WIDTH);
        let highs = lows + $WIDTH;
        let totals = highs + $WIDTH;
        var nearest = vec4f();
        var farthest = vec4f();
{% for q in range(quads) %}
        {
            let below = $blocks4(lows + {{ 4 * q }}u) - centre{{ q }};
            let above = centre{{ q }} - $blocks4(highs + {{ 4 * q }}u);
            let near = max(max(below, above), vec4f());
            let far = min(below, above);
            nearest += near * near;
            farthest += far * far;
        }
{% endfor %}
        if dot(farthest, vec4f(1.0)) <= limit {
{% for q in range(quads) %}
            sum{{ q }} += $blocks4(totals + {{ 4 * q }}u);
{% endfor %}
        } else if dot(nearest, vec4f(1.0)) <= limit {
{% for q in range(quads) %}
            var inside{{ q }} = vec4f();
{% endfor %}
            for (var point = block * $BLOCK_POINTS; point < (block + 1u) * $BLOCK_POINTS; point++) {
                var square = 0.0;
{% for q in range(quads) %}
                let p{{ q }} = $points4(point * $WIDTH + {{ 4 * q }}u);
                square += dot(p{{ q }} - centre{{ q }}, p{{ q }} - centre{{ q }});
{% endfor %}
{% for q in range(quads) %}
                inside{{ q }} += select(vec4f(), p{{ q }}, square <= limit);
{% endfor %}
            }
{% for q in range(quads) %}
            sum{{ q }} += inside{{ q }};
{% endfor %}
        }
    }
{% for q in range(quads) %}
    $store_parts4(i * $WIDTH + {{ 4 * q }}u, sum{{ q }});
{% endfor %}

// For many dimensions, where boxes exclude nothing, the distances are one matrix product and the
// sums another. This is the step between them.
#formula within(squares, *radius)
    return select($V(), $V(1.0), $squares(i) <= $V($radius1(0u) * $radius1(0u)));
