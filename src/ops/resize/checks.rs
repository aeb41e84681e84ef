//! The reasons not to replace a `StatefulSet`. `resize` looks for them before its first write.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::stateful_set::StatefulSet;
use crate::cluster::{Cluster, WriteMode};

/// Fails if a new `StatefulSet` would treat the pods or claims otherwise than `live` does.
pub fn refuse_to_disturb(live: &StatefulSet) -> Result<()> {
    // The status alone records the revision of the pods below a partition.
    let partition = live.partition().unwrap_or(0);
    ensure!(
        partition == 0 || !live.is_rolling_out(),
        "its rollout is held at partition {partition}, which a new StatefulSet would forget; finish the rollout first"
    );

    let mut writers = live.managed_fields().iter();
    let was_scaled = writers.any(|entry| entry.subresource.as_deref() == Some("scale"));
    ensure!(
        !(was_scaled && live.deletes_claims_when_scaled()),
        "its replicas are not set by its manifest, so a sync that created it again could scale it down and delete \
         claims; set whenScaled to Retain first"
    );
    Ok(())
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
