//! The steps that delete a `StatefulSet` and create it again, while its pods and claims stay.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::saved::SavedSet;
use super::size::Sizes;
use super::snapshot::SetSnapshot;
use super::stateful_set::{StatefulSet, is_from_resize};
use crate::cluster::objects::ObjectPath;
use crate::ops::procedure::{Plan, Step, Write, steps};
use crate::ops::storage::Claim;
use crate::ops::workload::{self, Labels, SetClaim};

const RESTORE_MANAGERS: &str =
    "restore its managedFields, so that the next server-side apply has no conflict";

/// Plans the whole replacement of `live`.
pub fn plan_from_start(
    plan: &mut Plan,
    snapshot: &SetSnapshot,
    live: &StatefulSet,
    sizes: &Sizes,
) -> Result<()> {
    let copy = snapshot.copy_of(live)?;
    plan_saving(plan, snapshot, &copy)?;
    plan_removal(plan, snapshot, live)?;
    plan_creation(plan, snapshot, &copy, sizes)?;
    plan.then(delete_copy(snapshot, &copy));
    Ok(())
}

/// Plans what is left once the delete of the saved `StatefulSet` has been sent.
pub fn plan_after_delete(
    plan: &mut Plan,
    snapshot: &SetSnapshot,
    copy: &SavedSet,
    sizes: &Sizes,
) -> Result<()> {
    match &snapshot.live {
        None => plan_creation(plan, snapshot, copy, sizes)?,
        Some(old) if old.is_terminating() => {
            plan_removal(plan, snapshot, old)?;
            plan_creation(plan, snapshot, copy, sizes)?;
        }
        Some(new) => plan.then_all(restore_as_saved(snapshot, new, copy)),
    }
    plan.then(delete_copy(snapshot, copy));
    Ok(())
}

/// Gives the held pods and claims to a new `StatefulSet`. A sync may have created that with the old size, and it must
/// have the old replicas before it is saved and replaced in its turn.
pub fn plan_handover(plan: &mut Plan, snapshot: &SetSnapshot) -> Result<()> {
    if let Some(saved) = &snapshot.saved
        && let Some(new) = &snapshot.live
        && !snapshot.has_copy_of(new)
    {
        let old = saved.copy.set.to_value()?;
        workload::plan_handover(plan, &old, &new.to_any()?, None, &snapshot.dependents);
    }
    Ok(())
}

fn plan_removal(plan: &mut Plan, snapshot: &SetSnapshot, live: &StatefulSet) -> Result<()> {
    steps::refuse_foreign_finalizers(live, "the StatefulSet")?;
    workload::plan_removal(plan, &live.to_any()?, &snapshot.dependents, &Labels::new());
    Ok(())
}

fn plan_saving(plan: &mut Plan, snapshot: &SetSnapshot, copy: &SavedSet) -> Result<()> {
    let name = SavedSet::config_map_name(copy.set.name());
    let data = copy.to_config_map_data()?;
    let write = match &snapshot.saved {
        Some(stored) if stored.copy.to_config_map_data()? == data => return Ok(()),
        Some(stored) => Write::patch(&stored.config_map, json!({"data": data})),
        None => Write::Create {
            object: ObjectPath::new::<ConfigMap>(copy.set.namespace(), &name),
            manifest: json!({"metadata": {"name": name}, "data": data}),
        },
    };
    let description = format!("save the StatefulSet in the ConfigMap {name}");
    plan.then(Step::write(description, write));
    Ok(())
}

fn plan_creation(
    plan: &mut Plan,
    snapshot: &SetSnapshot,
    copy: &SavedSet,
    sizes: &Sizes,
) -> Result<()> {
    let description = "create the StatefulSet again from its saved copy, with the new size";
    let write = Write::Create {
        object: copy.set.path(),
        manifest: copy.manifest(sizes)?,
    };
    plan.then(Step::write(description.to_owned(), write));

    workload::announce_handover(plan, &snapshot.dependents);
    plan.then(Step::later(RESTORE_MANAGERS.to_owned()));
    if copy.set.deletes_claims_when_deleted() {
        for claim in copy.claim_owners.keys() {
            plan.then(Step::later(describe_adoption(claim)));
        }
    }
    Ok(())
}

/// The steps that make `new` like the saved `StatefulSet`. A sync may have created it, and not this command.
fn restore_as_saved(snapshot: &SetSnapshot, new: &StatefulSet, copy: &SavedSet) -> Vec<Step> {
    let mut handover = Vec::new();
    let saved_managers = copy.set.managed_fields();
    if let Some(write) = steps::restore_field_managers(new, saved_managers, is_from_resize) {
        handover.push(Step::write(RESTORE_MANAGERS.to_owned(), write));
    }
    if new.deletes_claims_when_deleted() {
        for SetClaim { claim, .. } in &snapshot.dependents.claims {
            if let Some(step) = adopt(claim, new, copy) {
                handover.push(step);
            }
        }
    }
    handover
}

/// Makes `new` own a claim that the old `StatefulSet` owned. The controller does that too, but not for the claims of
/// scaled-down replicas.
fn adopt(claim: &Claim, new: &StatefulSet, copy: &SavedSet) -> Option<Step> {
    let old_reference = copy.claim_owners.get(claim.name())?;
    let mut owners = claim.owners().to_vec();
    let is_adopted = owners.iter().any(|owner| owner.uid == new.uid());
    let has_controller = owners.iter().any(|owner| owner.controller == Some(true));
    if is_adopted || has_controller {
        return None;
    }
    owners.push(OwnerReference {
        uid: new.uid().to_owned(),
        ..old_reference.clone()
    });
    let write = steps::set_owners(claim, &owners);
    Some(Step::write(describe_adoption(claim.name()), write))
}

fn describe_adoption(claim: &str) -> String {
    format!("make the new StatefulSet an owner of the PVC {claim}")
}

fn delete_copy(snapshot: &SetSnapshot, copy: &SavedSet) -> Step {
    let name = SavedSet::config_map_name(copy.set.name());
    let description = format!("delete the ConfigMap {name}");
    match &snapshot.saved {
        // A user who may not delete the copy must still get the StatefulSet back.
        Some(stored) => {
            Step::write(description, Write::delete(&stored.config_map)).without_dry_run()
        }
        None => Step::later(description),
    }
}
