//! What ten times the input costs a review, from bytes in to bytes out. A growth near 100 would mean quadratic work.

use std::time::{Duration, Instant};

use gitops_guard::unstable::Reviewer;
use serde_json::{Map, Value, json};

use crate::measure::{print_header, seconds};
use crate::support::review;

const TIME_FOR_EACH_ROW: Duration = Duration::from_secs(5);

/// A review that has a finding, with the reviewer that answers it.
struct Case {
    reviewer: Reviewer,
    body: String,
}

impl Case {
    fn new(review: &Value) -> Self {
        Self::with_config("", review)
    }

    fn with_config(config: &str, review: &Value) -> Self {
        let reviewer = Reviewer::new(config).unwrap();
        let body = review.to_string();
        let answer = String::from_utf8(reviewer.mutate(&body).unwrap()).unwrap();
        assert!(answer.contains("gitops-guard: "));
        Self { reviewer, body }
    }

    fn microseconds(&self) -> f64 {
        seconds(|| self.reviewer.mutate(&self.body)) * 1e6
    }
}

pub fn run() {
    print_header(&["how many", "100", "1,000", "10,000", "growth"]);
    print_row("kilobytes of data, full of escapes", kilobytes);
    print_row("list items", list_items);
    print_row("managedFields entries", managed_fields);
    print_row("mounts of a Job with an image volume", image_volume);
    print_row("variables, one with a leftover", leftover);
    print_row("fields that a controller owns", controller_fields);
    print_row("frozen fields", frozen_fields);
}

/// Prints the fastest review of each size. The sizes take turns, so that all three meet the same noise.
fn print_row(title: &str, case_of_size: fn(usize) -> Case) {
    let small_case = case_of_size(100);
    let medium_case = case_of_size(1_000);
    let large_case = case_of_size(10_000);
    let mut small = f64::MAX;
    let mut medium = f64::MAX;
    let mut large = f64::MAX;
    let started = Instant::now();
    while started.elapsed() < TIME_FOR_EACH_ROW {
        small = small.min(small_case.microseconds());
        medium = medium.min(medium_case.microseconds());
        large = large.min(large_case.microseconds());
    }
    let growth = format!("{:.1}, {:.1}", medium / small, large / medium);
    println!("| {title} | {small:.0} µs | {medium:.0} µs | {large:.0} µs | {growth} |");
}

fn kilobytes(size: usize) -> Case {
    let ending_in = |last: &str| {
        let text = "<\n".repeat(size * 1_000 / 3) + last;
        json!({"immutable": true, "data": {"a": text}})
    };
    Case::new(&review("v1", "ConfigMap", &ending_in("a"), &ending_in("b")))
}

fn list_items(size: usize) -> Case {
    let with_last_image = |image: &str| {
        let container = |number| json!({"name": format!("c{number}"), "image": "a"});
        let mut containers: Vec<_> = (0..size).map(container).collect();
        containers[size - 1]["image"] = json!(image);
        json!({"spec": {"suspend": true, "template": {"spec": {"containers": containers}}}})
    };
    Case::new(&review(
        "batch/v1",
        "Job",
        &with_last_image("a"),
        &with_last_image("b"),
    ))
}

fn managed_fields(size: usize) -> Case {
    let entry = |number| {
        let fields = json!({"f:metadata": {"f:labels": {format!("f:l{number}"): {}}}});
        json!({"manager": format!("m{number}"), "operation": "Update", "fieldsV1": fields})
    };
    let entries: Vec<_> = (0..size).map(entry).collect();
    let live = json!({"metadata": {"managedFields": entries}, "spec": {"providerID": "a"}});
    let sent = json!({"metadata": {"managedFields": entries}});
    Case::new(&review("v1", "Node", &live, &sent))
}

fn image_volume(size: usize) -> Case {
    let job = |version: &str, volume_source: &str| {
        let mount = |number| json!({"name": "v", "mountPath": format!("/{version}/{number}")});
        let mounts: Vec<_> = (0..size).map(mount).collect();
        let container = json!({"name": "c", "image": version, "volumeMounts": mounts});
        let pod = json!({"containers": [container], "volumes": [{"name": "v", volume_source: {}}]});
        json!({"spec": {"template": {"spec": pod}}})
    };
    Case::new(&review(
        "batch/v1",
        "Job",
        &job("a", "emptyDir"),
        &job("b", "image"),
    ))
}

fn leftover(size: usize) -> Case {
    let with_last_variable = |last: Value| {
        let variable = |number| json!({"name": format!("V{number}"), "value": "a"});
        let mut env: Vec<_> = (1..size).map(variable).collect();
        env.push(last);
        json!({"spec": {"template": {"spec": {"containers": [{"name": "c", "env": env}]}}}})
    };
    let live = with_last_variable(json!({"name": "A", "value": "a"}));
    let sent =
        with_last_variable(json!({"name": "A", "value": "a", "valueFrom": {"fieldRef": {}}}));
    Case::new(&review("apps/v1", "Deployment", &live, &sent))
}

fn controller_fields(size: usize) -> Case {
    let mut spec = Map::new();
    let mut owned = Map::new();
    for number in 0..size {
        spec.insert(number.to_string(), json!(1));
        owned.insert(format!("f:{number}"), json!({}));
    }
    let entry = json!({"manager": "operator", "fieldsV1": {"f:spec": owned}});
    let live =
        json!({"metadata": {"resourceVersion": "9", "managedFields": [entry]}, "spec": spec});
    let mut sent = json!({"metadata": {}, "spec": spec});
    sent["spec"]["0"] = Value::Null;
    Case::new(&review("a.test/v1", "App", &live, &sent))
}

fn frozen_fields(size: usize) -> Case {
    let rule = |number| json!({"kind": "App", "path": format!("spec.f{number}"), "action": "keep"});
    let rules: Vec<_> = (0..size).map(rule).collect();
    let config = json!({"frozen": rules}).to_string();
    let live = json!({"spec": {"f0": 1}});
    let sent = json!({"spec": {"f0": 2}});
    Case::with_config(&config, &review("a.test/v1", "App", &live, &sent))
}
