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

// parts[part, channel] sums one part of a column.
#kernel sum_columns(x) -> parts
{% import "common/reduce" as reduce %}
{{ reduce.columns(tiling) }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    var sum = $V();
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) { sum += $x(row * $CHANNELS + cell.channel); }
    sum = $down(sum, thread);
    if cell.leads { $store_parts(cell.part * $CHANNELS + cell.channel, sum); }
}

// The second stage of every split reduction.
#formula sum_parts(parts)
    var sum = $V();
    for (var part = 0u; part < {{ parts }}u; part++) { sum += $parts(part * {{ len }}u + i); }
    return sum;
