//! A parsed YAML or JSON document that remembers where each key was written, so that `check` can point at a field and
//! `--fix` can cut it out. The `yaml` and `json_stream` modules build it.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Map, Value};

/// One value in a document. Children are in an `Arc` because a YAML alias shares the node that it names.
#[derive(Debug)]
pub enum Node {
    Scalar(Value),
    Sequence(Vec<Arc<Node>>),
    Mapping(Mapping),
}

#[derive(Debug)]
pub struct Mapping {
    pub entries: Vec<Entry>,
    /// Whether it is written in braces, which YAML calls flow style.
    pub is_flow: bool,
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    /// Whether the key is an unquoted `<<`, which merges in the entries of other mappings.
    pub is_merge: bool,
    pub value: Arc<Node>,
    /// The bytes from the start of the key to the end of the value.
    pub span: Range<usize>,
}

/// An entry, and the mapping that it is written in. For a merged entry, that is not the mapping that was searched.
#[derive(Clone, Copy, Debug)]
pub struct FoundEntry<'a> {
    pub mapping: &'a Mapping,
    pub entry: &'a Entry,
}

impl Node {
    /// The items of a sequence. Any other node has none.
    pub fn items(&self) -> &[Arc<Self>] {
        match self {
            Self::Sequence(items) => items,
            _ => &[],
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(Value::Null))
    }

    pub fn first_key_offset(&self) -> Option<usize> {
        let Self::Mapping(mapping) = self else {
            return None;
        };
        Some(mapping.entries.first()?.span.start)
    }

    /// The entry that gives `key` its value. As in kubectl, what is written last wins, even if it is a merge. Within
    /// one merge the first source wins.
    pub fn find(&self, key: &str) -> Option<FoundEntry<'_>> {
        let Self::Mapping(mapping) = self else {
            return None;
        };
        for entry in mapping.entries.iter().rev() {
            if entry.is_merge {
                let mut sources = entry.value.merge_sources().into_iter();
                if let Some(merged) = sources.find_map(|source| source.find(key)) {
                    return Some(merged);
                }
            } else if entry.key == key {
                return Some(FoundEntry { mapping, entry });
            }
        }
        None
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.find(key)?.entry.value)
    }

    /// The node that these keys lead to, one inside the other.
    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        let mut node = self;
        for key in keys {
            node = node.get(key)?;
        }
        Some(node)
    }

    /// What this node merges in as the value of `<<`: itself, or each of its items.
    pub fn merge_sources(&self) -> Vec<&Self> {
        match self {
            Self::Sequence(items) => items.iter().map(Arc::as_ref).collect(),
            _ => vec![self],
        }
    }

    pub fn to_value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::Sequence(items) => items.iter().map(|item| item.to_value()).collect(),
            Self::Mapping(_) => {
                let mut members = Map::new();
                self.insert_members(&mut members);
                Value::Object(members)
            }
        }
    }

    /// Inserts the mapping's entries, with merges expanded. A later insert replaces an earlier one, so entries are
    /// inserted from the lowest precedence to the highest. See [`Self::find`] for that order.
    fn insert_members(&self, members: &mut Map<String, Value>) {
        let Self::Mapping(mapping) = self else { return };
        for entry in &mapping.entries {
            if entry.is_merge {
                for source in entry.value.merge_sources().into_iter().rev() {
                    source.insert_members(members);
                }
            } else {
                members.insert(entry.key.clone(), entry.value.to_value());
            }
        }
    }
}
