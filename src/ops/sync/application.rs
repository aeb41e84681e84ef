//! An Argo CD Application, through the Kubernetes API alone.

use serde_json::{Value, json};

use super::refusal;
use super::status::{Cause, Fault, ObjectRef, Progress, Request, SyncStatus};
use super::survey::Survey;
use super::tool::{Reading, Tool, list_objects, read_object};
use crate::cluster::{AnyObject, Fields};
use crate::gitops::argo::RESOURCES_FINALIZER;
use crate::gitops::{SyncKind, SyncName};
use crate::object::Kind;
use crate::ops::procedure::{Step, Write};

const KIND: Kind<'static> = Kind::new("argoproj.io", "Application");
/// The name of the entry in an operation's `info` that holds the token, and of the user who is said to have begun it.
const INITIATOR: &str = "gitops-guard";
/// The name of a cluster that does not exist. Argo CD removes its finalizers from a deleted Application whose cluster
/// it cannot find, and deletes nothing. That is its counterpart to suspending a deleted Flux object.
const NO_CLUSTER: &str = "gitops-guard-no-cluster";
/// With one of these conditions Argo CD cannot sync at all.
const ERROR_CONDITIONS: [&str; 3] = ["ComparisonError", "InvalidSpecError", "UnknownError"];

pub struct Application;

impl Tool for Application {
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

    /// Always true. Argo CD names the failed object in structured status fields, which a manifest cannot forge.
    fn manages(&self, _sync: &SyncStatus, _object: &AnyObject) -> bool {
        true
    }

    fn describe_request(&self, name: &SyncName) -> String {
        format!("ask Argo CD to sync {name}, with the Application's own sync options")
    }

    fn request_sync(&self, sync: &SyncStatus, token: &str) -> Option<Step> {
        let application = sync.object.as_ref().filter(|_| !sync.is_busy)?;
        let operation = json!({
            "initiatedBy": {"username": INITIATOR},
            "info": [{"name": INITIATOR, "value": token}],
            "sync": next_sync(application),
        });
        // Argo CD's own API server clears the last result in the same write.
        let patch = json!({"operation": operation, "status": {"operationState": null}});
        let write = Write::patch_any(application, patch);
        Some(Step::write(self.describe_request(&sync.name), write))
    }

    fn interrupt(&self, sync: &SyncStatus) -> Option<Step> {
        let application = sync.object.as_ref()?;
        let state = application.at("status.operationState");
        let is_blocking = |cause: &Cause| matches!(cause.fault, Fault::BlockingOperation);
        let is_in_the_way = sync.causes.iter().any(is_blocking) || is_retrying(state);
        if state["phase"] != "Running" || !is_in_the_way || running_hook(state).is_some() {
            return None;
        }
        let patch = json!({"status": {"operationState": {"phase": "Terminating"}}});
        let description = format!("terminate the running sync operation of {}", sync.name);
        Some(Step::write(
            description,
            Write::patch_any(application, patch),
        ))
    }

    fn keep_objects(&self, sync: &SyncStatus) -> Option<Step> {
        let application = sync.object.as_ref()?;
        if application.text("spec.destination.name") == NO_CLUSTER {
            return None;
        }
        let description = format!(
            "point the deleted {} at no cluster, so that Argo CD lets it go and leaves its objects in place",
            sync.name
        );
        let patch = json!({"spec": {"destination": {"name": NO_CLUSTER, "server": null}}});
        Some(Step::write(
            description,
            Write::patch_any(application, patch),
        ))
    }

    fn is_at_work(&self, sync: &SyncStatus) -> bool {
        let application = sync.object.as_ref();
        application.is_some_and(|application| has_begun(application.at("status.operationState")))
    }

    fn declares(&self, parent: &SyncStatus, child: &SyncName) -> bool {
        let Some(application) = &parent.object else {
            return false;
        };
        let child = ObjectRef::new(child.kind.title(), &child.namespace, &child.name);
        let mut resources = application.items("status.resources").iter();
        resources.any(|entry| object_of(entry).may_be(&child) && entry["requiresPruning"] != true)
    }
}

fn describe(survey: &Survey, application: &AnyObject) -> SyncStatus {
    let path = &application.path;
    let name = SyncName::new(SyncKind::Application, &path.namespace, &path.name);
    let mut status = SyncStatus::new(name);
    let state = application.at("status.operationState");
    let destination = application.at("spec.destination");
    status.is_remote = destination["server"] != "https://kubernetes.default.svc"
        && destination["name"] != "in-cluster"
        && destination["name"] != NO_CLUSTER;
    status.is_busy = application["operation"].is_object() || is_running(state);
    status.renders_a_chart = has_templated_source(application);
    status.last_request = last_request(application);
    status.since = state.time("startedAt");

    if is_running(state) {
        status.causes = causes_while_running(survey, application);
    } else if application.is_terminating() {
        status.since = application.time("metadata.deletionTimestamp");
        if let Some(cause) = unfinished_deletion(survey, application) {
            status.causes.push(cause);
        }
    } else if let Some(error) = error_condition(application) {
        status.since = error.time("lastTransitionTime");
        status.causes = vec![refusal::general_cause(error.text("message"))];
    } else if has_failed(application) {
        status.causes = failures(state);
    }
    status.data_to_prune = next_deletes(application);
    status
        .data_to_prune
        .retain(|object| object.may_hold_data(&survey.policy));
    if status.causes.is_empty() {
        return status;
    }

    let target = destination.text("namespace");
    status.targets.insert(target.to_owned());
    for object in inventory(application) {
        status.targets.insert(object.namespace);
    }
    status
}

/// What Argo CD deletes once it goes on: in the sync that `mend` asks for, in an automated one, or in a deletion that
/// an operation holds up.
fn next_deletes(application: &AnyObject) -> Vec<ObjectRef> {
    if application.is_terminating() {
        let mut finalizers = application.finalizers().into_iter();
        let cascades = finalizers.any(|finalizer| finalizer.starts_with(RESOURCES_FINALIZER));
        if cascades && is_running(application.at("status.operationState")) {
            return inventory(application);
        }
        return Vec::new();
    }
    let prunes = prunes_by_itself(application) || next_sync(application)["prune"] == true;
    if prunes && is_compared(application) {
        return objects_to_prune(application);
    }
    Vec::new()
}

pub fn inventory(application: &Value) -> Vec<ObjectRef> {
    let entries = application.items("status.resources").iter();
    entries.map(object_of).collect()
}

fn objects_to_prune(application: &Value) -> Vec<ObjectRef> {
    let entries = application.items("status.resources").iter();
    entries
        .filter(|entry| entry["requiresPruning"] == true)
        .map(object_of)
        .collect()
}

/// The objects that the last sync has failed to prune. A PVC that failed to sync is always among them, since a forced
/// sync deletes a PVC even if it is still in Git.
pub fn failed_deletes(application: &Value) -> Vec<ObjectRef> {
    let to_prune = objects_to_prune(application);
    let results = application.items("status.operationState.syncResult.resources");
    results
        .iter()
        .filter(|result| result["status"] == "SyncFailed")
        .map(object_of)
        .filter(|object| object.kind == Kind::CLAIM.name || to_prune.contains(object))
        .collect()
}

fn object_of(entry: &Value) -> ObjectRef {
    ObjectRef::new(
        entry.text("kind"),
        entry.text("namespace"),
        entry.text("name"),
    )
    .in_group(entry.text("group"))
}

fn is_running(state: &Value) -> bool {
    matches!(state.text("phase"), "Running" | "Terminating")
}

/// An operation that a sync window holds back has the phase `Running` too.
fn has_begun(state: &Value) -> bool {
    is_running(state) && !state.text("message").contains("blocked by sync window")
}

/// Argo CD gives one source's type in `sourceType`, and the types of several sources in `sourceTypes`.
fn has_templated_source(application: &Value) -> bool {
    let is_templated = |source_type: &Value| source_type == "Helm" || source_type == "Plugin";
    let mut several = application.items("status.sourceTypes").iter();
    is_templated(application.at("status.sourceType")) || several.any(is_templated)
}

/// Whether the operation has failed and is to be retried. Its phase is still `Running` meanwhile.
fn is_retrying(state: &Value) -> bool {
    state.text("message").contains("Retrying attempt #")
}

fn error_condition(application: &Value) -> Option<&Value> {
    let mut conditions = application.items("status.conditions").iter();
    conditions.find(|condition| ERROR_CONDITIONS.contains(&condition.text("type")))
}

/// Whether the last operation has failed, and that still matters. A failed operation stays in the status after a later
/// commit has reverted its change, although nothing is left to sync.
fn has_failed(application: &Value) -> bool {
    let state = application.at("status.operationState");
    let is_taken_back = application.text("status.sync.status") == "Synced"
        && has_other_revision(application)
        && application.time("status.reconciledAt") > state.time("finishedAt");
    matches!(state.text("phase"), "Failed" | "Error") && !is_taken_back
}

/// Whether Argo CD has last compared the cluster with another revision than that of its last operation.
fn has_other_revision(application: &Value) -> bool {
    let compared = application.at("status.sync");
    let synced = application.at("status.operationState.syncResult");
    compared["revision"] != synced["revision"] || compared["revisions"] != synced["revisions"]
}

fn failures(state: &Value) -> Vec<Cause> {
    let mut causes = Vec::new();
    for entry in state.items("syncResult.resources") {
        if entry["status"] == "SyncFailed" || entry["hookPhase"] == "Failed" {
            causes.push(refusal::cause_of(object_of(entry), entry.text("message")));
        }
    }
    if causes.is_empty() {
        causes.push(refusal::general_cause(state.text("message")));
    }
    causes
}

fn causes_while_running(survey: &Survey, application: &AnyObject) -> Vec<Cause> {
    let state = application.at("status.operationState");
    let is_blocking = application.is_terminating() || has_other_revision(application);
    if is_retrying(state) && !is_blocking {
        return failures(state);
    }
    let message = state.text("message");
    if !is_blocking && let Some(awaited) = awaited_application(application) {
        let problem = format!("it waits for {awaited}");
        return vec![Cause::new(Fault::WaitsFor(awaited), problem)];
    }
    if !is_retrying(state) && !survey.is_long_ago(state.time("startedAt")) {
        return Vec::new();
    }
    if let Some(hook) = running_hook(state) {
        let steps =
            "Wait for the hook to finish, or delete it yourself if it never will".to_owned();
        let problem = "this hook still runs, and terminating the sync operation would kill it";
        return vec![Cause::new(Fault::NeedsPerson(steps), problem).about(hook)];
    }
    if !is_blocking {
        let steps = "Fix what it waits for in Git, and then run `gitops-guard stuck` again";
        let problem = "its sync operation does not finish";
        return vec![Cause::new(Fault::NeedsPerson(steps.to_owned()), problem).quoting(message)];
    }
    let blocked = if application.is_terminating() {
        "its deletion"
    } else {
        "a newer commit"
    };
    let problem = format!("a sync operation that does not finish blocks {blocked}");
    vec![Cause::new(Fault::BlockingOperation, problem).quoting(message)]
}

fn running_hook(state: &Value) -> Option<ObjectRef> {
    let mut entries = state.items("syncResult.resources").iter();
    let hook =
        entries.find(|entry| entry["hookType"].is_string() && entry["hookPhase"] == "Running");
    hook.map(object_of)
}

fn awaited_application(application: &Value) -> Option<SyncName> {
    let state = application.at("status.operationState");
    let name = state
        .text("message")
        .strip_prefix("waiting for healthy state of argoproj.io/Application/")?;
    let mut entries = state.items("syncResult.resources").iter();
    let entry = entries.find(|entry| entry["kind"] == KIND.name && entry["name"] == name)?;
    let namespace = entry.text("namespace");
    Some(SyncName::new(SyncKind::Application, namespace, name))
}

fn unfinished_deletion(survey: &Survey, application: &Value) -> Option<Cause> {
    let error = application.condition("DeletionError").text("message");
    let problem = if !error.is_empty() {
        "it has been deleted, and Argo CD cannot delete its objects"
    } else if survey.is_long_ago(application.time("metadata.deletionTimestamp")) {
        "it has been deleted, and its objects are still there"
    } else {
        return None;
    };
    Some(Cause::new(Fault::UnfinishedDeletion, problem).quoting(error))
}

fn last_request(application: &Value) -> Option<Request> {
    let state = application.at("status.operationState");
    let is_pending = application["operation"].is_object();
    let holder = if is_pending { application } else { state };
    let mut entries = holder.items("operation.info").iter();
    let entry = entries.find(|entry| entry["name"] == INITIATOR)?;
    let progress = match state.text("phase") {
        "Succeeded" if !is_pending => Progress::Passed,
        "Failed" | "Error" if !is_pending => Progress::Failed,
        _ => Progress::Running,
    };
    Some(Request {
        token: entry.text("value").to_owned(),
        progress,
    })
}

/// The `sync` of the next operation. An operation inherits nothing from its Application, so the options are copied.
///
/// The operation prunes only if it is fixed to the revision that Argo CD has compared, because only for that revision
/// does the status tell what would be pruned. While that is also the last operation's revision, its pruning is
/// repeated. A newer commit is pruned only if the Application does that by itself.
fn next_sync(application: &Value) -> Value {
    let state = application.at("status.operationState");
    let options = application.at("spec.syncPolicy.syncOptions");
    let mut sync = json!({"syncOptions": options, "prune": false});

    let is_repeat = !has_other_revision(application);
    let is_compared_since = application.time("status.reconciledAt") > state.time("startedAt");
    // Two different revisions do not show which is the newer. If the operation came after the comparison, someone may
    // have synced a later commit, and a sync at the compared revision would go back in time.
    let is_comparison_current = is_compared(application) && (is_repeat || is_compared_since);
    if !is_comparison_current {
        return sync;
    }
    let last_sync = state.at("operation.sync");
    let last_pruned = last_sync["prune"] == true
        && last_sync["dryRun"] != true
        && last_sync.items("resources").is_empty();
    sync["prune"] = json!(prunes_by_itself(application) || (is_repeat && last_pruned));
    sync["revision"] = application.at("status.sync.revision").clone();
    sync["revisions"] = application.at("status.sync.revisions").clone();
    sync
}

fn prunes_by_itself(application: &Value) -> bool {
    let automated = application.at("spec.syncPolicy.automated");
    automated["enabled"] != false && automated["prune"] == true
}

/// Whether Argo CD has been able to compare the cluster with Git.
fn is_compared(application: &Value) -> bool {
    matches!(
        application.text("status.sync.status"),
        "Synced" | "OutOfSync"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed_at(revision: &str, last_sync: &Value) -> Value {
        json!({
            "spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}},
            "status": {
                "sync": {"revision": "new", "status": "OutOfSync"},
                "operationState": {"operation": {"sync": last_sync}, "syncResult": {"revision": revision}},
            },
        })
    }

    #[test]
    fn a_sync_has_the_options_of_the_application_and_never_the_force_of_an_earlier_one() {
        let forced = json!({"prune": true, "syncStrategy": {"hook": {"force": true}}});
        assert_eq!(
            next_sync(&failed_at("new", &forced)),
            json!({"syncOptions": ["ServerSideApply=true"], "prune": true, "revision": "new", "revisions": null})
        );
    }

    #[test]
    fn a_sync_prunes_nothing_that_nobody_has_asked_to_prune() {
        let of_older_commit = failed_at("old", &json!({"prune": true}));
        let of_one_object = failed_at("new", &json!({"prune": true, "resources": [{}]}));
        for application in [of_older_commit, of_one_object] {
            assert_eq!(next_sync(&application)["prune"], false, "{application}");
        }
    }

    #[test]
    fn a_sync_prunes_only_at_the_revision_that_has_been_compared() {
        for (status, compared_at, revision) in [
            ("OutOfSync", "2026-01-01T00:02:00Z", json!("new")),
            ("OutOfSync", "2026-01-01T00:00:00Z", Value::Null),
            ("Unknown", "2026-01-01T00:02:00Z", Value::Null),
        ] {
            let mut application = failed_at("old", &json!({}));
            let patch = json!({
                "spec": {"syncPolicy": {"automated": {"prune": true}}},
                "status": {
                    "sync": {"status": status},
                    "reconciledAt": compared_at,
                    "operationState": {"startedAt": "2026-01-01T00:01:00Z"},
                },
            });
            json_patch::merge(&mut application, &patch);
            let sync = next_sync(&application);
            assert_eq!(sync["revision"], revision, "{application}");
            assert_eq!(sync["prune"], revision.is_string(), "{application}");
        }
    }

    #[test]
    fn only_helm_and_plugins_can_generate_an_applications_values() {
        for (status, expected) in [
            (json!({"sourceType": "Helm"}), true),
            (json!({"sourceTypes": ["Directory", "Plugin"]}), true),
            (json!({"sourceType": "Kustomize"}), false),
            (json!({"sourceType": "Directory"}), false),
        ] {
            let application = json!({"status": status});
            assert_eq!(has_templated_source(&application), expected, "{status}");
        }
    }

    #[test]
    fn an_operation_that_is_only_requested_or_held_back_has_not_begun() {
        let running = |message| json!({"phase": "Running", "message": message});
        assert!(has_begun(&running("waiting for completion of hook")));
        assert!(!has_begun(&running(
            "Sync operation blocked by sync window"
        )));
        assert!(!has_begun(&Value::Null));
    }

    #[test]
    fn of_the_failures_only_prunes_and_claims_are_deletes() {
        let result = |kind: &str, name: &str, status: &str| json!({"kind": kind, "namespace": "shop", "name": name, "status": status});
        let results = [
            result("Cluster", "db", "SyncFailed"),
            result("Deployment", "web", "SyncFailed"),
            result("PersistentVolumeClaim", "data", "SyncFailed"),
            result("PersistentVolumeClaim", "cache", "Synced"),
        ];
        let application = json!({"status": {
            "resources": [{"kind": "Cluster", "namespace": "shop", "name": "db", "requiresPruning": true}],
            "operationState": {"syncResult": {"resources": results}},
        }});
        assert_eq!(
            failed_deletes(&application),
            [object_of(&results[0]), object_of(&results[2])]
        );
    }
}
