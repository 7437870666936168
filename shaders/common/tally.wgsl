// Two statistics of each of four columns, over `count` rows. They are two sums, or with `moments`
// a mean and the sum of squares about it: a large mean would swamp a small variance about zero.
struct Tally {
    count: f32,
    first: vec4f,
    second: vec4f,
}

// Moments are joined as by Chan, Golub and LeVeque (1979).
fn tally_join(a: Tally, b: Tally, moments: bool) -> Tally {
    let count = a.count + b.count;
    if !moments { return Tally(count, a.first + b.first, a.second + b.second); }
    let share = b.count / max(count, 1.0);
    let apart = b.first - a.first;
    return Tally(count, a.first + share * apart, a.second + b.second + a.count * share * apart * apart);
}

// Each thread has nine words of `floats`, an odd number so that neighbours use different banks.
fn tally_put(thread: u32, tally: Tally) {
    let at = 9u * thread;
    floats[at] = tally.count;
    floats[at + 1u] = tally.first.x;
    floats[at + 2u] = tally.first.y;
    floats[at + 3u] = tally.first.z;
    floats[at + 4u] = tally.first.w;
    floats[at + 5u] = tally.second.x;
    floats[at + 6u] = tally.second.y;
    floats[at + 7u] = tally.second.z;
    floats[at + 8u] = tally.second.w;
}

fn tally_get(thread: u32) -> Tally {
    let at = 9u * thread;
    let first = vec4f(floats[at + 1u], floats[at + 2u], floats[at + 3u], floats[at + 4u]);
    return Tally(floats[at], first, vec4f(floats[at + 5u], floats[at + 6u], floats[at + 7u], floats[at + 8u]));
}

// Joins the tallies of every `lanes`-th thread, in a fixed order, and gives each of them the result.
fn tally_down(mine: Tally, moments: bool, lanes: u32, thread: u32) -> Tally {
    if lanes == THREADS { return mine; }
    var tally = mine;
    workgroupBarrier();
    tally_put(thread, tally);
    for (var reach = THREADS / 2u; reach >= lanes; reach /= 2u) {
        workgroupBarrier();
        if thread < reach {
            tally = tally_join(tally, tally_get(thread + reach), moments);
            tally_put(thread, tally);
        }
    }
    workgroupBarrier();
    return tally_get(thread % lanes);
}
