// Rearrangements of a filter [size, size, inputs, outputs]. Twin: src/reference/conv.rs.

// After nearest upsampling, pairs of taps fall on the same source pixel. Adding them gives a
// smaller filter [folded, folded, inputs, 4 · outputs] on the source, with one set of outputs for
// each of the four phases. In phase p, tap t falls on folded tap (t + p + shift) / 2.
#formula fold_filter(*w)
    let phase = i / {{ outputs }}u % 4u;
    let input = i / {{ 4 * outputs }}u % {{ inputs }}u;
    let folded = i / {{ 4 * inputs * outputs }}u;
    let first = 2u * vec2u(folded / {{ folded }}u, folded % {{ folded }}u) - vec2u(phase / 2u, phase % 2u) - {{ shift }}u;
    var sum = $V();
{% for pair in range(4) %}
    {
        let tap = first + vec2u({{ pair // 2 }}u, {{ pair % 2 }}u);
        let inside = all(tap < vec2u({{ size }}u));
        let row = select(0u, tap.x * {{ size }}u + tap.y, inside) * {{ inputs }}u + input;
        sum += select($V(), $w(row * {{ outputs }}u + i % {{ outputs }}u), inside);
    }
{% endfor %}
    return sum;

#formula fold_filter_backward(*dw)
    let input = i / {{ outputs }}u % {{ inputs }}u;
    let tap = i / {{ inputs * outputs }}u;
    var sum = $V();
{% for phase in range(4) %}
    {
        let at = (vec2u(tap / {{ size }}u, tap % {{ size }}u) + vec2u({{ phase // 2 + shift }}u, {{ phase % 2 + shift }}u)) / 2u;
        let row = (at.x * {{ folded }}u + at.y) * {{ inputs }}u + input;
        sum += $dw((row * 4u + {{ phase }}u) * {{ outputs }}u + i % {{ outputs }}u);
    }
{% endfor %}
    return sum;
