//! Decides whose deletes are judged, which means subject to delete protection. All other deletes pass.
//!
//! A DELETE names no field manager. So the evidence is the user who sends it, and the field managers that wrote the
//! object. An object that a GitOps tool wrote is called synced.

use super::lost::{DataKind, Loss};
use crate::model::{Operation, Sender, Write};
use crate::object::{Kind, managed};
use crate::policy::{Deleters, Policy, Tool};
use crate::rules::storage::{ClaimRef, is_released, is_retained};

/// These users delete whatever is in a Namespace, or belongs to an owner, that is being deleted.
pub const CASCADING_USERS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
];

/// These users finish what another delete has begun, and a refusal would leave that half done.
pub const NEVER_REFUSED_USERS: [&str; 3] = [
    "system:serviceaccount:kube-system:persistent-volume-binder",
    "system:serviceaccount:kube-system:statefulset-controller",
    // GKE runs the provisioner of its disks in the control plane, under this name.
    "system:pdcsi-controller",
];

/// The names of Kubernetes' other controllers, its scheduler and its kubelets start with these.
pub const CONTROL_PLANE_PREFIXES: [&str; 3] = [
    "system:serviceaccount:kube-system:",
    "system:kube-",
    "system:node:",
];

/// Who sends a write, as far as the request alone shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Deleter {
    NeverRefused,
    Cascading,
    GitOpsTool(Tool),
    ControlPlane,
    ServiceAccount,
    /// A person, or a cloud role.
    User,
}

impl Deleter {
    fn of(policy: &Policy, sender: &Sender<'_>) -> Self {
        let user = &*sender.user;
        // These come first, so that no glob in `managers` can make them count as a GitOps tool.
        if NEVER_REFUSED_USERS.contains(&user) {
            return Self::NeverRefused;
        }
        if CASCADING_USERS.contains(&user) {
            return Self::Cascading;
        }

        let mut prefixes = CONTROL_PLANE_PREFIXES.iter();
        if prefixes.any(|prefix| user.starts_with(prefix)) {
            // A user with a control-plane prefix may still be a GitOps tool: Argo CD's account in a remote cluster is
            // in kube-system. Match it by user name only, since a configured group would also match Kubernetes'
            // controllers.
            let without_groups = Sender {
                groups: Vec::new(),
                ..sender.clone()
            };
            let tool = policy.managers.identify(&without_groups);
            return tool.map_or(Self::ControlPlane, Self::GitOpsTool);
        }

        match policy.managers.identify(sender) {
            Some(tool) => Self::GitOpsTool(tool),
            None if sender.service_account().is_some() => Self::ServiceAccount,
            None => Self::User,
        }
    }

    /// The GitOps tool that this deleter is assumed to be, given the tools that wrote the object. Flux impersonates its
    /// tenants' service accounts, and people run Helm and kubectl under their own names.
    fn acting_tool(self, writers: &[Tool]) -> Option<Tool> {
        let mut writers = writers.iter().copied();
        match self {
            Self::GitOpsTool(tool) => Some(tool),
            Self::ServiceAccount => writers.next(),
            Self::User => writers.find(|tool| matches!(tool, Tool::Helm | Tool::Kubectl)),
            Self::NeverRefused | Self::Cascading | Self::ControlPlane => None,
        }
    }
}

/// Whether this sender's deletes count as a GitOps tool's, whoever wrote the object. Delete protection treats all such
/// senders alike.
pub fn is_gitops_tool(policy: &Policy, sender: &Sender<'_>) -> bool {
    matches!(Deleter::of(policy, sender), Deleter::GitOpsTool(_))
}

/// The GitOps tool that sends this delete, if one does. It labels the metrics and the log.
pub fn deleting_tool(policy: &Policy, write: &Write<'_>) -> Option<Tool> {
    Deleter::of(policy, write.sender).acting_tool(&writers(policy, write))
}

/// Whether delete protection applies to the sender of this delete, or of this update that destroys a volume. That
/// depends on who the sender is, on `deletions.appliesTo`, and on whether the object is synced.
pub fn is_judged(policy: &Policy, write: &Write<'_>, loss: &Loss<'_>) -> bool {
    let is_irreplaceable = loss.own_kind() == Some(DataKind::Irreplaceable);
    let mut writers = writers(policy, write);
    // An object that the Helm CLI wrote counts as synced only if the trash could not bring its data back, so that an
    // ordinary `helm uninstall` still works. With the `helm` preset, `writers` includes Helm anyway.
    if is_irreplaceable && is_written_by_helm(write) {
        writers.push(Tool::Helm);
    }
    let is_synced = !writers.is_empty();

    let applies_to = if loss.applies_to_everyone(policy) {
        Deleters::Everyone
    } else {
        policy.deletions.applies_to
    };
    match Deleter::of(policy, write.sender) {
        Deleter::NeverRefused => false,
        // The garbage collector and the namespace controller are refused only under `appliesTo: synced`, and only for a
        // synced object whose data the trash cannot bring back. A refusal leaves the Namespace Terminating, which is
        // too high a price for a claim or a volume, whose data the trash keeps.
        Deleter::Cascading => {
            policy.deletions.applies_to == Deleters::Synced
                && is_synced
                && is_irreplaceable
                && !write.kind.is_claim_or_volume()
        }
        Deleter::GitOpsTool(_) => true,
        _ if is_storage_drivers_work(write) => false,
        Deleter::ControlPlane => applies_to != Deleters::Gitops && is_synced,
        deleter @ (Deleter::ServiceAccount | Deleter::User) => match applies_to {
            Deleters::Gitops => deleter.acting_tool(&writers).is_some(),
            Deleters::Synced => is_synced,
            Deleters::Everyone => true,
        },
    }
}

/// Whether a delete by the sender of this create or update would bypass delete protection, because without the field
/// manager the guard would not recognise the sender as a GitOps tool.
pub fn escapes_protection(policy: &Policy, sender: &Sender<'_>) -> bool {
    if policy.deletions.applies_to != Deleters::Gitops {
        return false;
    }
    let writer = policy.managers.tool_of_field_manager(&sender.field_manager);
    let as_deleter = Sender {
        field_manager: "".into(),
        ..sender.clone()
    };
    let deleter = Deleter::of(policy, &as_deleter);
    deleter.acting_tool(writer.as_slice()).is_none()
}

/// The GitOps tools in the object's managedFields. Labels are no evidence, because operators copy
/// them to what they create.
fn writers(policy: &Policy, write: &Write<'_>) -> Vec<Tool> {
    let entries = managed::entries(write.live.get("metadata"));
    entries
        .iter()
        .filter_map(|entry| policy.managers.tool_of_field_manager(&entry.manager))
        .collect()
}

fn is_written_by_helm(write: &Write<'_>) -> bool {
    let entries = managed::entries(write.live.get("metadata"));
    entries
        .iter()
        .any(|entry| entry.manager == Tool::HELM_FIELD_MANAGER)
}

/// Whether the write is the routine work of a provisioner or a volume populator. Those run under any user name, so they
/// are recognised by what they do.
fn is_storage_drivers_work(write: &Write<'_>) -> bool {
    if write.kind != Kind::VOLUME {
        return false;
    }
    if write.operation == Operation::Delete {
        // A provisioner deletes a Released PersistentVolume after it has deleted the disk.
        return is_released(write.live) && !is_retained(write.live);
    }
    // A populator fills a volume under a claim of its own, and then binds it to the user's claim. A new uid alone is
    // not that: it is what a person sends by applying an exported volume.
    match (ClaimRef::of(write.live), ClaimRef::of(write.sent)) {
        (Some(before), Some(after)) => {
            let names_another_claim =
                before.name != after.name || before.namespace != after.namespace;
            names_another_claim && before.uid != after.uid && !is_released(write.live)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Phase;
    use crate::rules::test_write::TestWrite;

    const GITOPS: &str = "deletions: {appliesTo: gitops}";
    const SYNCED: &str = "deletions: {appliesTo: synced}";
    const EVERYONE: &str = "deletions: {appliesTo: everyone}";
    const TENANT: &str = "system:serviceaccount:team:reconciler";
    const IN_KUBE_SYSTEM: &str = "system:serviceaccount:kube-system:deployer";
    const ARGO_CD: &str = "argocd-controller";
    const CLOUD_DATABASE: Kind<'static> = Kind::new("rds.services.k8s.aws", "DBInstance");

    /// The delete of a bound claim that has Flux's label, and that `writer` wrote.
    fn delete(config: &'static str, user: &'static str, writer: &str) -> TestWrite {
        let live = json!({
            "metadata": {
                "labels": {"kustomize.toolkit.fluxcd.io/name": "apps"},
                "managedFields": [{"manager": "other"}, {"manager": writer}],
            },
            "status": {"phase": "Bound"},
        });
        TestWrite {
            config,
            user,
            ..TestWrite::delete(Kind::CLAIM, &live)
        }
    }

    fn edited(mut test_write: TestWrite, kind: Kind<'static>, edit: &Value) -> TestWrite {
        test_write.kind = kind;
        json_patch::merge(&mut test_write.live, edit);
        test_write
    }

    fn judged(test_write: &TestWrite) -> bool {
        let context = test_write.context(Phase::Validate);
        is_judged(test_write.policy(), &context.write, context.loss().unwrap())
    }

    #[test]
    fn a_delete_is_a_tools_by_its_user_or_by_who_wrote_the_object() {
        let with_helm = "{managers: {presets: [helm]}, deletions: {appliesTo: gitops}}";
        let with_anyone = "{managers: {users: ['*']}, deletions: {appliesTo: gitops}}";
        let flux = "system:serviceaccount:flux-system:helm-controller";
        let remote_argo_cd = "system:serviceaccount:kube-system:argocd-manager";
        for (config, user, writer, expected) in [
            (GITOPS, flux, "operator", Some(Tool::Flux)),
            (GITOPS, remote_argo_cd, "operator", Some(Tool::ArgoCd)),
            (GITOPS, TENANT, "kustomize-controller", Some(Tool::Flux)),
            (GITOPS, TENANT, "operator", None),
            (GITOPS, TENANT, "helm", None),
            (GITOPS, "jane", "kustomize-controller", None),
            (GITOPS, IN_KUBE_SYSTEM, "kustomize-controller", None),
            (with_helm, "jane", "helm", Some(Tool::Helm)),
            (with_helm, "jane", "kubectl", None),
            (with_helm, CASCADING_USERS[1], "helm", None),
            (with_anyone, "jane", "operator", Some(Tool::Custom)),
            (with_anyone, CASCADING_USERS[0], "operator", None),
        ] {
            let test_write = delete(config, user, writer);
            let case = format!("{config}: {user}, written by {writer}");
            assert_eq!(
                deleting_tool(test_write.policy(), &test_write.write()),
                expected,
                "{case}"
            );
            assert_eq!(judged(&test_write), expected.is_some(), "{case}");
        }
    }

    #[test]
    fn synced_and_everyone_add_the_senders_that_are_no_known_tool() {
        for (config, user, writer, expected) in [
            (SYNCED, "arn:aws:sts::1:assumed-role/deploy", ARGO_CD, true),
            (SYNCED, IN_KUBE_SYSTEM, ARGO_CD, true),
            (SYNCED, "jane", "operator", false),
            (SYNCED, "jane", "helm", false),
            (SYNCED, CASCADING_USERS[2], ARGO_CD, false),
            (SYNCED, NEVER_REFUSED_USERS[1], ARGO_CD, false),
            (EVERYONE, "jane", "operator", true),
            (EVERYONE, IN_KUBE_SYSTEM, ARGO_CD, true),
            (EVERYONE, IN_KUBE_SYSTEM, "operator", false),
            (EVERYONE, CASCADING_USERS[0], ARGO_CD, false),
            (EVERYONE, "system:pdcsi-controller", ARGO_CD, false),
        ] {
            let is_judged = judged(&delete(config, user, writer));
            assert_eq!(is_judged, expected, "{config}: {user}, written by {writer}");
        }
    }

    #[test]
    fn helms_own_command_counts_only_for_what_no_trash_brings_back() {
        let prometheus = Kind::new("monitoring.coreos.com", "Prometheus");
        let deleting_claims = json!({"spec": {
            "storage": {"volumeClaimTemplate": {}},
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        }});
        for (kind, user, writer, expected) in [
            (CLOUD_DATABASE, "jane", "helm", true),
            (CLOUD_DATABASE, CASCADING_USERS[2], "helm", true),
            (CLOUD_DATABASE, "jane", "kubectl", false),
            (Kind::CRD, "jane", "helm", false),
            (prometheus, "jane", "helm", false),
        ] {
            let test_write = edited(delete("", user, writer), kind, &deleting_claims);
            assert_eq!(
                judged(&test_write),
                expected,
                "{kind}: {user}, written by {writer}"
            );
        }
    }

    #[test]
    fn a_marked_object_is_refused_to_everyone_unless_it_has_a_controller() {
        for (user, is_controller, expected) in [
            ("jane", false, true),
            (TENANT, false, true),
            ("jane", true, false),
            (CASCADING_USERS[2], false, false),
            ("system:node:worker", false, false),
        ] {
            let metadata = json!({
                "annotations": {"gitops-guard.io/deletions": "protect"},
                "ownerReferences": [{"controller": is_controller}],
            });
            let marked = json!({"metadata": metadata});
            let test_write = edited(delete(GITOPS, user, "kubectl"), Kind::SECRET, &marked);
            assert_eq!(judged(&test_write), expected, "{user} {is_controller}");
        }
    }

    #[test]
    fn no_provisioner_is_refused_a_released_volume() {
        let volume = |phase: &str| json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}, "status": {"phase": phase}});
        for config in [SYNCED, EVERYONE] {
            for user in ["system:serviceaccount:csi:provisioner", "eks:storage"] {
                let test_write = delete(config, user, ARGO_CD);
                assert!(judged(&edited(
                    test_write.clone(),
                    Kind::VOLUME,
                    &volume("Bound")
                )));
                assert!(!judged(&edited(
                    test_write,
                    Kind::VOLUME,
                    &volume("Released")
                )));
            }
        }
    }

    #[test]
    fn a_populator_may_bind_its_volume_to_the_users_claim() {
        let live = json!({
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"name": "prime", "uid": "1"}},
            "status": {"phase": "Bound"},
        });
        let rebind = |uid: &str| {
            let edit = json!({"spec": {"claimRef": {"name": "db", "uid": uid}}});
            TestWrite {
                config: EVERYONE,
                user: "system:serviceaccount:cdi:controller",
                ..TestWrite::new(Kind::VOLUME, &live, &edit)
            }
        };
        assert!(!judged(&rebind("2")));
        assert!(judged(&rebind("1")));
    }

    #[test]
    fn a_new_uid_is_a_populators_work_only_with_another_claim_name_or_namespace() {
        let live = json!({
            "spec": {
                "persistentVolumeReclaimPolicy": "Delete",
                "claimRef": {"namespace": "shop", "name": "db", "uid": "1"},
            },
            "status": {"phase": "Bound"},
        });
        for (namespace, name, expected) in [
            ("shop", "db", true),
            ("shop", "other", false),
            ("other", "db", false),
        ] {
            let claim = json!({"namespace": namespace, "name": name, "uid": "2"});
            let edit = json!({"spec": {"claimRef": claim}});
            let test_write = TestWrite {
                config: EVERYONE,
                user: "jane",
                ..TestWrite::new(Kind::VOLUME, &live, &edit)
            };
            assert_eq!(judged(&test_write), expected, "{namespace}/{name}");
        }
    }

    #[test]
    fn a_tool_that_is_no_service_account_escapes_only_under_gitops() {
        let escapes = |config: &str, user: &'static str| {
            let sender = Sender {
                user: user.into(),
                field_manager: ARGO_CD.into(),
                groups: Vec::new(),
            };
            escapes_protection(&Policy::from_yaml(config).unwrap(), &sender)
        };
        let naming_the_user = "{managers: {users: [admin]}, deletions: {appliesTo: gitops}}";
        assert!(escapes(GITOPS, "admin"));
        assert!(escapes(GITOPS, IN_KUBE_SYSTEM));
        assert!(!escapes(GITOPS, TENANT));
        assert!(!escapes(naming_the_user, "admin"));
        assert!(!escapes(SYNCED, "admin"));
    }
}
