//! Helpers that the unit tests of all modules share.

#[path = "../tests/suite/support/fields.rs"]
mod fields;

pub use fields::fields;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::object::{Document, Json};

/// Parses JSON text, or the text of a `Value`. Both text and index are leaked, so that a test need not keep them alive.
#[expect(clippy::needless_pass_by_value, reason = "tests pass temporaries")]
pub fn parse(text: impl ToString) -> Json<'static> {
    let text = text.to_string().leak();
    let document = Document::parse(text).unwrap();
    Box::leak(Box::new(document)).root()
}

pub fn apply_patch(object: &Value, patch: &json_patch::Patch) -> Value {
    let mut patched = object.clone();
    json_patch::patch(&mut patched, patch)
        .unwrap_or_else(|error| panic!("{error}: {patch} on {object}"));
    patched
}

/// Settings under which a property test tries the same cases in every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// JSON of any shape, up to 12 levels deep.
pub fn any_json() -> impl Strategy<Value = Value> {
    // A string is either short and made of characters that need escapes, or long and full of closing brackets.
    let text = r#"[a"\\/~é\n ]{0,3}|[a-z"\]}]{90,110}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(12, 60, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Checks a generated file, or rewrites it when `scripts/generate` runs the tests.
pub fn assert_generated(path: &str, text: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("GENERATE").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    let is_current = std::fs::read_to_string(file).unwrap() == text;
    assert!(is_current, "{path} is out of date; run scripts/generate");
}
