{# Where the sums go. #}
{% if resident %}
{% elif product == "nearest" %}
// The least of four results, with their biases. Past the last column they repeat it.
fn $least(n: u32, sums: vec4f) -> f32 {
    let biased = sums + $bias4(min(n, $N - 4u));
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

// Stores the 4 x 4 block of results at (m, n).
fn $store_block(tile: $Tile, m: u32, n: u32, c0: vec4f, c1: vec4f, c2: vec4f, c3: vec4f) {
    if {{ "m >= $M" if m % tile_m else "false" }} || {{ "n >= $N" if n % tile_n else "false" }} { return; }
{% if product == "pooled" %}
{% import "common/pool" as pool %}
{{ pool.of_four("vec4f", "c0", "c1", "c2", "c3") }}
    $put_y($stored(m / 4u), n, best);
    $put_choice($stored(m / 4u), n, choice);
{% else %}
    let copy = (tile.split * {{ stack }}u + tile.layer) * $M;
{% for row in range(4) %}
    {{ "if m + " ~ row ~ "u < $M" if m % 4 }} { $put_y(copy + {{ "$stored" if left_along_k }}(m + {{ row }}u), n, c{{ row }}); }
{% endfor %}
{% endif %}
}

{% if variant.form != "registers" %}
#shared floats f32 {{ tally_floats * threads }}
// Follows a thread's last block at column n. Every `lanes`-th thread has the same columns.
fn $finish_column(tile: $Tile, n: u32, lanes: u32, thread: u32) {
    $end_tally(tile.m / {{ tile_m }}u * $N + n, n < $N, lanes, thread);
}
{% endif %}
{% endif %}
