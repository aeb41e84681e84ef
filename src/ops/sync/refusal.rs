//! Reads why the API server or the guard has refused a write, in the text that a tool has kept of it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::status::{Cause, Fault, ImmutableChange, ObjectRef};

const GUARD_PHRASE: &str = " cannot be changed";
/// These are the ways in which Kubernetes' validation says that a field cannot change.
const API_SERVER_PHRASES: [&str; 6] = [
    "is immutable",
    "updates to statefulset spec for fields other than",
    "cannot change roleRef",
    "may not change once set",
    "Forbidden: updates to p",
    "Forbidden: updates to reclaimPolicy",
];
/// Validation puts one of these after the name of a field.
const ERROR_TYPES: [&str; 2] = [": Invalid value", ": Forbidden"];

/// Turns the error of a refused write to `object` into a cause.
pub fn cause_of(object: ObjectRef, text: &str) -> Cause {
    let fields = immutable_fields(text);
    if fields.is_empty() {
        return general_cause(text).about(object);
    }
    let problem = match fields.as_slice() {
        [only] if only == "spec" => "Git changes an immutable field of its spec".to_owned(),
        _ => format!("{} cannot be changed", fields.join(", ")),
    };
    let change = ImmutableChange {
        fields,
        selector_labels: selector_labels(text),
        desired: None,
        failed_revision: None,
    };
    Cause::new(Fault::Immutable(change), problem).about(object)
}

/// The cause for an error that names no object.
pub fn general_cause(text: &str) -> Cause {
    Cause::of_error(fault_of_other(text), text)
}

pub fn is_refused_delete(text: &str) -> bool {
    text.contains("gitops-guard: ") && text.contains(" would destroy ")
}

fn fault_of_other(text: &str) -> Fault {
    if is_refused_delete(text) {
        Fault::RefusedDelete
    } else {
        Fault::Unknown
    }
}

fn immutable_fields(text: &str) -> Vec<String> {
    let mut fields = Vec::new();
    if text.contains("gitops-guard: ") {
        for (start, _) in text.match_indices(GUARD_PHRASE) {
            fields.push(last_word(&text[..start]).to_owned());
        }
    }
    for phrase in API_SERVER_PHRASES {
        for (start, _) in text.match_indices(phrase) {
            let up_to_phrase = &text[..start + phrase.len()];
            let type_starts = ERROR_TYPES.iter().filter_map(|t| up_to_phrase.rfind(t));
            if let Some(field_end) = type_starts.max() {
                // Several errors come as a list in square brackets.
                let field = last_word(&text[..field_end]).trim_start_matches('[');
                fields.push(field.to_owned());
            }
        }
    }
    fields.sort();
    fields.dedup();
    fields
}

fn last_word(text: &str) -> &str {
    text.rsplit(char::is_whitespace).next().unwrap_or_default()
}

fn selector_labels(text: &str) -> BTreeMap<String, String> {
    let mut labels = labels_in_validation_error(text).unwrap_or_default();
    for rest in text.split("spec.selector.matchLabels").skip(1) {
        if let Some((key, value)) = label_in_guard_message(rest) {
            labels.insert(key.to_owned(), value.to_owned());
        }
    }
    labels
}

/// The new selector's labels in the API server's error. Kubernetes quotes the selector as JSON since 1.34, and in Go's
/// syntax before that. The map of labels is valid JSON in both.
fn labels_in_validation_error(text: &str) -> Option<BTreeMap<String, String>> {
    let (_, selector) = text.split_once("spec.selector: Invalid value: ")?;
    let labels = selector
        .strip_prefix("{\"matchLabels\":")
        .or_else(|| selector.strip_prefix("v1.LabelSelector{MatchLabels:map[string]string"))?;
    let end = labels.find('}')?;
    let labels: Value = serde_json::from_str(&labels[..=end]).ok()?;
    serde_json::from_value(labels).ok()
}

/// `rest` reads `.KEY cannot be changed (live A, sent "B")`. A key that has dots is in brackets and quotes.
fn label_in_guard_message(rest: &str) -> Option<(&str, &str)> {
    let (key, values) = rest.split_once(" cannot be changed (live ")?;
    let (values, _) = values.split_once(')')?;
    let (_, sent) = values.split_once(", sent \"")?;
    let key = key.trim_matches(['.', '[', ']', '"']);
    if key.is_empty() || key.contains(' ') {
        return None;
    }
    Some((key, sent.strip_suffix('"')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_are_found_in_the_words_of_the_api_server_and_of_the_guard() {
        for (text, fields) in [
            (
                r#"Job.batch "a" is invalid: [spec.selector: Required value, spec.template: Invalid value: {"a":1}: field is immutable]"#,
                &["spec.template"][..],
            ),
            (
                r#"StatefulSet.apps "db" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden"#,
                &["spec"],
            ),
            (
                r#"StorageClass.storage.k8s.io "a" is invalid: [parameters: Forbidden: updates to parameters are forbidden., reclaimPolicy: Forbidden: updates to reclaimPolicy are forbidden.]"#,
                &["parameters", "reclaimPolicy"],
            ),
            (
                r#"denied the request: gitops-guard: data.a cannot be changed (live "1", sent "2"); type cannot be changed. Revert it."#,
                &["data.a", "type"],
            ),
            ("spec.replicas: Invalid value: -1: must be positive", &[]),
        ] {
            assert_eq!(immutable_fields(text), fields, "{text}");
        }
    }

    #[test]
    fn the_new_selector_is_found_in_each_form() {
        for text in [
            r#"spec.selector: Invalid value: {"matchLabels":{"a.b/c":"1","d":"2"}}: field is immutable"#,
            r#"spec.selector: Invalid value: v1.LabelSelector{MatchLabels:map[string]string{"a.b/c":"1", "d":"2"}, MatchExpressions:nil}"#,
            r#"spec.selector.matchLabels["a.b/c"] cannot be changed (live none, sent "1"); spec.selector.matchLabels.gone cannot be changed (live "0", sent none); spec.selector.matchLabels.d cannot be changed (live "1", sent "2")"#,
        ] {
            let labels = serde_json::to_string(&selector_labels(text)).unwrap();
            assert_eq!(labels, r#"{"a.b/c":"1","d":"2"}"#, "{text}");
        }
    }
}
