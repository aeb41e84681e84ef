//! One reason why the API server refuses an object, tied to a field of its manifest. A refusal can name several.

use serde_json::Value;

use super::field_notation;
use crate::check::pair::value_at;
use crate::cluster::{ApiCause, ApiError, CauseReason};
use crate::object::{Path as FieldPath, PathStep};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// This is empty if the API server names no field.
    pub field: FieldPath,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The API server refused a dry run with this cause.
    Api(ApiCause),
    /// The API server does not serve the object's API version and kind, so nothing could be sent.
    NotServed { message: String },
}

impl Fault {
    pub fn all_in(refusal: &ApiError, manifest: &Value) -> Vec<Self> {
        let causes = refusal.causes().into_iter();
        causes
            .map(|cause| Self {
                field: field_of(&cause, manifest),
                cause: Cause::Api(cause),
            })
            .collect()
    }

    pub fn not_served(manifest: &Value) -> Self {
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let kind = manifest["kind"].as_str().unwrap_or_default();
        Self::not_served_because(format!("{api_version} has no {kind}"))
    }

    pub fn not_served_because(message: String) -> Self {
        Self {
            field: FieldPath::of("apiVersion"),
            cause: Cause::NotServed { message },
        }
    }

    pub fn api_cause(&self) -> Option<&ApiCause> {
        match &self.cause {
            Cause::Api(cause) => Some(cause),
            Cause::NotServed { .. } => None,
        }
    }

    pub fn has_reason(&self, reason: CauseReason) -> bool {
        self.api_cause().is_some_and(|cause| cause.reason == reason)
    }

    /// Says what is wrong. The text can quote any value of the object.
    pub fn message(&self) -> &str {
        match &self.cause {
            Cause::Api(cause) => &cause.message,
            Cause::NotServed { message } => message,
        }
    }

    /// Says what is wrong without quoting anything, for an object that may hold a Secret's value.
    pub fn message_without_values(&self) -> &'static str {
        let Some(cause) = self.api_cause() else {
            return "its API version is not served";
        };
        match cause.reason {
            CauseReason::Required => "a value is required",
            CauseReason::Forbidden => "it is not allowed there",
            CauseReason::NotFound => "it refers to something that is not there",
            CauseReason::Immutable => "it cannot be changed",
            CauseReason::Invalid => "the value is invalid",
            CauseReason::Undeclared => "the schema has no such field",
            CauseReason::Conflict => "another field manager owns it",
            CauseReason::MissingRight => "the user lacks the RBAC permission",
            CauseReason::Denied => "a policy or a quota denies it",
        }
    }

    /// Whether the two are one fault, although its list item may have moved or its value may have changed.
    fn is_like(&self, other: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.api_cause(), other.api_cause()) else {
            return false;
        };
        own.reason == theirs.reason
            && own.detail() == theirs.detail()
            && self.field.keys().eq(other.field.keys())
    }
}

/// Removes from `faults` one equal or similar fault for each of the `known` faults. A second fault of the same sort
/// remains, and so counts as new.
pub fn remove_known(faults: &mut Vec<Fault>, known: &[Fault]) {
    for known_fault in known {
        let equal = faults.iter().position(|fault| fault == known_fault);
        let similar = faults.iter().position(|fault| fault.is_like(known_fault));
        if let Some(index) = equal.or(similar) {
            faults.remove(index);
        }
    }
}

/// Removes from `manifest` the fields that the faults call undeclared. Returns whether it had any of them.
pub fn remove_undeclared(manifest: &mut Value, faults: &[Fault]) -> bool {
    let mut has_removed = false;
    for fault in faults {
        if fault.has_reason(CauseReason::Undeclared) {
            has_removed |= remove_field(manifest, &fault.field).is_some();
        }
    }
    has_removed
}

fn remove_field(manifest: &mut Value, field: &FieldPath) -> Option<Value> {
    let (last, parents) = field.steps().split_last()?;
    let mut parent = manifest;
    for step in parents {
        parent = match step {
            PathStep::Key(key) => parent.get_mut(key.as_str())?,
            PathStep::Item { sent, .. } => parent.get_mut(*sent)?,
        };
    }
    parent.as_object_mut()?.remove(last.as_key()?)
}

fn field_of(cause: &ApiCause, manifest: &Value) -> FieldPath {
    let field = field_notation::parse(&cause.field, manifest);
    // The API server reports an invalid label at the whole map, and quotes the label's key or value.
    let Some(members) = value_at(manifest, &field).as_object() else {
        return field;
    };
    for (key, value) in members {
        let quotes_value = value
            .as_str()
            .is_some_and(|text| cause.quotes_invalid_value(text));
        if quotes_value || cause.quotes_invalid_value(key) {
            return field.key(key);
        }
    }
    field
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invalid_variable(index: usize, value: &str) -> Fault {
        Fault {
            field: FieldPath::of("env").item(index, index),
            cause: Cause::Api(ApiCause {
                reason: CauseReason::Invalid,
                field: format!("env[{index}]"),
                message: format!("Invalid value: {value:?}: too odd"),
            }),
        }
    }

    #[test]
    fn a_known_fault_hides_one_like_it_and_no_more() {
        let mut faults = vec![invalid_variable(1, "a"), invalid_variable(2, "b")];
        remove_known(&mut faults, &[invalid_variable(0, "c")]);
        assert_eq!(faults, [invalid_variable(2, "b")]);
    }
}
