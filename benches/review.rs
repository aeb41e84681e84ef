//! The cost of one review in process, and of the crate's JSON scanner beside `serde_json`.

use std::collections::HashMap;
use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use gitops_guard::unstable::{Reviewer, size_at};
use serde_json::value::RawValue;

/// This is the program's own allocator, so that reviews take the same time in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REVIEWS: [(&str, &str); 3] = [
    ("small", include_str!("data/small.json")),
    ("medium", include_str!("data/medium.json")),
    ("large", include_str!("data/large.json")),
];

/// Times a whole review, and the decision alone.
fn review(criterion: &mut Criterion) {
    let reviewer = Reviewer::new("").unwrap();
    for (size, body) in REVIEWS {
        criterion.bench_function(&format!("bytes-to-bytes/{size}"), |run| {
            run.iter(|| reviewer.mutate(black_box(body)).unwrap());
        });
        let measure = |decide: &dyn Fn() -> usize| {
            criterion.bench_function(&format!("decide/{size}"), |run| run.iter(decide));
        };
        reviewer.with_decision(body, measure).unwrap();
    }
}

/// Reaches one field of the object, with the crate's scanner and with borrowed `RawValue`s.
fn parse(criterion: &mut Criterion) {
    const PATH: &str = "request.object.spec.versions";
    for (size, body) in REVIEWS {
        criterion.bench_function(&format!("parse/scanner/{size}"), |run| {
            run.iter(|| size_at(black_box(body), PATH));
        });
        criterion.bench_function(&format!("parse/raw-value/{size}"), |run| {
            run.iter(|| PATH.split('.').fold(black_box(body), raw_member));
        });
    }
}

/// The text of one member of an object, or the empty text if there is none.
fn raw_member<'a>(object: &'a str, key: &str) -> &'a str {
    let members: HashMap<&str, &RawValue> = serde_json::from_str(object).unwrap();
    members.get(key).map_or("", |value| value.get())
}

criterion_group!(benches, review, parse);
criterion_main!(benches);
