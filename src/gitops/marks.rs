//! The annotations with which a manifest tells a GitOps tool how to apply it, and whether to prune it.

use serde_json::Value;

use crate::object::Json;

/// With the value `enabled`, they tell kustomize-controller and flux-operator to delete what they cannot update.
pub const FORCE_KEYS: [&str; 2] = [KUSTOMIZATION_FORCE_KEY, RESOURCE_SET_FORCE_KEY];
pub const KUSTOMIZATION_FORCE_KEY: &str = "kustomize.toolkit.fluxcd.io/force";
pub const RESOURCE_SET_FORCE_KEY: &str = "fluxcd.controlplane.io/force";

/// Whether one of the values that an object has under `FORCE_KEYS`, as annotations or labels, switches that on.
pub fn is_forced(values: &[Json<'_>]) -> bool {
    values
        .iter()
        .any(|value| value.string().eq_ignore_ascii_case("enabled"))
}

/// Whether a live object tells any tool not to prune it.
pub fn opts_out_of_pruning(metadata: Json<'_>) -> bool {
    let read_lenient =
        |key| serde_json::from_str::<Value>(metadata.get(key).text()).unwrap_or_default();
    let object = serde_json::json!({"metadata": {"labels": read_lenient("labels"), "annotations": read_lenient("annotations")}});
    let marks = Marks {
        object: &object,
        reader: Reconciler::Unknown,
    };
    marks.flux("prune", "disabled")
        || marks.sync_options().any(|option| option == "Prune=false")
        || marks.helm_keeps(Reconciler::HelmRelease)
}

/// What applies and prunes an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reconciler {
    Kustomization,
    ResourceSet,
    HelmRelease,
    Application,
    ApplicationSet,
    #[default]
    Unknown,
}

/// Whether Flux fills in the variables of this object.
pub fn allows_substitution(object: &Value) -> bool {
    !Marks {
        object,
        reader: Reconciler::Kustomization,
    }
    .flux("substitute", "disabled")
}

/// A mark counts only if the object's reconciler reads it. For an unknown one, all do.
pub(super) struct Marks<'a> {
    pub object: &'a Value,
    pub reader: Reconciler,
}

impl<'a> Marks<'a> {
    pub fn is_unmanaged(&self) -> bool {
        self.flux("reconcile", "disabled")
            || self.flux("ssa", "Ignore")
            || self.argo_hook() == "Skip"
            || self.annotation(&[], "config.kubernetes.io/local-config") == "true"
    }

    pub fn is_hook(&self) -> bool {
        let helm = self.annotation(
            &[Reconciler::HelmRelease, Reconciler::Application],
            "helm.sh/hook",
        );
        // Helm 2's way to install a CRD, which no tool takes for a hook any more.
        !["", "crd-install"].contains(&helm) || !self.argo_hook().is_empty()
    }

    /// With only a `generateName`, each sync makes another object.
    pub fn is_nameless(&self) -> bool {
        self.object["metadata"]["name"].is_null()
            && self.object["metadata"]["generateName"].is_string()
    }

    pub fn helm_keeps(&self, reader: Reconciler) -> bool {
        self.annotation(&[reader], "helm.sh/resource-policy") == "keep"
    }

    pub fn kapp_strategy(&self) -> &'a str {
        self.annotation(&[], "kapp.k14s.io/update-strategy")
    }

    pub fn sync_options(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.annotation(
            &[Reconciler::Application],
            "argocd.argoproj.io/sync-options",
        )
        .split(',')
        .map(str::trim)
    }

    /// Flux reads its keys from the labels as well, in any case.
    pub fn flux(&self, name: &str, value: &str) -> bool {
        let groups = [
            (Reconciler::Kustomization, "kustomize.toolkit.fluxcd.io"),
            (Reconciler::ResourceSet, "fluxcd.controlplane.io"),
        ];
        let keys = groups
            .iter()
            .filter(|(reader, _)| self.is_read_by(&[*reader]))
            .map(|(_, group)| format!("{group}/{name}"));
        let mut marks = keys.flat_map(|key| {
            ["annotations", "labels"].map(|map| &self.object["metadata"][map][&key])
        });
        marks.any(|mark| {
            mark.as_str()
                .is_some_and(|mark| mark.eq_ignore_ascii_case(value))
        })
    }

    fn argo_hook(&self) -> &'a str {
        self.annotation(&[Reconciler::Application], "argocd.argoproj.io/hook")
    }

    fn annotation(&self, readers: &[Reconciler], key: &str) -> &'a str {
        let value = self.object["metadata"]["annotations"][key]
            .as_str()
            .unwrap_or_default();
        if self.is_read_by(readers) {
            value.trim()
        } else {
            ""
        }
    }

    fn is_read_by(&self, readers: &[Reconciler]) -> bool {
        self.reader == Reconciler::Unknown || readers.contains(&self.reader)
    }
}
