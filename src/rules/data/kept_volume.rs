//! The webhook's rule for a GitOps write to a volume in the trash.
//!
//! The trash sets the reclaim policy to `Retain`. For a static volume, Git may still say `Delete`, so without this rule
//! the next sync would have the volume destroyed.

use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::patch::Edit;
use crate::object::text::shell_word;
use crate::object::{Json, Kind, Pair, Path};
use crate::rules::storage::record::{self, RECORD_KEY, restore_command};
use crate::rules::storage::{ClaimRef, RECLAIM_POLICY, is_retained};
use crate::rules::{Check, Context, Run};

pub static KEPT_VOLUME: Rule = Rule {
    id: "kept-volume",
    class: Class::Trash,
    scope: Scope::Writes {
        phases: &[Phase::Mutate, Phase::Validate],
        operations: &[Operation::Update],
        kinds: Kinds::Only(&[Kind::VOLUME]),
    },
    about: "A GitOps tool updates a PersistentVolume in a way that would take it out of the trash. The guard keeps \
            the volume's reclaim policy, its `claimRef` and the annotation `gitops-guard.io/trash`, and lets the rest \
            of the update through.",
};

pub const CHECK: Check = Check {
    rules: &[&KEPT_VOLUME],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    if context.tool.is_none() || context.is_own_write() || !record::is_kept(write.live) {
        return Vec::new();
    }

    let mut findings = Vec::new();
    if !is_retained(write.sent) {
        findings.push(keep_field(context, write.pair(RECLAIM_POLICY)));
    }
    if ClaimRef::of(write.live) != ClaimRef::of(write.sent) {
        findings.push(keep_field(context, write.pair("spec.claimRef")));
    }
    let annotation = Pair {
        path: record_path(),
        live: record::annotation(write.live),
        sent: record::annotation(write.sent),
    };
    if annotation.live.string() != annotation.sent.string() {
        findings.push(keep_field(context, annotation));
    }
    findings
}

fn keep_field<'a>(context: &Context<'a>, field: Pair<'a>) -> Finding<'a> {
    let problem = "cannot change while the volume is in the trash";
    let remedy = ways_out_of_trash(context.write.live);
    let finding = Finding::at(&KEPT_VOLUME, field.path.clone(), problem, remedy);
    if context.phase == Phase::Mutate {
        finding.repaired_by(edits_to_keep(context, field))
    } else {
        finding
    }
}

/// The commands that take this volume out of the trash.
fn ways_out_of_trash(volume: Json<'_>) -> String {
    let name = volume.at("metadata.name").string();
    let to_destroy = format!(
        "To destroy the volume now, run `gitops-guard trash --empty {}`",
        shell_word(&name)
    );
    let Some(claim) = ClaimRef::of(volume) else {
        return to_destroy;
    };
    let restore = restore_command(&claim.namespace, &claim.name, &name);
    format!("To use the data again, run {restore}. {to_destroy}")
}

pub(super) fn record_path() -> Path {
    Path::of("metadata.annotations").key(RECORD_KEY)
}

/// Puts the live value back, and removes the field from every entry of the sent managedFields. If the sender stayed an
/// owner of the trash's `Retain`, the trash would conclude that someone has asked for `Retain`.
pub(super) fn edits_to_keep<'a>(context: &Context<'a>, field: Pair<'a>) -> Vec<Edit<'a>> {
    let path = field.path.clone();
    let mut edits = vec![Edit::restoring(field)];
    edits.extend(context.edits_to_disown(&path, |_| true));
    edits
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::Tool;
    use crate::rules::test_write::TestWrite;

    #[test]
    fn a_sync_leaves_the_volume_in_the_trash_and_owns_none_of_that() {
        let kept: Value = serde_json::from_str(include_str!(
            "../../../tests/data/released/kept-volume.json"
        ))
        .unwrap();
        let fields = json!({"f:spec": {"f:capacity": {}, "f:persistentVolumeReclaimPolicy": {}}});
        let entries =
            json!([{"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": fields}]);
        let edit = json!({
            "metadata": {"annotations": null, "labels": {"a": "b"}, "managedFields": entries},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": null},
        });
        let test_write = TestWrite::new(Kind::VOLUME, &kept, &edit);
        let findings = test_write.find(&CHECK);
        assert_eq!(
            findings[0].remedy,
            "To use the data again, run `gitops-guard restore db -n shop --volume pvc-81f2`. To destroy the volume \
             now, run `gitops-guard trash --empty pvc-81f2`"
        );
        let stored = test_write.repaired(&findings);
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
            TestWrite {
                user: "jane",
                ..test_write.clone()
            }
            .find(&CHECK)
            .is_empty()
        );
        assert!(
            TestWrite {
                field_manager: Tool::COMMANDS_FIELD_MANAGER,
                ..test_write
            }
            .find(&CHECK)
            .is_empty()
        );
    }
}
