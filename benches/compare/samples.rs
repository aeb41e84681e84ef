//! The files in `benches/data`, most of which are reviews.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::repository;

pub fn path(file: &str) -> PathBuf {
    repository("benches/data").join(file)
}

pub fn json(file: &str) -> Value {
    let text = std::fs::read_to_string(path(file)).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// The object of a review, as Git would hold it.
pub fn manifest(file: &str) -> Value {
    let mut object = json(file)["request"]["object"].take();
    let server_fields = json!({"metadata": {"managedFields": null}, "status": null});
    json_patch::merge(&mut object, &server_fields);
    object
}
