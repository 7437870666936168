//! The parsers that we wrote, on damaged input and under a memory cap: an error is fine, a panic is not.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    path::Path,
};

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};

use crate::{
    concepts::Embedder,
    data::benchmarks::{cifar, idx, malaria},
    detector::Detector,
    files::{self, Kind},
};

/// Refuses any one allocation over 64 MiB on a thread that asked for that, which aborts the test.
struct Capped;

thread_local!(static MOST_BYTES: Cell<usize> = const { Cell::new(usize::MAX) });

fn cap_memory() {
    MOST_BYTES.set(64 << 20);
}

// SAFETY: it only forwards to the system's allocator, or reports failure.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MOST_BYTES.get() { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Capped = Capped;

fn idx_file(dims: [u32; 3], body: &[u8]) -> Vec<u8> {
    [0x803].into_iter().chain(dims).flat_map(u32::to_be_bytes).chain(body.iter().copied()).collect()
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Changes to the leaves of a JSON value.
fn edits() -> impl Strategy<Value = Vec<(Index, Value)>> {
    let odd = [
        json!(null),
        json!(-1),
        json!(0.5),
        json!(1e300),
        json!(u64::MAX),
        json!(1 << 20),
        json!("../x"),
        json!("defect"),
        json!("patches"),
        json!(false),
        json!([]),
    ];
    vec((any::<Index>(), prop_oneof![prop::sample::select(odd.to_vec()), (0..70).prop_map(Value::from)]), 1..3)
}

fn edited(mut value: Value, edits: Vec<(Index, Value)>) -> Value {
    for (place, new) in edits {
        let mut leaves = leaves(&mut value);
        if !leaves.is_empty() {
            **place.get_mut(&mut leaves) = new;
        }
    }
    value
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_idx_file_is_read_exactly_when_its_header_is_true(dims in [0..5_u32, 0..5, 0..5], body in vec(any::<u8>(), 0..30), fit: bool) {
        cap_memory();
        let claimed = dims.iter().product::<u32>() as usize;
        let body = if fit { body.iter().copied().chain([7]).cycle().take(claimed).collect() } else { body };
        let parsed = idx::parse::<3>(&idx_file(dims, &body)[..]).ok();
        prop_assert_eq!(parsed, (claimed > 0 && claimed == body.len()).then(|| (dims.map(|dim| dim as usize), body)));
    }

    #[test]
    fn an_idx_header_that_claims_too_much_is_refused(dims in [1..u32::MAX, 1..2000_u32, 100..2000_u32], cut in 0..40_usize) {
        cap_memory();
        prop_assert!(idx::parse::<3>(&idx_file(dims, &[0; 24])[..cut]).is_err());
    }

    #[test]
    fn a_cifar_batch_is_read_exactly_when_it_is_whole(labels in vec(0..12_u8, 0..4), missing in prop_oneof![Just(0), 1..3000_usize]) {
        cap_memory();
        let mut bytes: Vec<u8> = labels.iter().flat_map(|&label| [label; 3073]).collect();
        bytes.truncate(bytes.len().saturating_sub(missing));
        let whole = missing == 0 && !labels.is_empty() && labels.iter().all(|&label| label < 10);
        prop_assert_eq!(cifar::parse(&bytes).ok().map(|images| images.len()), whole.then_some(labels.len()));
    }

    #[test]
    fn annotations_never_lead_outside_their_folder(edits in edits()) {
        cap_memory();
        let cell = json!({ "category": "ring", "bounding_box": { "minimum": { "r": 10, "c": 20 }, "maximum": { "r": 30, "c": 40 } } });
        let smears = edited(json!([{ "image": { "pathname": "/images/a.png" }, "objects": [cell] }]), edits);
        prop_assert!(malaria::parse(smears.to_string().as_bytes()).is_err() || smears[0]["image"]["pathname"] != "../x");
    }

    #[test]
    fn a_model_that_loads_can_be_recorded(name in prop::sample::select(&["1/whole", "1/patches", "1/ss-gvae", "1/concepts", "2/whole", "2/patches", "3/whole", "3/patches"][..]), edits in edits()) {
        cap_memory();
        let bytes = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{name}.safetensors"))).unwrap();
        let (length, rest) = bytes.split_at(8);
        let (header, arrays) = rest.split_at(u64::from_le_bytes(length.try_into().unwrap()) as usize);
        let mut header: Value = serde_json::from_slice(header).unwrap();
        let envelope = serde_json::from_str(header["__metadata__"]["gvae"].as_str().unwrap()).unwrap();
        header["__metadata__"]["gvae"] = edited(envelope, edits.clone()).to_string().into();
        let (header, file) = (header.to_string(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), arrays].concat()).unwrap();
        if name.starts_with('3') {
            // Its checksum would refuse every edit, so it is saved again, as a careless tool would.
            let saved = files::parse(&bytes, Kind::Detector).unwrap();
            std::fs::write(&file, "").unwrap();
            files::save(file.path(), Kind::Detector, &edited(saved.description, edits), &saved.arrays).unwrap();
        }
        match Embedder::load(file.path()) {
            // Exporting records every network that scoring does, and needs no device.
            Ok(Embedder::Detector(detector)) => prop_assert!(Detector::to_onnx(&detector).is_ok()),
            Ok(Embedder::Concepts(_)) => prop_assert_eq!(name, "1/concepts"),
            Err(error) => prop_assert!(error.to_string().starts_with("cannot load")),
        }
    }
}

#[test]
fn no_flipped_bit_in_a_header_changes_a_model_unnoticed() {
    let mut bytes =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-3/patches.safetensors")).unwrap();
    let sound = Detector::from_bytes(&bytes).unwrap();
    for at in 0..8 + usize::from(u16::from_le_bytes([bytes[0], bytes[1]])) {
        bytes[at] ^= 1 << (at % 3);
        assert!(Detector::from_bytes(&bytes).ok().is_none_or(|detector| detector == sound), "byte {at}");
        bytes[at] ^= 1 << (at % 3);
    }
}
