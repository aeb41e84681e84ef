//! Looks up a field in the manifest that a client-side apply has recorded in the last-applied
//! annotation. The rules for leftover and omitted fields learn there whether Git has that field.

use crate::object::lookup::identity;
use crate::object::{Json, Path, PathStep, Side};

/// The members that identify a list's item. A mount and a port have a name too, but do not merge
/// by it, so the name comes last.
const MERGE_KEYS: [&str; 4] = ["mountPath", "containerPort", "port", "name"];

/// The value in `manifest` that corresponds to `path` in `object`. A list may be in another order in the manifest, so
/// its items are matched by their merge key.
pub fn value_in_manifest<'m>(
    manifest: Json<'m>,
    object: Json<'_>,
    side: Side,
    path: &Path,
) -> Json<'m> {
    let mut in_manifest = manifest;
    let mut in_object = object;
    for step in path.steps() {
        in_object = step.follow(in_object, side);
        in_manifest = match step {
            PathStep::Key(key) => in_manifest.get(key),
            PathStep::Item { .. } => matching_item(in_manifest, in_object),
        };
    }
    in_manifest
}

fn matching_item<'m>(list: Json<'m>, wanted: Json<'_>) -> Json<'m> {
    let merge_key = MERGE_KEYS
        .into_iter()
        .find(|key| wanted.get(key).is_present());
    // An item with no merge key is identified by its whole value.
    let keys = merge_key.as_slice();
    let wanted_identity = identity(wanted, keys);
    list.items()
        .find(|item| identity(*item, keys) == wanted_identity)
        .unwrap_or_default()
}
