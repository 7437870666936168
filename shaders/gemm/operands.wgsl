// The two matrices, four values at a time. A slice of the sum is DEPTH deep and starts at `k`, and `step` counts within it.
// A cell is an output pixel, or a window of POOL_SIDE x POOL_SIDE of them. With SKIPS_PADDING the images are innermost.
const $CELLS = $CELLS_DOWN * $CELLS_ACROSS;
const $IMAGE_LEN = $HEIGHT * $WIDTH * $INPUTS;
const $IN_FOURS = $INPUTS % 4 == 0;
const $SLICE_IN_TAP = $INPUTS % $DEPTH == 0;
const $RAGGED = $K % $DEPTH != 0;

// A pixel as (offset, y, x) of its window's corner in the input.
// A cell's pixels are adjacent rows, so that one thread holds all of a pooling window.
fn $pixel(index: u32) -> vec3i {
    let item = min(index, $PIXELS - 1) / ($POOL_SIDE * $POOL_SIDE);
    let image = select(item / $CELLS, item % $BATCH, $SKIPS_PADDING);
    let cell = select(item % $CELLS, item / $BATCH, $SKIPS_PADDING);
    let out = $POOL_SIDE * vec2u(cell / $CELLS_ACROSS, cell % $CELLS_ACROSS) + vec2u(index / 2u, index) % $POOL_SIDE;
    let at = vec2i(out) * $STRIDE - $PADDING;
    return vec3i(i32(image) * $IMAGE_LEN + (at.x * $WIDTH + at.y) * $INPUTS, at);
}

// Where a cell is in memory, where the images are outermost.
fn $stored(item: u32) -> u32 {
    return select(item, item % $BATCH * $CELLS + item / $BATCH, $SKIPS_PADDING);
}

// A tap as (offset, dy, dx) from that corner.
fn $tap(index: u32) -> vec3i {
    let tap = min(index, $TAPS - select(1u, 4u, $IN_FOURS));
    let at = vec2i(vec2u(tap / ($SIZE * $INPUTS), tap / $INPUTS % $SIZE));
    return vec3i((at.x * $WIDTH + at.y) * $INPUTS + i32(tap % $INPUTS), at);
}

// The pixel and the tap of left[m, k + step], added up. What depends on `k` alone is worked out once for all threads.
fn $left_at(m: u32, k: u32, step: u32) -> vec3i {
{% if not left_along_k and skips_padding %}
    return $tap(m) + ($pixel(k) + vec3i(i32(step) * $IMAGE_LEN, 0, 0));
{% elif not left_along_k %}
    return $tap(m) + $pixel(k + step);
{% elif inputs % depth == 0 %}
    return $pixel(m) + ($tap(k) + vec3i(i32(step), 0, 0));
{% elif inputs % 4 == 0 and depth == 8 %}
    // A slice is two quads, so there are only two taps to choose from.
    return $pixel(m) + select($tap(k), $tap(k + 4u), step > 0u);
{% else %}
    return $pixel(m) + $tap(k + step);
{% endif %}
}

// Whether that is in the image, and not in its padding.
fn $inside(at: vec3i) -> bool {
    return select(true, all(vec2u(at.yz) < vec2u($HEIGHT, $WIDTH)), $PADDING > 0);
}

// Values, and which of them are not to be zeros. Zeroing them at once would make the thread wait for the load.
struct $Fetched { values: vec4f, keep: vec4<bool> }

fn $kept(fetched: $Fetched) -> vec4f {
    return select(vec4f(), fetched.values, fetched.keep);
}

// Past the matrix's edge it repeats real values, which meet zeros of b or are not stored.
fn $left(layer: u32, m: u32, k: u32, step: u32) -> $Fetched {
    let first = layer * ($BATCH * $IMAGE_LEN);
{% if inputs % 4 == 0 %}
    let at = $left_at(m, k, step);
    return $Fetched($x4(first + u32(select(0, at.x, $inside(at)))), vec4($inside(at)));
{% else %}
    const DOWN = u32(!$LEFT_ALONG_K);
    const ALONG = u32($LEFT_ALONG_K);
{% for lane in range(4) %}
    let at{{ lane }} = $left_at(m + {{ lane }}u * DOWN, k, step + {{ lane }}u * ALONG);
    let x{{ lane }} = $x1(first + u32(select(0, at{{ lane }}.x, $inside(at{{ lane }}))));
{% endfor %}
    return $Fetched(vec4f(x0, x1, x2, x3), vec4($inside(at0), $inside(at1), $inside(at2), $inside(at3)));
{% endif %}
}

// Where b[k + step, n] is.
fn $right_at(n: u32, k: u32, step: u32) -> u32 {
    const LAST = $K - select(1u, 4u, $RIGHT_ALONG_K && $IN_FOURS);
    let at = select(k + step, min(k + step, LAST), $RAGGED);
{% if resident %}
    return n * $K + at;
{% elif right_along_k %}
    // The filter is turned by half a turn, and its inputs are the outputs here.
    let tap = select(at, k, $SLICE_IN_TAP) / $INPUTS;
    return (($SIZE * $SIZE - 1 - tap) * $N + n) * $INPUTS + at - tap * $INPUTS;
{% elif skips_padding and not left_along_k %}
    return ($stored(k) + step * $CELLS) * $N + n;
{% else %}
    return at * $N + n;
{% endif %}
}

// Zeros past the end of the sum, and the last column again past that.
fn $right(layer: u32, n: u32, k: u32, step: u32) -> $Fetched {
    const LANES = vec4u(0u, 1u, 2u, 3u);
    let first = layer * ($K * $N);
    let steps = step + LANES * u32($RIGHT_ALONG_K);
{% if (inputs if right_along_k else n) % 4 == 0 %}
    const LAST = $N - select(4u, 1u, $RIGHT_ALONG_K);
    let values = $b4(first + $right_at(min(n, LAST), k, step));
{% else %}
    let columns = min(n + LANES * u32(!$RIGHT_ALONG_K), vec4u($N - 1));
    let values = vec4f({% for lane in "xyzw" %}$b1(first + $right_at(columns.{{ lane }}, k, steps.{{ lane }})), {% endfor %});
{% endif %}
    return $Fetched(values, select(vec4(true), k + steps < vec4u($K), $RAGGED));
}
