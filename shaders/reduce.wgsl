// Sums and minima. Twin: src/reference/reduce.rs.

// y[row, part] combines one part of a row. `lanes` threads share it.
#kernel reduce_rows(x) -> y
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, lanes, subgroups, minimum) }}
fn $main(group: u32, thread: u32) {
    let item = group * {{ threads // lanes }}u + thread / {{ lanes }}u;
    let live = item < {{ rows * parts }}u;
    let start = item % {{ parts }}u * {{ part_len }}u;
    let end = select(0u, min(start + {{ part_len }}u, {{ len }}u), live);
    var mine = {{ "3e38" if minimum else "0.0" }};
    for (var at = start + thread % {{ lanes }}u * {{ width }}u; at < end; at += {{ lanes * width }}u) {
        let x = $x(item / {{ parts }}u * {{ len }}u + at);
        mine = $combine(mine, {{ "$combine($combine(x.x, x.y), $combine(x.z, x.w))" if width == 4 else "x" }});
    }
    let all = $across(mine, thread);
    if live && thread % {{ lanes }}u == 0u { $store_y1(item, all); }
}

// parts[band, channel] sums one band of a column.
#kernel sum_columns(x) -> parts
{% import "common/columns" as columns %}
const $CHANNELS = {{ tiling.channels }}u;
{{ columns.cells() }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    var sum = $V();
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) { sum += $x(row * $CHANNELS + cell.channel); }
    let all = tally_down(Tally(0.0, vec4f(sum), vec4f()), false, {{ tiling.lanes }}u, thread).first;
    if cell.leads { $store_parts(cell.band * $CHANNELS + cell.channel, all{{ ".x" if tiling.width == 1 }}); }
}

// The second stage of every split reduction. A GPU waits once for each `together` loads.
#formula sum_parts(parts)
    var sum = $V();
    for (var part = 0u; part < {{ parts - parts % together }}u; part += {{ together }}u) {
        sum += {% for next in range(together) %}{{ " + " if next }}$parts((part + {{ next }}u) * {{ len }}u + i){% endfor %};
    }
{% for part in range(parts - parts % together, parts) %}
    sum += $parts({{ part * len }}u + i);
{% endfor %}
    return sum;
