#import gg
    // The distribution of element i, whose mean is at `head`.
    let head = i + i / {{ channels }}u * {{ 2 * channels }}u;
    let gg = gg_from_heads(vec3f($heads(head), $heads(head + {{ channels }}u), $heads(head + {{ 2 * channels }}u)));
