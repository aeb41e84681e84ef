//! Tells the writes of GitOps managers from all others.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::IntoStaticStr;
use wildmatch::WildMatch;

use super::nullable::default_if_null;
use super::selectors::{Glob, any_matches};
use crate::model::Sender;

/// A GitOps manager. This, and never a name that a client chose, labels the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Tool {
    Flux,
    #[strum(serialize = "argocd")]
    ArgoCd,
    Fleet,
    ConfigSync,
    Kapp,
    ShellOperator,
    Helm,
    Kubectl,
    /// The guard's own `doctor` and `check` commands.
    GitopsGuard,
    Custom,
}

impl Tool {
    pub const OWN_FIELD_MANAGER: &str = "gitops-guard-doctor";
    /// The name under which the guard and its commands make real writes. It is no GitOps manager.
    pub const COMMANDS_FIELD_MANAGER: &str = "gitops-guard";

    /// Whether the tool's server-side applies never carry a lock, so that a resourceVersion in one is the manifest's.
    pub fn applies_without_locks(self) -> bool {
        matches!(self, Self::Flux | Self::ArgoCd | Self::Helm | Self::Fleet)
    }
}

struct Identity {
    tool: Tool,
    field_managers: &'static [&'static str],
    /// In any namespace. A name may start or end with `*`.
    service_accounts: &'static [&'static str],
}

/// The chart builds its match conditions from a copy of this list, which a test keeps current.
const IDENTITIES: &[Identity] = &[
    Identity {
        tool: Tool::Flux,
        field_managers: &["kustomize-controller", "helm-controller", "flux-operator"],
        service_accounts: &[
            "kustomize-controller",
            "helm-controller",
            "flux-operator",
            "flux",
        ],
    },
    Identity {
        tool: Tool::ArgoCd,
        field_managers: &["argocd-controller"],
        service_accounts: &["*argocd-application-controller", "argocd-manager"],
    },
    Identity {
        tool: Tool::Fleet,
        field_managers: &["fleetagent"],
        service_accounts: &["fleet-agent"],
    },
    Identity {
        tool: Tool::ConfigSync,
        field_managers: &["configsync.gke.io"],
        service_accounts: &["root-reconciler*", "ns-reconciler-*"],
    },
    Identity {
        tool: Tool::Kapp,
        field_managers: &["kapp-controller", "kapp"],
        service_accounts: &["kapp-controller", "kapp-controller-sa"],
    },
    Identity {
        tool: Tool::ShellOperator,
        field_managers: &["shell-operator"],
        service_accounts: &["shell-operator"],
    },
    Identity {
        tool: Tool::Helm,
        field_managers: &["helm"],
        service_accounts: &[],
    },
    Identity {
        tool: Tool::Kubectl,
        field_managers: &[
            "kubectl",
            "kubectl-client-side-apply",
            "kubectl-create",
            "kubectl-replace",
        ],
        service_accounts: &[],
    },
    Identity {
        tool: Tool::GitopsGuard,
        field_managers: &[Tool::OWN_FIELD_MANAGER],
        service_accounts: &[],
    },
];

static ACCOUNTS: LazyLock<Vec<(WildMatch, &Identity)>> = LazyLock::new(|| {
    let globs = |identity: &'static Identity| {
        identity
            .service_accounts
            .iter()
            .map(move |name| (WildMatch::new(name), identity))
    };
    IDENTITIES.iter().flat_map(globs).collect()
});

/// Whether the sender reads, edits and writes back, so that a resourceVersion in its write is a lock. The configuration
/// has no say: under a preset, a hook that runs kubectl would pass for a tool that applies manifests.
pub fn edits_what_it_read(sender: &Sender<'_>) -> bool {
    let named = |name: &str| {
        any_tool_named(name).is_some_and(|tool| matches!(tool, Tool::ShellOperator | Tool::Kapp))
    };
    sender.field_manager == "kubectl-replace"
        || named(&sender.field_manager)
        || sender.service_account().is_some_and(named)
}

/// By field manager or by account, whether the configuration counts it or not.
fn any_tool_named(name: &str) -> Option<Tool> {
    let by_manager = IDENTITIES
        .iter()
        .find(|identity| identity.field_managers.contains(&name));
    let by_account = || {
        ACCOUNTS
            .iter()
            .find(|(glob, _)| glob.matches(name))
            .map(|(_, identity)| *identity)
    };
    by_manager.or_else(by_account).map(|identity| identity.tool)
}

/// A command-line tool that people use too, and so counts as a GitOps manager only on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Helm,
    Kubectl,
}

/// Whose writes the guard acts on. Names are globs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Managers {
    /// Flux, Argo CD, Fleet, Config Sync, kapp-controller and shell-operator. On by default.
    built_in: bool,
    #[serde(deserialize_with = "default_if_null")]
    presets: Vec<Preset>,
    #[serde(deserialize_with = "default_if_null")]
    users: Vec<Glob>,
    #[serde(deserialize_with = "default_if_null")]
    groups: Vec<Glob>,
    #[serde(deserialize_with = "default_if_null")]
    field_managers: Vec<Glob>,
}

impl Default for Managers {
    fn default() -> Self {
        Self {
            built_in: true,
            presets: vec![],
            users: vec![],
            groups: vec![],
            field_managers: vec![],
        }
    }
}

impl Managers {
    pub(super) fn with_all_presets(self) -> Self {
        Self {
            presets: vec![Preset::Helm, Preset::Kubectl],
            ..self
        }
    }

    pub fn identify(&self, sender: &Sender<'_>) -> Option<Tool> {
        let by_account = || {
            let account = sender.service_account()?;
            let found = ACCOUNTS
                .iter()
                .find(|(glob, identity)| self.counts(identity) && glob.matches(account));
            found.map(|(_, identity)| *identity)
        };
        let custom = || {
            any_matches(&self.users, &sender.user)
                || sender
                    .groups
                    .iter()
                    .any(|group| any_matches(&self.groups, group))
                || any_matches(&self.field_managers, &sender.field_manager)
        };
        let known = self
            .known_field_manager(&sender.field_manager)
            .or_else(by_account);
        known
            .map(|identity| identity.tool)
            .or_else(|| custom().then_some(Tool::Custom))
    }

    /// Whether `manager`, a name in managedFields, is a GitOps manager's.
    pub fn is_field_manager(&self, manager: &str) -> bool {
        self.known_field_manager(manager).is_some() || any_matches(&self.field_managers, manager)
    }

    /// Whether `manager`, a name in managedFields, is a GitOps manager's or stands for `sender`. A client that names no
    /// field manager is recorded by its program's name, which is often that of its service account.
    pub fn is_author(&self, manager: &str, sender: &Sender<'_>) -> bool {
        self.is_field_manager(manager)
            || manager == sender.field_manager
            || sender.service_account() == Some(manager)
    }

    /// Whether `manager`, a name in managedFields, is neither a GitOps tool's nor kubectl's.
    pub fn is_controller(&self, manager: &str, sender: &Sender<'_>) -> bool {
        // The API server gives this name what it found in an object that had no managedFields.
        const UNKNOWN: &str = "before-first-apply";
        // Most entries are of the first, which spares them the globs.
        manager == "kube-controller-manager"
            || !(manager == UNKNOWN
                || manager.starts_with("kubectl")
                || self.is_author(manager, sender)
                || any_tool_named(manager).is_some())
    }

    fn known_field_manager(&self, manager: &str) -> Option<&'static Identity> {
        IDENTITIES
            .iter()
            .find(|identity| identity.field_managers.contains(&manager) && self.counts(identity))
    }

    fn counts(&self, identity: &Identity) -> bool {
        match identity.tool {
            Tool::Helm => self.presets.contains(&Preset::Helm),
            Tool::Kubectl => self.presets.contains(&Preset::Kubectl),
            Tool::GitopsGuard => true,
            _ => self.built_in,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Policy;

    fn identify(config: &str, user: &str, field_manager: &str) -> Option<Tool> {
        let sender = Sender {
            user: user.into(),
            groups: vec!["team:ci".into()],
            field_manager: field_manager.into(),
        };
        Policy::from_yaml(config)
            .unwrap()
            .managers
            .identify(&sender)
    }

    #[test]
    fn knows_tools_by_field_manager_or_by_service_account_in_any_namespace() {
        let account = |name| identify("", &format!("system:serviceaccount:any:{name}"), "");
        assert_eq!(identify("", "tenant", "helm-controller"), Some(Tool::Flux));
        assert_eq!(
            account("prod-argocd-application-controller"),
            Some(Tool::ArgoCd)
        );
        assert_eq!(account("ns-reconciler-shop"), Some(Tool::ConfigSync));
        assert_eq!(account("flux-web"), None);
        assert_eq!(identify("", "kustomize-controller", ""), None);
    }

    #[test]
    fn the_configuration_adds_and_removes_managers() {
        assert_eq!(identify("", "jane", "helm"), None);
        assert_eq!(
            identify("managers: {presets: [helm]}", "jane", "helm"),
            Some(Tool::Helm)
        );
        assert_eq!(
            identify("managers: {groups: ['team:*']}", "jane", ""),
            Some(Tool::Custom)
        );
        assert_eq!(
            identify("managers: {fieldManagers: ['*']}", "jane", ""),
            None
        );
        assert_eq!(
            identify("managers: {builtIn: false}", "jane", "helm-controller"),
            None
        );
    }

    #[test]
    fn the_chart_has_the_same_identities() {
        let entry = |identity: &Identity| {
            let Identity {
                tool,
                field_managers,
                service_accounts,
            } = identity;
            let tool: &str = tool.into();
            format!(
                "{tool}:\n  fieldManagers: {field_managers:?}\n  serviceAccounts: {service_accounts:?}\n"
            )
        };
        let entries: String = IDENTITIES.iter().map(entry).collect();
        let text =
            format!("# Generated from src/policy/managers.rs by scripts/generate.\n{entries}");
        crate::testing::assert_generated("charts/gitops-guard/files/managers.yaml", &text);
    }
}
