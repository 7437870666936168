// The transforms of Winograd's convolution: Y = T X Tᵀ for each small square X of a tensor. A thread
// takes one square of one channel, or of four. Twin: src/reference/winograd.rs, which derives each T.

#kernel winograd(*x) -> y{{ ", choice" if pooled }}
{% if pooled %}
#import pool
{% endif %}
struct $Place {
    offset: u32,
    // Whether it is within the tensor.
    inside: bool,
}

{% macro locate(name, squares, side) %}
// A place in a square of the {{ name }}.
fn ${{ name }}(square: u32, row: u32, column: u32) -> $Place {
    const SIDE = {{ side }}u;
{% if squares.kind == "planes" %}
    return $Place(((row * SIDE + column) * $SQUARES + square) * $CHANNELS, true);
{% else %}
    const MARGIN = {{ squares.margin }}u;
    const PIXELS = vec2u({{ squares.height }}u, {{ squares.width }}u);
    const TILES = (PIXELS + $TILE - 1u) / $TILE;
    // Pooling leaves a tile, and the image, half as large.
    const STRIDE = SIDE - 2u * MARGIN;
    const SIZE = PIXELS / ($TILE / STRIDE);
    const HAS_EDGES = MARGIN > 0u || PIXELS.x % $TILE > 0u || PIXELS.y % $TILE > 0u;
    let image = square / (TILES.x * TILES.y);
    let at = vec2u(square / TILES.y % TILES.x, square % TILES.y) * STRIDE + vec2u(row, column) - MARGIN;
    return $Place(((image * SIZE.x + at.x) * SIZE.y + at.y) * $CHANNELS, select(true, all(at < SIZE), HAS_EDGES));
{% endif %}
}
{% endmacro %}
{% macro times(weights, name) -%}
{% for weight in weights %}{% if weight %}{{ weight }} * {{ name }}{{ loop.index0 }} + {% endif %}{% endfor %}$V()
{%- endmacro %}
{{ locate("source", source, from_side) }}
{{ locate("destination", destination, 2 if pooled else to_side) }}

fn $get(square: u32, channel: u32, row: u32, column: u32) -> $V {
    let place = $source(square, row, column);
    return select($V(), $x(select(0u, place.offset, place.inside) + channel), place.inside);
}

// The weights of one turn of the loop below: a row of T if the square grows, and a column if it shrinks.
fn $weights(turn: u32) -> array<f32, {{ weights[0] | length }}> {
    switch turn {
{% for line in weights %}
        {{ "default" if loop.last else "case " ~ loop.index0 ~ "u" }} { return array({{ line | join("f, ") }}f); }
{% endfor %}
    }
}

// The larger square goes by a row at a time, and the smaller stays in registers.
fn $transform(square: u32, channel: u32) {
{% if to_side >= from_side %}
{% for row in range(from_side) %}
   {% for column in range(from_side) %} let x{{ row }}_{{ column }} = $get(square, channel, {{ row }}u, {{ column }}u);{% endfor %}

{% endfor %}
    for (var row = 0u; row < $TO_SIDE; row++) {
        let t = $weights(row);
{% for column in range(from_side) %}
        let mixed{{ column }} = {% for other in range(from_side) %}fma($V(t[{{ other }}]), x{{ other }}_{{ column }}, {% endfor %}$V(){{ ")" * from_side }};
{% endfor %}
{% for column in range(to_side) %}
        $store_y($destination(square, row, {{ column }}u).offset + channel, {{ times(matrix[column], "mixed") }});
{% endfor %}
    }
{% else %}
{% for row in range(to_side) %}
   {% for column in range(to_side) %} var y{{ row }}_{{ column }} = $V();{% endfor %}

{% endfor %}
    var row = 0u;
    loop {
        let t = $weights(row);
       {% for column in range(from_side) %} let x{{ column }} = $get(square, channel, row, {{ column }}u);{% endfor %}

{% for column in range(to_side) %}
        let mixed{{ column }} = {{ times(matrix[column], "x") }};
       {% for other in range(to_side) %} y{{ other }}_{{ column }} = fma($V(t[{{ other }}]), mixed{{ column }}, y{{ other }}_{{ column }});{% endfor %}

{% endfor %}
        row++;
        if row == $FROM_SIDE { break; }
    }
{% for row in range(2 if pooled else to_side) %}
{% for column in range(2 if pooled else to_side) %}
    {
        let place = $destination(square, {{ row }}u, {{ column }}u);
{% if pooled %}
{% set top, bottom, left, right = 2 * row, 2 * row + 1, 2 * column, 2 * column + 1 %}
        let pooled = pool_of_four(vec4f(y{{ top }}_{{ left }}), vec4f(y{{ top }}_{{ right }}), vec4f(y{{ bottom }}_{{ left }}), vec4f(y{{ bottom }}_{{ right }}));
        if place.inside {
            $store_y(place.offset + channel, pooled.best{{ ".x" if width == 1 }});
            $store_choice(place.offset + channel, pooled.choice{{ ".x" if width == 1 }});
        }
{% else %}
        if place.inside { $store_y(place.offset + channel, y{{ row }}_{{ column }}); }
{% endif %}
    }
{% endfor %}
{% endfor %}
{% endif %}
}

{% if hosts %}
#shared floats f32 {{ tally_floats * threads }}
{% endif %}
fn $main(group: u32, thread: u32) {
    let first = (group * THREADS + thread) * $WIDTH;
    let square = first / $CHANNELS;
    let channel = first % $CHANNELS;
    if square < $SQUARES { $transform(square, channel); }
{% if hosts %}
    $end_tally(first / max($CHANNELS, THREADS) * $CHANNELS + channel, true, min($CHANNELS, THREADS), thread);
{% endif %}
}
