{# The slices of the sum that a workgroup takes. Twin: src/kernels/gemm/padding.rs. #}
// The slice that starts at `k`, and how many are left with it. They come in runs of `run`, with `gap` steps between the runs.
struct $Walk { k: u32, remaining: u32, in_run: u32, run: u32, gap: u32 }

fn $walk(tile: $Tile) -> $Walk {
{% if grids %}
    // The tile's rows cover a few pixels or taps, and only a box of the others can meet the image. Each line of it is a run.
    let cells = vec2u(tile.m, min(tile.m + {{ tile_m }}u, $M) - 1u) / {{ grids.rows_in_cell }}u;
    let lines = cells / {{ grids.cells_across }}u;
    let ends = select(vec2u(0u, {{ grids.cells_across - 1 }}u), cells % {{ grids.cells_across }}u, lines.x == lines.y);
    let low = vec2i(vec2u(lines.x, ends.x)) * {{ grids.cell_side }};
    let high = vec2i(vec2u(lines.y, ends.y) + 1u) * {{ grids.cell_side }} - 1;
    let last = vec2i({{ grids.sum[0] - 1 }}, {{ grids.sum[1] - 1 }});
    let corner = vec2u(clamp({{ conv.padding }} - high, vec2i(), last));
    let box = vec2u(clamp(vec2i({{ conv.padding + conv.height - 1 }}, {{ conv.padding + conv.width - 1 }}) - low, vec2i(), last)) + 1u - corner;
    let run = box.y * {{ grids.steps_in_cell // depth }}u;
    let slices = box.x * run;
{% else %}
    let slices = {{ (k + depth - 1) // depth }}u;
{% endif %}
    let longer = slices % {{ splits }}u;
    let first = slices / {{ splits }}u * tile.split + min(tile.split, longer);
    let count = slices / {{ splits }}u + u32(tile.split < longer);
{% if grids %}
    let line = ((corner.x + first / run) * {{ grids.sum[1] }}u + corner.y) * {{ grids.steps_in_cell }}u;
    return $Walk(line + first % run * {{ depth }}u, count, first % run, run, ({{ grids.sum[1] }}u - box.y) * {{ grids.steps_in_cell }}u);
{% else %}
    return $Walk(first * {{ depth }}u, count, 0u, slices, 0u);
{% endif %}
}

fn $next(walk: $Walk) -> $Walk {
    let run_ends = {{ "walk.in_run + 1u == walk.run" if grids else "false" }};
    let stride = {{ depth }}u + select(0u, walk.gap, run_ends);
    return $Walk(walk.k + stride, walk.remaining - 1u, select(walk.in_run + 1u, 0u, run_ends), walk.run, walk.gap);
}
