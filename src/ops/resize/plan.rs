//! What a resize would do, and the checks that come before its first write. The API server judges them by dry runs.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::fields::{deletes_its_claims, retention};
use super::size::Sizes;
use super::state::{Site, State};
use super::step::Step;
use crate::ops::procedure::objects::is_terminating;
use crate::ops::procedure::ownership::managers;

/// The main steps, in words.
pub async fn rehearse(site: &Site<'_>, state: &State, sizes: &Sizes) -> Result<Vec<String>> {
    let live = state.live.as_ref().filter(|live| !is_terminating(live));
    let Some(live) = live.filter(|live| state.must_replace(live, sizes) || state.saved.is_none())
    else {
        // An earlier run was cut off after the delete. No claim's fault may stand in the way of the create.
        let create = state
            .saved
            .as_ref()
            .filter(|_| live.is_none())
            .map(Step::Create);
        return Ok(create
            .iter()
            .chain([&Step::Forget])
            .map(|step| step.purpose(site))
            .collect());
    };
    let mut steps = Vec::new();
    for (claim, size) in state.small_claims(sizes) {
        let name = claim.name();
        ensure!(
            claim.object["status"]["phase"] == "Bound",
            "the claim {name} is not bound, so it cannot grow"
        );
        let (grow, class) = (
            Step::Grow(claim, size),
            claim.object["spec"]["storageClassName"].as_str(),
        );
        let hint = || match class.filter(|class| !class.is_empty()) {
            Some(class) => format!(
                "its storage class {class} must have allowVolumeExpansion, and its quota room"
            ),
            None => "only a claim that has a storage class can grow".to_owned(),
        };
        grow.take(site, sizes, true)
            .await
            .map_err(|error| anyhow::anyhow!("{error:#} ({})", hint()))?;
        steps.push(grow.purpose(site));
    }
    if state.must_replace(live, sizes) {
        refuse_to_disturb(live)?;
        let copy = state.copy_of(live);
        let retain = deletes_its_claims(live).then_some(Step::Retain(live));
        for step in [Step::Save(state.copy_of(live))]
            .into_iter()
            .chain(retain)
            .chain([Step::Orphan(live)])
        {
            step.take(site, sizes, true).await?;
            steps.push(step.purpose(site));
        }
        rehearse_creation(site, copy.manifest(sizes)).await?;
        steps.push(Step::Create(&copy).purpose(site));
    }
    Ok(steps)
}

fn refuse_to_disturb(live: &Value) -> Result<()> {
    // The status alone records the revision of the pods below a partition.
    let partition = live["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_u64()
        .unwrap_or(0);
    ensure!(
        partition == 0 || live["status"]["currentRevision"] == live["status"]["updateRevision"],
        "its rollout is held at partition {partition}, which a new StatefulSet would forget; finish the rollout first"
    );
    let is_scaled = managers(live)
        .iter()
        .any(|entry| entry["subresource"] == "scale");
    ensure!(
        !is_scaled || retention(live)["whenScaled"] != "Delete",
        "its replicas are not set by its manifest, so a sync that created it again could scale it down and delete \
         claims; set whenScaled to Retain first"
    );
    Ok(())
}

/// Under another name, since a dry run under the same one shows only that the name is taken.
async fn rehearse_creation(site: &Site<'_>, mut manifest: Value) -> Result<()> {
    json_patch::merge(
        &mut manifest,
        &json!({"metadata": {"name": null, "generateName": site.name}}),
    );
    let created = site
        .cluster
        .create(site.set(), &manifest, true)
        .await
        .context("it could not be created again")?;
    let created: Value =
        serde_json::from_str(&created.context("a dry run of its creation met a conflict")?)?;
    ensure!(
        created["spec"]["template"] == manifest["spec"]["template"],
        "a webhook or policy would change its pod template on creation, and so restart its pods"
    );
    Ok(())
}
