//! A last-applied annotation that holds what only the API server should set.

use serde_json::{Value, json};

use crate::model::{Class, Finding, LAST_APPLIED, Rule, Scope};
use crate::object::{Json, Kind, Path};

pub static POISONED_LAST_APPLIED: Rule = Rule {
    id: "poisoned-last-applied",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "The last-applied annotation has a resourceVersion or uid, which the next client-side apply tries to \
            clear. `scan --fix` takes them out.",
};

pub(super) fn check(kind: Kind<'_>, manifest: Json<'_>) -> Option<Finding<'static>> {
    let stamps = ["resourceVersion", "uid"]
        .into_iter()
        .filter(|key| !manifest.get("metadata").get(key).is_blank());
    let stamps = Vec::from_iter(stamps);
    let remedy = if kind == Kind::SECRET {
        "clean the annotation, and blank the Secret's values in it; Git must not have a resourceVersion or uid either"
    } else {
        "clean the annotation; Git must not have these either"
    };
    (!stamps.is_empty()).then(|| {
        let path = Path::of("metadata.annotations").key(LAST_APPLIED);
        Finding::at(
            &POISONED_LAST_APPLIED,
            path,
            format!("holds a {}", stamps.join(" and a ")),
            remedy,
        )
    })
}

/// The audit log may record a patch, so a Secret's values are blanked. An apply needs only the keys, to see which
/// have left the manifest.
pub fn cleaned_annotation(kind: Kind<'_>, annotation: &str) -> serde_json::Result<String> {
    let mut manifest: Value = serde_json::from_str(annotation)?;
    json_patch::merge(
        &mut manifest,
        &json!({"metadata": {"resourceVersion": null, "uid": null}}),
    );
    if kind == Kind::SECRET {
        for (key, part) in manifest.as_object_mut().into_iter().flatten() {
            match &**key {
                "apiVersion" | "kind" | "type" | "immutable" => {}
                // Some tools keep a copy of the whole manifest in an annotation.
                "metadata" => part.get_mut("annotations").into_iter().for_each(blank),
                _ => blank(part),
            }
        }
    }
    Ok(format!("{manifest}\n"))
}

fn blank(value: &mut Value) {
    match value {
        Value::Object(members) => members.values_mut().for_each(blank),
        Value::Null => {}
        other => *other = json!(""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_keeps_its_keys_and_loses_its_values() {
        let manifest = |value: &str| {
            let metadata = json!({"name": "a", "annotations": {"copy": value}});
            json!({"kind": "A", "metadata": metadata, "data": {"a": value}, "stringData": {"b": value}, "typo": value})
        };
        let mut stamped = manifest("hunter2");
        stamped["metadata"]["uid"] = json!("1");
        let cleaned = |kind| cleaned_annotation(kind, &stamped.to_string()).unwrap();
        assert_eq!(cleaned(Kind::SECRET), format!("{}\n", manifest("")));
        assert_eq!(cleaned(Kind::SERVICE), format!("{}\n", manifest("hunter2")));
    }
}
