//! The reasons not to replace a `StatefulSet`. `resize` looks for them before its first write.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::stateful_set::StatefulSet;
use crate::cluster::{Cluster, WriteMode};
use crate::gitops::{SyncKind, SyncName, USUAL_ARGO_NAMESPACE};
use crate::ops::workload;

/// Fails if a new `StatefulSet` would treat the pods or claims otherwise than `live` does.
pub fn refuse_to_disturb(live: &StatefulSet) -> Result<()> {
    match workload::held_rollout(&live.to_value()?) {
        Some(reason) => bail!(reason),
        None => Ok(()),
    }
}

/// Helm's record would keep the old size, so Flux's next rollback would ask for it, and fail. Only an upgrade puts the
/// record right, and `mend` has Flux make one.
pub fn refuse_under_helm_release(live: &StatefulSet) -> Result<()> {
    let sync = live.view(|set| SyncName::of_object(set.get("metadata"), USUAL_ARGO_NAMESPACE));
    match sync {
        Some(sync) if sync.kind == SyncKind::HelmRelease => bail!(
            "a rollback of {sync} would still ask for the old size. Put the new size in Git, and once that upgrade has \
             failed, run `{}`, which grows the PVCs",
            sync.mend_command()
        ),
        _ => Ok(()),
    }
}

/// Fails if admission would refuse `manifest` or change its pod template.
///
/// The dry run has another name, since one under the same name would not return the object.
pub async fn rehearse_creation(
    cluster: &Cluster,
    live: &StatefulSet,
    mut manifest: Value,
) -> Result<()> {
    let other_name = json!({"metadata": {"name": null, "generateName": live.name()}});
    json_patch::merge(&mut manifest, &other_name);

    let answer = cluster
        .create(live.path().address(), &manifest, WriteMode::DryRun)
        .await
        .context("it could not be created again")?;
    let text = answer.context("a dry run of its creation met a conflict")?;

    // The templates are compared as JSON, so that a change to a field of any release counts.
    let created: Value = serde_json::from_str(&text)?;
    ensure!(
        created["spec"]["template"] == manifest["spec"]["template"],
        "a webhook or policy would change its pod template on creation, and so restart its pods"
    );
    Ok(())
}
