{# The two matrices, four values at a time. A slice of the sum starts at `k`, and `step` counts within it. #}
{% set side = 2 if product == "pooled" else 1 %}
{% set cells_across = out_width // side %}
{% set cells = out_height // side * cells_across %}
{% set in_fours = conv.inputs % 4 == 0 %}
{% set image_len = conv.height * conv.width * conv.inputs %}
// A pixel as (offset, y, x) of its window's corner in the input.
fn $pixel(index: u32) -> vec3i {
{% if side == 2 %}
    // Four rows in a row are one pooling window, so that one thread holds all of it.
{% endif %}
    let item = min(index, {{ pixels - 1 }}u) / {{ side * side }}u;
    let image = item {{ "% " ~ conv.batch if grids else "/ " ~ cells }}u;
    let cell = item {{ "/ " ~ conv.batch if grids else "% " ~ cells }}u;
    let out = {{ side }}u * vec2u(cell / {{ cells_across }}u, cell % {{ cells_across }}u) + vec2u(index / 2u, index) % {{ side }}u;
    let at = vec2i(out) * {{ conv.stride }} - ({{ conv.padding }});
    return vec3i(i32(image) * {{ image_len }} + (at.x * {{ conv.width }} + at.y) * {{ conv.inputs }}, at);
}

// Where a pixel, or a pooling window, is in memory, where the images are outermost.
fn $stored(item: u32) -> u32 {
    return {{ "item % " ~ conv.batch ~ "u * " ~ cells ~ "u + item / " ~ conv.batch ~ "u" if grids else "item" }};
}

// A tap as (offset, dy, dx) from that corner.
fn $tap(index: u32) -> vec3i {
    let tap = min(index, {{ taps - (4 if in_fours else 1) }}u);
    let at = vec2i(vec2u(tap / {{ conv.size * conv.inputs }}u, tap / {{ conv.inputs }}u % {{ conv.size }}u));
    return vec3i((at.x * {{ conv.width }} + at.y) * {{ conv.inputs }} + i32(tap % {{ conv.inputs }}u), at);
}

// The same for a row of the left matrix.
fn $row(m: u32) -> vec3i {
    return {{ "$pixel" if left_along_k else "$tap" }}(m);
}

// And for a step of the sum. What depends on `k` alone is worked out once for all threads.
fn $step(k: u32, step: u32) -> vec3i {
{% if left_along_k and conv.inputs % depth == 0 %}
    return $tap(k) + vec3i(i32(step), 0, 0);
{% elif left_along_k and in_fours and depth == 8 %}
    // A slice is two quads, so there are only two taps to choose from.
    return select($tap(k), $tap(k + 4u), step > 0u);
{% elif left_along_k %}
    return $tap(k + step);
{% elif grids %}
    return $pixel(k) + vec3i(i32(step) * {{ image_len }}, 0, 0);
{% else %}
    return $pixel(k + step);
{% endif %}
}

fn $inside(at: vec3i) -> bool {
    return {{ "true" if conv.padding <= 0 else "all(vec2u(at.yz) < vec2u(" ~ conv.height ~ "u, " ~ conv.width ~ "u))" }};
}

// Values, and which of them are not to be zeros. Zeroing them at once would make the thread wait for the load.
struct $Fetched { values: vec4f, keep: vec4<bool> }

fn $kept(fetched: $Fetched) -> vec4f {
    return select(vec4f(), fetched.values, fetched.keep);
}

// Past the matrix's edge it repeats real values, which meet zeros of b or are not stored.
fn $left(layer: u32, m: u32, k: u32, step: u32) -> $Fetched {
    let first = layer * {{ conv.batch * image_len }}u;
{% if in_fours %}
    let at = $row(m) + $step(k, step);
    return $Fetched($x4(first + u32(select(0, at.x, $inside(at)))), vec4($inside(at)));
{% else %}
{% for lane in range(4) %}
    let at{{ lane }} = $row(m + {{ 0 if left_along_k else lane }}u) + $step(k, step + {{ lane if left_along_k else 0 }}u);
    let x{{ lane }} = $x1(first + u32(select(0, at{{ lane }}.x, $inside(at{{ lane }}))));
{% endfor %}
    return $Fetched(vec4f(x0, x1, x2, x3), vec4($inside(at0), $inside(at1), $inside(at2), $inside(at3)));
{% endif %}
}

{% set ragged = k % depth != 0 %}
// Where b[k + step, n] is.
fn $offset(n: u32, k: u32, step: u32) -> u32 {
    let at = {{ "min(k + step, $K - " ~ (4 if right_along_k and in_fours else 1) ~ "u)" if ragged else "k + step" }};
{% if resident %}
    return n * $K + at;
{% elif right_along_k %}
    // The filter is turned by half a turn, and its inputs are the outputs here.
    let tap = {{ "k" if conv.inputs % depth == 0 else "at" }} / {{ conv.inputs }}u;
    return (({{ conv.size * conv.size - 1 }}u - tap) * $N + n) * {{ conv.inputs }}u + at - tap * {{ conv.inputs }}u;
{% elif grids and not left_along_k %}
    return ($stored(k) + step * {{ cells }}u) * $N + n;
{% else %}
    return at * $N + n;
{% endif %}
}

// Zeros past the end of the sum, and the last column again past that.
fn $right(layer: u32, n: u32, k: u32, step: u32) -> $Fetched {
    let first = layer * $K * $N;
    let steps = step + {{ "vec4u(0u, 1u, 2u, 3u)" if right_along_k else "vec4u()" }};
{% if (in_fours if right_along_k else n % 4 == 0) %}
    let values = $b4(first + $offset(min(n, $N - {{ 1 if right_along_k else 4 }}u), k, step));
{% else %}
    let columns = min(n + {{ "vec4u()" if right_along_k else "vec4u(0u, 1u, 2u, 3u)" }}, vec4u($N - 1u));
    let values = vec4f({% for lane in "xyzw" %}$b1(first + $offset(columns.{{ lane }}, k, steps.{{ lane }})), {% endfor %});
{% endif %}
    return $Fetched(values, {{ "k + steps < vec4u($K)" if ragged else "vec4(true)" }});
}
