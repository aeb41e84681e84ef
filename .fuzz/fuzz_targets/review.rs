//! The scanner accepts what `serde_json` accepts, and every patch applies.

#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use gitops_guard::unstable::{Reviewer, size_at};
use serde_json::Value;
use serde_json::value::RawValue;

static REVIEWER: LazyLock<Reviewer> = LazyLock::new(|| {
    Reviewer::new("{mode: strip, frozen: [{kind: '*', path: 'spec.*[*].*', action: keep}]}")
        .expect("it is valid")
});

libfuzzer_sys::fuzz_target!(|body: &str| {
    let scanner_accepts = size_at(body, "request").is_some();
    let serde_accepts = serde_json::from_str::<&RawValue>(body).is_ok();
    assert_eq!(scanner_accepts, serde_accepts);

    // No body may cause a panic.
    drop(REVIEWER.mutate(body));
    // The API server never repeats a key, and readers differ on which one counts. So the patch is checked on a review
    // that has been parsed and printed again, which has no repeats.
    if let Ok(review) = serde_json::from_str(body) {
        assert_patch_applies(review);
    }
});

fn assert_patch_applies(mut review: Value) {
    let Some(answer) = REVIEWER.mutate(&review.to_string()) else {
        return;
    };
    let answer: Value = serde_json::from_slice(&answer).expect("the answer is JSON");
    let Some(encoded) = answer["response"]["patch"].as_str() else {
        return;
    };
    let decoded = BASE64_STANDARD.decode(encoded).expect("it is base64");
    let patch: json_patch::Patch = serde_json::from_slice(&decoded).expect("it is a patch");
    json_patch::patch(&mut review["request"]["object"], &patch).expect("the patch applies");
}
