//! The settings with which an Argo CD sync fails every time, or never ends.

use serde_json::Value;

use super::declared::DeclaredObject;
use crate::gitops::SyncPolicy;
use crate::model::{Class, Finding, Rule, Scope};
use crate::object::{Kind, Path};

pub static FORCED_SERVER_SIDE_APPLY: Rule = Rule {
    id: "forced-server-side-apply",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "An object has Argo CD's sync option `Force=true` and is applied server-side. Every sync then fails with \
            \"--force cannot be used with --server-side\". Remove `Force=true`, or give the object \
            `ServerSideApply=false`.",
};

pub static ENDLESS_RETRY: Rule = Rule {
    id: "endless-retry",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "An Application has a negative `retry.limit` and no `retry.refresh`. Argo CD then retries a commit that \
            fails for ever, and never syncs the commit that fixes it. This is a warning.",
};

pub static UNSTORED_FIELD: Rule = Rule {
    id: "unstored-field",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "A manifest has a field that the API server does not store, so the field has no effect. Argo CD also shows \
            the object as OutOfSync for ever, and with self-heal it syncs in a loop. This is a warning, and only \
            `check --rehearse` finds it.",
};

const APPLICATION: Kind<'static> = Kind::new("argoproj.io", "Application");
const APPLICATION_SET: Kind<'static> = Kind::new("argoproj.io", "ApplicationSet");

/// Returns a finding if Argo CD cannot apply `object` over `live`, because it would force a server-side apply.
pub fn forced_server_side_apply(
    sync_policy: &SyncPolicy,
    live: &Value,
    object: &Value,
) -> Option<Finding<'static>> {
    if !sync_policy.forces_server_side_apply(live, object) {
        return None;
    }
    let remedy = if sync_policy.forces_server_side_apply(object, object) {
        "Remove Force=true, or add ServerSideApply=false to this annotation"
    } else {
        "Argo CD also reads Force=true from the live object. Remove it there, or in a commit of its own first"
    };
    Some(Finding::at(
        &FORCED_SERVER_SIDE_APPLY,
        Path::of("metadata.annotations").key("argocd.argoproj.io/sync-options"),
        "combines Force=true with a server-side apply, which Argo CD refuses at every sync",
        remedy,
    ))
}

/// Returns a finding if an Application, or the template of an `ApplicationSet`, retries one commit without end.
pub fn endless_retry(object: DeclaredObject<'_>) -> Option<Finding<'static>> {
    let spec = &object.manifest["spec"];
    let (path, application) = match object.kind {
        APPLICATION => ("spec.syncPolicy.retry.limit", spec),
        APPLICATION_SET => (
            "spec.template.spec.syncPolicy.retry.limit",
            &spec["template"]["spec"],
        ),
        _ => return None,
    };
    let retry = &application["syncPolicy"]["retry"];
    if retry["limit"].as_i64()? >= 0 || retry["refresh"] == true {
        return None;
    }
    Some(Finding::at(
        &ENDLESS_RETRY,
        Path::of(path),
        "is negative and retry.refresh is not set, so Argo CD retries a failing commit for ever and never syncs its fix",
        "Set a limit, or set retry.refresh to true, which needs Argo CD 3.2",
    ))
}
