//! A Flux Kustomization. Its error is text alone, and names one object at a time.

use serde_json::Value;

use super::flux::{self, REQUESTED_AT};
use super::refusal;
use super::status::{Cause, DeployedObject, Fault, ObjectRef, SyncStatus};
use super::survey::Survey;
use super::tool::{Reading, Tool, list_objects, read_object};
use crate::cluster::{AnyObject, Fields};
use crate::gitops::{SyncKind, SyncName};
use crate::object::Kind;
use crate::ops::procedure::Step;
use crate::policy::Policy;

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
        Box::pin(read_object(survey, KIND, name, |survey, object| {
            let mut status = describe(survey, object);
            status.deployed_data = data_in_inventory(&survey.policy, object);
            status
        }))
    }

    fn manages(&self, sync: &SyncStatus, object: &AnyObject) -> bool {
        object.label("kustomize.toolkit.fluxcd.io/name") == Some(&sync.name.name)
            && object.label("kustomize.toolkit.fluxcd.io/namespace") == Some(&sync.name.namespace)
    }

    fn describe_request(&self, name: &SyncName) -> String {
        format!("ask Flux to reconcile {name}")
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
        let child = ObjectRef::new(child.kind.title(), &child.namespace, &child.name);
        let inventory = flux::inventory(object);
        inventory.iter().any(|entry| entry.may_be(&child))
    }

    fn is_past_pruning(&self, sync: &SyncStatus) -> bool {
        let object = sync.object.as_ref();
        object.is_some_and(|object| has_reached_health_checks(object))
    }
}

/// Flux applies, updates the inventory, prunes, and then runs the health checks, which can take minutes.
fn has_reached_health_checks(kustomization: &Value) -> bool {
    let ready = kustomization.condition("Ready");
    if ready["status"] == "Unknown" {
        let progress = kustomization.condition("Reconciling").text("message");
        return progress.starts_with("Running health checks");
    }
    ready["status"] == "True" || ready["reason"] == "HealthCheckFailed"
}

fn data_in_inventory(policy: &Policy, kustomization: &Value) -> Option<Vec<DeployedObject>> {
    if kustomization.at("status.inventory").is_null() {
        return None;
    }
    let mut data = Vec::new();
    for object in flux::inventory(kustomization) {
        if object.may_hold_data(policy) {
            data.push(DeployedObject {
                object,
                is_kept_by_manifest: false,
            });
        }
    }
    Some(data)
}

/// The objects of a failed prune. Flux writes `KIND/NAMESPACE/NAME delete failed: CAUSE;` for each of them.
pub fn failed_deletes(kustomization: &Value) -> Vec<ObjectRef> {
    let message = kustomization.condition("Ready").text("message");
    let mut objects = Vec::new();
    for (end, _) in message.match_indices(" delete failed: ") {
        let last_word = message[..end].rsplit([' ', ';', '\n']).next();
        objects.extend(last_word.and_then(object_in));
    }
    objects
}

fn describe(survey: &Survey, object: &AnyObject) -> SyncStatus {
    let mut status = flux::describe(survey, SyncKind::Kustomization, object, || failures(object));
    status.may_prune = object.at("spec.prune") == true && !object.is_terminating();
    status.renders_a_chart = false;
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
    for entry in flux::inventory(object) {
        status.targets.insert(entry.namespace);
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
    use serde_json::json;

    use super::*;
    use crate::ops::sync::Redactor;

    #[test]
    fn each_object_of_a_failed_prune_is_found() {
        let message = "delete failed, errors: PersistentVolumeClaim/shop/data delete failed: no answer;\
                       Namespace/shop delete failed: denied: a/b would be lost;";
        let kustomization = json!({"status": {"conditions": [
            {"type": "Reconciling", "message": "ConfigMap/shop/old delete failed: long ago"},
            {"type": "Ready", "message": message},
        ]}});
        assert_eq!(
            failed_deletes(&kustomization),
            [
                ObjectRef::new("PersistentVolumeClaim", "shop", "data"),
                ObjectRef::new("Namespace", "", "shop"),
            ]
        );
    }

    #[test]
    fn the_inventory_is_read_whether_or_not_flux_prunes() {
        let entries = [json!({"id": "shop_data__PersistentVolumeClaim"})];
        let listing =
            json!({"spec": {"prune": false}, "status": {"inventory": {"entries": entries}}});
        let policy = Policy::default();
        assert_eq!(data_in_inventory(&policy, &listing).unwrap().len(), 1);
        assert!(data_in_inventory(&policy, &json!({})).is_none());
    }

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
            let cause = cause_in(reason, message);
            assert_eq!(cause.describe(&Redactor::default()), expected);
        }
    }

    #[test]
    fn a_wait_for_a_workload_too_is_a_cause_of_its_own() {
        let message =
            "waiting for: [HelmRelease/a/b status: 'Failed', Deployment/a/c status: 'Failed']";
        assert_eq!(only_awaited_sync(message), None);
    }
}
