{# A dispatch's bindings, and the loads and stores that reach them.
   Buffers are declared as words, so that no integer ever passes through a float register. #}
{% for buffer in buffers %}
{% set access = "read_write" if buffer.written else "read" %}
{% set element = "vec2<u64>" if buffer.paired else "vec4u" if buffer.wide else "u32" %}
{% for binding in range(buffer.binding, buffer.binding + buffer.pages) %}
@group(0) @binding({{ binding }}) var<storage, {{ access }}> buffer{{ binding }}: array<{{ element }}>;
{% endfor %}
{% endfor %}
{% if sliced %}
// This dispatch is too long for one submit, and runs a slice of its workgroups at a time.
@group(0) @binding({{ bindings }}) var<uniform> first_group: u32;
{% endif %}

{% if buffers | selectattr("paired") | list %}
fn pair(words: vec4u) -> vec2<u64> {
    return vec2<u64>(words.xz) | (vec2<u64>(words.yw) << vec2u(32u));
}

fn unpair(pair: vec2<u64>) -> vec4u {
    return vec4u(vec2u(pair), vec2u(pair >> vec2u(32u))).xzyw;
}

{% endif %}
{# Gives the caller the page that holds element `i`, with `at` as its word there. #}
{% macro on_page(location) %}
{% set buffer = buffers[location.buffer] %}
    let word = {{ "model * " ~ location.stride ~ "u + " if location.stride }}{{ location.offset }}u + i{{ " / 4u" if location.bytes }};
    let at = word{{ " % " ~ page_words ~ "u" if buffer.pages > 1 }};
{% for page in range(buffer.pages) %}
    {{ "if word < " ~ (page + 1) * page_words ~ "u " if not loop.last }}{
{{ caller("buffer" ~ (buffer.binding + page), buffer) }}    }
{% endfor %}
{% endmacro %}
{% for load in loads %}
{% set access, location = load.access, load.location %}
fn {{ access.name }}(i: u32) -> {{ access.values }} {
{% call(page, buffer) on_page(location) %}
{% if location.bytes %}
        return vec4f(unpack4xU8({{ page }}[at])){{ "[i % 4u]" if not access.wide }};
{% elif buffer.paired %}
        return bitcast<{{ access.values }}>(unpair({{ page }}[at / 4u]));
{% elif buffer.wide %}
        return bitcast<{{ access.values }}>({{ page }}[at / 4u]{{ "[at % 4u]" if not access.wide }});
{% elif access.wide %}
        return bitcast<{{ access.values }}>(vec4u({% for lane in range(4) %}{{ page }}[at + {{ lane }}u], {% endfor %}));
{% else %}
        return bitcast<{{ access.values }}>({{ page }}[at]);
{% endif %}
{% endcall %}
}

{% endfor %}
{% for store in stores %}
{% set access, location = store.access, store.location %}
fn {{ access.name }}(i: u32, value: {{ access.values }}) {
{% for follower in store.followers %}
{% if follower.wide == access.wide %}
    {{ follower.name }}(i, value);
{% else %}
{% for lane in range(4) %}
    {{ follower.name }}(i + {{ lane }}u, value[{{ lane }}]);
{% endfor %}
{% endif %}
{% endfor %}
{% if location %}
{% if location.bytes %}
    // Adding 2²³ leaves a whole number in the low bits, without a conversion's tests of range.
    let bits = pack4xU8(bitcast<vec4u>(value + 8388608.0));
{% else %}
    let bits = bitcast<{{ "vec4u" if access.wide else "u32" }}>(value);
{% endif %}
{% call(page, buffer) on_page(location) %}
{% if buffer.paired %}
        {{ page }}[at / 4u] = pair(bits);
{% elif buffer.wide %}
        {{ page }}[at / 4u] = bits;
{% elif access.wide and not location.bytes %}
{% for lane in range(4) %}
        {{ page }}[at + {{ lane }}u] = bits[{{ lane }}];
{% endfor %}
{% else %}
        {{ page }}[at] = bits;
{% endif %}
        return;
{% endcall %}
{% endif %}
}

{% endfor %}
