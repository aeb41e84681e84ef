//! A Flux Kustomization. Its error is text alone, and names one object at a time.

use serde_json::Value;

use super::flux::{self, REQUESTED_AT};
use super::refusal;
use super::status::{Cause, Fault, ObjectRef, SyncStatus};
use super::survey::Survey;
use super::tool::{Reading, Tool, list_objects, read_object};
use crate::cluster::{AnyObject, Fields};
use crate::gitops::{SyncKind, SyncName};
use crate::object::Kind;
use crate::ops::procedure::Step;

const KIND: Kind<'static> = Kind::new("kustomize.toolkit.fluxcd.io", "Kustomization");
/// One of these follows the name of the object that a write has failed for.
const FAILED_WRITES: [&str; 3] = [" dry-run failed", " apply failed", " delete failed"];

pub struct Kustomization;

impl Tool for Kustomization {
    fn list<'a>(&'a self, survey: &'a Survey) -> Reading<'a, Vec<SyncStatus>> {
        Box::pin(list_objects(survey, KIND, describe))
    }

    fn read<'a>(
        &'a self,
        survey: &'a Survey,
        name: &'a SyncName,
    ) -> Reading<'a, Option<SyncStatus>> {
        Box::pin(read_object(survey, KIND, name, describe))
    }

    fn manages(&self, sync: &SyncStatus, object: &AnyObject) -> bool {
        object.label("kustomize.toolkit.fluxcd.io/name") == Some(&sync.name.name)
            && object.label("kustomize.toolkit.fluxcd.io/namespace") == Some(&sync.name.namespace)
    }

    fn describe_request(&self, name: &SyncName) -> String {
        format!("have Flux reconcile {name}")
    }

    fn request_sync(&self, sync: &SyncStatus, token: &str) -> Option<Step> {
        let write = flux::annotate(sync, &[REQUESTED_AT], token)?;
        Some(Step::write(self.describe_request(&sync.name), write))
    }

    fn keep_objects(&self, sync: &SyncStatus) -> Option<Step> {
        flux::suspend(sync)
    }

    fn declares(&self, parent: &SyncStatus, child: &SyncName) -> bool {
        let Some(object) = &parent.object else {
            return false;
        };
        let start = format!("{}_{}_", child.namespace, child.name);
        let end = format!("_{}", child.kind.title());
        inventory(object).any(|id| id.starts_with(&start) && id.ends_with(&end))
    }
}

/// Each id reads `NAMESPACE_NAME_GROUP_KIND`.
fn inventory(object: &Value) -> impl Iterator<Item = &str> {
    let entries = object.items("status.inventory.entries").iter();
    entries.map(|entry| entry.text("id"))
}

fn describe(survey: &Survey, object: &AnyObject) -> SyncStatus {
    let mut status = flux::describe(survey, SyncKind::Kustomization, object, || failures(object));
    if status.causes.is_empty() {
        return status;
    }
    // `Ready` changes with each attempt, so only the history tells when the failures began.
    if let Some(attempts) = failed_attempts(object)
        && !object.is_terminating()
    {
        status.since = attempts.time("firstReconciled");
    }
    let target = object.text("spec.targetNamespace");
    status.targets.insert(target.to_owned());
    for id in inventory(object) {
        let namespace = id.split('_').next().unwrap_or_default();
        status.targets.insert(namespace.to_owned());
    }
    status
}

/// The newest entry of the history, if it stands for attempts that have failed.
fn failed_attempts(object: &Value) -> Option<&Value> {
    let newest = object.items("status.history").first()?;
    if newest["lastReconciledStatus"] == "ReconciliationSucceeded" {
        return None;
    }
    Some(newest)
}

fn failures(object: &Value) -> Vec<Cause> {
    let ready = object.condition("Ready");
    if ready["status"] == "False" {
        return vec![cause_in(ready.text("reason"), ready.text("message"))];
    }
    // While Flux tries again, its status has no error.
    let Some(attempts) = failed_attempts(object) else {
        return Vec::new();
    };
    let reason = attempts.text("lastReconciledStatus");
    let problem = format!("its last attempt ended in {reason}, and Flux is trying again");
    vec![Cause::new(Fault::Unknown, problem)]
}

fn cause_in(reason: &str, message: &str) -> Cause {
    if reason == "HealthCheckFailed"
        && let Some(awaited) = only_awaited_sync(message)
    {
        let problem = format!("it waits for {awaited}");
        return Cause::new(Fault::WaitsFor(awaited), problem);
    }
    for phrase in FAILED_WRITES {
        if let Some((before, error)) = message.split_once(phrase)
            && let Some(object) = object_in(before.rsplit(' ').next().unwrap_or_default())
        {
            // A reason such as `(Invalid)` can come before the colon.
            let error = error.split_once(": ").map_or(error, |(_, rest)| rest);
            return refusal::cause_of(object, error);
        }
    }
    refusal::general_cause(message)
}

/// Flux writes `KIND/NAMESPACE/NAME`, or `KIND/NAME` for a cluster-scoped object.
fn object_in(word: &str) -> Option<ObjectRef> {
    let (kind, rest) = word.split_once('/')?;
    let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
    Some(ObjectRef::new(kind, namespace, name))
}

/// A failed health check ends in a list such as `[HelmRelease/shop/db status: 'Failed', ...]`. This gives the first of
/// its objects if all of them are syncs.
fn only_awaited_sync(message: &str) -> Option<SyncName> {
    let (_, list) = message.split_once(": [")?;
    let mut syncs = Vec::new();
    for (end, _) in list.match_indices(" status: ") {
        let object = object_in(list[..end].rsplit(' ').next()?)?;
        let kind = match object.kind.as_str() {
            "Kustomization" => SyncKind::Kustomization,
            "HelmRelease" => SyncKind::HelmRelease,
            _ => return None,
        };
        syncs.push(SyncName::new(kind, &object.namespace, &object.name));
    }
    syncs.into_iter().next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_its_object_and_field() {
        for (reason, message, expected) in [
            (
                "ReconciliationFailed",
                "StorageClass/fast dry-run failed (Invalid): parameters: Forbidden: updates to parameters are forbidden.",
                "StorageClass fast: parameters cannot be changed",
            ),
            (
                "PruneFailed",
                "delete failed, errors: ConfigMap/shop/a delete failed: no;",
                "ConfigMap shop/a: no;",
            ),
            (
                "HealthCheckFailed",
                "health check failed after 5s: timeout waiting for: [HelmRelease/ops/db status: 'InProgress']",
                "it waits for HelmRelease ops/db",
            ),
            ("BuildFailed", "no such file", "no such file"),
        ] {
            assert_eq!(cause_in(reason, message).to_string(), expected);
        }
    }

    #[test]
    fn a_wait_for_a_workload_too_is_a_cause_of_its_own() {
        let message =
            "waiting for: [HelmRelease/a/b status: 'Failed', Deployment/a/c status: 'Failed']";
        assert_eq!(only_awaited_sync(message), None);
    }
}
