//! Shows what the change does to each application's objects, for `--diff`. No value of a Secret is shown.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value};
use similar::TextDiff;

use super::pair::{Pair, Removal, SyncedObject};
use crate::object::text::printable;
use crate::output::Diff;

const MAX_NAME_BYTES: usize = 600;
const MAX_LINE_BYTES: usize = 400;
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns one diff for each root that has a changed object.
pub fn by_application(pairs: &[Pair<'_>]) -> Vec<Diff> {
    let mut texts: BTreeMap<String, String> = BTreeMap::new();
    for object_diff in pairs.iter().filter_map(ObjectDiff::of) {
        let application = object_diff.subject.root.to_string();
        texts
            .entry(application)
            .or_default()
            .push_str(&object_diff.text());
    }
    texts
        .into_iter()
        .map(|(application, text)| Diff { application, text })
        .collect()
}

struct ObjectDiff<'a> {
    /// The version that the heading names.
    subject: SyncedObject<'a>,
    what_happens: &'static str,
    before: Option<SyncedObject<'a>>,
    after: Option<SyncedObject<'a>>,
}

impl<'a> ObjectDiff<'a> {
    /// Returns `None` for a pair that has nothing to show.
    fn of(pair: &Pair<'a>) -> Option<Self> {
        match *pair {
            Pair::Created(after) => Some(Self {
                subject: after,
                what_happens: "created",
                before: None,
                after: Some(after),
            }),
            Pair::Updated { before, after } if before.manifest() != after.manifest() => {
                Some(Self {
                    subject: after,
                    what_happens: "changed",
                    before: Some(before),
                    after: Some(after),
                })
            }
            Pair::Updated { .. } | Pair::Ambiguous => None,
            Pair::Removed {
                before,
                ref how,
                is_pruned,
            } => match how {
                // An object that has moved also has an `Updated` pair, which shows what changes in it.
                Removal::MovedTo(_) => None,
                Removal::Reinstalled(_) => Some(Self::removal(before, "deleted and made anew")),
                _ if is_pruned => Some(Self::removal(before, "deleted")),
                _ => Some(Self::removal(
                    before,
                    "removed from Git, and left in the cluster",
                )),
            },
            Pair::PossiblyRemoved { before, .. } => Some(Self::removal(
                before,
                "removed here, and perhaps kept elsewhere",
            )),
        }
    }

    fn removal(before: SyncedObject<'a>, what_happens: &'static str) -> Self {
        Self {
            subject: before,
            what_happens,
            before: Some(before),
            after: None,
        }
    }

    fn text(&self) -> String {
        let name = self.subject.object.shown().to_string();
        let heading = format!(
            "# {}: {}\n",
            printable(&name, MAX_NAME_BYTES),
            self.what_happens
        );
        let mut versions = self.before.iter().chain(&self.after);
        if versions.any(|version| version.object.is_fed_by_secret()) {
            return heading + "# A Secret has fed it, so its values are not shown.\n";
        }

        let earlier = self.before.map(SyncedObject::manifest);
        let later = self.after.map(SyncedObject::manifest);
        let earlier_yaml = redacted_yaml(earlier, None);
        let later_yaml = redacted_yaml(later, earlier);
        heading + &unified_diff(&earlier_yaml, &later_yaml)
    }
}

/// Returns the manifest as YAML without the values of Secrets, or an empty text if there is no manifest.
fn redacted_yaml(manifest: Option<&Value>, earlier: Option<&Value>) -> String {
    let Some(manifest) = manifest else {
        return String::new();
    };
    let redacted = redact_secrets(manifest, earlier.unwrap_or(manifest));
    serde_saphyr::to_string(&redacted).unwrap_or_default()
}

fn unified_diff(earlier: &str, later: &str) -> String {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(earlier, later);
    let unified = diff.unified_diff().missing_newline_hint(false).to_string();
    let mut text = String::new();
    for line in unified.lines() {
        text.push_str(&printable(line, MAX_LINE_BYTES));
        text.push('\n');
    }
    text
}

/// Redacts each Secret in `value`, at any depth, since another object can have a Secret within it. `earlier` is the
/// value at the same place before the change.
fn redact_secrets(value: &Value, earlier: &Value) -> Value {
    match value {
        Value::Object(members) if value["kind"] == "Secret" => redact_secret(members, earlier),
        Value::Object(members) => {
            let mut redacted = Map::new();
            for (key, member) in members {
                redacted.insert(key.clone(), redact_secrets(member, &earlier[key]));
            }
            Value::Object(redacted)
        }
        Value::Array(items) => {
            let mut redacted = Vec::new();
            for (index, item) in items.iter().enumerate() {
                redacted.push(redact_secrets(item, &earlier[index]));
            }
            Value::Array(redacted)
        }
        scalar => scalar.clone(),
    }
}

/// Hides all but what identifies the Secret. Even its labels and annotations may hold a copy of its data.
fn redact_secret(secret: &Map<String, Value>, earlier: &Value) -> Value {
    let mut redacted = Map::new();
    for (key, member) in secret {
        let shown = match key.as_str() {
            "apiVersion" | "kind" | "type" | "immutable" => redact_secrets(member, &earlier[key]),
            "metadata" => redact_metadata(member, &earlier[key]),
            _ => hide_values(member, &earlier[key]),
        };
        redacted.insert(key.clone(), shown);
    }
    Value::Object(redacted)
}

fn redact_metadata(metadata: &Value, earlier: &Value) -> Value {
    let mut redacted = hide_values(metadata, earlier);
    for key in ["name", "namespace"] {
        if let Some(value) = metadata.get(key) {
            redacted[key] = value.clone();
        }
    }
    redacted
}

/// Shows the keys of maps, and replaces every other value with a note that says only whether it has changed.
fn hide_values(value: &Value, earlier: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let mut hidden = Map::new();
            for (key, member) in members {
                hidden.insert(key.clone(), hide_values(member, &earlier[key]));
            }
            Value::Object(hidden)
        }
        _ if value == earlier => "(hidden)".into(),
        _ => "(hidden, and changed)".into(),
    }
}
