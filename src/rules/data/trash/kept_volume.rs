//! A GitOps write to a volume in the trash.
//!
//! Git still says `Delete` of a static volume whose claim has gone, and the next sync would have it destroyed.

use super::record::{self, RECORD_KEY};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::patch::Edit;
use crate::object::{Kind, Pair, Path};
use crate::policy::Tool;
use crate::rules::data::volume::{ClaimRef, RECLAIM_POLICY, is_retained};
use crate::rules::{Check, Context, Run};

pub static KEPT_VOLUME: Rule = Rule {
    id: "kept-volume",
    class: Class::Trash,
    scope: Scope::Writes {
        phases: &[Phase::Mutate, Phase::Validate],
        operations: &[Operation::Update],
        kinds: Kinds::Only(&[Kind::VOLUME]),
    },
    about: "A GitOps write would take a volume out of the trash. The guard keeps its reclaim policy, its claim and its \
            record, and applies the rest.",
};

pub const CHECK: Check = Check {
    rules: &[&KEPT_VOLUME],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    if context.tool.is_none() || write.sender.field_manager == Tool::COMMANDS_FIELD_MANAGER {
        return Vec::new();
    }
    if !record::is_kept(write.live) {
        return Vec::new();
    }
    let [live, sent] = [write.live, write.sent].map(record::annotation);
    let annotation = Pair {
        path: Path::of("metadata.annotations").key(RECORD_KEY),
        live,
        sent,
    };
    let changes = [
        (!is_retained(write.sent)).then(|| write.pair(RECLAIM_POLICY)),
        (ClaimRef::of(write.live) != ClaimRef::of(write.sent)).then(|| write.pair("spec.claimRef")),
        (live.string() != sent.string()).then_some(annotation),
    ];
    let finding = |pair: Pair<'a>| {
        let remedy = "Run `gitops-guard restore` to use the volume again, or `gitops-guard trash --empty` to destroy it";
        let finding = Finding::at(
            &KEPT_VOLUME,
            pair.path.clone(),
            "cannot change while it is in the trash",
            remedy,
        );
        // An owner of the kept `Retain` would pass for someone who has asked for it.
        let repair = [Edit::restoring(pair.clone())]
            .into_iter()
            .chain(context.releases(&pair.path, |_| true));
        finding.repaired_by(repair.filter(|_| context.phase == Phase::Mutate).collect())
    };
    changes.into_iter().flatten().map(finding).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::trial::Trial;

    #[test]
    fn a_sync_leaves_the_volume_in_the_trash_and_owns_none_of_that() {
        let kept: Value = serde_json::from_str(include_str!(
            "../../../../tests/data/released/kept-volume.json"
        ))
        .unwrap();
        let fields = json!({"f:spec": {"f:capacity": {}, "f:persistentVolumeReclaimPolicy": {}}});
        let entries =
            json!([{"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": fields}]);
        let edit = json!({
            "metadata": {"annotations": null, "labels": {"a": "b"}, "managedFields": entries},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": null},
        });
        let trial = Trial::new(Kind::VOLUME, &kept, &edit);
        let stored = trial.repaired(&trial.find(&CHECK));
        assert_eq!(
            (&stored["spec"], &stored["metadata"]["labels"]),
            (&kept["spec"], &json!({"a": "b"}))
        );
        assert_eq!(
            stored["metadata"]["annotations"][RECORD_KEY],
            kept["metadata"]["annotations"][RECORD_KEY]
        );
        assert_eq!(
            stored["metadata"]["managedFields"][0]["fieldsV1"],
            json!({"f:spec": {"f:capacity": {}}})
        );

        assert!(
            Trial {
                user: "jane",
                ..trial.clone()
            }
            .find(&CHECK)
            .is_empty()
        );
        assert!(
            Trial {
                field_manager: Tool::COMMANDS_FIELD_MANAGER,
                ..trial
            }
            .find(&CHECK)
            .is_empty()
        );
    }
}
