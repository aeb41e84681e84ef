//! What the change does to each application's objects, with no value of a Secret.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

use super::pair::{Fate, Pair, Synced};
use crate::object::text::printable;
use crate::output::Diff;

const MAX_LINE_BYTES: usize = 400;

pub fn of(pairs: &[Pair<'_>]) -> Vec<Diff> {
    let mut by_root = BTreeMap::<String, String>::new();
    for pair in pairs {
        let (before, after, what) = match *pair {
            Pair::Created(after) => (None, Some(after), "created"),
            Pair::Updated { before, after } if before.object.value != after.object.value => {
                (Some(before), Some(after), "changed")
            }
            Pair::Removed {
                fate: Fate::Moved(_),
                ..
            }
            | Pair::Updated { .. }
            | Pair::Ambiguous => continue,
            Pair::Removed {
                before,
                fate: Fate::Reinstalled(_),
                ..
            } => (Some(before), None, "deleted and made anew"),
            Pair::Removed {
                before,
                is_pruned: true,
                ..
            } => (Some(before), None, "deleted"),
            Pair::Removed { before, .. } => (
                Some(before),
                None,
                "removed from Git, and left in the cluster",
            ),
            Pair::InDoubt { before, .. } => (
                Some(before),
                None,
                "removed here, and perhaps kept elsewhere",
            ),
        };
        let Some(it) = after.or(before) else { continue };
        let text = format!(
            "# {}: {what}\n{}",
            printable(&it.object.shown().to_string(), 600),
            lines(before, after)
        );
        by_root
            .entry(it.root.to_string())
            .or_default()
            .push_str(&text);
    }
    by_root
        .into_iter()
        .map(|(application, text)| Diff { application, text })
        .collect()
}

fn lines(before: Option<Synced>, after: Option<Synced>) -> String {
    if before
        .iter()
        .chain(&after)
        .any(|it| it.object.is_fed_by_secret())
    {
        return "# A Secret has fed it, so its values are not shown.\n".to_owned();
    }
    let [earlier, later] = [before, after].map(|it| it.map(|it| &it.object.value));
    let yaml = |value: Option<&Value>, other: Option<&Value>| {
        let shown = value.map(|value| without_secrets(value, other.unwrap_or(value), false));
        shown
            .and_then(|shown| serde_saphyr::to_string(&shown).ok())
            .unwrap_or_default()
    };
    let (earlier, later) = (yaml(earlier, None), yaml(later, earlier));
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(&earlier, &later);
    let text = diff.unified_diff().missing_newline_hint(false).to_string();
    text.lines()
        .flat_map(|line| [printable(line, MAX_LINE_BYTES), "\n".into()])
        .collect()
}

/// A Secret may lie within another object, and its labels and annotations may hold a copy of it.
fn without_secrets(value: &Value, earlier: &Value, is_secret: bool) -> Value {
    match value {
        Value::Object(members) => {
            let is_root = value["kind"] == "Secret" && !is_secret;
            let member = |(key, member): (&String, &Value)| {
                let hides = is_secret
                    || (is_root && !["apiVersion", "kind", "type", "immutable"].contains(&&**key));
                let mut shown = without_secrets(member, &earlier[key], hides);
                if is_root && key == "metadata" {
                    let plain = ["name", "namespace"]
                        .into_iter()
                        .filter_map(|it| Some((it, member.get(it)?)));
                    plain.for_each(|(key, value)| shown[key] = value.clone());
                }
                (key.clone(), shown)
            };
            Value::Object(members.iter().map(member).collect())
        }
        _ if is_secret => if value == earlier {
            "(hidden)"
        } else {
            "(hidden, and changed)"
        }
        .into(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| without_secrets(item, &earlier[index], false))
            .collect(),
        _ => value.clone(),
    }
}
