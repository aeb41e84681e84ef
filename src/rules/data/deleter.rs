//! Whose delete it is. A DELETE names no field manager, so the evidence is the user, and who wrote the object.

use super::volume::is_released;
use crate::model::{Operation, Sender, Write};
use crate::object::{Kind, managed};
use crate::policy::{Deleters, Policy, Tool};

/// They delete whatever is in a namespace, or belongs to an owner, that is going.
pub const SWEEPERS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
];
/// They finish what another delete has begun, and a refusal would leave that half done.
pub const NEVER_REFUSED: [&str; 2] = [
    "system:serviceaccount:kube-system:persistent-volume-binder",
    "system:serviceaccount:kube-system:statefulset-controller",
];

/// A sender whose delete is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deleter {
    Manager(Tool),
    /// Someone who counts only through `appliesTo`.
    Other,
    /// One of `SWEEPERS`, which is refused only what no trash can bring back.
    Sweeper,
}

impl Deleter {
    pub fn tool(self) -> Option<Tool> {
        if let Self::Manager(tool) = self {
            Some(tool)
        } else {
            None
        }
    }
}

/// Who sends this delete, or this update that amounts to one, if the settings hold for them.
pub fn deleter(policy: &Policy, write: &Write<'_>) -> Option<Deleter> {
    let writers = || {
        // Labels are no evidence, since operators copy them to what they create.
        let entries = managed::entries(write.live.get("metadata")).into_iter();
        entries
            .filter_map(|entry| by_field_manager(policy, &entry.manager))
            .collect()
    };
    // A provisioner deletes the object of a released volume after the disk.
    let is_spent = write.operation == Operation::Delete
        && write.kind == Kind::VOLUME
        && is_released(write.live);
    let spares_accounts = is_spent && !super::trash::record::is_kept(write.live);
    identify(policy, write.sender, writers, spares_accounts)
}

/// Whether a GitOps tool that sends this write could delete the object unjudged.
pub fn escapes_protection(policy: &Policy, sender: &Sender<'_>) -> bool {
    let writer = || Vec::from_iter(by_field_manager(policy, &sender.field_manager));
    let deleting = || Sender {
        field_manager: "".into(),
        ..sender.clone()
    };
    policy.deletions.applies_to == Deleters::Gitops
        && identify(policy, &deleting(), writer, false).is_none()
}

fn by_field_manager(policy: &Policy, name: &str) -> Option<Tool> {
    policy.managers.identify(&Sender {
        field_manager: name.into(),
        ..Sender::default()
    })
}

fn identify(
    policy: &Policy,
    sender: &Sender<'_>,
    writers: impl FnOnce() -> Vec<Tool>,
    spares_accounts: bool,
) -> Option<Deleter> {
    let (user, applies_to) = (&*sender.user, policy.deletions.applies_to);
    // No glob in `managers` can make these count.
    if NEVER_REFUSED.contains(&user) {
        return None;
    }
    if SWEEPERS.contains(&user) {
        return (applies_to == Deleters::Synced && !writers().is_empty())
            .then_some(Deleter::Sweeper);
    }
    let is_of_kube_system = user.starts_with("system:serviceaccount:kube-system:");
    let known = if is_of_kube_system {
        // Argo CD's account in a remote cluster is here. A group is too wide to tell it from the controllers.
        policy.managers.identify(&Sender {
            groups: Vec::new(),
            ..sender.clone()
        })
    } else {
        policy.managers.identify(sender)
    };
    let is_account = sender.service_account().is_some();
    if known.is_some() || (is_account && spares_accounts) {
        return known.map(Deleter::Manager);
    }
    let writers = writers();
    let may_be = |tool: &&Tool| {
        !is_of_kube_system && (is_account || matches!(tool, Tool::Helm | Tool::Kubectl))
    };
    let counts_anyway = match applies_to {
        Deleters::Gitops => false,
        Deleters::Synced => !writers.is_empty(),
        Deleters::Everyone => !writers.is_empty() || !is_of_kube_system,
    };
    writers
        .iter()
        .find(may_be)
        .copied()
        .map(Deleter::Manager)
        .or(counts_anyway.then_some(Deleter::Other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::trial::Trial;

    fn trial(config: &'static str, user: &'static str, writer: &str) -> Trial {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
        let live = json!({"metadata": {"labels": labels, "managedFields": [{"manager": "other"}, {"manager": writer}]}});
        Trial {
            config,
            user,
            ..Trial::delete(Kind::CLAIM, &live)
        }
    }

    #[test]
    fn a_delete_is_a_managers_by_its_user_or_by_who_wrote_the_object() {
        let (tenant, anyone) = (
            "system:serviceaccount:team:reconciler",
            "managers: {users: ['*']}",
        );
        for (config, user, writer, expected) in [
            (
                "",
                "system:serviceaccount:flux-system:helm-controller",
                "operator",
                Some(Tool::Flux),
            ),
            (
                "",
                "system:serviceaccount:kube-system:argocd-manager",
                "operator",
                Some(Tool::ArgoCd),
            ),
            ("", tenant, "kustomize-controller", Some(Tool::Flux)),
            ("", tenant, "operator", None),
            ("", tenant, "helm", None),
            ("", "jane", "kustomize-controller", None),
            (
                "",
                "system:serviceaccount:kube-system:csi-provisioner",
                "kustomize-controller",
                None,
            ),
            (
                "managers: {presets: [helm]}",
                "jane",
                "helm",
                Some(Tool::Helm),
            ),
            ("managers: {presets: [helm]}", "jane", "kubectl", None),
            ("managers: {presets: [helm]}", SWEEPERS[1], "helm", None),
            (anyone, "jane", "operator", Some(Tool::Custom)),
            (anyone, SWEEPERS[0], "operator", None),
        ] {
            let trial = trial(config, user, writer);
            let found = deleter(trial.policy(), &trial.write());
            assert_eq!(
                found,
                expected.map(Deleter::Manager),
                "{config}: {user}, written by {writer}"
            );
        }
    }

    #[test]
    fn synced_and_everyone_add_the_senders_that_are_no_known_tool() {
        use Deleter::{Other, Sweeper};
        let (synced, everyone) = (
            "deletions: {appliesTo: synced}",
            "deletions: {appliesTo: everyone}",
        );
        let (remote, argo) = (
            "system:serviceaccount:kube-system:deployer",
            "argocd-controller",
        );
        for (config, user, writer, expected) in [
            (
                synced,
                "arn:aws:sts::1:assumed-role/deploy",
                argo,
                Some(Other),
            ),
            (synced, remote, argo, Some(Other)),
            (synced, "jane", "operator", None),
            (synced, "jane", "helm", None),
            (synced, SWEEPERS[2], argo, Some(Sweeper)),
            (synced, SWEEPERS[2], "operator", None),
            (synced, NEVER_REFUSED[1], argo, None),
            (everyone, "jane", "operator", Some(Other)),
            (everyone, remote, argo, Some(Other)),
            (everyone, remote, "operator", None),
            (everyone, SWEEPERS[0], argo, None),
        ] {
            let trial = trial(config, user, writer);
            assert_eq!(
                deleter(trial.policy(), &trial.write()),
                expected,
                "{config}: {user}, written by {writer}"
            );
        }
    }

    #[test]
    fn no_provisioner_is_refused_a_released_volume() {
        for config in [
            "",
            "deletions: {appliesTo: synced}",
            "deletions: {appliesTo: everyone}",
        ] {
            let counts = |phase| {
                let mut trial = trial(
                    config,
                    "system:serviceaccount:csi:provisioner",
                    "argocd-controller",
                );
                (trial.kind, trial.live["status"]) = (Kind::VOLUME, json!({"phase": phase}));
                deleter(trial.policy(), &trial.write()).is_some()
            };
            assert!(counts("Bound") && !counts("Released"), "{config}");
        }
    }

    #[test]
    fn a_tool_that_is_no_service_account_escapes_only_under_gitops() {
        let escapes = |config, user: &'static str| {
            let sender = Sender {
                user: user.into(),
                field_manager: "argocd-controller".into(),
                groups: Vec::new(),
            };
            escapes_protection(&Policy::from_yaml(config).unwrap(), &sender)
        };
        assert!(
            escapes("", "kubernetes-admin")
                && escapes("", "system:serviceaccount:kube-system:deployer")
        );
        assert!(!escapes("", "system:serviceaccount:team:deployer"));
        assert!(!escapes(
            "managers: {users: [kubernetes-admin]}",
            "kubernetes-admin"
        ));
        assert!(!escapes(
            "deletions: {appliesTo: synced}",
            "kubernetes-admin"
        ));
    }
}
