//! What a change does to one object.

use std::path::Path;

use crate::object::Path as Field;
use crate::render::{Object, Root};

/// An object, with the root that syncs it and so its cluster, its tool and its files.
#[derive(Clone, Copy)]
pub struct Synced<'a> {
    pub root: Root<'a>,
    pub object: &'a Object,
}

pub enum Pair<'a> {
    Created(Synced<'a>),
    /// The two may be equal.
    Updated {
        before: Synced<'a>,
        after: Synced<'a>,
    },
    /// It leaves its root, which deletes it if `is_pruned`.
    Removed {
        before: Synced<'a>,
        fate: Fate<'a>,
        is_pruned: bool,
    },
    /// It would be pruned, unless it lives on. The doubt continues "may live on".
    InDoubt {
        before: Synced<'a>,
        doubt: String,
    },
    /// It is new, or one of several earlier objects.
    Ambiguous,
}

pub enum Fate<'a> {
    Gone,
    /// An object of its kind is new in the same place.
    Replaced(Synced<'a>),
    /// Another root has it now, or its own has another parent.
    Moved(Synced<'a>),
    /// The earlier Helm release, and the later.
    Reinstalled([String; 2]),
}

impl<'a> Synced<'a> {
    pub fn all_of(root: Root<'a>) -> impl Iterator<Item = Self> {
        root.node()
            .objects()
            .iter()
            .map(move |object| Self { root, object })
    }

    /// Unless a program has had a hand in it.
    pub fn own_file(self) -> Option<&'a Path> {
        self.object.written_at.as_ref().map(|(file, _)| &**file)
    }
}

/// The part of `field` that is fit to show, for these versions of an object.
pub fn shown_part(field: &Field, versions: &[Option<Synced>; 2]) -> Field {
    let reveals = |key| {
        versions
            .iter()
            .flatten()
            .any(|it| it.object.reveals_secret(key))
    };
    Field(
        field
            .0
            .iter()
            .take_while(|step| !step.as_key().is_some_and(reveals))
            .cloned()
            .collect(),
    )
}
