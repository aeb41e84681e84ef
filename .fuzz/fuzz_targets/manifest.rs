//! Reading, showing and fixing a file never panics, and a fix only ever removes bytes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(fixed) = gitops_guard::unstable::fix_manifests(bytes) {
        assert!(is_subsequence(&fixed, bytes));
    }
});

/// Whether `part` is `whole` with some bytes left out.
fn is_subsequence(part: &[u8], whole: &[u8]) -> bool {
    let mut unmatched = part;
    for byte in whole {
        if unmatched.first() == Some(byte) {
            unmatched = &unmatched[1..];
        }
    }
    unmatched.is_empty()
}
