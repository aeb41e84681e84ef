//! How a root applies its objects, and which of them it deletes. A root is an object that syncs others from Git, such
//! as a Kustomization, a `HelmRelease` or an Application. The `render` module reads a [`SyncPolicy`] from each root's
//! spec, and `check` uses that to predict what a change in Git will do.

use serde_json::Value;

use super::annotations::{Reconciler, SyncAnnotations};
use super::ignored_fields::IgnoredFields;
use super::spec::Metadata;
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
    /// The fields at which the tool sends the live value.
    ignored_fields: Vec<IgnoredFields>,
    /// The fields at which Argo CD shows no difference, whichever value it sends.
    hidden_differences: Vec<IgnoredFields>,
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
        let is_server_side = match spec.upgrade.server_side_apply.as_str() {
            "enabled" => true,
            "disabled" => false,
            // The default is `auto`, which upgrades a release in the way that it was installed.
            _ => spec.install.server_side_apply != Some(false),
        };
        let apply_method = if is_server_side {
            ApplyMethod::ServerSide
        } else if spec.upgrade.force {
            ApplyMethod::Replace
        } else {
            ApplyMethod::ClientSide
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
        let rules = spec.ignore_differences.iter();
        let hidden_differences: Vec<_> = rules.map(IgnoredFields::of_argo_rule).collect();
        // Without this option, `ignoreDifferences` only hides a difference, and a sync still sends Git's value.
        let ignored_fields = if sync_policy.has_option("RespectIgnoreDifferences=true") {
            hidden_differences.clone()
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
            hidden_differences,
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

        let argo_recreates = self.replaces_by_force(&[object]);
        if annotations.is_hook() || argo_recreates || kapp_strategy == "always-replace" {
            return UpdateStrategy::AlwaysRecreate;
        }

        // Only a client-side apply falls back on a delete.
        let argo_forces = annotations.has_sync_option("Force=true")
            && self.apply_method(object) != ApplyMethod::Replace
            && !self.forces_server_side_apply(object, object);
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

    /// Whether Argo CD runs `kubectl replace --force`, given these versions of one object. It spares a CRD and a
    /// Namespace, which it only updates.
    pub(super) fn replaces_by_force(&self, versions: &[&Value]) -> bool {
        let is_spared = |object: &&Value| {
            object["kind"] == "CustomResourceDefinition" || object["kind"] == "Namespace"
        };
        self.argo_forces(versions) && self.replaces(versions) && !versions.iter().any(is_spared)
    }

    /// Whether Argo CD fails to apply `object` over `live` with "--force cannot be used with --server-side".
    pub fn forces_server_side_apply(&self, live: &Value, object: &Value) -> bool {
        let annotations = SyncAnnotations::of(object, self.reconciler);
        let is_server_side = match self.reconciler {
            Reconciler::Application => self.apply_method(object) == ApplyMethod::ServerSide,
            _ => annotations.has_sync_option("ServerSideApply=true"),
        };
        is_server_side
            && !annotations.is_unmanaged()
            && self.argo_forces(&[live, object])
            && !self.replaces(&[live, object])
    }

    fn argo_forces(&self, versions: &[&Value]) -> bool {
        versions.iter().any(|object| {
            SyncAnnotations::of(object, self.reconciler).has_sync_option("Force=true")
        })
    }

    fn replaces(&self, versions: &[&Value]) -> bool {
        versions
            .iter()
            .any(|object| self.apply_method(object) == ApplyMethod::Replace)
    }

    /// Gives `sent` the live value wherever the tool is told to ignore a difference.
    pub fn respect_ignored(&self, kind: Kind<'_>, live: &Value, sent: &mut Value) {
        IgnoredFields::copy_all(&self.ignored_fields, kind, live, sent);
    }

    /// Gives `sent` the live value wherever Argo CD is told to show no difference.
    pub fn hide_ignored_differences(&self, kind: Kind<'_>, live: &Value, sent: &mut Value) {
        IgnoredFields::copy_all(&self.hidden_differences, kind, live, sent);
    }

    /// Whether the tool leaves out the fields that this kind does not have, so that the API server never sees them.
    /// Flux does that by reading the manifest into the kind's Go type, which it skips for roles.
    pub fn drops_unknown_fields(&self, kind: Kind<'_>) -> bool {
        let is_flux = matches!(
            self.reconciler,
            Reconciler::Kustomization | Reconciler::ResourceSet
        );
        is_flux && is_typed_by_clients(kind) && !matches!(kind.name, "Role" | "ClusterRole")
    }
}

/// Whether client-go has a Go type for the kind, as it has for every built-in kind but CRDs and `APIService`s.
pub fn is_typed_by_clients(kind: Kind<'_>) -> bool {
    kind.is_built_in() && kind != Kind::CRD && kind.name != "APIService"
}

#[cfg(test)]
mod tests;
