{# Where the sums go. #}
{% if resident %}
{% elif product == "nearest" %}
// The least of four results, with their biases. Past the last column they repeat it.
fn $least(n: u32, sums: vec4f) -> f32 {
    let biased = sums + $bias4(min(n, $N - 4));
    return min(min(biased.x, biased.y), min(biased.z, biased.w));
}
{% else %}
{% for port in (["y", "choice"] if product == "pooled" else ["y"]) %}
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

// A weight gradient's rows are taps, which keep their order.
fn $result_row(m: u32) -> u32 {
    return select(m, $stored(m), $LEFT_ALONG_K);
}

// Stores the 4 x 4 block of results at (m, n).
fn $store_block(tile: $Tile, m: u32, n: u32, c0: vec4f, c1: vec4f, c2: vec4f, c3: vec4f) {
    // Only a tile that does not divide the matrix can hang over its edge.
    if select(false, m >= $M, $M % $TILE_M != 0) || select(false, n >= $N, $N % $TILE_N != 0) { return; }
{% if product == "pooled" %}
#import pool
    let pooled = pool_of_four(c0, c1, c2, c3);
    $put_y($stored(m / 4u), n, pooled.best);
    $put_choice($stored(m / 4u), n, pooled.choice);
{% else %}
    let copy = (tile.split * $STACK + tile.layer) * $M;
{% for row in range(4) %}
    if $M % 4 == 0 || m + {{ row }}u < $M { $put_y(copy + $result_row(m + {{ row }}u), n, c{{ row }}); }
{% endfor %}
{% endif %}
}

{% if variant.form != "registers" %}
#shared floats f32 {{ tally_floats * threads }}
// Follows a thread's last block at column n. Every `lanes`-th thread has the same columns.
fn $finish_column(tile: $Tile, n: u32, lanes: u32, thread: u32) {
    $end_tally(tile.m / $TILE_M * $N + n, n < $N, lanes, thread);
}
{% endif %}
{% endif %}
