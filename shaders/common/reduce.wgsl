// Reductions across a workgroup, in a fixed order and without atomics, so the bits never vary.

// Defines $across(value, thread): `value` combined over each run of `lanes` threads, for all of them.
{% macro across(threads, lanes, subgroups, minimum=false) %}
#shared partial f32 {{ threads }}
fn $combine(a: f32, b: f32) -> f32 {
    return {{ "min(a, b)" if minimum else "a + b" }};
}

fn $across(value: f32, thread: u32) -> f32 {
{% if lanes == 1 %}
    return value;
{% elif subgroups and lanes == threads %}
    let mine = subgroup{{ "Min" if minimum else "Add" }}(value);
    workgroupBarrier();
    if subgroup_lane == 0u { partial[subgroup_index] = mine; }
    workgroupBarrier();
    var all = partial[0];
    for (var other = 1u; other < subgroup_count; other++) { all = $combine(all, partial[other]); }
    return all;
{% else %}
    let lane = thread % {{ lanes }}u;
    workgroupBarrier();
    partial[thread] = value;
    for (var reach = {{ lanes // 2 }}u; reach > 0u; reach /= 2u) {
        workgroupBarrier();
        if lane < reach { partial[thread] = $combine(partial[thread], partial[thread + reach]); }
    }
    workgroupBarrier();
    return partial[thread - lane];
{% endif %}
}
{% endmacro %}

// The tiling of a [rows, channels] tensor for sums down its columns. A workgroup takes one part of
// the rows and `lanes` adjacent columns, each `width` channels wide. Twin: Columns in src/kernels/reduce.rs.
{% macro columns(tiling) %}
{% set stripes = tiling.threads // tiling.lanes %}
#shared stage vec4f {{ tiling.threads }}
const $ROWS = {{ tiling.rows }}u;
const $CHANNELS = {{ tiling.channels }}u;
const $PARTS = {{ tiling.parts }}u;
const $STRIPES = {{ stripes }}u;

struct $Cell {
    part: u32,
    stripe: u32,
    channel: u32,
    // This thread's rows: first_row, then every STRIPES-th up to end_row. None if its column is past the last.
    first_row: u32,
    end_row: u32,
    // Whether it stores its column's result.
    leads: bool,
}

fn $cell(group: u32, thread: u32) -> $Cell {
    let part = group / {{ tiling.slabs }}u;
    let stripe = thread / {{ tiling.lanes }}u;
    let channel = (group % {{ tiling.slabs }}u * {{ tiling.lanes }}u + thread % {{ tiling.lanes }}u) * {{ tiling.width }}u;
    let live = channel < $CHANNELS;
    let end = select(0u, min((part + 1u) * {{ tiling.part_rows }}u, $ROWS), live);
    return $Cell(part, stripe, select(0u, channel, live), part * {{ tiling.part_rows }}u + stripe, end, live && stripe == 0u);
}

// The sum over the threads of this thread's column.
fn $down(value: $V, thread: u32) -> $V {
{% if stripes == 1 %}
    return value;
{% else %}
    workgroupBarrier();
    stage[thread] = vec4f(value);
    for (var reach = {{ tiling.threads // 2 }}u; reach >= {{ tiling.lanes }}u; reach /= 2u) {
        workgroupBarrier();
        if thread < reach { stage[thread] += stage[thread + reach]; }
    }
    workgroupBarrier();
    return stage[thread % {{ tiling.lanes }}u]{{ ".x" if tiling.width == 1 }};
{% endif %}
}
{% endmacro %}
