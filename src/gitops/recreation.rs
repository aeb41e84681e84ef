//! When a sync deletes an object and creates it again although nothing is wrong with it.
//!
//! Argo CD reads `Force=true` and `Replace=true` from the live object as well as from the manifest. So the commit that
//! removes them is still synced with them.

use serde_json::Value;

use super::annotations::{Reconciler, SyncAnnotations};
use super::sync::{Removal, SyncPolicy, UpdateStrategy};

/// Why a sync deletes an object that stays in Git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recreation {
    /// Argo CD's `Force=true` together with `Replace=true`.
    ForcedReplace,
    /// The same, where the manifest no longer has both options and the live object does.
    ForcedReplaceOfLiveObject,
    /// The object is a hook, which is deleted before each run.
    Hook,
    /// An ordinary object becomes a hook, and so is pruned, or deleted when the hook runs.
    BecomesHook,
    /// kapp's update strategy `always-replace`.
    KappReplace,
}

impl SyncPolicy {
    /// Returns why a sync of `object` over `live` deletes the live object, if it does.
    pub fn recreation(&self, live: &Value, object: &Value) -> Option<Recreation> {
        if matches!(
            self.update_strategy(object),
            UpdateStrategy::Never | UpdateStrategy::CreateAnother
        ) {
            return None;
        }
        let annotations = SyncAnnotations::of(object, self.reconciler);
        if annotations.is_hook() {
            return self.recreation_of_hook(live, &annotations);
        }
        if annotations.kapp_update_strategy() == "always-replace" {
            return Some(Recreation::KappReplace);
        }
        if self.replaces_by_force(&[object]) {
            return Some(Recreation::ForcedReplace);
        }
        self.replaces_by_force(&[live, object])
            .then_some(Recreation::ForcedReplaceOfLiveObject)
    }

    fn recreation_of_hook(&self, live: &Value, hook: &SyncAnnotations<'_>) -> Option<Recreation> {
        // Helm never deletes a CRD for the sake of a hook.
        let is_spared = self.reconciler != Reconciler::Application
            && live["kind"] == "CustomResourceDefinition";
        let runs = hook.is_hook_of_each_sync() && !is_spared;
        let is_deleted_before = runs && hook.is_hook_deleted_before_run();
        let is_deleted_after = runs && hook.is_hook_deleted_after_run();

        if !SyncAnnotations::of(live, self.reconciler).is_hook() {
            let is_deleted =
                is_deleted_before || is_deleted_after || self.deletes(live, Removal::Alone);
            return is_deleted.then_some(Recreation::BecomesHook);
        }
        // A hook that was deleted after its last run has no data left to lose.
        let was_deleted = SyncAnnotations::of(live, self.reconciler).is_hook_deleted_after_run();
        ((is_deleted_before || is_deleted_after) && !was_deleted).then_some(Recreation::Hook)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Reconciler::{Application, HelmRelease, Kustomization};
    use super::Recreation::{BecomesHook, ForcedReplace, ForcedReplaceOfLiveObject, Hook};
    use super::*;

    fn claim(annotations: &Value) -> Value {
        json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "a", "annotations": annotations}})
    }

    #[test]
    fn tells_when_a_sync_deletes_what_stays_in_git() {
        let none = json!({});
        let options = |text| json!({"argocd.argoproj.io/sync-options": text});
        let both = options("Force=true,Replace=true");
        let hook = |events| json!({"helm.sh/hook": events});
        let scratch =
            json!({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"});
        let install = hook("pre-install");
        let upgrade = hook("pre-install, pre-upgrade");
        for (reconciler, live, object, expected) in [
            (Application, &none, &both, Some(ForcedReplace)),
            (Application, &both, &none, Some(ForcedReplaceOfLiveObject)),
            (Application, &none, &options("Force=true"), None),
            (Kustomization, &both, &both, None),
            (Application, &install, &install, Some(Hook)),
            (HelmRelease, &install, &install, None),
            (HelmRelease, &upgrade, &upgrade, Some(Hook)),
            (HelmRelease, &none, &install, Some(BecomesHook)),
            (HelmRelease, &scratch, &scratch, None),
            (HelmRelease, &upgrade, &scratch, Some(Hook)),
            (Application, &hook("test"), &hook("test"), None),
        ] {
            let found = SyncPolicy::of(reconciler).recreation(&claim(live), &claim(object));
            assert_eq!(found, expected, "{reconciler:?}: {live} to {object}");
        }
    }
}
