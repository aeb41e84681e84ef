//! A Flux `HelmRelease`. Its conditions hold Helm's error, and Helm's records hold the rest.

use anyhow::Result;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::flux::{self, REQUESTED_AT};
use super::helm::{self, History};
use super::status::{Cause, Fault, SyncStatus};
use super::survey::Survey;
use super::tool::{CONCURRENT_SYNCS, Reading, Tool, list_objects, read_object};
use crate::cluster::{AnyObject, Fields};
use crate::gitops::{SyncKind, SyncName, non_empty_or};
use crate::object::Kind;
use crate::ops::procedure::Step;

const KIND: Kind<'static> = Kind::new("helm.toolkit.fluxcd.io", "HelmRelease");
/// The annotation that resets the failure counters. Without it, Flux does not retry a release that is out of retries.
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
const MAX_RELEASE_NAME_BYTES: usize = 53;

pub struct HelmRelease;

impl Tool for HelmRelease {
    /// Lists every `HelmRelease`, stuck or not, because `stuck` uses the list to tell which Helm releases Flux manages.
    fn list<'a>(&'a self, survey: &'a Survey) -> Reading<'a, Vec<SyncStatus>> {
        Box::pin(async move {
            let mut statuses = list_objects(survey, KIND, describe).await?;
            stream::iter(&mut statuses)
                .for_each_concurrent(CONCURRENT_SYNCS, |status| async move {
                    if let Err(error) = add_records_if_stuck(survey, status).await {
                        survey.record_error(&error);
                    }
                })
                .await;
            Ok(statuses)
        })
    }

    fn read<'a>(
        &'a self,
        survey: &'a Survey,
        name: &'a SyncName,
    ) -> Reading<'a, Option<SyncStatus>> {
        Box::pin(async move {
            let mut found = read_object(survey, KIND, name, describe).await?;
            if let Some(status) = &mut found
                && let Some(release) = &status.release
            {
                let history = History::read(&survey.cluster, release).await?;
                add_what_the_records_tell(survey, &history, status).await?;
            }
            Ok(found)
        })
    }

    fn manages(&self, sync: &SyncStatus, object: &AnyObject) -> bool {
        object.label("helm.toolkit.fluxcd.io/name") == Some(&sync.name.name)
            && object.label("helm.toolkit.fluxcd.io/namespace") == Some(&sync.name.namespace)
    }

    fn describe_request(&self, name: &SyncName) -> String {
        format!("reset the retries of {name}, and ask Flux to reconcile it")
    }

    fn request_sync(&self, sync: &SyncStatus, token: &str) -> Option<Step> {
        let write = flux::annotate(sync, &[REQUESTED_AT, RESET_AT], token)?;
        Some(Step::write(self.describe_request(&sync.name), write))
    }

    fn keep_objects(&self, sync: &SyncStatus) -> Option<Step> {
        flux::suspend(sync)
    }

    fn is_past_pruning(&self, sync: &SyncStatus) -> bool {
        let object = sync.object.as_ref();
        object.is_some_and(|object| object.condition("Ready")["status"] == "True")
    }
}

fn describe(survey: &Survey, object: &AnyObject) -> SyncStatus {
    let mut status = flux::describe(survey, SyncKind::HelmRelease, object, || failures(object));
    status.targets.insert(target_namespace(object).to_owned());
    if !status.is_remote {
        status.release = Some(installed_release(object).unwrap_or_else(|| wanted_release(object)));
    }
    status.uninstalling_setting = uninstalling_setting(object);
    status
}

fn failures(object: &AnyObject) -> Vec<Cause> {
    let ready = object.condition("Ready");
    if let Some(installed) = installed_release(object)
        && ready["reason"] == "UninstallFailed"
        && has_new_target(object, &installed)
    {
        let problem =
            format!("it now names another release, and the uninstall of {installed} fails");
        let steps = "To keep the release, put its earlier releaseName, targetNamespace and storageNamespace back in Git, \
                     and then run `gitops-guard stuck` again";
        return vec![Cause::new(Fault::NeedsPerson(steps.to_owned()), problem)];
    }
    // `Released` is read first. After a rollback, `Ready` reports only the rollback, while `Released` still has the
    // cause.
    let released = object.condition("Released");
    let Some(failed) = [released, ready]
        .into_iter()
        .find(|c| c["status"] == "False")
    else {
        return Vec::new();
    };
    let mut causes = helm::causes_in(failed.text("message"), target_namespace(object));
    if object.condition("Stalled")["reason"] == "RetriesExceeded" {
        causes.push(Cause::new(
            Fault::Unknown,
            "Flux has used up its retries, and will not try again by itself",
        ));
    }
    causes
}

async fn add_records_if_stuck(survey: &Survey, status: &mut SyncStatus) -> Result<()> {
    if let Some(release) = &status.release
        && !status.causes.is_empty()
    {
        let history = History::read_among_many(survey, release).await?;
        add_what_the_records_tell(survey, &history, status).await?;
    }
    Ok(())
}

async fn add_what_the_records_tell(
    survey: &Survey,
    history: &History,
    status: &mut SyncStatus,
) -> Result<()> {
    if !history.may_hold_data(&survey.policy) {
        status.uninstalling_setting = None;
    }
    if !status.causes.is_empty() && !status.is_being_deleted() {
        history.explain(survey, status).await?;
        // Flux unlocks a pending record by itself, but has no way out of this state.
        if let Some(cause) = history.unfinished_uninstall()
            && !status.is_busy
        {
            status.causes.push(cause);
        }
    }
    helm::explain_deletes(survey, history, status).await
}

fn target_namespace(object: &AnyObject) -> &str {
    non_empty_or(object.text("spec.targetNamespace"), &object.path.namespace)
}

/// The release that Flux has last worked on.
fn installed_release(object: &AnyObject) -> Option<SyncName> {
    let newest = object.items("status.history").first()?;
    let storage = non_empty_or(
        object.text("status.storageNamespace"),
        &object.path.namespace,
    );
    Some(SyncName::new(
        SyncKind::Release,
        storage,
        newest.text("name"),
    ))
}

/// The release that the spec asks for.
fn wanted_release(object: &AnyObject) -> SyncName {
    let own_name = &object.path.name;
    let default_name = match object.text("spec.targetNamespace") {
        "" => own_name.clone(),
        target => format!("{target}-{own_name}"),
    };
    let name = non_empty_or(object.text("spec.releaseName"), &default_name);
    let storage = non_empty_or(object.text("spec.storageNamespace"), &object.path.namespace);
    SyncName::new(SyncKind::Release, storage, &shortened(name))
}

/// Flux cuts a long name to 40 characters, and adds 12 digits of its hash.
fn shortened(name: &str) -> String {
    if name.len() <= MAX_RELEASE_NAME_BYTES {
        return name.to_owned();
    }
    let hash = Sha256::digest(name);
    let digits = hash[..6]
        .iter()
        .fold(0_u64, |number, byte| number << 8 | u64::from(*byte));
    format!("{}-{digits:012x}", &name[..name.floor_char_boundary(40)])
}

fn has_new_target(object: &AnyObject, installed: &SyncName) -> bool {
    let installed_in = object.at("status.history")[0].text("namespace");
    *installed != wanted_release(object) || installed_in != target_namespace(object)
}

/// The setting, if any, by which Flux answers a failure of the next attempt with an uninstall.
fn uninstalling_setting(object: &Value) -> Option<&'static str> {
    let upgrade = object.at("spec.upgrade.remediation");
    if upgrade["strategy"] == "uninstall" && is_switched_on(upgrade) {
        return Some("spec.upgrade.remediation");
    }
    let has_failed_install = object.condition("Released")["reason"] == "InstallFailed";
    if has_failed_install && is_switched_on(object.at("spec.install.remediation")) {
        return Some("spec.install.remediation");
    }
    None
}

fn is_switched_on(remediation: &Value) -> bool {
    remediation["retries"].as_i64().unwrap_or(0) != 0 || remediation["remediateLastFailure"] == true
}
