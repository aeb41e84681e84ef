//! The annotation in which a client-side apply records its manifest. Rules read it to learn what Git had set.

use crate::object::{Document, Json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn annotation(metadata: Json<'_>) -> Json<'_> {
    metadata.get("annotations").get(LAST_APPLIED)
}

/// Calls `inspect` with the recorded manifest, which is absent if the annotation is missing or is not JSON. The
/// manifest borrows from the unescaped text of the annotation, so it cannot be returned.
pub fn with_manifest<T>(metadata: Json<'_>, inspect: impl FnOnce(Json<'_>) -> T) -> T {
    let text = annotation(metadata).string();
    match Document::parse(&text) {
        Ok(manifest) => inspect(manifest.root()),
        Err(_) => inspect(Json::ABSENT),
    }
}
