//! The webhook's rule for the uids in an exported manifest, which name objects that are gone or in another cluster.
//!
//! A volume whose claim has another uid becomes `Released`, and the garbage collector deletes an object whose owners do
//! not exist. Without the guard, the export's stale resourceVersion makes the write fail, so those uids are never
//! stored. Once the guard repairs the resourceVersion, it must keep them out itself.

use std::collections::HashSet;

use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair, Path, managed};
use crate::rules::{Check, Context, Run, data};

pub static EXPORTED_REFERENCE: Rule = Rule {
    id: "exported-reference",
    class: Class::Safeguard,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Create, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A manifest that the guard has repaired was copied from a live object, and refers to a PVC or an owner by \
            a uid that is out of date. Kubernetes would take that PVC or owner for deleted, and delete this object \
            too. On an update the guard keeps the live reference, and on a create it removes the uid.",
};

pub const CHECK: Check = Check {
    rules: &[&EXPORTED_REFERENCE],
    run: Run::AfterRepair(check),
};

/// A volume or a snapshot's content is bound by one of these references.
const BINDING_REFERENCES: [&str; 3] = [
    "spec.claimRef",
    "spec.volumeSnapshotRef",
    "spec.volumeGroupSnapshotRef",
];
/// The annotation with the uid of a token Secret's service account. The token controller deletes the Secret if the uid
/// is wrong, and fills it in if it is missing.
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
const PROBLEM: &str =
    "was copied from a live object, and the stale uid would make Kubernetes delete this object";
const REMEDY: &str = "Remove it from Git before or together with the resourceVersion, because the guard corrects it \
                      only in a write that needs another repair";

fn check<'a>(context: &Context<'a>, _earlier_repairs: &[&Edit<'a>]) -> Vec<Finding<'a>> {
    if !distrusts_uids(context) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for reference in BINDING_REFERENCES {
        if let Some(finding) = check_binding(context, reference) {
            findings.push(finding);
        }
    }
    if let Some(finding) = check_owners(context) {
        findings.push(finding);
    }
    if let Some(finding) = check_service_account(context) {
        findings.push(finding);
    }
    findings
}

fn distrusts_uids(context: &Context<'_>) -> bool {
    if context.write.operation == Operation::Create {
        return create_fails_for_its_version(context);
    }
    let is_export = is_stale(context, "resourceVersion") || is_stale(context, "uid");
    is_export || data::holds_data(context)
}

/// Whether the API server would refuse this create for its resourceVersion. It treats 0 as unset, and lets a
/// server-side apply create an object with any resourceVersion.
fn create_fails_for_its_version(context: &Context<'_>) -> bool {
    let is_apply = match context.sent_entries() {
        [only_entry] => only_entry.operation() == managed::Operation::Apply,
        _ => false,
    };
    let version = context.sent_metadata.get("resourceVersion").string();
    !is_apply && version.parse::<u64>().is_ok_and(|number| number > 0)
}

fn is_stale(context: &Context<'_>, metadata_key: &str) -> bool {
    let sent = context.sent_metadata.get(metadata_key);
    !sent.is_blank() && sent.text() != context.live_metadata.get(metadata_key).text()
}

fn check_binding<'a>(context: &Context<'a>, reference: &str) -> Option<Finding<'a>> {
    let write = &context.write;
    let uid = write.pair(&format!("{reference}.uid"));
    if uid.sent.is_blank() || uid.sent.text() == uid.live.text() {
        return None;
    }
    // A bound object also keeps the name of its claim. An unbound one may be reserved for any claim by name.
    let is_bound = uid.live.is_present();
    let keys_to_keep: &[&str] = if is_bound {
        &["uid", "resourceVersion", "namespace", "name"]
    } else {
        &["uid", "resourceVersion"]
    };
    let mut repair = Vec::new();
    for key in keys_to_keep {
        let field = write.pair(&format!("{reference}.{key}"));
        if field.live.text() != field.sent.text() {
            repair.extend(edits_to_keep_live_value(context, &field));
        }
    }
    Some(Finding::new(&EXPORTED_REFERENCE, uid, PROBLEM, REMEDY).repaired_by(repair))
}

fn check_owners<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    // Skip the create of an object that cannot hold data: nothing is lost if the garbage collector deletes it.
    if context.write.operation != Operation::Update && !context.may_hold_data() {
        return None;
    }
    let owners = context.write.pair("metadata.ownerReferences");
    let live_uids: HashSet<_> = owners
        .live
        .items()
        .map(|owner| owner.get("uid").string())
        .collect();
    let adds_an_owner = owners
        .sent
        .items()
        .any(|owner| !live_uids.contains(&owner.get("uid").string()));
    if !adds_an_owner {
        return None;
    }
    let repair = edits_to_keep_live_value(context, &owners);
    Some(Finding::at(&EXPORTED_REFERENCE, owners.path, PROBLEM, REMEDY).repaired_by(repair))
}

fn check_service_account<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    if context.write.kind != Kind::SECRET {
        return None;
    }
    let live = context.live_metadata.get("annotations").get(ACCOUNT_UID);
    let sent = context.sent_metadata.get("annotations").get(ACCOUNT_UID);
    if sent.is_blank() || live.text() == sent.text() {
        return None;
    }
    // The repair removes the annotation rather than restoring it, since no patch may carry a Secret's annotation.
    let removal = Pair {
        path: Path::of("metadata.annotations").key(ACCOUNT_UID),
        live: Json::ABSENT,
        sent,
    };
    let repair = edits_to_keep_live_value(context, &removal);
    Some(Finding::at(&EXPORTED_REFERENCE, removal.path, PROBLEM, REMEDY).repaired_by(repair))
}

/// Restores the live value, and removes the field from the GitOps tools' entries in managedFields. If the sender still
/// owned the field, removing it from the manifest would remove the live value too.
fn edits_to_keep_live_value<'a>(context: &Context<'a>, field: &Pair<'a>) -> Vec<Edit<'a>> {
    let mut edits = vec![Edit::restoring(field.clone())];
    edits.extend(context.edits_to_disown(&field.path, |entry| context.is_author(entry)));
    edits
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::test_write::TestWrite;

    const NO_OBJECT: &Value = &Value::Null;

    fn volume(version: &str, claim_reference: &Value) -> Value {
        json!({"metadata": {"resourceVersion": version}, "spec": {"claimRef": claim_reference}})
    }

    fn stored(kind: Kind<'static>, live: &Value, sent: Value) -> Value {
        let mut test_write = TestWrite::new(kind, live, live);
        test_write.field_manager = "helm-controller";
        test_write.sent = sent;
        test_write.repaired(&test_write.find(&CHECK))
    }

    #[test]
    fn an_update_keeps_the_live_claim_and_does_not_come_to_own_it() {
        let bound = json!({"name": "a", "uid": "live", "resourceVersion": "8"});
        let exported = json!({"name": "b", "uid": "old", "resourceVersion": "5"});
        let mut sent = volume("7", &exported);
        let fields = json!({"f:spec": {"f:capacity": {}, "f:claimRef": {"f:uid": {}}}});
        sent["metadata"]["managedFields"] =
            json!([{"manager": "helm-controller", "fieldsV1": fields}]);

        let stored = stored(Kind::VOLUME, &volume("9", &bound), sent);
        assert_eq!(stored["spec"]["claimRef"], bound);
        assert_eq!(
            stored["metadata"]["managedFields"][0]["fieldsV1"],
            json!({"f:spec": {"f:capacity": {}}})
        );
    }

    #[test]
    fn a_create_loses_the_uid_unless_it_would_have_passed() {
        let exported = json!({"name": "a", "uid": "old", "resourceVersion": "5"});
        let stored_claim = |sent| stored(Kind::VOLUME, NO_OBJECT, sent)["spec"]["claimRef"].take();
        assert_eq!(stored_claim(volume("7", &exported)), json!({"name": "a"}));
        assert_eq!(stored_claim(volume("0", &exported)), exported);

        let mut applied = volume("7", &exported);
        applied["metadata"]["managedFields"] =
            json!([{"manager": "helm-controller", "operation": "Apply"}]);
        assert_eq!(stored_claim(applied), exported);
    }

    fn owned(version: &str, owner_uid: &str) -> Value {
        json!({"metadata": {"resourceVersion": version, "ownerReferences": [{"uid": owner_uid}]}})
    }

    #[test]
    fn owners_are_distrusted_in_an_export_and_on_a_create_only_where_data_is_at_stake() {
        let stored_owner = |kind, live: &Value, sent_version| {
            let stored = stored(kind, live, owned(sent_version, "sent"));
            stored["metadata"]["ownerReferences"][0]["uid"].clone()
        };
        let live = owned("9", "live");
        assert_eq!(stored_owner(Kind::DEPLOYMENT, &live, "7"), "live");
        assert_eq!(stored_owner(Kind::DEPLOYMENT, &live, "9"), "sent");
        assert_eq!(stored_owner(Kind::CLAIM, &live, "9"), "live");
        assert_eq!(stored_owner(Kind::DEPLOYMENT, NO_OBJECT, "7"), "sent");
        assert_eq!(stored_owner(Kind::CLAIM, NO_OBJECT, "7"), Value::Null);
    }

    #[test]
    fn a_token_loses_the_uid_of_its_old_account() {
        let token =
            json!({"metadata": {"resourceVersion": "7", "annotations": {ACCOUNT_UID: "old"}}});
        let stored = stored(Kind::SECRET, NO_OBJECT, token);
        assert_eq!(stored["metadata"]["annotations"], json!({}));
    }
}
