//! A parsed document that remembers where each key was written.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Map, Value};

/// An alias shares the node that it names.
#[derive(Debug)]
pub enum Node {
    Scalar(Value),
    Sequence(Vec<Arc<Node>>),
    Mapping(Mapping),
}

#[derive(Debug)]
pub struct Mapping {
    pub entries: Vec<Entry>,
    /// Whether it is written in braces.
    pub is_flow: bool,
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    /// Whether the key is an unquoted `<<`.
    pub is_merge: bool,
    pub value: Arc<Node>,
    /// From the start of the key to the end of the value, in bytes.
    pub span: Range<usize>,
}

/// An entry, and the mapping that it is written in, which after a merge is not the one that was asked.
#[derive(Clone, Copy, Debug)]
pub struct Written<'a> {
    pub mapping: &'a Mapping,
    pub entry: &'a Entry,
}

impl Node {
    pub fn items(&self) -> &[Arc<Self>] {
        if let Self::Sequence(items) = self {
            items
        } else {
            &[]
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Scalar(value) = self {
            value.as_str()
        } else {
            None
        }
    }

    /// As in kubectl, what is written last wins, even if it is a merge. Within one merge the first source wins.
    pub fn find(&self, key: &str) -> Option<Written<'_>> {
        let Self::Mapping(mapping) = self else {
            return None;
        };
        mapping.entries.iter().rev().find_map(|entry| {
            if entry.is_merge {
                entry
                    .value
                    .merge_sources()
                    .find_map(|source| source.find(key))
            } else {
                (entry.key == key).then_some(Written { mapping, entry })
            }
        })
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.find(key).map(|written| &*written.entry.value)
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn merge_sources(&self) -> impl DoubleEndedIterator<Item = &Self> {
        let alone = (!matches!(self, Self::Sequence(_))).then_some(self);
        alone
            .into_iter()
            .chain(self.items().iter().map(|item| &**item))
    }

    pub fn to_value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::Sequence(items) => items.iter().map(|item| item.to_value()).collect(),
            Self::Mapping(_) => {
                let mut members = Map::new();
                self.write_members(&mut members);
                Value::Object(members)
            }
        }
    }

    fn write_members(&self, members: &mut Map<String, Value>) {
        let Self::Mapping(mapping) = self else { return };
        for entry in &mapping.entries {
            if entry.is_merge {
                entry
                    .value
                    .merge_sources()
                    .rev()
                    .for_each(|source| source.write_members(members));
            } else {
                members.insert(entry.key.clone(), entry.value.to_value());
            }
        }
    }
}
