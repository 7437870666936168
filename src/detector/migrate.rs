//! Brings the descriptions of earlier formats up to date, by writing out what their code held as constants.
//!
//! These numbers say what was, so they never change.

use serde_json::{Value, json};

/// Adds fields to an object. Anything else is left for the parser to refuse.
fn add(object: Option<&mut Value>, fields: Value) {
    if let (Some(Value::Object(object)), Value::Object(fields)) = (object, fields) {
        object.extend(fields);
    }
}

fn terms(description: &mut Value) -> impl Iterator<Item = &mut Value> {
    description.pointer_mut("/combination/terms").and_then(Value::as_array_mut).into_iter().flatten()
}

fn from_1_to_2(description: &mut Value) {
    terms(description).for_each(|term| add(Some(term), json!({ "one_sided": false })));
}

fn from_2_to_3(description: &mut Value) {
    let design = description["design"].clone();
    let width = design["model"]["architecture"]["width"].as_u64().unwrap_or(0);
    let (extractor, dimensions) = match (&design["backbone"], design["layout"] == "whole") {
        (Value::Null, whole) => {
            (json!({ "name": "encoder", "smoothing": if whole { 1 } else { 3 } }), 4 * width.min(32))
        }
        (tiling, true) => (json!({ "name": "resnet18", "tiling": tiling, "stages": [4], "smoothing": 1 }), 128),
        (tiling, false) => (json!({ "name": "resnet18", "tiling": tiling, "stages": [2, 3], "smoothing": 3 }), 128),
    };
    let mut banks = json!({});
    for (signal, bank, place) in [("features", "bank.cells", 0), ("layout", "bank.images", 1)] {
        if terms(description).any(|term| term["signal"] == signal) {
            banks[bank] = design["banks"][place].clone();
        }
    }
    add(
        description.pointer_mut("/design"),
        json!({ "extractor": extractor, "dimensions": dimensions, "banks": banks }),
    );
    add(description.pointer_mut("/design/model"), json!({ "filter_size": 5, "leak": 0.01 }));
    add(description.pointer_mut("/design/preprocessing/resize/scaled"), json!({ "grain": 8, "same_shape": 1.02 }));
    add(description.pointer_mut("/combination"), json!({ "peaks": [4, 16, 64] }));
    add(terms(description).find(|term| term["signal"] == "rotation"), json!({ "exponent": 0.25 }));
}

/// Rewrites a description of this format as one of today's.
pub fn to_current(description: &mut Value, format_version: u64) {
    if format_version < 2 {
        from_1_to_2(description);
    }
    if format_version < 3 {
        from_2_to_3(description);
    }
}
