//! A plain path reads back as it prints, and quantities are in a consistent order.

#![no_main]

use std::cmp::Ordering;

use gitops_guard::unstable::{compare_quantities, reprint_pattern};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Printing escapes and shortens keys, and a quote in one is not escaped.
    let is_plain = text.len() < 300
        && text
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\'');
    let printed = reprint_pattern(text);
    if is_plain && let Some(printed) = printed {
        assert_eq!(reprint_pattern(&printed).as_ref(), Some(&printed));
    }
    let (a, b) = text.split_once(' ').unwrap_or((text, "1"));
    assert_eq!(
        compare_quantities(a, b),
        compare_quantities(b, a).map(Ordering::reverse)
    );
});
