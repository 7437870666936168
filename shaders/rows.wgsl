// Functions of a whole row, of ROWS x LEN. Twin: src/reference/rows.rs.

// The variance is about the mean, not about zero: a large mean would swamp a small variance.
#kernel standardise(*x) -> y, gains
{% include "common/rows" %}
fn $main(group: u32, thread: u32) {
    let share = $share(group, thread);
    var values = $V();
    for (var i = share.first; i < share.end; i += $STEP) { values += $x(i); }
    let mean = $total(values, thread) / $LEN;
    var squares = $V();
    for (var i = share.first; i < share.end; i += $STEP) {
        let apart = $x(i) - mean;
        squares += apart * apart;
    }
    let gain = inverseSqrt($total(squares, thread) / $LEN + $EPSILON);
    for (var i = share.first; i < share.end; i += $STEP) { $store_y(i, ($x(i) - mean) * gain); }
    if share.leads { $store_gains1(share.row, gain); }
}

#kernel standardise_backward(*dy, *y, *gains) -> dx
{% include "common/rows" %}
fn $main(group: u32, thread: u32) {
    let share = $share(group, thread);
    var slopes = $V();
    var products = $V();
    for (var i = share.first; i < share.end; i += $STEP) {
        slopes += $dy(i);
        products += $dy(i) * $y(i);
    }
    let shift = $total(slopes, thread) / $LEN;
    let stretch = $total(products, thread) / $LEN;
    let gain = $gains1(share.row);
    for (var i = share.first; i < share.end; i += $STEP) { $store_dx(i, gain * ($dy(i) - shift - $y(i) * stretch)); }
}

// With the row's highest value taken off, no exponential overflows.
#kernel softmax(*x) -> y
{% include "common/rows" %}
{% import "common/reduce" as reduce %}
{{ reduce.across(threads, lanes, subgroups, true, "least_across") }}
fn $main(group: u32, thread: u32) {
    let share = $share(group, thread);
    var highest = vec4f(-3e38);
    for (var i = share.first; i < share.end; i += $STEP) { highest = max(highest, vec4f($x(i))); }
    let top = -$least_across(-max(max(highest.x, highest.y), max(highest.z, highest.w)), thread);
    var powers = $V();
    for (var i = share.first; i < share.end; i += $STEP) { powers += exp($x(i) - top); }
    let total = $total(powers, thread);
    for (var i = share.first; i < share.end; i += $STEP) { $store_y(i, exp($x(i) - top) / total); }
}

#kernel softmax_backward(*dy, *y) -> dx
{% include "common/rows" %}
fn $main(group: u32, thread: u32) {
    let share = $share(group, thread);
    var products = $V();
    for (var i = share.first; i < share.end; i += $STEP) { products += $dy(i) * $y(i); }
    let shift = $total(products, thread);
    for (var i = share.first; i < share.end; i += $STEP) { $store_dx(i, $y(i) * ($dy(i) - shift)); }
}
