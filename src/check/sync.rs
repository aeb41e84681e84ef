//! What a Flux Kustomization, a `HelmRelease` or an Argo CD Application says of how its objects are synced.

use serde_json::Value;

use super::marks::{Departure, Marks, Tool, Update};
use super::values::{items, text};

/// The default stands for a tool that nothing in Git names.
#[derive(Clone, Debug, Default)]
pub struct Syncer {
    tool: Tool,
    leaves: Leaves,
    forces: bool,
    /// A client-side patch clears a union's other members, and so leaves nothing over.
    patches: bool,
}

/// Which objects it leaves in the cluster.
#[derive(Clone, Copy, Debug, Default)]
struct Leaves {
    /// Those that are gone from its source.
    removed: bool,
    /// All, when it is itself deleted.
    orphans: bool,
}

impl Syncer {
    pub fn new(tool: Tool, declaration: &Value) -> Self {
        let spec = &declaration["spec"];
        let is_suspended = spec["suspend"] == true;
        match tool {
            Tool::Flux => {
                let removed = spec["prune"] != true;
                let orphans = match spec["deletionPolicy"].as_str() {
                    Some("Delete" | "WaitForTermination") => is_suspended,
                    Some("Orphan") => true,
                    _ => removed || is_suspended,
                };
                Self { tool, leaves: Leaves { removed, orphans }, forces: spec["force"] == true, patches: false }
            }
            Tool::Helm => {
                let patches = spec["upgrade"]["serverSideApply"] == "disabled";
                Self { tool, leaves: Leaves { removed: false, orphans: is_suspended }, forces: false, patches }
            }
            Tool::ArgoCd => {
                let (automated, options) = (&spec["syncPolicy"]["automated"], &spec["syncPolicy"]["syncOptions"]);
                let has = |option: &str| items(options).iter().any(|set| set == option);
                // With no automated sync Git says nothing, and the next person to sync is asked to prune.
                let is_manual = automated.is_null() || automated["enabled"] == false;
                let cascades = |finalizer| text(finalizer).starts_with("resources-finalizer.argocd.argoproj.io");
                let cascades = items(&declaration["metadata"]["finalizers"]).iter().any(cascades);
                let leaves = Leaves {
                    removed: !(is_manual || automated["prune"] == true) || has("Prune=false") || has("Prune=confirm"),
                    orphans: !cascades || has("Delete=false") || has("Delete=confirm"),
                };
                Self { tool, leaves, forces: has("Force=true"), patches: !has("ServerSideApply=true") }
            }
            Tool::Unknown => Self::default(),
        }
    }

    pub fn deletes(&self, object: &Value, departure: Departure) -> bool {
        // Argo CD does not track CRDs, so it never deletes one.
        let is_untracked = self.tool == Tool::ArgoCd && object["kind"] == "CustomResourceDefinition";
        let is_left = if departure == Departure::Alone { self.leaves.removed } else { self.leaves.orphans };
        !is_untracked && !is_left && !Marks::of(object, self.tool).keep_it(departure)
    }

    pub fn update(&self, object: &Value) -> Update {
        match Marks::of(object, self.tool).update() {
            Update::InPlace if self.forces => Update::Forced,
            update => update,
        }
    }

    pub fn applies_on_server(&self, object: &Value) -> bool {
        let marks = Marks::of(object, self.tool);
        (!self.patches || marks.argo("ServerSideApply=true"))
            && !marks.argo("ServerSideApply=false")
            && !marks.argo("Replace=true")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_settings_decide_what_is_deleted() {
        let cascading = json!({"finalizers": ["resources-finalizer.argocd.argoproj.io/background"]});
        for (tool, declaration, expected) in [
            (Tool::Flux, json!({"spec": {"prune": true}}), [true, true]),
            (Tool::Flux, json!({"spec": {"prune": false}}), [false, false]),
            (Tool::Flux, json!({"spec": {"prune": false, "deletionPolicy": "Delete"}}), [false, true]),
            (Tool::Flux, json!({"spec": {"prune": true, "deletionPolicy": "Orphan"}}), [true, false]),
            (Tool::Helm, json!({"spec": {"suspend": true}}), [true, false]),
            (Tool::ArgoCd, json!({}), [true, false]),
            (Tool::ArgoCd, json!({"metadata": cascading, "spec": {"syncPolicy": {"automated": {}}}}), [false, true]),
            (Tool::ArgoCd, json!({"spec": {"syncPolicy": {"syncOptions": ["Prune=false"]}}}), [false, false]),
        ] {
            let syncer = Syncer::new(tool, &declaration);
            let deleted = [Departure::Alone, Departure::WithRoot].map(|why| syncer.deletes(&json!({}), why));
            assert_eq!(deleted, expected, "{tool:?} {declaration}");
        }
    }
}
