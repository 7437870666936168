// Runs an elementwise shader, or stores a formula that no other kernel took in.
// Adjacent threads take adjacent elements.

#kernel map(value) -> result
fn $element(i: u32) {
{{ body or "    $store_result(i, $value(i));" }}
}

fn $main(group: u32, thread: u32) {
    for (var turn = 0u; turn < {{ turns }}u; turn++) {
        let i = ((group * {{ turns }}u + turn) * {{ threads }}u + thread) * {{ width }}u;
        if i < {{ len }}u { $element(i); }
    }
}
