//! The webhook's warning for a new claim that has the name of an earlier claim whose volume is in the trash.
//!
//! The guard never rebinds the old volume by itself, since people also delete a claim in order to get an empty one. But
//! after a revert or a forced sync, nobody expects an empty volume.

use jiff::Timestamp;

use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::{Kind, Path};
use crate::rules::storage::record::restore_command;
use crate::rules::storage::{Claim, ClaimName, Retention, Volume};
use crate::rules::{Check, Context, Run};

pub static CLAIM_STARTS_EMPTY: Rule = Rule {
    id: "claim-starts-empty",
    class: Class::Trash,
    scope: Scope::Writes {
        phases: &[Phase::Validate],
        operations: &[Operation::Create],
        kinds: Kinds::Only(&[Kind::CLAIM]),
    },
    about: "A PVC is created while the trash holds the volume of an earlier PVC with the same name. The new PVC \
            starts empty, so the guard warns, and names the command that brings the data back. There is no warning if \
            the PVC has a data source, or if its StorageClass gives it the old directory again.",
};

pub const CHECK: Check = Check {
    rules: &[&CLAIM_STARTS_EMPTY],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let namespace = context.write.namespace;
    let name = context.sent_metadata.get("name").string();
    let storage = context.facts.storage;

    // If the claim exists already, the API server is about to refuse this create, so no warning is needed.
    let exists = storage.claims.named(namespace, &name).is_some();
    if exists || context.is_own_write() || Claim::has_data_source(context.write.sent) {
        return Vec::new();
    }

    let earlier_volumes = storage.volumes.of_claim(&ClaimName::new(namespace, &name));
    let latest = earlier_volumes
        .filter(|(_, volume)| is_or_will_be_kept(context, volume))
        .max_by_key(|(_, volume)| kept_until(volume));
    let Some((volume_name, volume)) = latest else {
        return Vec::new();
    };
    if gets_the_old_folder(context, volume_name, volume) {
        return Vec::new();
    }

    let problem = format!(
        "this PVC starts empty, and the data of an earlier PVC with the same name is in the trash, in the volume \
         {volume_name}"
    );
    let restore = restore_command(namespace, &name, volume_name);
    let remedy = format!("To bring that data back, run {restore}");
    vec![Finding::at(
        &CLAIM_STARTS_EMPTY,
        Path::default(),
        problem,
        remedy,
    )]
}

/// Whether the volume is in the trash or on its way there. A forced sync creates the new claim before the old volume
/// has reached the trash.
fn is_or_will_be_kept(context: &Context<'_>, volume: &Volume) -> bool {
    let policy = context.settings.policy;
    volume.retention != Retention::Reclaimed
        || policy.keeps_in_trash(&volume.class, context.write.namespace)
}

/// When the volume leaves the trash. A volume that has not reached the trash yet sorts as the latest.
fn kept_until(volume: &Volume) -> Timestamp {
    match volume.retention {
        Retention::InTrash { until, .. } => until,
        _ => Timestamp::MAX,
    }
}

/// Whether the new claim gets the old volume's storage directory, and so its data. It does if its storage class names
/// directories after claims, or if an available static volume of that class has the same directory.
fn gets_the_old_folder(context: &Context<'_>, old_name: &str, old: &Volume) -> bool {
    let class = context.write.sent.at("spec.storageClassName").string();
    if old.class != *class {
        return false;
    }
    let volumes = context.facts.storage.volumes;
    let mut sharing = volumes.sharing(old_name, &old.locations);
    old.locations.follow_the_claim
        || sharing.any(|(_, other)| other.is_available && other.class == old.class)
}
