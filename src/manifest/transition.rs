// TRANSITION: this whole file goes once nothing uses it.
use super::{Baseline, ManifestFile, objects_as_applied};
use crate::object::Kind;
use serde_json::Value;
pub fn as_applied(
    kind: Kind<'_>,
    baseline: Baseline,
    sent: Value,
    crd: Option<&Value>,
) -> (Value, Value) {
    let objects = objects_as_applied(kind, baseline, sent, crd);
    (objects.live, objects.sent)
}
impl ManifestFile {
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let position = self.position_of(offset);
        (position.line, position.column)
    }
    pub fn excerpt(&self, offset: usize) -> (String, String) {
        let excerpt = self.excerpt_at(offset);
        (excerpt.before, excerpt.after)
    }
    pub fn comments(&self) -> Vec<(usize, &str)> {
        self.yaml_comments()
            .into_iter()
            .map(|comment| (comment.offset, comment.text))
            .collect()
    }
    pub fn is_sealed(&self) -> bool {
        self.has_sops_mac()
    }
}
