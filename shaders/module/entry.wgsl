{# Where a dispatch starts. Each of its kernels has a range of its workgroups. #}
{% for kernel in entries if kernel.entry.element %}
{% set element, map = kernel.entry.element %}
// Adjacent threads take adjacent elements.
fn {{ kernel.entry.name }}(group: u32, thread: u32) {
    const ELEMENTS = {{ map.elements }}u;
    const WIDTH = {{ map.width }}u;
    const TURNS = {{ map.turns }}u;
    for (var turn = 0u; turn < TURNS; turn++) {
        let i = ((group * TURNS + turn) * THREADS + thread) * WIDTH;
        if i < ELEMENTS { {{ element }}(i); }
    }
}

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
{% for kernel in entries %}
    {{ "else " if not loop.first }}if group < {{ kernel.end }}u { {{ kernel.entry.name }}(group - {{ kernel.start }}u, thread); }
{% endfor %}
}
