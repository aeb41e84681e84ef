//! A namespace that stays `Terminating`. Nothing can safely be done for it, so its causes name each blocker.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;

use super::refusal::is_refused_delete;
use super::status::{Cause, Fault, ObjectRef, SyncStatus};
use super::survey::Survey;
use super::tool::{Reading, Tool};
use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Detail, Fields, Resource};
use crate::gitops::{SyncKind, SyncName};
use crate::ops::procedure::Step;

/// A namespace can hold thousands of objects of a kind, all for the same reason.
const MAX_BLOCKERS_OF_A_KIND: usize = 10;

pub struct Namespace;

impl Tool for Namespace {
    fn list<'a>(&'a self, survey: &'a Survey) -> Reading<'a, Vec<SyncStatus>> {
        Box::pin(async move {
            let mut statuses = Vec::new();
            for namespace in namespaces_in_scope(survey).await? {
                if namespace.is_terminating() {
                    statuses.push(describe(survey, namespace).await?);
                }
            }
            Ok(statuses)
        })
    }

    fn read<'a>(
        &'a self,
        survey: &'a Survey,
        name: &'a SyncName,
    ) -> Reading<'a, Option<SyncStatus>> {
        Box::pin(async move {
            match read_namespace(survey, &name.name).await? {
                Some(namespace) => describe(survey, namespace).await.map(Some),
                None => Ok(None),
            }
        })
    }

    fn can_sync(&self) -> bool {
        false
    }

    fn describe_request(&self, _name: &SyncName) -> String {
        String::new()
    }

    fn request_sync(&self, _sync: &SyncStatus, _token: &str) -> Option<Step> {
        None
    }
}

async fn read_namespace(survey: &Survey, name: &str) -> Result<Option<AnyObject>> {
    let path = ObjectPath::new::<core::Namespace>("", name);
    survey.cluster.read_any(&path).await
}

async fn namespaces_in_scope(survey: &Survey) -> Result<Vec<AnyObject>> {
    if let Some(name) = &survey.namespace {
        let found = read_namespace(survey, name).await?;
        return Ok(found.into_iter().collect());
    }
    let resource = Resource::of::<core::Namespace>();
    let cluster = &survey.cluster;
    cluster.list_any(&resource, "", "", Detail::Whole).await
}

async fn describe(survey: &Survey, namespace: AnyObject) -> Result<SyncStatus> {
    let name = &namespace.path.name;
    let mut status = SyncStatus::new(SyncName::new(SyncKind::Namespace, "", name));
    status.targets.insert(name.clone());
    status.since = namespace.time("metadata.deletionTimestamp");
    status.is_busy = namespace.is_terminating();
    let is_overdue = survey.is_long_ago(status.since);

    if let Some(error) = message_of(&namespace, "NamespaceDeletionDiscoveryFailure") {
        let steps = "Bring back the API that does not answer, or delete its APIService. `kubectl get apiservices` shows which one it is";
        status
            .causes
            .push(blocker(steps, String::new()).quoting(error));
    }
    if let Some(error) = message_of(&namespace, "NamespaceDeletionContentFailure")
        && (is_overdue || is_refused_delete(error))
    {
        let steps = "The deletion of a namespace cannot be undone. Copy out the data that you need, and then fix or allow \
                     what the error names";
        status
            .causes
            .push(blocker(steps, String::new()).quoting(error));
    }
    if is_overdue {
        status
            .causes
            .extend(remaining_objects(survey, &namespace).await?);
    }
    if is_overdue && status.causes.is_empty() {
        let steps =
            "Check that kube-controller-manager and the controller of each finalizer are running";
        let mut finalizers = namespace.finalizers();
        finalizers.extend(
            namespace
                .items("spec.finalizers")
                .iter()
                .filter_map(|f| f.as_str()),
        );
        let problem = format!("it has the finalizers {}", finalizers.join(", "));
        status.causes.push(blocker(steps, problem));
    }
    status.object = Some(namespace);
    Ok(status)
}

fn blocker(steps: &str, problem: String) -> Cause {
    Cause::new(Fault::NeedsPerson(steps.to_owned()), problem)
}

fn message_of<'a>(namespace: &'a AnyObject, condition_type: &str) -> Option<&'a str> {
    let condition = namespace.condition(condition_type);
    if condition["status"] != "True" {
        return None;
    }
    Some(condition.text("message"))
}

/// The controller's message reads `Some resources are remaining: pods. has 2 resource instances, ...`.
async fn remaining_objects(survey: &Survey, namespace: &AnyObject) -> Result<Vec<Cause>> {
    let message = message_of(namespace, "NamespaceContentRemaining").unwrap_or_default();
    let mut causes = Vec::new();
    for (end, _) in message.match_indices(" has ") {
        let name = message[..end].rsplit(' ').next().unwrap_or_default();
        let Some(resource) = survey.resource_named(name.trim_end_matches('.')) else {
            continue;
        };
        let cluster = &survey.cluster;
        let listing = cluster.list_any(resource, &namespace.path.name, "", Detail::Metadata);
        for object in listing.await?.iter().take(MAX_BLOCKERS_OF_A_KIND) {
            causes.push(remaining_object(object));
        }
    }
    Ok(causes)
}

fn remaining_object(object: &AnyObject) -> Cause {
    let finalizers = object.finalizers().join(", ");
    let cause = if finalizers.is_empty() {
        let steps = "Find out why the object is still there. A pod, for example, waits for its node to confirm that it has stopped";
        blocker(steps, "it has not been deleted yet".to_owned())
    } else {
        let steps = "Get the controller of each finalizer running again. Removing a finalizer by hand leaves behind whatever \
                     it was to clean up";
        blocker(steps, format!("it waits for the finalizer {finalizers}"))
    };
    let path = &object.path;
    cause.about(ObjectRef::new(
        &path.resource.kind_name,
        &path.namespace,
        &path.name,
    ))
}
