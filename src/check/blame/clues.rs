//! The words that are likely to be in the line that caused a finding. The `blame` module scores changed lines by them.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use serde_json::Value;

use crate::check::pair::{ObjectChange, SyncedObject, value_at};
use crate::gitops::scalar_texts;
use crate::object::Path as FieldPath;
use crate::repo::Tree;

/// The keys of kustomize, Flux, Argo CD and charts that rename an object or switch it off.
const KEYS_THAT_REMOVE: [&str; 7] = [
    "name",
    "namespace",
    "targetNamespace",
    "releaseName",
    "namePrefix",
    "nameSuffix",
    "enabled",
];

pub struct Clues {
    /// The words to look for in a line that the change removes.
    pub removed_words: BTreeSet<String>,
    /// The words to look for in a line that the change adds.
    pub added_words: BTreeSet<String>,
    /// The keys to look for in both added and removed lines.
    pub keys: BTreeSet<String>,
}

impl Clues {
    /// The clues to a changed field are its key, and the words that occur in only one version of its value.
    pub fn for_field(change: ObjectChange<'_>, field: &FieldPath) -> Self {
        let earlier_words = match change.before {
            Some(before) => words_in(value_at(before.manifest(), field)),
            None => BTreeSet::new(),
        };
        let later_words = words_in(value_at(change.after.manifest(), field));
        let mut keys = BTreeSet::new();
        if let Some(last_key) = field.keys().next_back() {
            keys.insert(last_key.to_owned());
        }
        Self {
            removed_words: &earlier_words - &later_words,
            added_words: &later_words - &earlier_words,
            keys,
        }
    }

    /// The clues to a removal are the object's own name, and the names of the roots and the files that contained the
    /// object.
    pub fn for_removal(removed: SyncedObject<'_>, earlier_tree: &Tree) -> Self {
        let mut names = BTreeSet::from([removed.name().to_owned(), removed.namespace().to_owned()]);
        for root in removed.root.lineage() {
            if let Some(declaration) = root.declaring_object() {
                names.insert(declaration.identity.name.clone());
            }
        }
        for path in &removed.root.plan().inputs {
            if let Ok(file) = earlier_tree.read(path)
                && file.mentions(removed.kind().name)
                && let Some(file_name) = path.file_name().and_then(OsStr::to_str)
            {
                names.insert(file_name.to_owned());
            }
        }
        Self {
            removed_words: names,
            added_words: BTreeSet::new(),
            keys: KEYS_THAT_REMOVE.into_iter().map(str::to_owned).collect(),
        }
    }
}

/// Returns every scalar within `value`, and its own keys if it is a map.
fn words_in(value: &Value) -> BTreeSet<String> {
    let mut words: BTreeSet<String> = scalar_texts(value).into_iter().collect();
    if let Some(members) = value.as_object() {
        words.extend(members.keys().cloned());
    }
    words
}
