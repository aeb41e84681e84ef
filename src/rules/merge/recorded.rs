//! Reads the manifest that a client-side apply has recorded.

use crate::object::lookup::identity;
use crate::object::{Json, Path, Side, Step};

/// What `manifest` has in place of the value at `path` in `object`.
pub fn counterpart<'m>(
    mut manifest: Json<'m>,
    mut object: Json<'_>,
    side: Side,
    path: &Path,
) -> Json<'m> {
    const MERGE_KEYS: [&str; 4] = ["mountPath", "containerPort", "port", "name"];
    for step in &path.0 {
        object = step.follow(object, side);
        manifest = match step {
            Step::Key(key) => manifest.get(key),
            Step::Item { .. } => {
                let key = Vec::from_iter(
                    MERGE_KEYS
                        .into_iter()
                        .find(|key| object.get(key).is_present()),
                );
                manifest
                    .items()
                    .find(|item| identity(*item, &key) == identity(object, &key))
                    .unwrap_or_default()
            }
        };
    }
    manifest
}
