//! A manifest made fit to send, and the doubts that come of what Git does not show.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::refusal::{Cause, Reason};
use crate::check::blame::follow;
use crate::manifest::unknown::{is_unknown, is_wholly_unknown};
use crate::object::{Kind, Path};

/// Without what the other rules report, and without the values whose very type is unknown.
pub fn sendable(manifest: &Value, namespace: Option<&str>) -> Value {
    let mut body = manifest.clone();
    drop_unknown(&mut body);
    let metadata = json!({
        "namespace": namespace, "resourceVersion": null, "uid": null, "managedFields": null, "creationTimestamp": null,
    });
    json_patch::merge(
        &mut body,
        &json!({"metadata": metadata, "sops": null, "status": null}),
    );
    body
}

fn drop_unknown(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !is_wholly_unknown(member));
            members.values_mut().for_each(drop_unknown);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unknown),
        _ => {}
    }
}

/// Takes out the addresses of a Service, which have to fit the ranges of one cluster.
pub fn without_addresses(kind: Kind<'_>, body: &mut Value) {
    let is_address = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.parse::<IpAddr>().is_ok())
    };
    if let Some(spec) = body
        .get_mut("spec")
        .and_then(Value::as_object_mut)
        .filter(|_| kind == Kind::SERVICE)
    {
        spec.retain(|key, value| match &**key {
            "clusterIP" => !is_address(value),
            "clusterIPs" => !is_address(&value[0]),
            key => !["ipFamilies", "ipFamilyPolicy"].contains(&key),
        });
    }
}

/// Takes out the causes that a variable or an encrypted value may account for.
pub fn remove_doubtful(causes: &mut Vec<Cause>, kind: Kind<'_>, manifest: &Value) {
    let count = causes.len();
    causes.retain(|cause| !is_doubtful(cause, kind, manifest));
    // The API server forgets a volume that it finds fault with, and then misses it.
    if causes.len() < count {
        causes.retain(|cause| cause.reason != Reason::NotFound);
    }
}

fn is_doubtful(cause: &Cause, kind: Kind<'_>, manifest: &Value) -> bool {
    let value = follow(manifest, &cause.field);
    let beside = || {
        let ancestors = (0..cause.field.0.len())
            .map(|length| follow(manifest, &Path(cause.field.0[..length].into())));
        ancestors
            .filter_map(Value::as_object)
            .flat_map(|members| members.values())
            .any(is_wholly_unknown)
    };
    match cause.reason {
        Reason::MissingRight | Reason::NotServed | Reason::Undeclared => false,
        _ if has_unknown(value) => true,
        // The API server moves `stringData` into `data`, and reports a fault there.
        _ if kind == Kind::SECRET && cause.field.keys().next() == Some("data") => {
            ["data", "stringData"]
                .iter()
                .any(|map| has_unknown(&manifest[map]))
        }
        Reason::Required | Reason::Forbidden => beside(),
        // It names some fields otherwise than a manifest does.
        _ => value.is_null() && has_unknown(manifest),
    }
}

fn has_unknown(value: &Value) -> bool {
    match value {
        Value::String(text) => is_unknown(text),
        Value::Array(items) => items.iter().any(has_unknown),
        Value::Object(members) => members
            .iter()
            .any(|(key, member)| is_unknown(key) || has_unknown(member)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fault_near_an_unknown_value_is_in_doubt() {
        let manifest = json!({"spec": {"type": "${TYPE}", "host": "a.${DOMAIN}", "port": 0}, "other": {"a": 1}});
        for (reason, field, expected) in [
            (Reason::Invalid, "spec.host", true),
            (Reason::Required, "spec.type", true),
            (Reason::Forbidden, "spec.port", true),
            (Reason::Invalid, "spec.port", false),
            (Reason::Required, "other.b", false),
            (Reason::Undeclared, "spec.host", false),
        ] {
            let cause = Cause {
                reason,
                field: Path::of(field),
                words: String::new(),
            };
            assert_eq!(
                is_doubtful(&cause, Kind::SERVICE, &manifest),
                expected,
                "{cause:?}"
            );
        }
    }
}
