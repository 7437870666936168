// The form for software adapters, where loading a value for each thread costs twenty multiply-adds.
// A thread loads its ROWS queries once and keeps them, and the keys and values, which all threads share, stream past.
{% set quads = range(width // 4) %}
{% set last = rows - 1 %}
{# Declares a quad of a key or a value. With `broadcast`, each thread loads an eighth of them and passes it to the others. #}
{% macro shared_quad(port, key, quad) %}
{% if broadcast and quad % 8 == 0 %}
#enable subgroups
        let {{ port }}_share{{ key }}_{{ quad // 8 }} = ${{ port }}4(start{{ key }} + min({{ 4 * quad }}u + 4u * subgroup_lane, $WIDTH - 4));
{% endif %}
{% if broadcast %}
        let {{ port }}{{ key }}_{{ quad }} = subgroupBroadcast({{ port }}_share{{ key }}_{{ quad // 8 }}, {{ quad % 8 }}u);
{%- else %}
        let {{ port }}{{ key }}_{{ quad }} = ${{ port }}4(start{{ key }} + {{ 4 * quad }}u);
{%- endif %}
{% endmacro %}
fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    let query = tile.query + thread * $ROWS;
{% for row in range(rows) %}
   {% for quad in quads %} var q{{ row }}_{{ quad }} = vec4f(); var y{{ row }}_{{ quad }} = vec4f();{% endfor %}

    var top{{ row }} = $NO_SCORE;
    var total{{ row }} = 0.0;
{% endfor %}
    // Each turn moves the rows up by one. Unrolled, their loads would take seconds to compile, so the compiler is not told that it starts at 0.
    for (var row = group >> 31u; row < $ROWS; row++) {
{% for quad in quads %}
       {% for row in range(last) %} q{{ row }}_{{ quad }} = q{{ row + 1 }}_{{ quad }};{% endfor %}

        q{{ last }}_{{ quad }} = $SCALE * $q4($start(tile, query + row, $QUERIES) + {{ 4 * quad }}u);
{% endfor %}
    }
    var first_key = 0u;
    loop {
{% for key in range(block) %}
        let start{{ key }} = $start(tile, first_key + {{ key }}u, $KEYS);
       {% for row in range(rows) %} var s{{ row }}_{{ key }} = select($NO_SCORE, 0.0, first_key + {{ key }}u < $KEYS);{% endfor %}

{% endfor %}
{% for quad in quads %}
{% for key in range(block) %}
{{ shared_quad("k", key, quad) }}
{% for lane in "xyzw" %}
       {% for row in range(rows) %} s{{ row }}_{{ key }} = fma(q{{ row }}_{{ quad }}.{{ lane }}, k{{ key }}_{{ quad }}.{{ lane }}, s{{ row }}_{{ key }});{% endfor %}

{% endfor %}
{% endfor %}
{% endfor %}
{% for row in range(rows) %}
        let before{{ row }} = top{{ row }};
       {% for key in range(block) %} top{{ row }} = max(top{{ row }}, s{{ row }}_{{ key }});{% endfor %}

        let fade{{ row }} = exp2(before{{ row }} - top{{ row }});
       {% for key in range(block) %} let p{{ row }}_{{ key }} = exp2(s{{ row }}_{{ key }} - top{{ row }});{% endfor %}

        total{{ row }} = total{{ row }} * fade{{ row }}{% for key in range(block) %} + p{{ row }}_{{ key }}{% endfor %};
{% endfor %}
{% for quad in quads %}
       {% for row in range(rows) %} y{{ row }}_{{ quad }} *= fade{{ row }};{% endfor %}

{% for key in range(block) %}
{{ shared_quad("v", key, quad) }}
       {% for row in range(rows) %} y{{ row }}_{{ quad }} = fma(vec4f(p{{ row }}_{{ key }}), v{{ key }}_{{ quad }}, y{{ row }}_{{ quad }});{% endfor %}

{% endfor %}
{% endfor %}
        first_key += $BLOCK;
        if first_key >= $KEYS { break; }
    }
    for (var row = group >> 31u; row < $ROWS && query + row < $QUERIES; row++) {
{% for quad in quads %}
        $store_y4($start(tile, query + row, $QUERIES) + {{ 4 * quad }}u, y0_{{ quad }} / total0);
       {% for row in range(last) %} y{{ row }}_{{ quad }} = y{{ row + 1 }}_{{ quad }};{% endfor %}

{% endfor %}
       {% for row in range(last) %} total{{ row }} = total{{ row + 1 }};{% endfor %}

    }
}
