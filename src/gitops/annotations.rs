//! The annotations and labels with which a manifest tells a GitOps tool how to apply it, and whether to prune it.
//! `SyncPolicy` combines them with the settings of the Kustomization, `HelmRelease` or Application.

use serde_json::{Value, json};

use crate::object::Json;

/// With the value `enabled`, this tells kustomize-controller to recreate an object that it cannot update.
pub const KUSTOMIZATION_FORCE_KEY: &str = "kustomize.toolkit.fluxcd.io/force";
/// With the value `enabled`, this tells flux-operator to recreate an object that it cannot update.
pub const RESOURCE_SET_FORCE_KEY: &str = "fluxcd.controlplane.io/force";

/// The kind of object whose controller applies and prunes a manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reconciler {
    Kustomization,
    ResourceSet,
    HelmRelease,
    Application,
    ApplicationSet,
    /// Nothing in Git names the tool, so it may be any of them, or another such as kapp.
    #[default]
    Unknown,
}

/// Whether the metadata of a live object tells any tool not to prune it.
pub fn opts_out_of_pruning(metadata: Json<'_>) -> bool {
    let to_value = |json: Json<'_>| serde_json::from_str::<Value>(json.text()).unwrap_or_default();
    let object = json!({"metadata": {
        "labels": to_value(metadata.get("labels")),
        "annotations": to_value(metadata.get("annotations")),
    }});
    let annotations = SyncAnnotations::of(&object, Reconciler::Unknown);
    annotations.has_flux_setting("prune", "disabled")
        || annotations.has_sync_option("Prune=false")
        || annotations.has_helm_keep_policy_for(Reconciler::HelmRelease)
}

/// Whether a Flux Kustomization fills in the `${VARIABLES}` of this object.
pub fn allows_substitution(object: &Value) -> bool {
    let annotations = SyncAnnotations::of(object, Reconciler::Kustomization);
    !annotations.has_flux_setting("substitute", "disabled")
}

/// An object's annotations as one reconciler sees them. Those that are meant for another tool read as unset. If the
/// reconciler is unknown, all of them count.
pub(super) struct SyncAnnotations<'a> {
    metadata: &'a Value,
    reconciler: Reconciler,
}

impl<'a> SyncAnnotations<'a> {
    pub fn of(object: &'a Value, reconciler: Reconciler) -> Self {
        Self {
            metadata: &object["metadata"],
            reconciler,
        }
    }

    /// Whether the tool is told neither to apply the object nor to prune it.
    pub fn is_unmanaged(&self) -> bool {
        self.has_flux_setting("reconcile", "disabled")
            || self.has_flux_setting("ssa", "Ignore")
            || self.argo_hook() == "Skip"
            || self.other_tools_annotation("config.kubernetes.io/local-config") == "true"
    }

    pub fn is_hook(&self) -> bool {
        let helm_hook = self.helm_annotation("helm.sh/hook");
        // `crd-install` was Helm 2's way to install a CRD, and no tool treats it as a hook any more.
        let is_helm_hook = !helm_hook.is_empty() && helm_hook != "crd-install";
        is_helm_hook || !self.argo_hook().is_empty()
    }

    /// Whether the object is a hook that runs at each sync or upgrade, and not only at an install, a test or a delete.
    pub fn is_hook_of_each_sync(&self) -> bool {
        if !self.argo_hook().is_empty() {
            return lists_any(self.argo_hook(), &["PreSync", "Sync", "PostSync"]);
        }
        // Argo CD cannot tell an install from an upgrade, and runs the hooks of both.
        let events = self.helm_annotation("helm.sh/hook");
        let is_argo_cd = self.reconciler == Reconciler::Application;
        lists_any(events, &["pre-upgrade", "post-upgrade"])
            || (is_argo_cd && lists_any(events, &["pre-install", "post-install"]))
    }

    /// Whether a hook's object from the last run is deleted before the next. That is the default of Helm and Argo CD.
    pub fn is_hook_deleted_before_run(&self) -> bool {
        let policies = self.hook_delete_policies();
        let names = ["before-hook-creation", "BeforeHookCreation"];
        policies.iter().all(|list| list.is_empty())
            || policies.iter().any(|list| lists_any(list, &names))
    }

    pub fn is_hook_deleted_after_run(&self) -> bool {
        let policies = self.hook_delete_policies();
        let names = ["hook-succeeded", "HookSucceeded"];
        policies.iter().any(|list| lists_any(list, &names))
    }

    fn hook_delete_policies(&self) -> [&'a str; 2] {
        let argo_key = "argocd.argoproj.io/hook-delete-policy";
        [
            self.helm_annotation("helm.sh/hook-delete-policy"),
            self.annotation(argo_key, &[Reconciler::Application]),
        ]
    }

    /// The value of one of Helm's annotations for hooks, which Argo CD reads too.
    fn helm_annotation(&self, key: &str) -> &'a str {
        self.annotation(key, &[Reconciler::HelmRelease, Reconciler::Application])
    }

    /// Whether the object has only a `generateName`, so that each sync creates another one.
    pub fn has_generated_name(&self) -> bool {
        self.metadata["name"].is_null() && self.metadata["generateName"].is_string()
    }

    /// Whether the object has Helm's resource policy `keep`, and is synced by `reader`. Helm and Argo CD both read
    /// that annotation, but on different occasions.
    pub fn has_helm_keep_policy_for(&self, reader: Reconciler) -> bool {
        self.annotation("helm.sh/resource-policy", &[reader]) == "keep"
    }

    pub fn kapp_update_strategy(&self) -> &'a str {
        self.other_tools_annotation("kapp.k14s.io/update-strategy")
    }

    /// Argo CD's sync options for this object, such as `Prune=false`.
    pub fn sync_options(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let options = self.annotation(
            "argocd.argoproj.io/sync-options",
            &[Reconciler::Application],
        );
        options.split(',').map(str::trim)
    }

    pub fn has_sync_option(&self, wanted: &str) -> bool {
        self.sync_options().any(|option| option == wanted)
    }

    /// Whether a key such as `kustomize.toolkit.fluxcd.io/NAME` has this value. flux-operator has the same keys under
    /// a prefix of its own.
    pub fn has_flux_setting(&self, name: &str, value: &str) -> bool {
        let prefixes = [
            (Reconciler::Kustomization, "kustomize.toolkit.fluxcd.io"),
            (Reconciler::ResourceSet, "fluxcd.controlplane.io"),
        ];
        for (reader, prefix) in prefixes {
            if self.may_be_synced_by(&[reader])
                && self.has_flux_key(&format!("{prefix}/{name}"), value)
            {
                return true;
            }
        }
        false
    }

    /// Whether a label or an annotation has this key and value. Flux reads both, and ignores the case of the value.
    fn has_flux_key(&self, key: &str, value: &str) -> bool {
        ["annotations", "labels"].into_iter().any(|map| {
            let found = self.metadata[map][key].as_str();
            found.is_some_and(|found| found.eq_ignore_ascii_case(value))
        })
    }

    fn argo_hook(&self) -> &'a str {
        self.annotation("argocd.argoproj.io/hook", &[Reconciler::Application])
    }

    /// The value of an annotation that neither Flux nor Argo CD reads. It counts only if the reconciler is unknown.
    fn other_tools_annotation(&self, key: &str) -> &'a str {
        self.annotation(key, &[])
    }

    /// The value of an annotation that only `readers` act on. It is empty if it is unset, or if the object is known to
    /// be synced by another reconciler.
    fn annotation(&self, key: &str, readers: &[Reconciler]) -> &'a str {
        if !self.may_be_synced_by(readers) {
            return "";
        }
        let value = self.metadata["annotations"][key].as_str();
        value.unwrap_or_default().trim()
    }

    fn may_be_synced_by(&self, reconcilers: &[Reconciler]) -> bool {
        self.reconciler == Reconciler::Unknown || reconcilers.contains(&self.reconciler)
    }
}

/// Whether a comma-separated list has one of these words.
fn lists_any(list: &str, words: &[&str]) -> bool {
    list.split(',').any(|item| words.contains(&item.trim()))
}
