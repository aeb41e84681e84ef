//! The fields at which a tool sends the live value, whatever Git says: Flux's `spec.ignore`, and Argo CD's
//! `ignoreDifferences` under `RespectIgnoreDifferences=true`. `SyncPolicy` applies them before a sync is predicted.

use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::spec::{Metadata, non_empty_or, read_lenient};
use super::{argo, flux};
use crate::object::Kind;

/// Some fields of the objects that a selector matches.
#[derive(Clone, Debug)]
pub(super) struct IgnoredFields {
    target: flux::Selector,
    /// JSON pointers, in which `*` stands for each item of a list.
    pointers: Vec<String>,
}

impl IgnoredFields {
    pub fn of_flux_rule(rule: &flux::IgnoreRule) -> Self {
        Self {
            target: rule.target.clone(),
            pointers: rule.paths.clone(),
        }
    }

    /// Reads an item of an Application's `ignoreDifferences`.
    pub fn of_argo_rule(rule: &Value) -> Self {
        let paths: argo::IgnoredPaths = read_lenient(rule);
        let mut pointers = paths.json_pointers;
        for expression in &paths.jq_path_expressions {
            pointers.push(jq_path_to_pointer(expression));
        }
        Self {
            // Argo CD selects the objects with the same four keys as Flux.
            target: read_lenient(rule),
            pointers,
        }
    }

    /// Gives `sent` the live value of each field that one of the `rules` ignores in it.
    pub fn copy_all(rules: &[Self], kind: Kind<'_>, live: &Value, sent: &mut Value) {
        let metadata: Metadata = read_lenient(&sent["metadata"]);
        for rule in rules {
            if rule.applies_to(kind, &metadata) {
                rule.copy_live_values(live, sent);
            }
        }
    }

    fn applies_to(&self, kind: Kind<'_>, metadata: &Metadata) -> bool {
        // A manifest that names no namespace may end up in any.
        let matches_namespace = metadata.namespace.is_empty()
            || matches_pattern(&self.target.namespace, &metadata.namespace);
        matches_namespace
            && matches_pattern(&self.target.group, kind.group)
            && matches_pattern(&self.target.kind, kind.name)
            && matches_pattern(&self.target.name, &metadata.name)
    }

    fn copy_live_values(&self, live: &Value, sent: &mut Value) {
        for pointer in &self.pointers {
            let tokens: Vec<&str> = pointer.split('/').skip(1).collect();
            copy_at(live, sent, &tokens);
        }
    }
}

/// Converts a jq path to a JSON pointer. Only a plain path such as `.spec.ports[].nodePort` is understood, and any
/// other expression matches no field.
fn jq_path_to_pointer(expression: &str) -> String {
    expression
        .replace("[]?", "/*")
        .replace("[]", "/*")
        .replace('.', "/")
}

/// Whether a selector's pattern matches `text`. Argo CD's patterns are globs. Flux's are regular expressions, of which
/// only `.*` is understood. An empty pattern matches everything.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    let glob = non_empty_or(pattern, "*").replace(".*", "*");
    WildMatch::new(&glob).matches(text)
}

/// Copies from `live` to `sent` the value that the tokens of a JSON pointer lead to.
fn copy_at(live: &Value, sent: &mut Value, tokens: &[&str]) {
    let Some((token, rest)) = tokens.split_first() else {
        sent.clone_from(live);
        return;
    };
    match (live, sent) {
        (Value::Array(live), Value::Array(sent)) => copy_in_items(live, sent, token, rest),
        (Value::Object(live), Value::Object(sent)) => copy_in_member(live, sent, token, rest),
        _ => {}
    }
}

fn copy_in_items(live: &[Value], sent: &mut [Value], token: &str, rest: &[&str]) {
    for (index, (live_item, sent_item)) in live.iter().zip(sent).enumerate() {
        if token == "*" || token.parse() == Ok(index) {
            copy_at(live_item, sent_item, rest);
        }
    }
}

fn copy_in_member(
    live: &Map<String, Value>,
    sent: &mut Map<String, Value>,
    token: &str,
    rest: &[&str],
) {
    let key = token.replace("~1", "/").replace("~0", "~");
    if rest.is_empty() {
        match live.get(&key) {
            Some(value) => sent.insert(key, value.clone()),
            None => sent.remove(&key),
        };
    } else if let Some(live_member) = live.get(&key)
        && let Some(sent_member) = sent.get_mut(&key)
    {
        copy_at(live_member, sent_member, rest);
    }
}
