//! The cost of one review, in process.

use std::collections::HashMap;
use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use gitops_guard::unstable::{Reviewer, size_at};
use serde_json::value::RawValue;

/// The program's own, so that the times are the same.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REVIEWS: [(&str, &str); 3] = [
    ("small", include_str!("data/small.json")),
    ("medium", include_str!("data/medium.json")),
    ("large", include_str!("data/large.json")),
];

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

/// Reaching one field of the object, with the crate's scanner and with borrowed `RawValue`s.
fn parse(criterion: &mut Criterion) {
    const PATH: &str = "request.object.spec.versions";
    fn open<'a>(text: &'a str, key: &str) -> &'a str {
        serde_json::from_str::<HashMap<&str, &RawValue>>(text)
            .unwrap()
            .get(key)
            .map_or("", |value| value.get())
    }
    for (size, body) in REVIEWS {
        criterion.bench_function(&format!("parse/scanner/{size}"), |run| {
            run.iter(|| size_at(black_box(body), PATH))
        });
        criterion.bench_function(&format!("parse/raw-value/{size}"), |run| {
            run.iter(|| PATH.split('.').fold(black_box(body), open));
        });
    }
}

criterion_group!(benches, review, parse);
criterion_main!(benches);
