//! The rule of `scan` for a last-applied annotation that holds what only the API server should set,
//! and the cleaned annotation that `scan --fix` stores.

use serde_json::{Value, json};

use crate::model::{Class, Finding, LAST_APPLIED, Rule, Scope};
use crate::object::{Json, Kind, Path};

pub static POISONED_LAST_APPLIED: Rule = Rule {
    id: "poisoned-last-applied",
    class: Class::Advice,
    scope: Scope::Cluster,
    about: "The last-applied annotation of an object contains a resourceVersion or a uid. The next client-side apply \
            tries to clear that field, and fails. `scan --fix` removes both from the annotation.",
};

pub(super) fn check(kind: Kind<'_>, manifest: Json<'_>) -> Option<Finding<'static>> {
    let recorded_keys: Vec<&str> = ["resourceVersion", "uid"]
        .into_iter()
        .filter(|key| !manifest.get("metadata").get(key).is_blank())
        .collect();
    if recorded_keys.is_empty() {
        return None;
    }
    let path = Path::of("metadata.annotations").key(LAST_APPLIED);
    let problem = format!(
        "holds a {}, which makes the next client-side apply fail",
        recorded_keys.join(" and a ")
    );
    let remedy = if kind == Kind::SECRET {
        "remove that from the annotation, and blank the Secret's values in it; the manifest in Git must not have a \
         resourceVersion or uid either"
    } else {
        "remove that from the annotation; the manifest in Git must not have a resourceVersion or uid either"
    };
    Some(Finding::at(&POISONED_LAST_APPLIED, path, problem, remedy))
}

/// The annotation without a resourceVersion and a uid.
pub fn cleaned_annotation(kind: Kind<'_>, annotation: &str) -> serde_json::Result<String> {
    let mut manifest: Value = serde_json::from_str(annotation)?;
    let removal = json!({"metadata": {"resourceVersion": null, "uid": null}});
    json_patch::merge(&mut manifest, &removal);
    if kind == Kind::SECRET {
        blank_secret(&mut manifest);
    }
    Ok(format!("{manifest}\n"))
}

/// Blanks a Secret's values in the manifest, because the audit log may record the patch. An apply needs only the keys,
/// to see which have left the manifest.
fn blank_secret(manifest: &mut Value) {
    let Some(members) = manifest.as_object_mut() else {
        return;
    };
    for (key, value) in members {
        match key.as_str() {
            "apiVersion" | "kind" | "type" | "immutable" => {}
            "metadata" => {
                // Some tools keep a copy of the whole manifest in an annotation.
                if let Some(annotations) = value.get_mut("annotations") {
                    blank_values(annotations);
                }
            }
            _ => blank_values(value),
        }
    }
}

fn blank_values(value: &mut Value) {
    match value {
        Value::Object(members) => {
            for member in members.values_mut() {
                blank_values(member);
            }
        }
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
        let mut poisoned = manifest("hunter2");
        poisoned["metadata"]["uid"] = json!("1");
        let cleaned = |kind| cleaned_annotation(kind, &poisoned.to_string()).unwrap();
        assert_eq!(cleaned(Kind::SECRET), format!("{}\n", manifest("")));
        assert_eq!(cleaned(Kind::SERVICE), format!("{}\n", manifest("hunter2")));
    }
}
