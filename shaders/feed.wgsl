// Batches, made on the device from images that stay there. Twin: src/reference/feed.rs.
//
// A site is where a window can be cut: (offset of its image, height, width, y << 16 | x of its centre).
// Inliers' sites come first. `quota` is (inlier sites, outlier sites, synthetic rows, outlier rows),
// and a batch holds inliers, then inliers to be blemished, then outliers.

// Each kind walks through its own shuffle of its sites, a new one every epoch.
#elementwise pick_sites(*quota, *clock) -> picks, labels
#import random
    let normal_rows = {{ batch }}u - $quota(3u);
    let outlier = i >= normal_rows;
    let count = $quota(u32(outlier));
    let drawn = select($clock(1u) * normal_rows + i, $clock(1u) * $quota(3u) + i - normal_rows, outlier);
    let key = vec3u($clock(0u), drawn / count, {{ stream }}u + (u32(outlier) << 16u));
    $store_picks(i, shuffled(drawn % count, count, key) + select(0u, $quota(0u), outlier));
    $store_labels(i, select(select(0.0, 2.0, i + $quota(2u) >= normal_rows), 1.0, outlier));

// Past an image's edge, its last pixel repeats.
#formula crop(*pixels, *sites, *picks, *clock)
#import random
    let row = i / {{ side * side * channels }}u;
    let site = $sites4(4u * $picks(row));
    var at = vec2i(vec2u(i / {{ side * channels }}u, i / {{ channels }}u) % {{ side }}u);
{% if jitter %}
    let noise = random_bits(vec4u($clock(0u), $clock(1u), {{ stream }}u, row)) >> vec4u(8u);
    at += vec2i(noise.xy % {{ 2 * jitter + 1 }}u) - {{ jitter }};
{% endif %}
    at += vec2i(vec2u(site.w >> 16u, site.w & 0xffffu)) - {{ side // 2 }};
    let pixel = vec2u(clamp(at, vec2i(), vec2i(site.yz) - 1));
    let sample = site.x + (pixel.x * site.z + pixel.y) * {{ channels }}u + i % {{ channels }}u;
{% if bits == 32 %}
    return bitcast<f32>($pixels(sample));
{% else %}
    let word = $pixels(sample / {{ 32 // bits }}u);
    return f32((word >> (sample % {{ 32 // bits }}u * {{ bits }}u)) & {{ 2 ** bits - 1 }}u) / {{ white }}.0;
{% endif %}

// A synthetic defect in each row labelled 2: a bent ellipse, from a speck to a scratch, filled with
// another window, with the same one shifted, or with a tint; or a bulge that warps the window.
#formula blemish(*x, *labels, *clock)
#import random
    let row = i / {{ side * side * channels }}u;
    let clean = $x(i);
    if $labels(row) != 2.0 { return clean; }
    let key = vec4u($clock(0u), $clock(1u), {{ stream }}u, 4u * row);
    let place = random_uniform(key);
    let outline = random_uniform(key + vec4u(0u, 0u, 0u, 1u));
    let filling = random_uniform(key + vec4u(0u, 0u, 0u, 2u));
    let hue = random_uniform(key + vec4u(0u, 0u, 0u, 3u));
    let channel = i % {{ channels }}u;
    let at = vec2f(vec2u(i / {{ side * channels }}u, i / {{ channels }}u) % {{ side }}u);

    let from_centre = at - {{ (side - 1) / 2 }} - (place.xy - 0.5) * {{ side / 2 }};
    let axis = vec2f(cos_pi(place.z), sin_pi(place.z));
    let along = dot(from_centre, axis);
    let long = 3.0 * exp(1.54 * outline.x);
    let across = dot(from_centre, vec2f(-axis.y, axis.x)) + (outline.z - 0.5) * along * along / long;
    let reach = length(vec2f(along / long, across / exp(outline.y * log(long))));

    let kind = u32(4.0 * place.w);
    let heading = 2.0 * filling.x - 1.0;
    let shift = (2.0 + 5.0 * filling.y) * vec2f(cos_pi(heading), sin_pi(heading));
    let moved = select(at + select(shift, shift * saturate(1.5 - reach), kind == 3u), at, kind == 0u);
    let source = clamp(moved, vec2f(), vec2f({{ side - 1 }}.0));
    let corner = min(floor(source), vec2f({{ side - 2 }}.0));
    let donor = select(row, u32(filling.z * f32(row)), kind == 0u);
    let top = ((donor * {{ side }}u + u32(corner.x)) * {{ side }}u + u32(corner.y)) * {{ channels }}u + channel;
    let bottom = top + {{ side * channels }}u;
    let part = source - corner;
    let copied = mix(mix($x(top), $x(top + {{ channels }}u), part.y), mix($x(bottom), $x(bottom + {{ channels }}u), part.y), part.x);
    let tinted = clean + sign(filling.z - 0.5) * (0.06 + 0.29 * filling.w) * (0.5 + hue[channel % 4u]);
    let opacity = select(saturate(2.5 - 2.0 * reach) * (0.6 + 0.4 * outline.w), 1.0, kind == 3u);
    return mix(clean, select(copied, tinted, kind == 2u), opacity);

// A blemished row is an outlier if it changed visibly, and is otherwise ignored.
#formula label_blemishes(labels, change)
    let label = $labels(i);
    return select(label, select(-1.0, 1.0, $change(i) > {{ visible }}), label == 2.0);

// The same for each cell of a row. A labelled defect is at its window's centre, so it marks the four middle cells.
#formula label_cells(*labels, change)
    let label = $labels(i / {{ cells * cells }}u);
    let change = $change(i);
    let at = vec2u(i / {{ cells }}u, i) % {{ cells }}u;
    let middle = all(at + 1u - {{ cells // 2 }}u < vec2u(2u));
    let drawn = select(select(-1.0, 0.0, change < {{ faint }}), 1.0, change > {{ plain }});
    return select(select(label, -1.0, label == 1.0 && !middle), drawn, label == 2.0);
