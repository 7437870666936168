// Sums and minima. Twin: src/reference/reduce.rs.

// y[row, part] combines one of the PARTS parts of a row. LANES threads share it, each WIDTH values at a time.
#kernel reduce_rows(x) -> y
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, lanes, subgroups, minimum) }}
fn $main(group: u32, thread: u32) {
    let item = group * (THREADS / $LANES) + thread / $LANES;
    let live = item < $ROWS * $PARTS;
    let start = item % $PARTS * $PART_LEN;
    let end = select(0u, min(start + $PART_LEN, $LEN), live);
    var mine = select(0.0, 3e38, $MINIMUM);
    for (var at = start + thread % $LANES * $WIDTH; at < end; at += $LANES * $WIDTH) {
        let x = vec4f($x(item / $PARTS * $LEN + at));
        let of_four = $across_two($across_two(x.x, x.y), $across_two(x.z, x.w));
        mine = $across_two(mine, select(x.x, of_four, $WIDTH == 4));
    }
    let all = $across(mine, thread);
    if live && thread % $LANES == 0u { $store_y1(item, all); }
}

// parts[band, channel] sums one band of a column.
#kernel sum_columns(x) -> parts
{% import "common/columns" as columns %}
{{ columns.own_lanes() }}
{{ columns.cells() }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    var sum = $V();
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) { sum += $x(row * $CHANNELS + cell.channel); }
    let all = tally_down(Tally(0.0, vec4f(sum), vec4f()), false, $LANES, thread).first;
    if cell.leads { $store_parts(cell.band * $CHANNELS + cell.channel, $own(all)); }
}

// The second stage of every split reduction: COUNT parts, each LEN long. A GPU waits once for each TOGETHER loads.
#formula sum_parts(parts)
    var sum = $V();
    for (var part = 0u; part < $COUNT - $COUNT % $TOGETHER; part += $TOGETHER) {
        sum += {% for next in range(together) %}{{ " + " if next }}$parts((part + {{ next }}u) * $LEN + i){% endfor %};
    }
{% for part in range(count - count % together, count) %}
    sum += $parts({{ part }}u * $LEN + i);
{% endfor %}
    return sum;
