// The transforms of Winograd's convolution: Y = T X Tᵀ for each small square X of a tensor. A thread
// takes one square of one channel, or of four. Twin: src/reference/winograd.rs, which derives each T.

#kernel winograd(*x) -> y{{ ", choice" if pooled }}
{% set to = matrix | length %}
{% set from = matrix[0] | length %}
{% macro locate(name, squares, side) %}
// The offset of a place in a square, and whether that is within the tensor.
fn ${{ name }}(square: u32, row: u32, column: u32) -> $Place {
{% if squares.kind == "planes" %}
    return $Place(((row * {{ side }}u + column) * $SQUARES + square) * $CHANNELS, true);
{% else %}
{% set down = (squares.height + 3) // 4 %}
{% set across = (squares.width + 3) // 4 %}
    let at = vec2u(square / {{ across }}u % {{ down }}u, square % {{ across }}u) * {{ side if not squares.margin else 4 }}u + vec2u(row, column) - {{ squares.margin }}u;
    let size = vec2u({{ squares.height }}u, {{ squares.width }}u) / {{ 4 // side if not squares.margin else 1 }}u;
    let inside = {{ "all(at < size)" if squares.margin or squares.height % 4 or squares.width % 4 else "true" }};
    return $Place(((square / {{ down * across }}u * size.x + at.x) * size.y + at.y) * $CHANNELS, inside);
{% endif %}
}
{% endmacro %}
{% macro times(weights, name) -%}
{% for weight in weights %}{% if weight %}{{ weight }} * {{ name }}{{ loop.index0 }} + {% endif %}{% endfor %}$V()
{%- endmacro %}
const $SQUARES = {{ squares }}u;
const $CHANNELS = {{ channels }}u;
struct $Place { offset: u32, inside: bool }
{{ locate("source", from_squares, from) }}
{{ locate("destination", to_squares, 2 if pooled else to) }}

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
{% if to >= from %}
{% for row in range(from) %}
   {% for column in range(from) %} let x{{ row }}_{{ column }} = $get(square, channel, {{ row }}u, {{ column }}u);{% endfor %}

{% endfor %}
    for (var row = 0u; row < {{ to }}u; row++) {
        let t = $weights(row);
{% for column in range(from) %}
        let mixed{{ column }} = {% for other in range(from) %}fma($V(t[{{ other }}]), x{{ other }}_{{ column }}, {% endfor %}$V(){{ ")" * from }};
{% endfor %}
{% for column in range(to) %}
        $store_y($destination(square, row, {{ column }}u).offset + channel, {{ times(matrix[column], "mixed") }});
{% endfor %}
    }
{% else %}
{% for row in range(to) %}
   {% for column in range(to) %} var y{{ row }}_{{ column }} = $V();{% endfor %}

{% endfor %}
    var row = 0u;
    loop {
        let t = $weights(row);
       {% for column in range(from) %} let x{{ column }} = $get(square, channel, row, {{ column }}u);{% endfor %}

{% for column in range(to) %}
        let mixed{{ column }} = {{ times(matrix[column], "x") }};
       {% for other in range(to) %} y{{ other }}_{{ column }} = fma($V(t[{{ other }}]), mixed{{ column }}, y{{ other }}_{{ column }});{% endfor %}

{% endfor %}
        row++;
        if row == {{ from }}u { break; }
    }
{% import "common/pool" as pool %}
{% for row in range(2 if pooled else to) %}
{% for column in range(2 if pooled else to) %}
    {
        let place = $destination(square, {{ row }}u, {{ column }}u);
{% if pooled %}
{% set top, bottom = "y" ~ 2 * row ~ "_", "y" ~ (2 * row + 1) ~ "_" %}
{{ pool.of_four("$V", top ~ 2 * column, top ~ (2 * column + 1), bottom ~ 2 * column, bottom ~ (2 * column + 1)) }}
        if place.inside {
            $store_y(place.offset + channel, best);
            $store_choice(place.offset + channel, choice);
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
    let first = (group * {{ threads }}u + thread) * {{ width }}u;
    let square = first / $CHANNELS;
    let channel = first % $CHANNELS;
    if square < $SQUARES { $transform(square, channel); }
{% if hosts %}
    $end_tally(first / {{ [channels, threads] | max }}u * $CHANNELS + channel, true, {{ [channels, threads] | min }}u, thread);
{% endif %}
}
