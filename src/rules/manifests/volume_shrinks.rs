//! An operator's object that asks for smaller volumes than it has.
//!
//! No CRD's schema forbids that, so the API server alone would accept it. But Kubernetes cannot shrink a volume, and
//! the operator either refuses the change in a webhook of its own or never carries it out.

use serde_json::Value;

use super::declared::DeclaredObject;
use crate::model::{Class, Finding, Rule, Scope};
use crate::object::{Kind, Path, Quantity};
use crate::rules::kinds::operators;

pub static VOLUME_SHRINKS: Rule = Rule {
    id: "volume-shrinks",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "A database, or another operator's object with data, asks for a smaller volume than before. Volumes cannot \
            shrink. This is a finding for CloudNativePG, whose webhook refuses the change, and otherwise a warning.",
};

/// The keys that give a volume's size, below a key with one of the [`VOLUME_WORDS`] or as one.
const SIZE_KEYS: [&str; 5] = [
    "size",
    "storage",
    "storageSize",
    "allocatedStorage",
    "diskSize",
];
const VOLUME_WORDS: [&str; 4] = ["storage", "volume", "disk", "persist"];

/// Whether the operator is known to refuse the change, so that the sync fails.
pub fn is_refused_for(kind: Kind<'_>) -> bool {
    kind == Kind::new("postgresql.cnpg.io", "Cluster")
}

pub fn find(earlier: &Value, later: DeclaredObject<'_>) -> Option<Finding<'static>> {
    operators::find(later.kind)?;
    let path = smaller_size(&earlier["spec"], &later.manifest["spec"], Path::of("spec"))?;
    let problem = if is_refused_for(later.kind) {
        "is smaller than before, and the operator's webhook refuses to shrink a volume"
    } else {
        "is smaller than before, and a volume cannot shrink"
    };
    let remedy = "Keep the old size, or restore a backup into a new object with smaller volumes";
    Some(Finding::at(&VOLUME_SHRINKS, path, problem, remedy))
}

/// The first path at or below `path` at which a volume's size has become smaller.
fn smaller_size(earlier: &Value, later: &Value, path: Path) -> Option<Path> {
    match (earlier, later) {
        (Value::Object(_), Value::Object(members)) => members
            .iter()
            .find_map(|(key, member)| smaller_size(&earlier[key], member, path.clone().key(key))),
        (Value::Array(old_items), Value::Array(items)) => {
            // Items without names can be told apart only by their places.
            let mut pairs = old_items.iter().zip(items).enumerate();
            pairs.find_map(|(index, (old, new))| {
                let is_same_item = old_items.len() == items.len() && old["name"] == new["name"];
                smaller_size(old, new, path.clone().item(index, index)).filter(|_| is_same_item)
            })
        }
        _ => (is_size_of_volume(&path) && quantity(later)? < quantity(earlier)?).then_some(path),
    }
}

fn is_size_of_volume(path: &Path) -> bool {
    let keys: Vec<String> = path.keys().map(str::to_lowercase).collect();
    let has_word = |word: &str| keys.iter().any(|key| key.contains(word));
    let is_size = path
        .keys()
        .next_back()
        .is_some_and(|key| SIZE_KEYS.contains(&key));
    is_size
        && VOLUME_WORDS.iter().any(|word| has_word(word))
        && !has_word("ephemeral")
        && !has_word("limits")
}

fn quantity(value: &Value) -> Option<Quantity> {
    match value {
        Value::String(text) => Quantity::parse(text),
        other => Quantity::parse(&other.to_string()),
    }
}
