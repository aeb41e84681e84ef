use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::fields;

const ADDRESS: [&str; 5] = [
    "/apiVersion",
    "/kind",
    "/metadata",
    "/metadata/name",
    "/metadata/namespace",
];
/// Other values that a field would accept on a create.
const ALTERNATIVES: &[&[&str]] = &[
    &["ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany"],
    &["Filesystem", "Block"],
    &["Delete", "Retain"],
    &["Immediate", "WaitForFirstConsumer"],
    &["OrderedReady", "Parallel"],
    &["Indexed", "NonIndexed"],
    &["ClusterIP", "NodePort", "LoadBalancer"],
    &["Local", "Cluster", "Namespaced"],
    &["IPv4", "IPv6"],
    &["SingleStack", "PreferDualStack", "RequireDualStack"],
    &["Never", "OnFailure", "PreemptLowerPriority"],
    &["IfNotPresent", "Always"],
    &["NoSchedule", "NoExecute"],
    &["Persistent", "Ephemeral"],
    &["File", "ReadWriteOnceWithFSType"],
    &["BestEffort", "NotBestEffort"],
    &["Terminating", "NotTerminating"],
    &["1Gi", "2Gi", "3Gi", "4Gi", "5Gi"],
    &["100m", "200m"],
    &["1h", "2h"],
    &["b25l", "dHdv"],
];
const SPELLINGS: &[(&str, &str)] = &[
    ("1Gi", "1073741824"),
    ("2Gi", "2147483648"),
    ("4Gi", "4096Mi"),
    ("100m", "0.1"),
    ("1", "1000m"),
    ("1k", "1e3"),
    ("1h", "60m"),
    ("2020-01-01T00:00:00Z", "2020-01-01T01:00:00+01:00"),
];

#[derive(Clone)]
pub enum Mutation {
    Omit(String),
    Set(String, Value),
    /// A merge patch from the seed.
    Merge(Value),
}

impl std::fmt::Debug for Mutation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Omit(pointer) => write!(f, "omit {pointer}"),
            Self::Set(pointer, value) => write!(f, "set {pointer} to {value}"),
            Self::Merge(patch) => write!(f, "merge {patch}"),
        }
    }
}

impl Mutation {
    /// Omits, empties, changes, respells or reorders one field, or makes one of the seed's own changes.
    pub fn pick(rng: &mut Rng, object: &Value, extras: &[Value]) -> Option<Self> {
        if !extras.is_empty() && rng.u8(..3) == 0 {
            return rng.choice(extras).cloned().map(Self::Merge);
        }
        let mut fields = fields(object, "");
        fields.retain(|(pointer, _)| !ADDRESS.contains(&pointer.as_str()));
        let how = rng.u8(..8);
        let mutation = |(pointer, value): &(String, &Value)| {
            let new = match how {
                0 | 1 => return Some(Self::Omit(pointer.clone())),
                2 => emptied(value),
                3..=5 => changed(value, rng),
                6 => SPELLINGS
                    .iter()
                    .find(|(text, _)| value == text)
                    .map(|(_, other)| json!(other)),
                _ => value
                    .as_array()
                    .filter(|items| items.len() > 1)
                    .map(|items| items.iter().rev().cloned().collect()),
            };
            Some(Self::Set(pointer.clone(), new?))
        };
        let mut candidates: Vec<_> = fields.iter().filter_map(mutation).collect();
        if candidates.is_empty() {
            candidates.extend(
                fields
                    .iter()
                    .map(|(pointer, _)| Self::Omit(pointer.clone())),
            );
        }
        rng.choice(candidates)
    }

    pub fn applied_to(self, object: &mut Value) -> Option<Self> {
        match &self {
            Self::Set(pointer, value) => *object.pointer_mut(pointer)? = value.clone(),
            Self::Merge(patch) => json_patch::merge(object, patch),
            Self::Omit(pointer) => {
                let remove: json_patch::Patch =
                    serde_json::from_value(json!([{"op": "remove", "path": pointer}])).unwrap();
                json_patch::patch(object, &remove).ok()?;
            }
        }
        Some(self)
    }
}

fn emptied(value: &Value) -> Option<Value> {
    Some(match value {
        Value::String(_) => json!(""),
        Value::Array(_) => json!([]),
        Value::Object(_) => json!({}),
        Value::Number(_) => json!(0),
        Value::Bool(_) | Value::Null => return None,
    })
}

fn changed(value: &Value, rng: &mut Rng) -> Option<Value> {
    Some(match value {
        Value::Bool(flag) => json!(!flag),
        Value::Number(number) => json!(number.as_i64()? + if rng.bool() { 1 } else { -1 }),
        Value::String(text) => match ALTERNATIVES
            .iter()
            .find(|group| group.contains(&text.as_str()))
        {
            Some(group) => {
                json!(rng.choice(Vec::from_iter(group.iter().filter(|other| *other != text)))?)
            }
            None => json!(format!("{text}1")),
        },
        _ => return None,
    })
}
