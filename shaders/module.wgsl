{# The frame around the kernels of one dispatch: bindings, loads, stores and the entry point.
   Buffers are declared as words, so that no integer ever passes through a float register. #}
{% macro type(value) %}{{ "vec4<" ~ value.element ~ ">" if value.wide else value.element }}{% endmacro %}
{% macro word(wide) %}{{ "vec4u" if wide else "u32" }}{% endmacro %}
{% macro place(slot) %}{{ "model * " ~ slot.stride ~ "u + " if slot.stride }}{{ slot.offset }}u + i{{ " / 4u" if slot.bytes }}{% endmacro %}
{% macro lanes(call) %}{% for lane in range(4) %}{{ call | replace("LANE", lane ~ "u") }}{% endfor %}{% endmacro %}
{% for line in details %}
// {{ line }}
{% endfor %}

{% for extension in enables %}
enable {{ extension }};
{% endfor %}
const THREADS = {{ threads }}u;
var<private> model: u32;
{% if subgroups %}
var<private> subgroup_index: u32;
var<private> subgroup_count: u32;
var<private> subgroup_lane: u32;
{% endif %}
{% for name, (element, len) in shared | items %}
var<workgroup> {{ name }}: array<{{ element }}, {{ len }}>;
{% endfor %}

{% for buffer in buffers %}
{% for page in range(buffer.pages) %}
@group(0) @binding({{ buffer.binding + page }}) var<storage, {{ "read_write" if buffer.written else "read" }}> buffer{{ buffer.binding + page }}: array<{{ "vec2<u64>" if buffer.paired else word(buffer.wide) }}>;
{% endfor %}
{% endfor %}
{% if sliced %}
// This dispatch is too long for one submit, and runs a slice of its workgroups at a time.
@group(0) @binding({{ bindings }}) var<uniform> first_group: u32;
{% endif %}

{% if no_tally %}
// No sum down columns was fused into this kernel's store.
fn no_tally(at: u32, live: bool, lanes: u32, thread: u32) {}
{% endif %}
{% if buffers | selectattr("paired") | list %}
fn pair(words: vec4u) -> vec2<u64> {
    return vec2<u64>(words.xz) | (vec2<u64>(words.yw) << vec2u(32u));
}
fn unpair(pair: vec2<u64>) -> vec4u {
    return vec4u(vec2u(pair), vec2u(pair >> vec2u(32u))).xzyw;
}
{% endif %}

{# Runs `caller(name)` for the page that holds word `whole`, with `at` as its place there. #}
{% macro on_page(slot) %}
{% set buffer = buffers[slot.buffer] %}
    let whole = {{ place(slot) }};
    let at = whole{{ " % " ~ page_words ~ "u" if buffer.pages > 1 }};
{% for page in range(buffer.pages) %}
    {{ "if whole < " ~ (page + 1) * page_words ~ "u " if not loop.last }}{ {{ caller("buffer" ~ (buffer.binding + page), buffer.wide) }} }
{% endfor %}
{% endmacro %}
{% for load in loads %}
{{ load.preface }}fn {{ load.name }}(i: u32) -> {{ type(load) }} {
{% if load.body %}
{{ load.body }}
{% elif load.scalar %}
    return {{ type(load) }}({{ lanes(load.scalar ~ "(i + LANE), ") }});
{% else %}
{% call(name, wide) on_page(load.slot) -%}
{% if load.slot.bytes %}return vec4f(unpack4xU8({{ name }}[at])){{ "[i % 4u]" if not load.wide }};
{%- else %}return bitcast<{{ type(load) }}>(
{%- if buffers[load.slot.buffer].paired %}unpair({{ name }}[at / 4u])
{%- elif wide %}{{ name }}[at / 4u]{{ "[at % 4u]" if not load.wide }}
{%- elif load.wide %}vec4u({{ lanes(name ~ "[at + LANE], ") }})
{%- else %}{{ name }}[at]{% endif %});{% endif %}
{%- endcall %}
{% endif %}
}
{% endfor %}

{% for store in stores %}
fn {{ store.name }}(i: u32, value: {{ type(store) }}) {
{% for follower in store.followers %}
{% set call = follower.name ~ ("(i + LANE, value[LANE]);" if follower.by_lane else "(i, value);") %}
    {{ lanes(call) if follower.by_lane else call }}
{% endfor %}
{% if store.slot %}
{% if store.slot.bytes %}
    // Adding 2²³ leaves a whole number in the low bits, without a conversion's tests of range.
    let bits = pack4xU8(bitcast<vec4u>(value + 8388608.0));
{% else %}
    let bits = bitcast<{{ word(store.wide) }}>(value);
{% endif %}
{% call(name, wide) on_page(store.slot) -%}
{% if wide %}{{ name }}[at / 4u] = {{ "pair(bits)" if buffers[store.slot.buffer].paired else "bits" }};
{%- elif store.wide and not store.slot.bytes %}{{ lanes(name ~ "[at + LANE] = bits[LANE]; ") }}
{%- else %}{{ name }}[at] = bits;{% endif %} return;
{%- endcall %}
{% endif %}
}
{% endfor %}

{% for epilogue in epilogues %}
{% if epilogue.destination %}
fn {{ epilogue.name }}(i: u32, held: {{ type(epilogue) }}) { {{ epilogue.store }}({{ epilogue.destination }}(i), held); }
{% elif not epilogue.store %}
{{ epilogue.preface }}fn {{ epilogue.name }}(i: u32, held: {{ type(epilogue) }}) {
{{ epilogue.body }}
}
{% else %}
{{ epilogue.preface }}fn {{ epilogue.name }}_value(i: u32, held: {{ type(epilogue) }}) -> {{ type(epilogue) }} {
{{ epilogue.body }}
}
fn {{ epilogue.name }}(i: u32, held: {{ type(epilogue) }}) { {{ epilogue.store }}(i, {{ epilogue.name }}_value(i, held)); }
{% endif %}
{% endfor %}

{% for text in code %}
{{ text }}
{% endfor %}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
{% if subgroups %}
    @builtin(subgroup_id) index: u32,
    @builtin(num_subgroups) count: u32,
    @builtin(subgroup_invocation_id) lane: u32,
{% endif %}
) {
    model = id.z;
{% if subgroups %}
    subgroup_index = index;
    subgroup_count = count;
    subgroup_lane = lane;
{% endif %}
    let group = {{ "first_group + " if sliced }}id.y * {{ grid_width }}u + id.x;
{% for kernel in kernels %}
    {{ "else " if not loop.first }}if group < {{ kernel.end }}u { {{ kernel.name }}(group - {{ kernel.start }}u, thread); }
{% endfor %}
}
