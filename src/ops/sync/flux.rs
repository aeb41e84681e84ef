//! What a Kustomization and a `HelmRelease` have in common: their conditions, and how to ask their controller for
//! something.

use std::time::Duration;

use serde_json::{Value, json};

use super::status::{Cause, Fault, ObjectRef, Progress, Request, SyncStatus};
use super::survey::{Survey, time_since};
use crate::cluster::{AnyObject, Fields};
use crate::gitops::{SyncKind, SyncName};
use crate::object::text::shell_word;
use crate::ops::procedure::{Step, Write};

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// With these reasons, `Ready=False` says that the controller waits for something, and not that it has failed.
const WAITING_REASONS: [&str; 3] = ["DependencyNotReady", "SourceNotReady", "ArtifactFailed"];
/// How long a sync that `mend` has asked for may wait for its source, as a new `HelmRelease` does for its chart.
const SOURCE_TIMEOUT: Duration = Duration::from_mins(1);

/// The status of a Flux object. `failures` gives the causes if it is neither deleted nor waiting.
pub fn describe(
    survey: &Survey,
    kind: SyncKind,
    object: &AnyObject,
    failures: impl FnOnce() -> Vec<Cause>,
) -> SyncStatus {
    let name = SyncName::new(kind, &object.path.namespace, &object.path.name);
    let mut status = SyncStatus::new(name);
    let ready = object.condition("Ready");
    status.since = ready.time("lastTransitionTime");
    status.is_remote = object.at("spec.kubeConfig").is_object();
    status.is_busy = is_reconciling(object);
    status.last_request = last_request(object);

    if object.is_terminating() {
        status.since = object.time("metadata.deletionTimestamp");
        if let Some(cause) = unfinished_deletion(survey, object) {
            status.causes.push(cause);
        }
    } else if is_waiting(ready) {
        if let Some(cause) = cause_of_waiting(survey, kind, object) {
            status.causes.push(cause);
        }
    } else if ready["status"] != "True" {
        status.causes = failures();
        if status.causes.is_empty() && has_long_been_ignored(survey, object) {
            let steps = "Check that its Flux controller is running, and read that controller's log"
                .to_owned();
            let problem = "Flux has not finished reconciling it";
            status.causes = vec![Cause::new(Fault::NeedsPerson(steps), problem)];
        }
    }
    if is_suspended(object) && !status.causes.is_empty() && !object.is_terminating() {
        status.causes.insert(0, suspension(&status.name));
    }
    status
}

/// The objects that the status lists as the sync's own. Each id reads `NAMESPACE_NAME_GROUP_KIND`.
pub fn inventory(object: &Value) -> Vec<ObjectRef> {
    let entries = object.items("status.inventory.entries").iter();
    entries
        .filter_map(|entry| object_of_id(entry.text("id")))
        .collect()
}

fn object_of_id(id: &str) -> Option<ObjectRef> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    // Flux writes a colon in a name as two underscores.
    Some(ObjectRef::new(kind, namespace, &name.replace("__", ":")).in_group(group))
}

fn is_suspended(object: &Value) -> bool {
    object.at("spec.suspend") == true
}

fn is_waiting(ready: &Value) -> bool {
    ready["status"] == "False" && WAITING_REASONS.contains(&ready.text("reason"))
}

/// Whether an attempt is running now. Between two attempts the reason is `ProgressingWithRetry`, or `Ready` is false.
fn is_reconciling(object: &Value) -> bool {
    object.condition("Ready")["status"] == "Unknown"
        && object.condition("Reconciling")["reason"] == "Progressing"
        && !is_suspended(object)
}

fn has_long_been_ignored(survey: &Survey, object: &Value) -> bool {
    let last_news = object.condition("Ready").time("lastTransitionTime");
    let since = last_news.or(object.time("metadata.creationTimestamp"));
    !is_suspended(object) && survey.is_long_ago(since)
}

fn last_request(object: &Value) -> Option<Request> {
    let token = object.annotation(REQUESTED_AT)?;
    let ready = object.condition("Ready");
    let is_handled = object.text("status.lastHandledReconcileAt") == token;
    let began = ready.time("lastTransitionTime");
    let may_go_on = is_waiting(ready) && began.is_some_and(|at| time_since(at) < SOURCE_TIMEOUT);
    let progress = match ready.text("status") {
        "True" if is_handled => Progress::Passed,
        "False" if is_handled && !may_go_on => Progress::Failed,
        _ => Progress::Running,
    };
    Some(Request {
        token: token.to_owned(),
        progress,
    })
}

/// The cause for a deleted object that does not go away. A Kustomization whose prune is refused goes on showing
/// `Ready`, so only the age of its deletion tells that it is stuck.
fn unfinished_deletion(survey: &Survey, object: &Value) -> Option<Cause> {
    let ready = object.condition("Ready");
    if ready["reason"] == "UninstallFailed" {
        let problem = "it has been deleted, and its uninstall fails";
        return Some(Cause::new(Fault::UnfinishedDeletion, problem).quoting(ready.text("message")));
    }
    if !survey.is_long_ago(object.time("metadata.deletionTimestamp")) {
        return None;
    }
    let problem = "it has been deleted, and Flux has not been able to delete its objects";
    Some(Cause::new(Fault::UnfinishedDeletion, problem))
}

fn cause_of_waiting(survey: &Survey, kind: SyncKind, object: &Value) -> Option<Cause> {
    let ready = object.condition("Ready");
    let message = ready.text("message");
    if ready["reason"] == "DependencyNotReady"
        && let Some(dependency) = dependency_in(kind, message)
    {
        let problem = format!("it waits for {dependency}");
        return Some(Cause::new(Fault::WaitsFor(dependency), problem));
    }
    if !survey.is_long_ago(ready.time("lastTransitionTime")) {
        return None;
    }
    let steps = "Fix what it waits for. `flux get sources all -A` shows the state of every source"
        .to_owned();
    Some(Cause::of_error(Fault::NeedsPerson(steps), message))
}

/// The message reads `dependency 'NAMESPACE/NAME' is not ready`.
fn dependency_in(kind: SyncKind, message: &str) -> Option<SyncName> {
    let quoted = message.split('\'').nth(1)?;
    let (namespace, name) = quoted.split_once('/')?;
    Some(SyncName::new(kind, namespace, name))
}

fn suspension(name: &SyncName) -> Cause {
    let steps = format!(
        "Resume it with `flux resume {} {} -n {}`",
        name.kind.word(),
        shell_word(&name.name),
        shell_word(&name.namespace)
    );
    Cause::new(Fault::NeedsPerson(steps), "it is suspended")
}

/// The patch that sets each annotation to the token. Flux heeds `resetAt` only if `requestedAt` has the same value.
pub fn annotate(sync: &SyncStatus, keys: &[&str], token: &str) -> Option<Write> {
    let mut annotations = json!({});
    for key in keys {
        annotations[*key] = json!(token);
    }
    Some(Write::Patch {
        object: sync.object.as_ref()?.path.clone(),
        patch: json!({"metadata": {"annotations": annotations}}),
    })
}

/// The step that suspends a Flux object that is being deleted. Flux then removes its finalizer without pruning or
/// uninstalling anything.
pub fn suspend(sync: &SyncStatus) -> Option<Step> {
    let object = sync.object.as_ref()?;
    if is_suspended(object) {
        return None;
    }
    let description = format!(
        "suspend the deleted {}, so that Flux lets it go and leaves its objects in place",
        sync.name
    );
    let write = Write::patch_any(object, json!({"spec": {"suspend": true}}));
    Some(Step::write(description, write))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inventory_names_each_object_with_its_group() {
        let ids = [
            "shop_db_apps_StatefulSet",
            "_shop__Namespace",
            "_a__b_rbac_ClusterRole",
        ];
        let entries = ids.map(|id| json!({"id": id}));
        assert_eq!(
            inventory(&json!({"status": {"inventory": {"entries": entries}}})),
            [
                ObjectRef::new("StatefulSet", "shop", "db").in_group("apps"),
                ObjectRef::new("Namespace", "", "shop").in_group(""),
                ObjectRef::new("ClusterRole", "", "a:b").in_group("rbac"),
            ]
        );
    }
}
