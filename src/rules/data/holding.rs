use crate::object::Kind;
use crate::rules::Context;

pub const REMEDY: &str = "Deleting this object loses data. Revert this in Git, or move the data to a new object";

/// Whether deleting the live object, as a forced sync does after a 409 or 422, would destroy data.
pub fn holds_data(context: &Context<'_>) -> bool {
    let write = &context.write;
    let deletes_its_claims = || {
        let [retention, templates] =
            write.live.get("spec").pick(["persistentVolumeClaimRetentionPolicy", "volumeClaimTemplates"]);
        retention.get("whenDeleted").is("Delete") && !templates.is_blank()
    };
    [Kind::CLAIM, Kind::VOLUME, Kind::CRD].contains(&write.kind)
        || (write.kind == Kind::STATEFUL_SET && deletes_its_claims())
        || context.settings.policy.names_data_kind(write.kind)
}
