//! The steps of a resize. The next one follows from the cluster's state alone, so a run can be cut off anywhere.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::fields::{deletes_its_claims, is_ours};
use super::saved::Saved;
use super::size::{Size, Sizes};
use super::state::{Claim, Site, State};
use crate::cluster::{Address, PatchOptions};
use crate::ops::procedure::objects::{is_terminating, locked, owners, refuse_finalizers, uid_of};
use crate::ops::procedure::ownership::giving_back;

pub enum Step<'a> {
    Grow(&'a Claim, &'a Size),
    Save(Saved),
    /// Under `whenDeleted: Delete` the controller makes the set own its claims. Were it to do so just after the garbage
    /// collector had orphaned one, that claim would be collected. So the set lets go of them before it is deleted.
    Retain(&'a Value),
    SetOwners(&'a Claim, Vec<Value>),
    Orphan(&'a Value),
    Create(&'a Saved),
    /// Holds the patch.
    SetManagers(Value),
    Forget,
    Await(&'static str),
}

/// What can be done before the state is read again. Nothing, once the resize is done.
pub fn next<'a>(state: &'a State, sizes: &'a Sizes) -> Vec<Step<'a>> {
    let growth = Vec::from_iter(
        state
            .small_claims(sizes)
            .map(|(claim, size)| Step::Grow(claim, size)),
    );
    match (&state.live, &state.saved) {
        (None, saved) => Vec::from_iter(saved.as_ref().map(Step::Create)),
        (Some(live), _) if is_terminating(live) => {
            vec![Step::Await("the garbage collector to orphan its pods")]
        }
        (Some(live), _) if state.must_replace(live, sizes) && growth.is_empty() => {
            towards_deletion(state, live)
        }
        (Some(live), Some(saved)) if !state.must_replace(live, sizes) => {
            after_creation(state, live, saved)
        }
        (Some(_), _) => growth,
    }
}

fn towards_deletion<'a>(state: &'a State, live: &'a Value) -> Vec<Step<'a>> {
    let copy = state.copy_of(live);
    let is_seen = live["status"]["observedGeneration"] == live["metadata"]["generation"];
    let release = |claim: &'a Claim| {
        let others = Vec::from_iter(
            owners(&claim.object)
                .iter()
                .filter(|it| it["uid"] != *uid_of(live))
                .cloned(),
        );
        (others.len() < owners(&claim.object).len()).then_some(Step::SetOwners(claim, others))
    };
    let releases = Vec::from_iter(state.claims.iter().filter_map(release));
    if state.saved.as_ref() != Some(&copy) {
        vec![Step::Save(copy)]
    } else if deletes_its_claims(live) {
        vec![Step::Retain(live)]
    } else if deletes_its_claims(&copy.stateful_set) && !is_seen {
        vec![Step::Await(
            "the StatefulSet controller to let go of the claims",
        )]
    } else if releases.is_empty() {
        vec![Step::Orphan(live)]
    } else {
        releases
    }
}

/// `live` may be a sync's work as well as ours.
fn after_creation<'a>(state: &'a State, live: &'a Value, saved: &'a Saved) -> Vec<Step<'a>> {
    // The controller does this too, but not for the claims of scaled-down replicas.
    let adopt = |claim: &'a Claim| {
        let mut reference = saved
            .claim_owners
            .get(claim.name())
            .filter(|_| deletes_its_claims(live))?
            .clone();
        json_patch::merge(&mut reference, &json!({"uid": uid_of(live)}));
        let present = owners(&claim.object);
        let is_rival = |owner: &Value| owner["uid"] == *uid_of(live) || owner["controller"] == true;
        (!present.iter().any(is_rival))
            .then(|| Step::SetOwners(claim, [present, &[reference]].concat()))
    };
    let mut steps = Vec::from_iter(state.claims.iter().filter_map(adopt));
    if let Some(patch) = giving_back(&saved.stateful_set, live, is_ours) {
        steps.insert(0, Step::SetManagers(patch));
    }
    if steps.is_empty() {
        vec![Step::Forget]
    } else {
        steps
    }
}

impl Step<'_> {
    /// A write that loses a race is no error. The next reading of the state shows what is still to do.
    pub async fn take(&self, site: &Site<'_>, sizes: &Sizes, dry_run: bool) -> Result<()> {
        let cluster = site.cluster;
        let patch = async |address: Address<'_>, patch: Value| {
            cluster
                .patch(
                    address,
                    &patch,
                    PatchOptions {
                        dry_run,
                        status: false,
                    },
                )
                .await
                .map(drop)
        };
        let result = match self {
            Self::Grow(claim, size) => {
                let larger = json!({"spec": {"resources": {"requests": {"storage": size}}}});
                patch(site.claim(claim), locked(&claim.object, larger)).await
            }
            Self::Save(copy) => {
                let config_map =
                    json!({"metadata": {"name": site.copy_name}, "data": copy.data()?});
                match cluster.create(site.copy(), &config_map, dry_run).await {
                    Ok(None) => patch(site.copy(), config_map).await,
                    created => created.map(drop),
                }
            }
            Self::Retain(live) => {
                let retain = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
                patch(site.set(), locked(live, retain)).await
            }
            Self::SetOwners(claim, owners) => {
                patch(
                    site.claim(claim),
                    locked(
                        &claim.object,
                        json!({"metadata": {"ownerReferences": owners}}),
                    ),
                )
                .await
            }
            Self::Orphan(live) => {
                refuse_finalizers(live, "the StatefulSet")?;
                let version = live["metadata"]["resourceVersion"].as_str();
                cluster.delete_as_orphan(site.set(), version, dry_run).await
            }
            Self::Create(saved) => cluster
                .create(site.set(), &saved.manifest(sizes), dry_run)
                .await
                .map(drop),
            Self::SetManagers(entries) => patch(site.set(), entries.clone()).await,
            Self::Forget => cluster.delete(site.copy()).await,
            Self::Await(_) => Ok(()),
        };
        result.with_context(|| format!("cannot {}", self.purpose(site)))
    }

    pub fn purpose(&self, site: &Site<'_>) -> String {
        match self {
            Self::Grow(claim, size) => {
                let now = Size::requested_by(&claim.object)
                    .map(|now| format!(" from {now}"))
                    .unwrap_or_default();
                format!("grow the claim {}{now} to {size}", claim.name())
            }
            Self::Save(_) => format!("save the StatefulSet in the ConfigMap {}", site.copy_name),
            Self::Retain(_) => "set whenDeleted to Retain for the time being".to_owned(),
            Self::SetOwners(claim, _) => format!("set the owners of the claim {}", claim.name()),
            Self::Orphan(_) => {
                "delete the StatefulSet as an orphan, which keeps its pods and claims".to_owned()
            }
            Self::Create(_) => {
                "create the StatefulSet again from its saved copy, with the new size".to_owned()
            }
            Self::SetManagers(..) => "give its fields back to their managers".to_owned(),
            Self::Forget => format!("delete the ConfigMap {}", site.copy_name),
            Self::Await(event) => format!("wait for {event}"),
        }
    }
}
