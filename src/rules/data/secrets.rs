use crate::object::{Kind, Path};

/// Whether the value at `path` may appear in a message or a patch. Patches reach the audit log, and a Secret's
/// annotations can hold a copy of its data.
pub fn may_show(kind: Kind<'_>, path: &Path) -> bool {
    let mut keys = path.keys();
    kind != Kind::SECRET
        || matches!(
            (keys.next(), keys.next()),
            (Some("type" | "immutable"), None)
                | (
                    Some("metadata"),
                    Some("resourceVersion" | "uid" | "finalizers" | "labels" | "ownerReferences")
                )
        )
}
