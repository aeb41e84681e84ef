//! Whose delete it is. A DELETE names no field manager, so the evidence is the user, and who wrote the object.

use crate::model::{Sender, Write};
use crate::object::managed;
use crate::policy::{Audience, Policy, Tool};

/// They finish what another delete has begun, and a refusal would leave that half done. No glob in `managers` can make
/// them count.
pub const FINISHERS: [&str; 5] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:persistent-volume-binder",
    "system:serviceaccount:kube-system:statefulset-controller",
];

fn is_of_kube_system(user: &str) -> bool {
    user.starts_with("system:serviceaccount:kube-system:") || FINISHERS.contains(&user)
}

/// The GitOps manager that a delete comes from, if it does.
pub fn deleter(policy: &Policy, write: &Write<'_>) -> Option<Tool> {
    let Sender { user, groups, .. } = write.sender;
    let identify = |sender: Sender<'_>| policy.managers.identify(&sender);
    if is_of_kube_system(user) {
        // Argo CD's account in a remote cluster is here. A group is too wide to tell it from the controllers.
        return identify(Sender { user: user.clone(), ..Sender::default() }).filter(|_| !FINISHERS.contains(&&**user));
    }
    identify(Sender { user: user.clone(), groups: groups.clone(), ..Sender::default() }).or_else(|| {
        // Labels are no evidence, since operators copy them to what they create.
        managed::entries(write.live.get("metadata"))
            .into_iter()
            .filter_map(|entry| identify(Sender { field_manager: entry.manager, ..Sender::default() }))
            .find(|tool| matches!(tool, Tool::Helm | Tool::Kubectl) || write.sender.service_account().is_some())
    })
}

/// Whether the settings hold for the delete of a sender who is no GitOps manager.
pub fn binds_anyway(policy: &Policy, sender: &Sender<'_>) -> bool {
    policy.deletions.applies_to == Audience::Everyone && !is_of_kube_system(&sender.user)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;
    use crate::rules::trial::Trial;

    fn trial(config: &'static str, user: &'static str, writer: &str) -> Trial {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
        let live =
            json!({"metadata": {"labels": labels, "managedFields": [{"manager": "other"}, {"manager": writer}]}});
        Trial { config, user, ..Trial::delete(Kind::CLAIM, &live) }
    }

    #[test]
    fn a_delete_is_a_managers_by_its_user_or_by_who_wrote_the_object() {
        let (tenant, anyone) = ("system:serviceaccount:team:reconciler", "managers: {users: ['*']}");
        for (config, user, writer, expected) in [
            ("", "system:serviceaccount:flux-system:helm-controller", "operator", Some(Tool::Flux)),
            ("", "system:serviceaccount:kube-system:argocd-manager", "operator", Some(Tool::ArgoCd)),
            ("", tenant, "kustomize-controller", Some(Tool::Flux)),
            ("", tenant, "operator", None),
            ("", tenant, "helm", None),
            ("", "jane", "kustomize-controller", None),
            ("", "system:serviceaccount:kube-system:csi-provisioner", "kustomize-controller", None),
            ("managers: {presets: [helm]}", "jane", "helm", Some(Tool::Helm)),
            ("managers: {presets: [helm]}", "jane", "kubectl", None),
            ("managers: {presets: [helm]}", FINISHERS[1], "helm", None),
            (anyone, "jane", "operator", Some(Tool::Custom)),
            (anyone, FINISHERS[0], "operator", None),
        ] {
            let trial = trial(config, user, writer);
            assert_eq!(deleter(trial.policy(), &trial.write()), expected, "{config}: {user}, written by {writer}");
        }
    }

    #[test]
    fn everyone_leaves_out_the_controllers_of_kube_system() {
        let binds = |config, user| {
            let trial = trial(config, user, "operator");
            binds_anyway(trial.policy(), trial.write().sender)
        };
        let everyone = "deletions: {appliesTo: everyone}";
        assert!(binds(everyone, "jane") && !binds("", "jane"));
        assert!(!binds(everyone, FINISHERS[0]) && !binds(everyone, "system:serviceaccount:kube-system:any"));
    }
}
