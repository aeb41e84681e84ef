//! What ten times the input costs, from bytes in to bytes out.

use std::time::{Duration, Instant};

use gitops_guard::unstable::Reviewer;
use serde_json::{Value, json};

use crate::measure::{header, seconds};
use crate::support::review;

const TIME_FOR_EACH: Duration = Duration::from_secs(5);

/// A configuration and a review, for a size.
type Case = fn(usize) -> (String, Value);

fn bytes(size: usize) -> (String, Value) {
    let map =
        |last| json!({"immutable": true, "data": {"a": "<\n".repeat(size * 1_000 / 3) + last}});
    (
        String::new(),
        review("v1", "ConfigMap", &map("a"), &map("b")),
    )
}

fn list_items(size: usize) -> (String, Value) {
    let job = |image| {
        let containers = Value::from_iter((0..size).map(
            |number| json!({"name": format!("c{number}"), "image": if number + 1 == size { image } else { "a" }}),
        ));
        json!({"spec": {"suspend": true, "template": {"spec": {"containers": containers}}}})
    };
    (
        String::new(),
        review("batch/v1", "Job", &job("a"), &job("b")),
    )
}

fn managed_fields(size: usize) -> (String, Value) {
    let entry = |number| json!({"manager": format!("m{number}"), "operation": "Update", "fieldsV1": {"f:metadata": {"f:labels": {format!("f:l{number}"): {}}}}});
    let metadata = json!({"managedFields": Value::from_iter((0..size).map(entry))});
    (
        String::new(),
        review(
            "v1",
            "Node",
            &json!({"metadata": metadata, "spec": {"providerID": "a"}}),
            &json!({"metadata": metadata}),
        ),
    )
}

fn image_volume(size: usize) -> (String, Value) {
    let job = |folder: &str, source: &str| {
        let mounts = Value::from_iter(
            (0..size)
                .map(|number| json!({"name": "v", "mountPath": format!("/{folder}/{number}")})),
        );
        let pod = json!({"containers": [{"name": "c", "image": folder, "volumeMounts": mounts}], "volumes": [{"name": "v", source: {}}]});
        json!({"spec": {"template": {"spec": pod}}})
    };
    (
        String::new(),
        review("batch/v1", "Job", &job("a", "emptyDir"), &job("b", "image")),
    )
}

fn leftover(size: usize) -> (String, Value) {
    let deployment = |last: Value| {
        let env = Value::from_iter(
            (1..size)
                .map(|number| json!({"name": format!("V{number}"), "value": "a"}))
                .chain([last]),
        );
        json!({"spec": {"template": {"spec": {"containers": [{"name": "c", "env": env}]}}}})
    };
    let (old, both) = (
        json!({"name": "A", "value": "a"}),
        json!({"name": "A", "value": "a", "valueFrom": {"fieldRef": {}}}),
    );
    (
        String::new(),
        review("apps/v1", "Deployment", &deployment(old), &deployment(both)),
    )
}

fn controller_fields(size: usize) -> (String, Value) {
    let keys = |prefix: &str, value: Value| {
        Value::from_iter((0..size).map(|number| (format!("{prefix}{number}"), value.clone())))
    };
    let entry = json!({"manager": "operator", "fieldsV1": {"f:spec": keys("f:", json!({}))}});
    let live = json!({"metadata": {"resourceVersion": "9", "managedFields": [entry]}, "spec": keys("", json!(1))});
    let mut sent = json!({"metadata": {}, "spec": live["spec"]});
    sent["spec"]["0"] = Value::Null;
    (String::new(), review("a.test/v1", "App", &live, &sent))
}

fn frozen_fields(size: usize) -> (String, Value) {
    let rules =
        Value::from_iter((0..size).map(
            |number| json!({"kind": "App", "path": format!("spec.f{number}"), "action": "keep"}),
        ));
    (
        json!({"frozen": rules}).to_string(),
        review(
            "a.test/v1",
            "App",
            &json!({"spec": {"f0": 1}}),
            &json!({"spec": {"f0": 2}}),
        ),
    )
}

pub fn run() {
    let cases: [(&str, Case); 7] = [
        ("kilobytes of data, full of escapes", bytes),
        ("list items", list_items),
        ("managedFields entries", managed_fields),
        ("mounts of a Job with an image volume", image_volume),
        ("variables, one with a leftover", leftover),
        ("fields that a controller owns", controller_fields),
        ("frozen fields", frozen_fields),
    ];
    header(&["how many", "100", "1,000", "10,000", "growth"]);
    for (title, case) in cases {
        let inputs = [100, 1_000, 10_000].map(|size| {
            let (config, review) = case(size);
            let (reviewer, body) = (Reviewer::new(&config).unwrap(), review.to_string());
            assert!(
                String::from_utf8(reviewer.mutate(&body).unwrap())
                    .unwrap()
                    .contains("gitops-guard: ")
            );
            (reviewer, body)
        });
        let mut fastest = [f64::MAX; 3];
        let started = Instant::now();
        while started.elapsed() < TIME_FOR_EACH {
            for ((reviewer, body), fastest) in inputs.iter().zip(&mut fastest) {
                *fastest = fastest.min(seconds(|| drop(reviewer.mutate(body))) * 1e6);
            }
        }
        let [small, medium, large] = fastest;
        println!(
            "| {title} | {small:.0} µs | {medium:.0} µs | {large:.0} µs | {:.1}, {:.1} |",
            medium / small,
            large / medium
        );
    }
}
