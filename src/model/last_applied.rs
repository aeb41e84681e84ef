//! The annotation in which a client-side apply records its manifest.

use crate::object::{Document, Json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn annotation(metadata: Json<'_>) -> Json<'_> {
    metadata.get("annotations").get(LAST_APPLIED)
}

/// Hands `look` the manifest, which is absent if the annotation is missing or is not JSON.
pub fn with_manifest<T>(metadata: Json<'_>, look: impl FnOnce(Json<'_>) -> T) -> T {
    let text = annotation(metadata).string();
    look(
        Document::parse(&text)
            .as_ref()
            .map(Document::root)
            .unwrap_or_default(),
    )
}
