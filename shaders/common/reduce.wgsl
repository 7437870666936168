{# Reductions across a workgroup, in a fixed order and without atomics, so the bits never vary.
   Defines $across(value, thread), or another `name`: `value` combined over each run of `lanes` threads, for all of them. #}
{% macro across(threads, lanes, subgroups, minimum=false, name="across") %}
#shared floats f32 {{ threads }}
fn ${{ name }}_two(a: f32, b: f32) -> f32 {
    return {{ "min(a, b)" if minimum else "a + b" }};
}

fn ${{ name }}(value: f32, thread: u32) -> f32 {
{% if lanes == 1 %}
    return value;
{% elif subgroups and lanes == threads %}
#enable subgroup_sums
    let mine = subgroup{{ "Min" if minimum else "Add" }}(value);
    workgroupBarrier();
    if subgroup_lane == 0u { floats[subgroup_index] = mine; }
    workgroupBarrier();
    var all = floats[0];
    for (var other = 1u; other < subgroup_count; other++) { all = ${{ name }}_two(all, floats[other]); }
    return all;
{% else %}
    const LANES = {{ lanes }}u;
    let lane = thread % LANES;
    workgroupBarrier();
    floats[thread] = value;
    for (var reach = LANES / 2u; reach > 0u; reach /= 2u) {
        workgroupBarrier();
        if lane < reach { floats[thread] = ${{ name }}_two(floats[thread], floats[thread + reach]); }
    }
    workgroupBarrier();
    return floats[thread - lane];
{% endif %}
}
{% endmacro %}
