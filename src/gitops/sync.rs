//! How a root applies its objects, and which of them it deletes. A root is an object that syncs others from Git, such
//! as a Kustomization, a `HelmRelease` or an Application. The `render` module reads a [`SyncPolicy`] from each root's
//! spec, and `check` uses that to predict what a change in Git will do.

use serde_json::Value;

use super::annotations::{Reconciler, SyncAnnotations};
use super::ignored_fields::IgnoredFields;
use super::spec::{Metadata, read_lenient};
use super::{argo, flux};
use crate::object::Kind;

/// How a tool gets a changed manifest into the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateStrategy {
    InPlace,
    /// The tool deletes and creates the object if the API server refuses the change. Flux calls this `force`.
    RecreateIfRefused,
    /// The tool deletes and creates the object at each sync, as it does with a hook.
    AlwaysRecreate,
    /// The tool creates one more object at each sync, with a generated name.
    CreateAnother,
    Never,
}

/// The request with which a tool updates an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ApplyMethod {
    #[default]
    ServerSide,
    ClientSide,
    Replace,
}

/// How an object has left the desired state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// The object's manifest was removed, and its root still exists. The tool may prune the object.
    Alone,
    /// The object's root was itself deleted. That deletion may cascade to the object.
    WithRoot,
}

/// The sync settings of one root. An object's own annotations can override them.
///
/// The default value is for manifests whose GitOps tool is unknown, because nothing in Git names one. That tool is
/// assumed to delete every object that is removed from Git.
#[derive(Clone, Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "the tools' switches are independent"
)]
pub struct SyncPolicy {
    pub reconciler: Reconciler,
    pub creates_namespace: bool,
    /// Whether pruning is off, so that an object stays in the cluster when its manifest is removed.
    skips_pruning: bool,
    /// Whether the root's objects stay in the cluster when the root is deleted.
    orphans_on_deletion: bool,
    /// Whether every object is recreated if its update is refused.
    forces: bool,
    apply_method: ApplyMethod,
    /// An Application's sync options, for the objects that do not set their own.
    sync_options: Vec<String>,
    ignored_fields: Vec<IgnoredFields>,
}

impl SyncPolicy {
    /// The policy of a reconciler with no settings of its own.
    pub fn of(reconciler: Reconciler) -> Self {
        Self {
            reconciler,
            ..Self::default()
        }
    }

    pub fn of_kustomization(spec: &flux::Kustomization) -> Self {
        let cascades = match spec.deletion_policy.as_str() {
            "Delete" | "WaitForTermination" => true,
            "Orphan" => false,
            // The default is `MirrorPrune`.
            _ => spec.prune,
        };
        Self {
            skips_pruning: !spec.prune,
            // Flux does not garbage-collect the objects of a Kustomization that is deleted while suspended.
            orphans_on_deletion: !cascades || spec.suspend,
            forces: spec.force,
            ignored_fields: spec
                .ignore
                .iter()
                .map(IgnoredFields::of_flux_rule)
                .collect(),
            ..Self::of(Reconciler::Kustomization)
        }
    }

    pub fn of_release(spec: &flux::HelmRelease) -> Self {
        let apply_method = match spec.upgrade.server_side_apply.as_str() {
            "disabled" if spec.upgrade.force => ApplyMethod::Replace,
            "disabled" => ApplyMethod::ClientSide,
            _ => ApplyMethod::ServerSide,
        };
        Self {
            creates_namespace: spec.install.create_namespace,
            // Flux does not uninstall the Helm release of a HelmRelease that is deleted while suspended.
            orphans_on_deletion: spec.suspend,
            apply_method,
            ..Self::of(Reconciler::HelmRelease)
        }
    }

    pub fn of_application(metadata: &Metadata, spec: &argo::Application) -> Self {
        let sync_policy = &spec.sync_policy;
        let prunes = match &sync_policy.automated {
            Some(automated) if automated.enabled != Some(false) => automated.prune,
            // Without automated sync, whoever syncs by hand decides whether to prune. Assume that they do.
            _ => true,
        };
        let cascades = metadata
            .finalizers
            .iter()
            .any(|finalizer| finalizer.starts_with(argo::RESOURCES_FINALIZER));
        let apply_method = if sync_policy.has_option("Replace=true") {
            ApplyMethod::Replace
        } else if sync_policy.has_option("ServerSideApply=true") {
            ApplyMethod::ServerSide
        } else {
            ApplyMethod::ClientSide
        };
        // Without this option, `ignoreDifferences` only hides a difference, and a sync still sends Git's value.
        let ignored_fields = if sync_policy.has_option("RespectIgnoreDifferences=true") {
            let rules = spec.ignore_differences.iter();
            rules.map(IgnoredFields::of_argo_rule).collect()
        } else {
            Vec::new()
        };
        Self {
            creates_namespace: sync_policy.has_option("CreateNamespace=true"),
            skips_pruning: !prunes,
            orphans_on_deletion: !cascades,
            apply_method,
            sync_options: sync_policy.sync_options.clone(),
            ignored_fields,
            ..Self::of(Reconciler::Application)
        }
    }

    pub fn of_application_set(spec: &argo::ApplicationSet) -> Self {
        let applications_sync = spec.sync_policy.applications_sync.as_str();
        Self {
            skips_pruning: matches!(applications_sync, "create-only" | "create-update"),
            ..Self::of(Reconciler::ApplicationSet)
        }
    }

    /// Whether the tool deletes the object from the cluster after this removal.
    pub fn deletes(&self, object: &Value, removal: Removal) -> bool {
        let annotations = SyncAnnotations::of(object, self.reconciler);
        if self.never_deletes(object, &annotations) {
            return false;
        }
        let is_kept = match removal {
            Removal::Alone => self.skips_pruning || self.argo_blocks_delete(&annotations, "Prune="),
            Removal::WithRoot => self.is_kept_without_root(&annotations),
        };
        !is_kept
    }

    /// Whether the tool leaves the object in the cluster after either kind of removal.
    fn never_deletes(&self, object: &Value, annotations: &SyncAnnotations<'_>) -> bool {
        // Argo CD does not track CRDs.
        let is_untracked =
            self.reconciler == Reconciler::Application && object["kind"] == Kind::CRD.name;
        is_untracked
            || annotations.is_unmanaged()
            || annotations.is_hook()
            || annotations.has_generated_name()
            || annotations.has_flux_setting("prune", "disabled")
            || annotations.has_helm_keep_policy_for(Reconciler::HelmRelease)
    }

    /// Whether the object stays in the cluster when its root is deleted. Argo CD honours Helm's resource policy `keep`
    /// only in this case, whereas Helm always honours it.
    fn is_kept_without_root(&self, annotations: &SyncAnnotations<'_>) -> bool {
        // With an unknown reconciler, the root is only a folder of manifests. An Application that is not in Git may
        // still sync the removed folder. Its objects would then be pruned, so `Prune=` protects them too.
        let may_be_prune = self.reconciler == Reconciler::Unknown;
        self.orphans_on_deletion
            || self.argo_blocks_delete(annotations, "Delete=")
            || annotations.has_helm_keep_policy_for(Reconciler::Application)
            || (may_be_prune && self.argo_blocks_delete(annotations, "Prune="))
    }

    /// Whether the Argo CD sync option that starts with `prefix` forbids a delete, or makes it wait for confirmation.
    /// The object's own option takes precedence over the Application's.
    fn argo_blocks_delete(&self, annotations: &SyncAnnotations<'_>, prefix: &str) -> bool {
        let application_options = self.sync_options.iter().map(String::as_str);
        let mut options = annotations.sync_options().chain(application_options);
        let value = options.find_map(|option| option.strip_prefix(prefix));
        matches!(value, Some("false" | "confirm"))
    }

    /// The annotation, as a line of YAML, with which an object stays in the cluster after its removal.
    pub fn annotation_to_keep(&self) -> Option<&'static str> {
        match self.reconciler {
            Reconciler::Kustomization => Some("kustomize.toolkit.fluxcd.io/prune: disabled"),
            Reconciler::ResourceSet => Some("fluxcd.controlplane.io/prune: disabled"),
            Reconciler::HelmRelease => Some("helm.sh/resource-policy: keep"),
            Reconciler::Application => {
                Some("argocd.argoproj.io/sync-options: Prune=false,Delete=false")
            }
            Reconciler::ApplicationSet | Reconciler::Unknown => None,
        }
    }

    pub fn update_strategy(&self, object: &Value) -> UpdateStrategy {
        let annotations = SyncAnnotations::of(object, self.reconciler);
        let kapp_strategy = annotations.kapp_update_strategy();
        let is_create_only =
            annotations.has_flux_setting("ssa", "IfNotPresent") || kapp_strategy == "skip";
        if annotations.is_unmanaged() || is_create_only {
            return UpdateStrategy::Never;
        }
        if annotations.has_generated_name() {
            return UpdateStrategy::CreateAnother;
        }

        let argo_forces = annotations.has_sync_option("Force=true");
        let argo_recreates = argo_forces && self.apply_method(object) == ApplyMethod::Replace;
        if annotations.is_hook() || argo_recreates || kapp_strategy == "always-replace" {
            return UpdateStrategy::AlwaysRecreate;
        }

        let flux_forces = self.forces || annotations.has_flux_setting("force", "enabled");
        if flux_forces || argo_forces || kapp_strategy == "fallback-on-replace" {
            return UpdateStrategy::RecreateIfRefused;
        }
        UpdateStrategy::InPlace
    }

    pub fn apply_method(&self, object: &Value) -> ApplyMethod {
        let annotations = SyncAnnotations::of(object, self.reconciler);
        if self.apply_method == ApplyMethod::Replace || annotations.has_sync_option("Replace=true")
        {
            ApplyMethod::Replace
        } else if annotations.has_sync_option("ServerSideApply=false") {
            ApplyMethod::ClientSide
        } else if annotations.has_sync_option("ServerSideApply=true") {
            ApplyMethod::ServerSide
        } else {
            self.apply_method
        }
    }

    /// Gives `sent` the live value wherever the tool is told to ignore a difference.
    pub fn respect_ignored(&self, kind: Kind<'_>, live: &Value, sent: &mut Value) {
        let metadata: Metadata = read_lenient(&sent["metadata"]);
        for ignored in &self.ignored_fields {
            if ignored.applies_to(kind, &metadata) {
                ignored.copy_live_values(live, sent);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Reconciler::{Application, HelmRelease, Kustomization, Unknown};
    use super::UpdateStrategy::{AlwaysRecreate, InPlace, Never, RecreateIfRefused};
    use super::*;

    const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
    const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
    const FLUX_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
    const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

    /// After which removals an object is deleted.
    #[derive(Debug, PartialEq)]
    enum Deleted {
        Always,
        OnlyAlone,
        OnlyWithRoot,
        Never,
    }

    fn when_deleted(policy: &SyncPolicy, object: &Value) -> Deleted {
        let alone = policy.deletes(object, Removal::Alone);
        let with_root = policy.deletes(object, Removal::WithRoot);
        match (alone, with_root) {
            (true, true) => Deleted::Always,
            (true, false) => Deleted::OnlyAlone,
            (false, true) => Deleted::OnlyWithRoot,
            (false, false) => Deleted::Never,
        }
    }

    fn annotated(key: &str, value: &str) -> Value {
        json!({"metadata": {"annotations": {key: value}}})
    }

    fn kustomization(spec: &Value) -> SyncPolicy {
        SyncPolicy::of_kustomization(&read_lenient(spec))
    }

    fn application(metadata: &Value, sync_policy: &Value) -> SyncPolicy {
        let spec = json!({"syncPolicy": sync_policy});
        SyncPolicy::of_application(&read_lenient(metadata), &read_lenient(&spec))
    }

    #[test]
    fn the_settings_decide_what_is_deleted() {
        let cascading =
            json!({"finalizers": ["resources-finalizer.argocd.argoproj.io/background"]});
        for (policy, expected) in [
            (kustomization(&json!({"prune": true})), Deleted::Always),
            (
                kustomization(&json!({"prune": false, "deletionPolicy": "Delete"})),
                Deleted::OnlyWithRoot,
            ),
            (
                kustomization(&json!({"prune": true, "deletionPolicy": "Orphan"})),
                Deleted::OnlyAlone,
            ),
            (
                SyncPolicy::of_release(&read_lenient(&json!({"suspend": true}))),
                Deleted::OnlyAlone,
            ),
            (application(&json!({}), &json!({})), Deleted::OnlyAlone),
            (
                application(&cascading, &json!({"automated": {}})),
                Deleted::OnlyWithRoot,
            ),
            (
                application(&json!({}), &json!({"syncOptions": ["Prune=false"]})),
                Deleted::Never,
            ),
        ] {
            assert_eq!(when_deleted(&policy, &json!({})), expected, "{policy:?}");
        }
    }

    #[test]
    fn only_the_tool_that_reads_an_annotation_keeps_the_object() {
        for (key, value, reconciler, expected) in [
            (FLUX_PRUNE, "Disabled", Kustomization, Deleted::Never),
            (FLUX_PRUNE, "disabled", HelmRelease, Deleted::Always),
            (RESOURCE_POLICY, "keep", HelmRelease, Deleted::Never),
            (RESOURCE_POLICY, "keep", Kustomization, Deleted::Always),
            (RESOURCE_POLICY, "keep", Application, Deleted::OnlyAlone),
            (
                SYNC_OPTIONS,
                "Validate=false, Prune=false",
                Application,
                Deleted::OnlyWithRoot,
            ),
            (
                SYNC_OPTIONS,
                "Delete=false",
                Application,
                Deleted::OnlyAlone,
            ),
            (SYNC_OPTIONS, "Prune=false", Unknown, Deleted::Never),
        ] {
            let deleted = when_deleted(&SyncPolicy::of(reconciler), &annotated(key, value));
            assert_eq!(deleted, expected, "{key} {reconciler:?}");
        }
    }

    #[test]
    fn tells_how_an_object_is_updated() {
        for (key, value, reconciler, expected) in [
            ("helm.sh/hook", "pre-upgrade", Application, AlwaysRecreate),
            ("helm.sh/hook", "pre-upgrade", Kustomization, InPlace),
            (FLUX_SSA, "IfNotPresent", Kustomization, Never),
            (
                "fluxcd.controlplane.io/force",
                "enabled",
                Unknown,
                RecreateIfRefused,
            ),
            (
                SYNC_OPTIONS,
                "Force=true,Replace=true",
                Application,
                AlwaysRecreate,
            ),
            (SYNC_OPTIONS, "Replace=true", Application, InPlace),
        ] {
            let strategy = SyncPolicy::of(reconciler).update_strategy(&annotated(key, value));
            assert_eq!(strategy, expected, "{key}: {value}");
        }
    }
}
