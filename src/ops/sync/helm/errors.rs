//! Reads the error of an install or upgrade, as Helm 3 and 4 word it.

use crate::ops::sync::refusal;
use crate::ops::sync::status::{Cause, Fault, ObjectRef};

/// Helm goes on after an object has failed, and joins the errors with this.
const SEPARATOR: &str = " && ";
const SERVER_SIDE_FAILURES: [&str; 2] = [
    "server-side apply failed for object ",
    "conflict occurred while applying object ",
];

/// One cause for each failed object. `namespace` is the release's, and is used where the error names none.
pub fn causes_in(error: &str, namespace: &str) -> Vec<Cause> {
    if let Some(object) = foreign_object(error) {
        let problem =
            "it already exists, and Helm's ownership annotations do not name this release";
        return vec![Cause::new(Fault::ForeignObject, problem).about(object)];
    }
    let mut causes = Vec::new();
    for part in parts_of(error, namespace) {
        match failed_write(part, namespace) {
            Some(failure) => causes.push(refusal::cause_of(failure.object, failure.refusal)),
            None => causes.push(refusal::general_cause(part)),
        }
    }
    causes
}

/// Splits the error into one part for each object. A quoted shell command can hold the separator too, so a separator
/// counts only if an object is named after it.
fn parts_of<'a>(error: &'a str, namespace: &str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (end, _) in error.match_indices(SEPARATOR) {
        let next = &error[end + SEPARATOR.len()..];
        let piece = next.split(SEPARATOR).next().unwrap_or_default();
        if failed_write(piece, namespace).is_some() {
            parts.push(&error[start..end]);
            start = end + SEPARATOR.len();
        }
    }
    parts.push(&error[start..]);
    parts
}

struct FailedWrite<'a> {
    object: ObjectRef,
    refusal: &'a str,
}

fn failed_write<'a>(text: &'a str, namespace: &str) -> Option<FailedWrite<'a>> {
    failed_patch(text, namespace).or_else(|| failed_apply(text))
}

/// A client-side apply says `cannot patch "NAME" with kind KIND: ...`.
fn failed_patch<'a>(text: &'a str, namespace: &str) -> Option<FailedWrite<'a>> {
    let (_, rest) = text.split_once("cannot patch \"")?;
    let (name, rest) = rest.split_once("\" with kind ")?;
    let (kind, refusal) = rest.split_once(": ")?;
    let object = ObjectRef::new(kind, namespace, name);
    Some(FailedWrite { object, refusal })
}

/// A server-side apply names its object as `NAMESPACE/NAME GROUP/VERSION, Kind=KIND: ...`.
fn failed_apply(text: &str) -> Option<FailedWrite<'_>> {
    let mut phrases = SERVER_SIDE_FAILURES.iter();
    let (_, rest) = phrases.find_map(|phrase| text.split_once(phrase))?;
    let (namespace, rest) = rest.split_once('/')?;
    let (name, rest) = rest.split_once(' ')?;
    let (group, rest) = rest.split_once('/')?;
    let (_version, rest) = rest.split_once(", Kind=")?;
    let (kind, refusal) = rest.split_once(": ")?;
    let object = ObjectRef::new(kind, namespace, name).in_group(group);
    Some(FailedWrite { object, refusal })
}

/// The error reads `KIND "NAME" in namespace "NAMESPACE" exists and cannot be imported ...`.
fn foreign_object(error: &str) -> Option<ObjectRef> {
    let (before, _) = error.split_once("\" exists and cannot be imported")?;
    let (before, namespace) = before.rsplit_once("\" in namespace \"")?;
    let (before, name) = before.rsplit_once(" \"")?;
    let kind = before.rsplit(' ').next()?;
    Some(ObjectRef::new(kind, namespace, name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::sync::Redactor;

    fn described(error: &str) -> Vec<String> {
        causes_in(error, "shop")
            .iter()
            .map(|cause| cause.describe(&Redactor::default()))
            .collect()
    }

    #[test]
    fn each_object_of_an_error_is_a_cause() {
        let error = r#"Upgrade "a" failed: cannot patch "setup" with kind Job: spec.template: Invalid value: "a && b": field is immutable && server-side apply failed for object ops/conf /v1, Kind=ConfigMap: data: Forbidden: field is immutable when `immutable` is set"#;
        assert_eq!(
            described(error),
            [
                "Job shop/setup: spec.template cannot be changed",
                "ConfigMap ops/conf: data cannot be changed"
            ]
        );
    }

    #[test]
    fn a_separator_in_a_secret_shows_none_of_it() {
        let error = r#"cannot patch "db" with kind Secret: bad patch {"a":"x && hunter2"}: no"#;
        assert_eq!(described(error), ["Secret shop/db: bad patch (hidden): no"]);
    }

    #[test]
    fn an_object_of_no_release_is_named() {
        let error = r#"unable to continue with update: ClusterRole "view" in namespace "" exists and cannot be imported into the current release"#;
        assert_eq!(
            described(error),
            [
                "ClusterRole view: it already exists, and Helm's ownership annotations do not name this release"
            ]
        );
    }
}
