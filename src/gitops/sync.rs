//! How a Kustomization, a `HelmRelease` or an Application applies its objects, and which of them it deletes.

use serde_json::Value;

use super::marks::{Marks, Reconciler};
use super::spec::{Metadata, non_empty_or, read_lenient};
use super::{argo, flux};
use crate::object::Kind;

/// How a tool gets a changed manifest into the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateStrategy {
    InPlace,
    /// It deletes and creates the object if the API server refuses the change.
    RecreateIfRefused,
    /// It deletes and creates the object at each sync.
    AlwaysRecreate,
    /// It creates one more object at each sync, with a generated name.
    CreateAnother,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ApplyMethod {
    #[default]
    ServerSide,
    ClientSide,
    Replace,
}

/// Why an object is no longer in the desired state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Alone,
    /// With the Kustomization, release or Application that synced it.
    WithRoot,
}

/// The default stands for a tool that nothing in Git names.
#[derive(Clone, Debug, Default)]
pub struct SyncPolicy {
    pub reconciler: Reconciler,
    pub creates_namespace: bool,
    /// When it leaves an object in the cluster.
    orphans: Vec<Removal>,
    forces: bool,
    method: ApplyMethod,
    /// An Application's, for the objects that do not set their own.
    options: Vec<String>,
    /// JSON pointers at which it sends the live value.
    ignored: Vec<(flux::Selector, Vec<String>)>,
}

fn orphans(is_pruned: bool, is_cascaded: bool) -> Vec<Removal> {
    (!is_pruned)
        .then_some(Removal::Alone)
        .into_iter()
        .chain((!is_cascaded).then_some(Removal::WithRoot))
        .collect()
}

impl SyncPolicy {
    pub fn of_kustomization(spec: &flux::Kustomization) -> Self {
        let cascades = match &*spec.deletion_policy {
            "Delete" | "WaitForTermination" => true,
            "Orphan" => false,
            _ => spec.prune,
        };
        Self {
            orphans: orphans(spec.prune, cascades && !spec.suspend),
            forces: spec.force,
            ignored: spec
                .ignore
                .iter()
                .map(|rule| (rule.target.clone(), rule.paths.clone()))
                .collect(),
            ..Self::of(Reconciler::Kustomization)
        }
    }

    pub fn of_release(spec: &flux::HelmRelease) -> Self {
        let method = match &*spec.upgrade.server_side_apply {
            "disabled" if spec.upgrade.force => ApplyMethod::Replace,
            "disabled" => ApplyMethod::ClientSide,
            _ => ApplyMethod::ServerSide,
        };
        let creates_namespace = spec.install.create_namespace;
        Self {
            creates_namespace,
            orphans: orphans(true, !spec.suspend),
            method,
            ..Self::of(Reconciler::HelmRelease)
        }
    }

    pub fn of_application(metadata: &Metadata, spec: &argo::Application) -> Self {
        let options = spec.sync_policy.sync_options.clone();
        let has = |option: &str| options.iter().any(|set| set == option);
        // With no automated sync Git says nothing, and the next person to sync is asked to prune.
        let prunes = spec
            .sync_policy
            .automated
            .as_ref()
            .is_none_or(|it| it.enabled == Some(false) || it.prune);
        let cascades = metadata
            .finalizers
            .iter()
            .any(|it| it.starts_with(argo::RESOURCES_FINALIZER));
        let ignored = spec
            .ignore_differences
            .iter()
            .filter(|_| has("RespectIgnoreDifferences=true"))
            .map(|rule| {
                let argo::IgnoredFields {
                    json_pointers,
                    jq_path_expressions,
                } = read_lenient(rule);
                // Of jq, only a plain path is understood.
                let pointer = |path: &String| {
                    path.replace("[]?", "/*")
                        .replace("[]", "/*")
                        .replace('.', "/")
                };
                (
                    read_lenient(rule),
                    json_pointers
                        .into_iter()
                        .chain(jq_path_expressions.iter().map(pointer))
                        .collect(),
                )
            });
        let method = match (has("Replace=true"), has("ServerSideApply=true")) {
            (true, _) => ApplyMethod::Replace,
            (_, true) => ApplyMethod::ServerSide,
            _ => ApplyMethod::ClientSide,
        };
        let (creates_namespace, ignored) = (has("CreateNamespace=true"), ignored.collect());
        let orphans = orphans(prunes, cascades);
        Self {
            creates_namespace,
            orphans,
            method,
            options,
            ignored,
            ..Self::of(Reconciler::Application)
        }
    }

    pub fn of_application_set(spec: &argo::ApplicationSet) -> Self {
        let prunes =
            !["create-only", "create-update"].contains(&&*spec.sync_policy.applications_sync);
        Self {
            orphans: orphans(prunes, true),
            ..Self::of(Reconciler::ApplicationSet)
        }
    }

    pub fn of(reconciler: Reconciler) -> Self {
        Self {
            reconciler,
            ..Self::default()
        }
    }

    pub fn deletes(&self, object: &Value, removal: Removal) -> bool {
        let marks = Marks {
            object,
            reader: self.reconciler,
        };
        let is_withheld = |key: &str| {
            let mut options = marks
                .sync_options()
                .chain(self.options.iter().map(String::as_str));
            matches!(
                options.find_map(|option| option.strip_prefix(key)),
                Some("false" | "confirm")
            )
        };
        // A folder that is gone may or may not have taken its Application along.
        let may_be = |cause| removal == cause || self.reconciler == Reconciler::Unknown;
        let is_kept = self.orphans.contains(&removal)
            // Argo CD does not track CRDs.
            || (self.reconciler == Reconciler::Application && object["kind"] == Kind::CRD.name)
            || marks.is_unmanaged()
            || marks.is_hook()
            || marks.is_nameless()
            || marks.flux("prune", "disabled")
            || marks.helm_keeps(Reconciler::HelmRelease)
            || (may_be(Removal::Alone) && is_withheld("Prune="))
            || (removal == Removal::WithRoot && (is_withheld("Delete=") || marks.helm_keeps(Reconciler::Application)));
        !is_kept
    }

    /// The annotation with which an object outlasts its removal.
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
        let marks = Marks {
            object,
            reader: self.reconciler,
        };
        let (kapp, is_forced) = (
            marks.kapp_strategy(),
            marks.sync_options().any(|option| option == "Force=true"),
        );
        if marks.is_unmanaged() || marks.flux("ssa", "IfNotPresent") || kapp == "skip" {
            UpdateStrategy::Never
        } else if marks.is_nameless() {
            UpdateStrategy::CreateAnother
        } else if marks.is_hook()
            || (is_forced && self.apply_method(object) == ApplyMethod::Replace)
            || kapp == "always-replace"
        {
            UpdateStrategy::AlwaysRecreate
        } else if self.forces
            || is_forced
            || marks.flux("force", "enabled")
            || kapp == "fallback-on-replace"
        {
            UpdateStrategy::RecreateIfRefused
        } else {
            UpdateStrategy::InPlace
        }
    }

    pub fn apply_method(&self, object: &Value) -> ApplyMethod {
        let has = |wanted| {
            Marks {
                object,
                reader: self.reconciler,
            }
            .sync_options()
            .any(|option| option == wanted)
        };
        match self.method {
            method if method == ApplyMethod::Replace || has("Replace=true") => ApplyMethod::Replace,
            _ if has("ServerSideApply=false") => ApplyMethod::ClientSide,
            _ if has("ServerSideApply=true") => ApplyMethod::ServerSide,
            method => method,
        }
    }

    /// Gives `sent` the live value wherever the tool is told to ignore a difference.
    pub fn respect_ignored(&self, kind: Kind<'_>, live: &Value, sent: &mut Value) {
        let Metadata {
            name, namespace, ..
        } = read_lenient(&sent["metadata"]);
        let fits = |pattern: &str, text: &str| {
            wildmatch::WildMatch::new(&non_empty_or(pattern, "*").replace(".*", "*")).matches(text)
        };
        for (target, pointers) in &self.ignored {
            let parts = [
                (&target.group, kind.group),
                (&target.kind, kind.name),
                (&target.name, &name),
            ];
            if parts.iter().all(|(pattern, text)| fits(pattern, text))
                && (namespace.is_empty() || fits(&target.namespace, &namespace))
            {
                pointers.iter().for_each(|pointer| {
                    restore(live, sent, &Vec::from_iter(pointer.split('/').skip(1)))
                });
            }
        }
    }
}

fn restore(live: &Value, sent: &mut Value, keys: &[&str]) {
    let Some((key, rest)) = keys.split_first() else {
        return sent.clone_from(live);
    };
    match (live, sent) {
        (Value::Array(live), Value::Array(sent)) => {
            let items = live
                .iter()
                .zip(sent)
                .enumerate()
                .filter(|(index, _)| *key == "*" || key.parse() == Ok(*index));
            items.for_each(|(_, (live, sent))| restore(live, sent, rest));
        }
        (Value::Object(live), Value::Object(sent)) => {
            match key.replace("~1", "/").replace("~0", "~") {
                key if !live.contains_key(&key) && rest.is_empty() => drop(sent.remove(&key)),
                key if live.contains_key(&key) && (rest.is_empty() || sent.contains_key(&key)) => {
                    restore(&live[&key], sent.entry(&key).or_insert(Value::Null), rest);
                }
                _ => {}
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Reconciler::{Application, HelmRelease, Kustomization, Unknown};
    use super::*;

    const OPTIONS: &str = "argocd.argoproj.io/sync-options";

    fn annotated(key: &str, value: &str) -> Value {
        json!({"metadata": {"annotations": {key: value}}})
    }

    fn deleted(policy: &SyncPolicy, object: &Value) -> [bool; 2] {
        [Removal::Alone, Removal::WithRoot].map(|removal| policy.deletes(object, removal))
    }

    #[test]
    fn the_settings_decide_what_is_deleted() {
        let flux = |spec| SyncPolicy::of_kustomization(&read_lenient(&spec));
        let argo = |metadata, policy| {
            SyncPolicy::of_application(
                &read_lenient(&metadata),
                &read_lenient(&json!({"syncPolicy": policy})),
            )
        };
        let cascading =
            json!({"finalizers": ["resources-finalizer.argocd.argoproj.io/background"]});
        for (policy, expected) in [
            (flux(json!({"prune": true})), [true, true]),
            (
                flux(json!({"prune": false, "deletionPolicy": "Delete"})),
                [false, true],
            ),
            (
                flux(json!({"prune": true, "deletionPolicy": "Orphan"})),
                [true, false],
            ),
            (
                SyncPolicy::of_release(&read_lenient(&json!({"suspend": true}))),
                [true, false],
            ),
            (argo(json!({}), json!({})), [true, false]),
            (argo(cascading, json!({"automated": {}})), [false, true]),
            (
                argo(json!({}), json!({"syncOptions": ["Prune=false"]})),
                [false, false],
            ),
        ] {
            assert_eq!(deleted(&policy, &json!({})), expected, "{policy:?}");
        }
    }

    #[test]
    fn only_the_tool_that_reads_a_mark_keeps_the_object() {
        for (key, value, reconciler, expected) in [
            (
                "kustomize.toolkit.fluxcd.io/prune",
                "Disabled",
                Kustomization,
                [false, false],
            ),
            (
                "kustomize.toolkit.fluxcd.io/prune",
                "disabled",
                HelmRelease,
                [true, true],
            ),
            (
                "helm.sh/resource-policy",
                "keep",
                HelmRelease,
                [false, false],
            ),
            (
                "helm.sh/resource-policy",
                "keep",
                Kustomization,
                [true, true],
            ),
            (
                "helm.sh/resource-policy",
                "keep",
                Application,
                [true, false],
            ),
            (
                OPTIONS,
                "Validate=false, Prune=false",
                Application,
                [false, true],
            ),
            (OPTIONS, "Delete=false", Application, [true, false]),
            (OPTIONS, "Prune=false", Unknown, [false, false]),
        ] {
            assert_eq!(
                deleted(&SyncPolicy::of(reconciler), &annotated(key, value)),
                expected,
                "{key} {reconciler:?}"
            );
        }
    }

    #[test]
    fn tells_how_an_object_is_updated() {
        for (key, value, reconciler, expected) in [
            (
                "helm.sh/hook",
                "pre-upgrade",
                Application,
                UpdateStrategy::AlwaysRecreate,
            ),
            (
                "helm.sh/hook",
                "pre-upgrade",
                Kustomization,
                UpdateStrategy::InPlace,
            ),
            (
                "kustomize.toolkit.fluxcd.io/ssa",
                "IfNotPresent",
                Kustomization,
                UpdateStrategy::Never,
            ),
            (
                "fluxcd.controlplane.io/force",
                "enabled",
                Unknown,
                UpdateStrategy::RecreateIfRefused,
            ),
            (
                OPTIONS,
                "Force=true,Replace=true",
                Application,
                UpdateStrategy::AlwaysRecreate,
            ),
            (
                OPTIONS,
                "Replace=true",
                Application,
                UpdateStrategy::InPlace,
            ),
        ] {
            assert_eq!(
                SyncPolicy::of(reconciler).update_strategy(&annotated(key, value)),
                expected,
                "{key}: {value}"
            );
        }
    }
}
