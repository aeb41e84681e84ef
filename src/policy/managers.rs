//! Distinguishes the writes of GitOps managers from all others. A GitOps manager is a tool whose writes the guard acts
//! on, such as Flux. A field manager is the name that a client gives itself in a request and in managedFields.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::IntoStaticStr;
use wildmatch::WildMatch;

use super::nullable::default_if_null;
use super::selectors::{Glob, any_matches};
use crate::model::Sender;

/// A GitOps manager. Metrics are labelled with this, and never with a name that a client chose.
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
    /// The field manager with which `doctor` and `check` send the dry runs that the guard must review.
    pub const OWN_FIELD_MANAGER: &str = "gitops-guard-doctor";
    /// The field manager with which the guard and its commands make real writes. It does not count as a GitOps manager.
    pub const COMMANDS_FIELD_MANAGER: &str = "gitops-guard";

    pub const HELM_FIELD_MANAGER: &str = "helm";

    /// Whether the tool never adds a resourceVersion precondition to a server-side apply. If such an apply does have a
    /// resourceVersion, it came from the manifest.
    pub fn applies_without_locks(self) -> bool {
        matches!(self, Self::Flux | Self::ArgoCd | Self::Helm | Self::Fleet)
    }
}

/// The names by which a tool is recognised.
struct Identity {
    tool: Tool,
    field_managers: &'static [&'static str],
    /// The names of the tool's service accounts, in any namespace. A name may start or end with `*`.
    service_accounts: &'static [&'static str],
}

/// The built-in tools. The chart builds its match conditions from a copy of this list, which a test keeps current.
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
        field_managers: &[Tool::HELM_FIELD_MANAGER],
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

struct AccountPattern {
    glob: WildMatch,
    tool: Tool,
}

static ACCOUNT_PATTERNS: LazyLock<Vec<AccountPattern>> = LazyLock::new(|| {
    let mut patterns = Vec::new();
    for identity in IDENTITIES {
        for name in identity.service_accounts {
            patterns.push(AccountPattern {
                glob: WildMatch::new(name),
                tool: identity.tool,
            });
        }
    }
    patterns
});

fn tool_with_field_manager(name: &str) -> Option<Tool> {
    let mut identities = IDENTITIES.iter();
    let identity = identities.find(|identity| identity.field_managers.contains(&name))?;
    Some(identity.tool)
}

fn tool_with_service_account(name: &str) -> Option<Tool> {
    let mut patterns = ACCOUNT_PATTERNS.iter();
    let pattern = patterns.find(|pattern| pattern.glob.matches(name))?;
    Some(pattern.tool)
}

/// The tool with this field manager or service account, whether the configuration counts it or not.
fn any_tool_named(name: &str) -> Option<Tool> {
    tool_with_field_manager(name).or_else(|| tool_with_service_account(name))
}

/// Whether the sender reads an object, edits it and writes it back, so that a resourceVersion in its write is a
/// deliberate precondition. This ignores the configuration on purpose. With the `kubectl` preset on, a shell-operator
/// hook that runs kubectl would otherwise be identified as kubectl, and mistaken for a tool that applies manifests.
pub fn edits_what_it_read(sender: &Sender<'_>) -> bool {
    let is_editing_tool =
        |name: &str| matches!(any_tool_named(name), Some(Tool::ShellOperator | Tool::Kapp));
    sender.field_manager == "kubectl-replace"
        || is_editing_tool(&sender.field_manager)
        || sender.service_account().is_some_and(is_editing_tool)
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

    /// The GitOps manager that sends a request, by its field manager or else by its user.
    pub fn identify(&self, sender: &Sender<'_>) -> Option<Tool> {
        let by_field_manager = tool_with_field_manager(&sender.field_manager);
        let by_account = sender.service_account().and_then(tool_with_service_account);
        for tool in [by_field_manager, by_account].into_iter().flatten() {
            if self.counts(tool) {
                return Some(tool);
            }
        }
        let mut groups = sender.groups.iter();
        let is_configured = any_matches(&self.users, &sender.user)
            || groups.any(|group| any_matches(&self.groups, group))
            || any_matches(&self.field_managers, &sender.field_manager);
        is_configured.then_some(Tool::Custom)
    }

    /// The GitOps manager that has this name in managedFields.
    pub fn tool_of_field_manager(&self, manager: &str) -> Option<Tool> {
        match tool_with_field_manager(manager) {
            Some(tool) if self.counts(tool) => Some(tool),
            _ if any_matches(&self.field_managers, manager) => Some(Tool::Custom),
            _ => None,
        }
    }

    /// Whether `manager`, a name in managedFields, is a GitOps manager's.
    pub fn is_field_manager(&self, manager: &str) -> bool {
        self.tool_of_field_manager(manager).is_some()
    }

    /// Whether `manager`, a name in managedFields, belongs to a GitOps manager or to `sender`. A client that names no
    /// field manager is recorded by the name of its program, which is often the name of its service account too.
    pub fn is_author(&self, manager: &str, sender: &Sender<'_>) -> bool {
        self.is_field_manager(manager)
            || manager == sender.field_manager
            || sender.service_account() == Some(manager)
    }

    /// Whether `manager`, a name in managedFields, is neither a GitOps tool's nor kubectl's.
    pub fn is_controller(&self, manager: &str, sender: &Sender<'_>) -> bool {
        // The API server gives this name to the fields of an object that had no managedFields.
        const UNKNOWN_MANAGER: &str = "before-first-apply";
        // No glob in the configuration can make Kubernetes' own controllers a GitOps tool.
        if manager == "kube-controller-manager" {
            return true;
        }
        let is_tool = self.is_author(manager, sender) || any_tool_named(manager).is_some();
        !is_tool && !manager.starts_with("kubectl") && manager != UNKNOWN_MANAGER
    }

    /// Whether the configuration counts this tool as a GitOps manager.
    fn counts(&self, tool: Tool) -> bool {
        match tool {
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
