//! Takes out what a chart makes at random or from the clock, which shows when it is rendered twice.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::job::{Output, Rendered};

/// Like a Flux variable, it counts as a value that nobody here knows.
const UNKNOWN: &str = "${RANDOM}";

/// For each object that both renders have, the JSON pointers at which they differ.
pub struct Volatile<'a>(HashMap<&'a crate::manifest::Identity, Vec<String>>);

impl<'a> Volatile<'a> {
    pub fn between(first: &'a Output, second: &Output) -> Self {
        let again: HashMap<_, _> = second.objects.iter().map(|object| (&object.identity, &object.value)).collect();
        let pointers = |object: &'a Arc<Rendered>| {
            let patch = json_patch::diff(&object.value, again.get(&object.identity)?);
            Some((&object.identity, patch.iter().map(|operation| operation.path().to_string()).collect()))
        };
        Self(first.objects.iter().filter_map(pointers).collect())
    }

    /// Whether it has the same name in both renders.
    pub fn is_steady(&self, object: &Rendered) -> bool {
        self.0.contains_key(&object.identity)
    }

    pub fn mask(&self, object: &Rendered, value: &mut Value) {
        for pointer in self.0.get(&object.identity).into_iter().flatten() {
            if let Some(random) = value.pointer_mut(pointer) {
                *random = UNKNOWN.into();
            }
        }
    }
}
