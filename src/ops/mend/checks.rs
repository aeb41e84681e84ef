//! Checks, before the first write, the permissions that `mend` needs only later in its run. The dry runs of the first
//! plan already test the other permissions.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;

use super::copy::as_new_object;
use super::course::Course;
use super::replacement::Replacement;
use super::snapshot::Snapshot;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{ApiErrorKind, Cluster, WriteMode};
use crate::ops::procedure::Write;
use crate::ops::sync::journal::Journal;
use crate::ops::sync::replaceable::ReplaceableKind;

pub async fn before_first_write(
    cluster: &Cluster,
    course: &Course,
    snapshot: &Snapshot,
) -> Result<()> {
    // A run that only cleans up after an earlier one should get as far as it can.
    if course.verdict.is_some() {
        return Ok(());
    }
    if !course.journal.is_empty() {
        require(cluster, &["patch", "delete"], &Journal::path(course.name())).await?;
    }
    for sync in [&snapshot.sync, &snapshot.parent].into_iter().flatten() {
        if let Some(object) = &sync.object {
            require(cluster, &["patch"], &object.path).await?;
        }
    }
    for replacement in &snapshot.replacements {
        let path = replacement.old.path();
        if replacement.old.kind == ReplaceableKind::Job {
            require(
                cluster,
                &["delete"],
                &ObjectPath::new::<Pod>(&path.namespace, ""),
            )
            .await?;
            continue;
        }
        require(cluster, &["create", "patch"], &path).await?;
        require(cluster, &["patch", "delete"], &replacement.copy_path).await?;
        rehearse_return(cluster, replacement).await?;
    }
    Ok(())
}

async fn require(cluster: &Cluster, verbs: &[&str], object: &ObjectPath) -> Result<()> {
    let place = match object.namespace.as_str() {
        "" => "the cluster".to_owned(),
        namespace => format!("the namespace {namespace}"),
    };
    for verb in verbs {
        ensure!(
            cluster.may(verb, object).await?,
            "you may not {verb} {} in {place}",
            object.resource
        );
    }
    Ok(())
}

/// Fails if the old object could not be created again. A dry run shows that while the object still exists, since
/// admission runs before the API server finds the name taken.
async fn rehearse_return(cluster: &Cluster, replacement: &Replacement) -> Result<()> {
    // A Service is skipped, because the live Service still has the node ports that the dry run would ask for.
    let is_service = replacement.old.kind == ReplaceableKind::Service;
    let Some(intact) = replacement.intact().filter(|_| !is_service) else {
        return Ok(());
    };
    let write = Write::Create {
        object: intact.path.clone(),
        manifest: as_new_object(intact),
    };
    match write.send(cluster, WriteMode::DryRun).await {
        // The old object's share of a quota is free once it has gone.
        Err(error) if ApiErrorKind::of(&error) != Some(ApiErrorKind::QuotaExceeded) => {
            Err(error).with_context(|| format!("{} could not be brought back", replacement.title()))
        }
        _ => Ok(()),
    }
}
