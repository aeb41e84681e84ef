//! Throwaway control planes and guards, all on loopback.

mod api;
mod certificates;
mod cluster;
mod controllers;
mod fields;
mod guard;
pub mod kubelet;
pub mod mock;
mod process;
pub mod rewriter;
mod settle;

pub use api::{ADMIN, ARGO, Actor, Answer, Api, CONTROLLER, FLUX, HUMAN, Verb, Write};
pub use certificates::{Authority, client_trusting};
pub use cluster::Cluster;
pub use controllers::Disk;
pub use fields::fields;
pub use guard::{Guard, count, program};
pub use process::{
    Outcome, Process, await_next_second, eventually, free_port, holds_within, repository, run, tool,
};

pub fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub fn yaml_documents<T: serde::de::DeserializeOwned>(text: &str) -> Vec<T> {
    serde_saphyr::from_multiple(text).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// A review of a write by Flux. With no old object it is a create.
pub fn review(
    api_version: &str,
    kind: &str,
    old: &serde_json::Value,
    new: &serde_json::Value,
) -> serde_json::Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    serde_json::json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "kind": {"group": group, "version": version, "kind": kind}, "namespace": "default", "name": "a",
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" }, "userInfo": {"username": FLUX.user},
        "object": new, "oldObject": old,
    }})
}

pub fn save(folder: &std::path::Path, name: &str, text: &impl ToString) {
    std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    std::fs::write(folder.join(name), text.to_string()).unwrap();
}

/// A review of a claim that needs a repair.
pub fn good_review() -> String {
    std::fs::read_to_string(repository("benches/data/small.json")).unwrap()
}
