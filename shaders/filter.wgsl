// Rearrangements of a filter [SIZE, SIZE, INPUTS, OUTPUTS]. Twin: src/reference/conv.rs.

// After nearest upsampling, pairs of taps fall on the same source pixel. Adding them gives a smaller
// filter [FOLDED_SIZE, FOLDED_SIZE, INPUTS, 4 · OUTPUTS] on the source, with one set of outputs for
// each of the four phases. In phase p, tap t falls on folded tap (t + p + SHIFT) / 2.
#formula fold_filter(*w)
    let phase = i / $OUTPUTS % 4u;
    let input = i / (4 * $OUTPUTS) % $INPUTS;
    let folded = i / (4 * $INPUTS * $OUTPUTS);
    let first = 2u * vec2u(folded / $FOLDED_SIZE, folded % $FOLDED_SIZE) - vec2u(phase / 2u, phase % 2u) - $SHIFT;
    var sum = $V();
{% for step in ["0u, 0u", "0u, 1u", "1u, 0u", "1u, 1u"] %}
    {
        let tap = first + vec2u({{ step }});
        let inside = all(tap < vec2u($SIZE));
        let row = select(0u, tap.x * $SIZE + tap.y, inside) * $INPUTS + input;
        sum += select($V(), $w(row * $OUTPUTS + i % $OUTPUTS), inside);
    }
{% endfor %}
    return sum;

#formula fold_filter_backward(*dw)
    let input = i / $OUTPUTS % $INPUTS;
    let tap = i / ($INPUTS * $OUTPUTS);
    var sum = $V();
{% for phase in range(4) %}
    {
        const PHASE = {{ phase }}u;
        let folded = (vec2u(tap / $SIZE, tap % $SIZE) + (vec2u(PHASE / 2u, PHASE % 2u) + $SHIFT)) / 2u;
        let row = (folded.x * $FOLDED_SIZE + folded.y) * $INPUTS + input;
        sum += $dw((row * 4u + PHASE) * $OUTPUTS + i % $OUTPUTS);
    }
{% endfor %}
    return sum;
