{% import "common/reduce" as reduce %}
{{ reduce.across(threads, lanes, subgroups) }}
// LANES threads share a row, and each takes WIDTH values at a time.
const $STEP = $LANES * $WIDTH;

// A thread's elements. Past the last row it has none, but still meets the barriers.
struct $Share { row: u32, first: u32, end: u32, leads: bool }

fn $share(group: u32, thread: u32) -> $Share {
    let wanted = group * (THREADS / $LANES) + thread / $LANES;
    let row = min(wanted, $ROWS - 1);
    let end = select(0u, (row + 1u) * $LEN, wanted == row);
    return $Share(row, row * $LEN + thread % $LANES * $WIDTH, end, wanted == row && thread % $LANES == 0u);
}

// The sum over a row, from each thread's own.
fn $total(mine: $V, thread: u32) -> f32 {
    let sums = vec4f(mine);
    return $across(select(sums.x, sums.x + sums.y + sums.z + sums.w, $WIDTH == 4), thread);
}
