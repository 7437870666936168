{# Sums down the columns of a [rows, channels] tensor. Twin: Columns in src/kernels/reduce.rs.

   The first stage leaves a Tally for each part of the rows: all the firsts as [parts, channels],
   then the seconds, then a count in every fourth word. It is a kernel of its own, or is `hosted`
   in the store of the kernel that makes the tensor, whose tiles are then the parts. #}

{# A workgroup takes one band of the rows and LANES adjacent columns, each WIDTH channels wide. #}
{% macro cells() %}
#import tally
#shared floats f32 {{ shared_floats }}
const $STRIPES = THREADS / $LANES;

struct $Cell {
    band: u32,
    stripe: u32,
    channel: u32,
    // This thread's rows: first_row, then every STRIPES-th up to end_row. None if its column is past the last.
    first_row: u32,
    end_row: u32,
    // Whether it stores its column's result.
    leads: bool,
}

fn $cell(group: u32, thread: u32) -> $Cell {
    let band = group / $SLABS;
    let stripe = thread / $LANES;
    let channel = (group % $SLABS * $LANES + thread % $LANES) * $WIDTH;
    let live = channel < $CHANNELS;
    let end = select(0u, min((band + 1u) * $BAND_ROWS, $ROWS), live);
    return $Cell(band, stripe, select(0u, channel, live), band * $BAND_ROWS + stripe, end, live && stripe == 0u);
}
{% endmacro %}

{% macro own_lanes() %}
// As many of a Tally's four columns as a thread takes.
fn $own(lanes: vec4f) -> $V {
    return lanes{{ ".x" if width == 1 }};
}
{% endmacro %}

{% macro tallies(moments) %}
#import tally
const $MOMENTS = {{ "true" if moments else "false" }};
const $SECONDS = $PART_COUNT * $CHANNELS;
const $COUNTS = 2 * $SECONDS;
{{ own_lanes() }}
{% endmacro %}

{# The first stage. The caller returns the Tally of element `i`, whose value in `port` is `value`. #}
{% macro first_stage(port, moments) %}
{{ tallies(moments) }}
var<private> $so_far: Tally;

fn $one(i: u32, value: $V) -> Tally {
{{ caller() }}
}

fn $take(i: u32, value: $V) {
    $so_far = tally_join($so_far, $one(i, value), $MOMENTS);
}

// Stores the workgroup's tally of a column as [part, channel], which is `at`, and starts afresh.
fn $end(at: u32, live: bool, lanes: u32, thread: u32) {
    let tally = tally_down($so_far, $MOMENTS, lanes, thread);
    $so_far = Tally();
    if live && thread < lanes {
        $store_parts(at, $own(tally.first));
        $store_parts($SECONDS + at, $own(tally.second));
        if at % $CHANNELS == 0u { $store_parts($COUNTS + at / $CHANNELS * 4u, $V(tally.count)); }
    }
}
{% if not hosted %}
{{ cells() }}
fn $main(group: u32, thread: u32) {
    let cell = $cell(group, thread);
    for (var row = cell.first_row; row < cell.end_row; row += $STRIPES) {
        let i = row * $CHANNELS + cell.channel;
        $take(i, ${{ port }}(i));
    }
    $end(cell.band * $CHANNELS + cell.channel, cell.leads, $LANES, thread);
}
{% endif %}
{% endmacro %}

{# The start of a second stage. Defines $total(cell, thread). #}
{% macro second_stage(moments) %}
{{ tallies(moments) }}
{{ cells() }}
// The tally of a cell's whole column, which each workgroup joins for itself.
fn $total(cell: $Cell, thread: u32) -> Tally {
    var tally = Tally();
    for (var part = cell.stripe; part < $PART_COUNT; part += $STRIPES) {
        let at = part * $CHANNELS + cell.channel;
        let count = select(0.0, vec4f($parts($COUNTS + 4u * part)).x, $MOMENTS);
        tally = tally_join(tally, Tally(count, vec4f($parts(at)), vec4f($parts($SECONDS + at))), $MOMENTS);
    }
    return tally_down(tally, $MOMENTS, $LANES, thread);
}
{% endmacro %}
