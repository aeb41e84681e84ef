//! Decides which values of a Secret the guard may reveal. Every message and every patch is checked here.

use crate::object::{Kind, Path};

/// Whether the value at `path` may appear in a message or a patch. Patches reach the audit log, and
/// a Secret's annotations can hold a copy of its data.
pub fn may_show(kind: Kind<'_>, path: &Path) -> bool {
    if kind != Kind::SECRET {
        return true;
    }
    let mut keys = path.keys();
    match keys.next() {
        Some("type" | "immutable") => keys.next().is_none(),
        Some("metadata") => matches!(
            keys.next(),
            Some("resourceVersion" | "uid" | "finalizers" | "labels" | "ownerReferences")
        ),
        _ => false,
    }
}
