// Every convolution and dense layer, in every direction, as one implicit matrix product.
//
// With patches[pixel, tap] the input value that a filter tap sees at an output pixel:
//   forward and data gradient   y[pixel, out] = Σ over taps    patches[pixel, tap] · b[tap, out]
//   weight gradient             y[tap, out]   = Σ over pixels  patches[pixel, tap] · b[pixel, out]
// The patches are never stored. The sum may be cut into `splits`, each with its own copy of y.
// This file has the operands and the store; gemm/ has the three forms of the loop between them.
// Twins: src/kernels/gemm.rs, src/reference/conv.rs.

#kernel gemm(*x, {{ "*" if rereads_b }}b) -> y{{ ", choice" if pool }}
const $M = {{ m }}u;
const $N = {{ n }}u;
const $K = {{ k }}u;

// A pixel as (offset, y, x) of its window's corner in the input.
fn $pixel(index: u32) -> vec3i {
    let pixel = min(index, {{ pixels - 1 }}u);
{% if pool %}
    // Four rows in a row are one pooling window, so that one thread holds all of it.
    let window = pixel / 4u;
    let image = window / {{ (out_height // 2) * (out_width // 2) }}u;
    let out = 2u * vec2u(window / {{ out_width // 2 }}u % {{ out_height // 2 }}u, window % {{ out_width // 2 }}u) + vec2u(pixel / 2u % 2u, pixel % 2u);
{% else %}
    let image = pixel / {{ out_height * out_width }}u;
    let out = vec2u(pixel / {{ out_width }}u % {{ out_height }}u, pixel % {{ out_width }}u);
{% endif %}
    let at = vec2i(out) * {{ conv.stride }} - ({{ conv.padding }});
    return vec3i(((i32(image) * {{ conv.height }} + at.x) * {{ conv.width }} + at.y) * {{ conv.inputs }}, at);
}

// A tap as (offset, dy, dx) from that corner.
fn $tap(index: u32) -> vec3i {
    let tap = min(index, {{ taps - (4 if conv.inputs % 4 == 0 else 1) }}u);
    let at = vec2i(vec2u(tap / {{ conv.size * conv.inputs }}u, tap / {{ conv.inputs }}u % {{ conv.size }}u));
    return vec3i((at.x * {{ conv.width }} + at.y) * {{ conv.inputs }} + i32(tap % {{ conv.inputs }}u), at);
}

fn $inside(at: vec3i) -> bool {
    return {{ "true" if unpadded else "all(vec2u(at.yz) < vec2u(" ~ conv.height ~ "u, " ~ conv.width ~ "u))" }};
}

// patches[pixel, tap..tap + 4]. Past the matrix's edge it repeats real values, which meet zeros of b or are not stored.
fn $patches(pixel: u32, tap: u32) -> vec4f {
{% if conv.inputs % 4 == 0 %}
    let at = $pixel(pixel) + $tap(tap);
    return select(vec4f(), $x4(u32(select(0, at.x, $inside(at)))), $inside(at));
{% else %}
    let corner = $pixel(pixel);
{% for lane in range(4) %}
    let at{{ lane }} = corner + $tap(tap + {{ lane }}u);
    let x{{ lane }} = select(0.0, $x1(u32(select(0, at{{ lane }}.x, $inside(at{{ lane }})))), $inside(at{{ lane }}));
{% endfor %}
    return vec4f(x0, x1, x2, x3);
{% endif %}
}

// The left matrix, four values at a time: along k, or along m for the weight gradient.
fn $left(m: u32, k: u32) -> vec4f {
    return $patches({{ "k, m" if transposed else "m, k" }});
}

// b[k, n..n + 4], and zeros past the end of the sum.
fn $right(k: u32, n: u32) -> vec4f {
{% set ragged = splits * span > k %}
    let row = {{ "min(k, $K - 1u)" if ragged else "k" }} * $N;
{% if n % 4 == 0 %}
    let b = $b4(row + min(n, $N - 4u));
{% else %}
    let at = row + min(n + vec4u(0u, 1u, 2u, 3u), vec4u($N - 1u));
    let b = vec4f($b1(at.x), $b1(at.y), $b1(at.z), $b1(at.w));
{% endif %}
    return {{ "select(vec4f(), b, k < $K)" if ragged else "b" }};
}

{% for port in (["y", "choice"] if pool else ["y"]) %}
fn $put_{{ port }}(row: u32, n: u32, values: vec4f) {
{% if n % 4 == 0 %}
    $store_{{ port }}4(row * $N + n, values);
{% else %}
{% for lane in range(4) %}
    if n + {{ lane }}u < $N { $store_{{ port }}1(row * $N + n + {{ lane }}u, values[{{ lane }}]); }
{% endfor %}
{% endif %}
}
{% endfor %}

// Stores the 4 x 4 block of results at (m, n).
fn $store_block(split: u32, m: u32, n: u32, c0: vec4f, c1: vec4f, c2: vec4f, c3: vec4f) {
    if m >= $M || n >= $N { return; }
{% if pool %}
    let top = max(c0, c1);
    let bottom = max(c2, c3);
    let choice = select(select(vec4f(0.0), vec4f(1.0), c1 > c0), select(vec4f(2.0), vec4f(3.0), c3 > c2), bottom > top);
    $put_y(m / 4u, n, max(top, bottom));
    $put_choice(m / 4u, n, choice);
{% else %}
{% for row in range(4) %}
    {{ "if m + " ~ row ~ "u < $M" if m % 4 }} { $put_y(split * $M + m + {{ row }}u, n, c{{ row }}); }
{% endfor %}
{% endif %}
}

// A workgroup's tile as (first m, first n, split). Neighbours share their rows of the left matrix.
fn $tile(group: u32) -> vec3u {
    return vec3u(group / {{ tiles_n }}u % {{ tiles_m }}u * {{ tile_m }}u, group % {{ tiles_n }}u * {{ tile_n }}u, group / {{ tiles_m * tiles_n }}u);
}

{% include "gemm/" ~ variant.form %}
