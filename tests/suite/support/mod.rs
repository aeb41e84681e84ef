//! What the tests and the benchmarks share: throwaway control planes, guards and mock servers, all on loopback.
//!
//! | to | use |
//! | --- | --- |
//! | start etcd and an API server | [`Cluster`] |
//! | send it a write as a given user | [`Api`], [`Actor`], [`Verb`] |
//! | start `gitops-guard serve` | [`Guard`] |
//! | install the chart, and run its pods as processes | [`kubelet::Release`] |
//! | have workloads' pods turn ready, with no node | [`pods::SimulatedPods`] |
//! | run any program, and wait for something | [`run`], [`Process`], [`eventually`] |

mod actor;
mod api;
mod certificates;
mod cluster;
mod controllers;
mod fields;
mod guard;
mod http;
pub mod kubelet;
mod metrics;
pub mod mock;
pub mod pods;
mod process;
pub mod rewriter;
mod settle;
mod wait;

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use actor::{ADMIN, ARGO, Actor, CONTROLLER, FLUX, HUMAN};
pub use api::{Answer, Api, Verb, Write};
pub use certificates::{Authority, CertificateFiles, client_trusting};
pub use cluster::Cluster;
pub use controllers::Disk;
pub use fields::fields;
pub use guard::{Guard, WARN_PROFILE, program};
pub use http::{Reply, answers_with, http_get};
pub use metrics::count;
pub use process::{Outcome, Process, free_port, repository, run, tool};
pub use wait::{await_next_second, eventually, holds_within};

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub fn yaml_documents<T: DeserializeOwned>(text: &str) -> Vec<T> {
    serde_saphyr::from_multiple(text).unwrap_or_else(|error| panic!("{error}"))
}

/// The items of a JSON array. Anything else, such as a missing field, has none.
pub fn items(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        _ => &[],
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// An `AdmissionReview` of a write by Flux. If `old` is null, the write is a create.
pub fn review(api_version: &str, kind: &str, old: &Value, new: &Value) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let operation = if old.is_null() { "CREATE" } else { "UPDATE" };
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "kind": {"group": group, "version": version, "kind": kind},
            "namespace": "default",
            "name": "a",
            "operation": operation,
            "userInfo": {"username": FLUX.user},
            "object": new,
            "oldObject": old,
        },
    })
}

/// Writes the file `name` below `folder`, and creates the folders that lead to it.
pub fn save(folder: &Path, name: &str, text: &impl ToString) {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text.to_string()).unwrap();
}

/// A well-formed `AdmissionReview`, of a claim that needs a repair.
pub fn good_review() -> String {
    std::fs::read_to_string(repository("benches/data/small.json")).unwrap()
}
