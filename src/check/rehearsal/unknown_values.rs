//! Filters out the API server's validation errors (faults) that may be caused only by a value that Git does not show,
//! such as a Flux variable or an encrypted value.
//!
//! The real sync has those values, so such faults are not reported.

use serde_json::Value;

use super::fault::Fault;
use crate::check::pair::value_at;
use crate::cluster::CauseReason;
use crate::manifest::unknown::{is_unknown, is_wholly_unknown};
use crate::object::{Kind, Path as FieldPath};

/// Removes the faults that an unknown value in `manifest` may have caused.
pub fn remove_doubtful(faults: &mut Vec<Fault>, kind: Kind<'_>, manifest: &Value) {
    let count_before = faults.len();
    faults.retain(|fault| !is_doubtful(fault, kind, manifest));
    // A doubtful fault can cause NotFound faults at other fields: the API server ignores a pod's invalid volume, and
    // then reports each mount of it as not found. Those mounts are not traced to their volume here, so one doubtful
    // fault removes every NotFound fault.
    if faults.len() < count_before {
        faults.retain(|fault| !fault.has_reason(CauseReason::NotFound));
    }
}

fn is_doubtful(fault: &Fault, kind: Kind<'_>, manifest: &Value) -> bool {
    let Some(cause) = fault.api_cause() else {
        return false;
    };
    if matches!(
        cause.reason,
        CauseReason::MissingRight | CauseReason::Undeclared
    ) {
        return false;
    }
    let value = value_at(manifest, &fault.field);
    if has_unknown(value) {
        return true;
    }
    // The API server moves a Secret's `stringData` into `data`, and reports a fault there.
    if kind == Kind::SECRET && fault.field.keys().next() == Some("data") {
        return has_unknown(&manifest["data"]) || has_unknown(&manifest["stringData"]);
    }
    if matches!(cause.reason, CauseReason::Required | CauseReason::Forbidden) {
        return has_unknown_beside_path(manifest, &fault.field);
    }
    // The API server has its own names for some fields. If the manifest lacks the field, the fault may be about any
    // value.
    value.is_null() && has_unknown(manifest)
}

/// Whether a sibling of `field`, or a sibling of one of its ancestors, has an unknown value. Such a value, as in a
/// Service's `type`, can decide whether other fields are required or forbidden.
fn has_unknown_beside_path(manifest: &Value, field: &FieldPath) -> bool {
    for depth in 0..field.depth() {
        let ancestor = value_at(manifest, &field.prefix(depth));
        if let Some(members) = ancestor.as_object()
            && members.values().any(is_wholly_unknown)
        {
            return true;
        }
    }
    false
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
    use serde_json::json;

    use super::super::fault::Cause;
    use super::*;
    use crate::cluster::ApiCause;

    #[test]
    fn only_a_fault_near_an_unknown_value_is_in_doubt() {
        let manifest = json!({"spec": {"type": "${TYPE}", "host": "a.${DOMAIN}", "port": 0}, "other": {"a": 1}});
        for (reason, field, expected) in [
            (CauseReason::Invalid, "spec.host", true),
            (CauseReason::Required, "spec.type", true),
            (CauseReason::Forbidden, "spec.port", true),
            (CauseReason::Invalid, "spec.port", false),
            (CauseReason::Required, "other.b", false),
            (CauseReason::Undeclared, "spec.host", false),
        ] {
            let fault = Fault {
                field: FieldPath::of(field),
                cause: Cause::Api(ApiCause {
                    reason,
                    field: field.to_owned(),
                    message: String::new(),
                }),
            };
            assert_eq!(
                is_doubtful(&fault, Kind::SERVICE, &manifest),
                expected,
                "{fault:?}"
            );
        }
    }
}
