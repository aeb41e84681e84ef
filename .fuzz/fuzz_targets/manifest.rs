//! Reading, showing and fixing a file never panics, and a fix only ever removes bytes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(fixed) = gitops_guard::unstable::fix_manifests(bytes) {
        let mut original = bytes.iter();
        assert!(fixed.iter().all(|kept| original.any(|byte| byte == kept)));
    }
});
