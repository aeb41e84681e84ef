//! The users that a test writes as. `Api` impersonates them, and a scenario's `as` names one.

#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub user: &'a str,
    /// The field manager, which is also sent as the user agent.
    pub manager: &'a str,
    /// Whether the manager is also sent as the option `fieldManager`. A webhook sees that option, and no user agent.
    pub names_manager: bool,
    pub group: &'a str,
}

/// The cluster's administrator, whom the guard leaves alone.
pub const ADMIN: Actor = Actor::tool("admin", "setup");
pub const HUMAN: Actor = Actor::tool("jane@example.com", "kubectl-edit");
pub const CONTROLLER: Actor =
    Actor::controller("system:kube-controller-manager", "kube-controller-manager");
pub const FLUX: Actor = Actor::tool(
    "system:serviceaccount:flux-system:kustomize-controller",
    "kustomize-controller",
);
pub const ARGO: Actor = Actor::tool(
    "system:serviceaccount:argocd:argocd-application-controller",
    "argocd-controller",
);

impl<'a> Actor<'a> {
    /// A client that names its field manager, as kubectl and the GitOps tools do.
    const fn tool(user: &'a str, manager: &'a str) -> Self {
        Self {
            user,
            manager,
            names_manager: true,
            group: "testers",
        }
    }

    /// A client that lets the API server take the field manager from its user agent, as most controllers do.
    const fn controller(user: &'a str, manager: &'a str) -> Self {
        Self {
            names_manager: false,
            ..Self::tool(user, manager)
        }
    }

    pub fn named(name: &str) -> Self {
        match name {
            "admin" => ADMIN,
            "human" => HUMAN,
            "controller" => CONTROLLER,
            "flux" => FLUX,
            "argo" => ARGO,
            "flux1" => Self::tool(
                "system:serviceaccount:flux:flux",
                "kubectl-client-side-apply",
            ),
            "flux-tenant" => Self::tool(
                "system:serviceaccount:team-a:reconciler",
                "kustomize-controller",
            ),
            "flux-helm" => Self::tool(
                "system:serviceaccount:flux-system:helm-controller",
                "helm-controller",
            ),
            "argo-tenant" => {
                Self::tool("system:serviceaccount:team-b:deployer", "argocd-controller")
            }
            "fleet" => Self::tool(
                "system:serviceaccount:cattle-fleet-system:fleet-agent",
                "fleetagent",
            ),
            "operator" => {
                Self::controller("system:serviceaccount:operators:widget-operator", "manager")
            }
            "collector" => Self::controller(
                "system:serviceaccount:kube-system:generic-garbage-collector",
                "kube-controller-manager",
            ),
            "shell-operator" => Self::controller(
                "system:serviceaccount:hooks:shell-operator",
                "shell-operator",
            ),
            other => panic!("no actor is called {other}"),
        }
    }
}
