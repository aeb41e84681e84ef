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
    assert_eq!(
        size_at(body, "request").is_some(),
        serde_json::from_str::<&RawValue>(body).is_ok()
    );
    // The API server never repeats a key, and readers differ on which one counts. So the patch is judged without any.
    drop(REVIEWER.mutate(body));
    let Ok(mut review) = serde_json::from_str::<Value>(body) else {
        return;
    };
    let Some(answer) = REVIEWER.mutate(&review.to_string()) else {
        return;
    };
    let answer: Value = serde_json::from_slice(&answer).expect("the answer is JSON");
    if let Some(patch) = answer["response"]["patch"].as_str() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).expect("base64"))
                .expect("a patch");
        json_patch::patch(&mut review["request"]["object"], &patch).expect("the patch applies");
    }
});
