// The last dispatch of every submit. A copy in that submit raises `issued`, so once any part of one is lost,
// `finished` stays behind for good. Twin: src/gpu/receipts.rs.

struct Receipts {
    issued: u32,
    finished: u32,
}

@group(0) @binding(0) var<storage, read_write> receipts: Receipts;

@compute @workgroup_size(1)
fn main() {
    if receipts.issued == receipts.finished + 1u { receipts.finished = receipts.issued; }
}
