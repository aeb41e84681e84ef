//! The annotations with which a manifest tells a GitOps tool how to apply it, and whether to prune it.

use serde_json::Value;

/// What applies and prunes an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    Flux,
    Helm,
    ArgoCd,
    #[default]
    Unknown,
}

/// How a tool gets a changed manifest into the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    InPlace,
    /// It deletes and creates the object if the API server refuses the change.
    Forced,
    /// It deletes and creates the object at each sync.
    Anew,
    Never,
}

/// Why an object is no longer in the desired state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Alone,
    /// With the Kustomization, release or Application that synced it.
    WithRoot,
}

/// A mark counts only if the tool that syncs the object reads it. For an unknown tool, all do.
pub struct Marks<'a> {
    metadata: &'a Value,
    tool: Tool,
}

impl<'a> Marks<'a> {
    pub fn of(object: &'a Value, tool: Tool) -> Self {
        Self { metadata: &object["metadata"], tool }
    }

    pub fn update(&self) -> Update {
        let kapp = self.annotation(&[], "kapp.k14s.io/update-strategy");
        if self.is_unmanaged() || self.flux("ssa", "IfNotPresent") || kapp == "skip" {
            Update::Never
        } else if self.is_hook() || (self.argo("Force=true") && self.argo("Replace=true")) || kapp == "always-replace" {
            Update::Anew
        } else if self.flux("force", "enabled") || self.argo("Force=true") || kapp == "fallback-on-replace" {
            Update::Forced
        } else {
            Update::InPlace
        }
    }

    pub fn keep_it(&self, departure: Departure) -> bool {
        let is_set = |option| ["false", "confirm"].iter().any(|value| self.argo(&format!("{option}={value}")));
        let helm_keeps = |readers| self.annotation(readers, "helm.sh/resource-policy") == "keep";
        // A folder that is gone may or may not have taken its Application along.
        let may_be_pruned = departure == Departure::Alone || self.tool == Tool::Unknown;
        self.is_unmanaged()
            || self.is_hook()
            || self.flux("prune", "disabled")
            || helm_keeps(&[Tool::Helm])
            || (may_be_pruned && is_set("Prune"))
            || (departure == Departure::WithRoot && (is_set("Delete") || helm_keeps(&[Tool::ArgoCd])))
    }

    pub fn turn_the_guard_off(&self) -> bool {
        self.metadata["annotations"][crate::policy::MODE_KEY] == "off"
    }

    fn is_unmanaged(&self) -> bool {
        self.flux("reconcile", "disabled")
            || self.flux("ssa", "Ignore")
            || self.annotation(&[Tool::ArgoCd], "argocd.argoproj.io/hook") == "Skip"
            || self.annotation(&[], "config.kubernetes.io/local-config") == "true"
    }

    fn is_hook(&self) -> bool {
        // Helm 2's way to install a CRD, which no tool takes for a hook any more.
        !["", "crd-install"].contains(&self.annotation(&[Tool::Helm, Tool::ArgoCd], "helm.sh/hook"))
            || !self.annotation(&[Tool::ArgoCd], "argocd.argoproj.io/hook").is_empty()
    }

    fn annotation(&self, readers: &[Tool], key: &str) -> &'a str {
        self.metadata["annotations"][key].as_str().filter(|_| self.is_one_of(readers)).unwrap_or_default().trim()
    }

    /// Whether it has this among Argo CD's sync options.
    pub fn argo(&self, option: &str) -> bool {
        self.annotation(&[Tool::ArgoCd], "argocd.argoproj.io/sync-options").split(',').any(|set| set.trim() == option)
    }

    /// Flux reads its keys from the labels as well, in any case. flux-operator has the same ones.
    fn flux(&self, name: &str, value: &str) -> bool {
        let keys = ["kustomize.toolkit.fluxcd.io", "fluxcd.controlplane.io"].map(|group| format!("{group}/{name}"));
        let mut values = keys.iter().flat_map(|key| ["annotations", "labels"].map(|map| &self.metadata[map][key]));
        self.is_one_of(&[Tool::Flux])
            && values.any(|set| set.as_str().is_some_and(|set| set.eq_ignore_ascii_case(value)))
    }

    fn is_one_of(&self, tools: &[Tool]) -> bool {
        self.tool == Tool::Unknown || tools.contains(&self.tool)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OPTIONS: &str = "argocd.argoproj.io/sync-options";

    fn annotated(key: &str, value: &str) -> Value {
        json!({"metadata": {"annotations": {key: value}}})
    }

    #[test]
    fn only_the_tool_that_reads_a_mark_keeps_the_object() {
        for (key, value, tool, expected) in [
            ("kustomize.toolkit.fluxcd.io/prune", "Disabled", Tool::Flux, [true, true]),
            ("kustomize.toolkit.fluxcd.io/prune", "disabled", Tool::Helm, [false, false]),
            ("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent", Tool::Flux, [false, false]),
            ("helm.sh/resource-policy", "keep", Tool::Helm, [true, true]),
            ("helm.sh/resource-policy", "keep", Tool::Flux, [false, false]),
            ("helm.sh/resource-policy", "keep", Tool::ArgoCd, [false, true]),
            (OPTIONS, "Validate=false, Prune=false", Tool::ArgoCd, [true, false]),
            (OPTIONS, "Delete=false", Tool::ArgoCd, [false, true]),
            (OPTIONS, "Prune=false", Tool::Unknown, [true, true]),
        ] {
            let object = annotated(key, value);
            let kept = [Departure::Alone, Departure::WithRoot].map(|why| Marks::of(&object, tool).keep_it(why));
            assert_eq!(kept, expected, "{key}: {value} under {tool:?}");
        }
    }

    #[test]
    fn tells_how_an_object_is_updated() {
        for (key, value, tool, expected) in [
            ("helm.sh/hook", "pre-upgrade", Tool::ArgoCd, Update::Anew),
            ("helm.sh/hook", "pre-upgrade", Tool::Flux, Update::InPlace),
            ("argocd.argoproj.io/hook", "Skip", Tool::Unknown, Update::Never),
            ("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent", Tool::Flux, Update::Never),
            ("fluxcd.controlplane.io/force", "enabled", Tool::Unknown, Update::Forced),
            (OPTIONS, "Force=true,Replace=true", Tool::ArgoCd, Update::Anew),
            (OPTIONS, "Replace=true", Tool::ArgoCd, Update::InPlace),
        ] {
            assert_eq!(Marks::of(&annotated(key, value), tool).update(), expected, "{key}: {value} under {tool:?}");
        }
    }
}
