// The form for GPUs: 64 queries meet 64 keys at a time. Both products go through workgroup memory in slices 16 deep,
// as the matrix product's do. Each of 16 x 16 threads has a 4 x 4 block, whose columns are vectors over its four queries.
{% set pitch = 68 %}
#shared floats f32 {{ 32 * pitch }}
const $PITCH = {{ pitch }}u;
// The left operand's 16 lines come first.
const $RIGHT = 16u * $PITCH;

fn $staged(at: u32) -> vec4f {
    return vec4f(floats[at], floats[at + 1u], floats[at + 2u], floats[at + 3u]);
}

fn $stage(at: u32, step: u32, values: vec4f) {
    floats[at] = values.x;
    floats[at + step] = values.y;
    floats[at + 2u * step] = values.z;
    floats[at + 3u * step] = values.w;
}

// Never stores. Mesa moves a load down to its first use, and this one keeps it above the multiplication.
fn $hold(fetched: vec4f, turn: u32, group: u32, thread: u32) {
    if turn == 0xffffffffu - group { floats[thread] = dot(fetched, fetched); }
}

// `sums` and the product of the staged slices.
fn $multiply(sums: mat4x4f, group: u32, thread: u32) -> mat4x4f {
    var c = sums;
    // It starts at 0, which the compiler cannot tell. Unrolled whole, the loop's loads would crowd the sums out of the registers.
    for (var turn = group >> 31u; turn < 16u / $STEPS_IN_TURN; turn++) {
{% for next in range(steps_in_turn) %}
        {
            let line = (turn * $STEPS_IN_TURN + {{ next }}u) * $PITCH;
            let a = $staged(line + thread / 16u * 4u);
            let b = $staged($RIGHT + line + thread % 16u * 4u);
            c = mat4x4f(fma(a, b.xxxx, c[0]), fma(a, b.yyyy, c[1]), fma(a, b.zzzz, c[2]), fma(a, b.wwww, c[3]));
        }
{% endfor %}
    }
    return c;
}

// The scores of a thread's queries for its four of the 64 keys from `first_key`.
fn $scores(tile: $Tile, first_key: u32, group: u32, thread: u32) -> mat4x4f {
    // 32 threads take 16 tokens by two quads, and so write to 32 different banks.
    let token = thread / 2u % 64u;
    let along = thread / 128u * 8u + thread % 2u * 4u;
    let query = $start(tile, tile.query + token, $QUERIES);
    let key = $start(tile, first_key + token, $KEYS);
    var queries = $q4(query + min(along, $WIDTH - 4));
    var keys = $k4(key + min(along, $WIDTH - 4));
    var scores = mat4x4f();
    for (var column = group >> 31u; column < $WIDTH; column += 16u) {
        workgroupBarrier();
        $stage(along * $PITCH + token, $PITCH, queries * select(0.0, $SCALE, column + along < $WIDTH));
        $stage($RIGHT + along * $PITCH + token, $PITCH, keys);
        workgroupBarrier();
        // The next slice is on its way while this one is multiplied.
        queries = $q4(query + min(column + 16u + along, $WIDTH - 4));
        keys = $k4(key + min(column + 16u + along, $WIDTH - 4));
        $hold(queries + keys, column, group, thread);
        scores = $multiply(scores, group, thread);
    }
    let there = first_key + thread % 16u * 4u + vec4u(0u, 1u, 2u, 3u) < vec4u($KEYS);
    return mat4x4f({% for j in range(4) %}select(vec4f($NO_SCORE), scores[{{ j }}], there[{{ j }}]), {% endfor %});
}

// The highest, or else the sum, over the 16 threads that have the same queries.
fn $across(mine: vec4f, highest: bool, group: u32, thread: u32) -> vec4f {
    workgroupBarrier();
    $stage(thread % 16u * $PITCH + thread / 16u * 4u, 1u, mine);
    workgroupBarrier();
    var all = vec4f(select(0.0, $NO_SCORE, highest));
    for (var line = group >> 31u; line < 16u; line++) {
        let other = $staged(line * $PITCH + thread / 16u * 4u);
        all = select(all + other, max(all, other), highest);
    }
    return all;
}

fn $main(group: u32, thread: u32) {
    let tile = $tile(group);
    let column = tile.column + thread % 16u * 4u;
    var top = vec4f($NO_SCORE);
    var total = vec4f();
    var sums = mat4x4f();
    for (var first_key = 0u; first_key < $KEYS; first_key += 64u) {
        var scores = $scores(tile, first_key, group, thread);
        let key = first_key + thread / 16u * 4u;
        var values = $v4($start(tile, key, $KEYS) + min(column, $WIDTH - 4));
        let higher = max(top, $across(max(max(scores[0], scores[1]), max(scores[2], scores[3])), true, group, thread));
        let fade = exp2(top - higher);
        top = higher;
        total *= fade;
        sums = mat4x4f(sums[0] * fade, sums[1] * fade, sums[2] * fade, sums[3] * fade);
        // A slice has one key of each thread's four, so that every thread has a part in staging it.
        for (var slice = group >> 31u; slice < 4u; slice++) {
            let powers = exp2(scores[0] - top);
            scores = mat4x4f(scores[1], scores[2], scores[3], vec4f());
            total += powers;
            workgroupBarrier();
            $stage(thread % 16u * $PITCH + thread / 16u * 4u, 1u, powers);
            $stage($RIGHT + thread / 16u * $PITCH + thread % 16u * 4u, 1u, values);
            workgroupBarrier();
            values = $v4($start(tile, key + slice + 1u, $KEYS) + min(column, $WIDTH - 4));
            $hold(values, first_key + slice, group, thread);
            sums = $multiply(sums, group, thread);
        }
    }
    total = $across(total, false, group, thread);
    let rows = transpose(sums);
    let query = tile.query + thread / 16u * 4u;
{% for row in range(4) %}
    if query + {{ row }}u < $QUERIES && column < $WIDTH { $store_y4($start(tile, query + {{ row }}u, $QUERIES) + column, rows[{{ row }}] / total[{{ row }}]); }
{% endfor %}
}
