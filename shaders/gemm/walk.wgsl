// The slices of the sum that a workgroup takes. Twin: src/kernels/gemm/padding.rs.
struct $Walk {
    // Where this slice starts, and how many are left with it.
    k: u32,
    remaining: u32,
    // They come in runs of `run` slices, with `gap` steps between the runs.
    in_run: u32,
    run: u32,
    gap: u32,
}

// A tile's share of so many slices: its first, and their number.
fn $share(tile: $Tile, slices: u32) -> vec2u {
    let longer = slices % $SPLITS;
    return vec2u(slices / $SPLITS * tile.split + min(tile.split, longer), slices / $SPLITS + u32(tile.split < longer));
}

{% if skips_padding %}
// The tile's rows cover a few pixels or taps, and only a box of the others can meet the image. Each line of it is a run.
fn $walk(tile: $Tile) -> $Walk {
    let cells = vec2u(tile.m, min(tile.m + $TILE_M, $M) - 1u) / $ROWS_IN_CELL;
    let lines = cells / $CELLS_IN_LINE;
    let ends = select(vec2u(0u, $CELLS_IN_LINE - 1), cells % $CELLS_IN_LINE, lines.x == lines.y);
    let low = vec2i(vec2u(lines.x, ends.x)) * $CELL_SIDE;
    let high = vec2i(vec2u(lines.y, ends.y) + 1u) * $CELL_SIDE - 1;
    const LAST = vec2i($SUM_HEIGHT - 1, $SUM_WIDTH - 1);
    const FAR_EDGE = vec2i($PADDING + $HEIGHT - 1, $PADDING + $WIDTH - 1);
    let corner = vec2u(clamp($PADDING - high, vec2i(), LAST));
    let box = vec2u(clamp(FAR_EDGE - low, vec2i(), LAST)) + 1u - corner;
    let run = box.y * ($STEPS_IN_CELL / $DEPTH);
    let share = $share(tile, box.x * run);
    let line = ((corner.x + share.x / run) * $SUM_WIDTH + corner.y) * $STEPS_IN_CELL;
    let gap = ($SUM_WIDTH - box.y) * $STEPS_IN_CELL;
    return $Walk(line + share.x % run * $DEPTH, share.y, share.x % run, run, gap);
}
{% else %}
fn $walk(tile: $Tile) -> $Walk {
    const SLICES = ($K + $DEPTH - 1) / $DEPTH;
    let share = $share(tile, SLICES);
    return $Walk(share.x * $DEPTH, share.y, 0u, SLICES, 0u);
}
{% endif %}

fn $next(walk: $Walk) -> $Walk {
    let run_ends = select(false, walk.in_run + 1u == walk.run, $SKIPS_PADDING);
    let stride = $DEPTH + select(0u, walk.gap, run_ends);
    return $Walk(walk.k + stride, walk.remaining - 1u, select(walk.in_run + 1u, 0u, run_ends), walk.run, walk.gap);
}
