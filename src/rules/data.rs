//! What must not be lost, and what must not be shown.

use super::Case;
use crate::object::{Kind, Path};

pub const REMEDY: &str = "Deleting this object loses data. Revert this in Git, or move the data to a new object";

/// Whether deleting the live object, as a forced sync does after a 409 or 422, would destroy data.
pub fn holds_data(case: &Case<'_>) -> bool {
    let change = &case.change;
    let deletes_its_claims = || {
        let [retention, templates] =
            change.live.get("spec").pick(["persistentVolumeClaimRetentionPolicy", "volumeClaimTemplates"]);
        retention.get("whenDeleted").is("Delete") && !templates.is_blank()
    };
    [Kind::CLAIM, Kind::VOLUME, Kind::CRD].contains(&change.kind)
        || (change.kind == Kind::STATEFUL_SET && deletes_its_claims())
        || case.settings.policy.names_data_kind(change.kind)
}

/// Whether the value at `path` may appear in a message or a patch. Patches reach the audit log, and a Secret's
/// annotations can hold a copy of its data.
pub fn may_show(kind: Kind<'_>, path: &Path) -> bool {
    let mut keys = path.keys();
    kind != Kind::SECRET
        || matches!(
            (keys.next(), keys.next()),
            (Some("type" | "immutable"), None)
                | (Some("metadata"), Some("resourceVersion" | "uid" | "finalizers" | "labels"))
        )
}
