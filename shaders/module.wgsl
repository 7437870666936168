{# The frame around the kernels of one dispatch. Twin: src/lower/link.rs. #}
{% for line in details %}
// {{ line }}
{% endfor %}

{% if f16 %}
enable f16;
{% endif %}
{% if matrices %}
enable wgpu_cooperative_matrix;
{% endif %}
const THREADS = {{ threads }}u;
var<private> model: u32;
{% if subgroups %}
var<private> subgroup_index: u32;
var<private> subgroup_count: u32;
var<private> subgroup_lane: u32;
{% endif %}
{% for name, array in shared | items %}
var<workgroup> {{ name }}: array<{{ array.element }}, {{ array.len }}>;
{% endfor %}

{% include "module/memory" %}

{% if no_tally %}
// No sum down columns was fused into this kernel's store.
fn no_tally(at: u32, live: bool, lanes: u32, thread: u32) {}

{% endif %}
{% for text in code %}
{{ text }}
{% endfor %}
{% include "module/entry" %}
