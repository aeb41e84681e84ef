//! The uids in an exported manifest, which name objects of another cluster or of another time.
//!
//! The binder releases a volume whose claim has another uid, and the garbage collector deletes an object whose owners
//! do not exist. Unguarded, the export's stale resourceVersion keeps those uids out. Once the guard repairs that, it has
//! to keep them out itself.

use foldhash::HashSet;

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
    about: "An export that passes only thanks to a repair names a claim or an owner by a stale uid, for which \
            Kubernetes would delete the object. The guard keeps the live reference, or on a create drops the uid.",
};

pub const CHECK: Check = Check {
    rules: &[&EXPORTED_REFERENCE],
    run: Run::AfterRepair(check),
};

/// The members of a spec by which a volume or a snapshot's content is bound.
const BINDINGS: [&str; 3] = ["claimRef", "volumeSnapshotRef", "volumeGroupSnapshotRef"];
/// The token controller deletes a Secret whose account has another uid, and fills this in where it is missing.
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
const PROBLEM: &str =
    "comes from an export, and Kubernetes would delete this object for that stale uid";
const REMEDY: &str = "Remove it from Git no later than the resourceVersion, or it will be stored";

fn check<'a>(context: &Context<'a>, _: &[&Edit<'a>]) -> Vec<Finding<'a>> {
    let mut findings = Vec::from_iter(BINDINGS.into_iter().filter_map(|key| binding(context, key)));
    findings.extend(owners(context));
    findings.extend(account(context));
    if !findings.is_empty() && !distrusts_uids(context) {
        findings.clear();
    }
    findings
}

fn distrusts_uids(context: &Context<'_>) -> bool {
    let [live, sent] = context
        .objects
        .metadata
        .map(|metadata| metadata.pick(["resourceVersion", "uid"]));
    if context.write.operation == Operation::Create {
        // The API server takes a version of 0 for none, and lets an apply create an object with any.
        let is_apply = matches!(context.sent_entries(), [only] if only.operation() == managed::Operation::Apply);
        return !is_apply
            && sent[0]
                .string()
                .parse::<u64>()
                .is_ok_and(|version| version > 0);
    }
    let is_export = sent
        .iter()
        .zip(live)
        .any(|(sent, live)| !sent.is_blank() && sent.text() != live.text());
    is_export || data::holds_data(context)
}

fn binding<'a>(context: &Context<'a>, key: &str) -> Option<Finding<'a>> {
    let [live, sent] = context.objects.spec.map(|spec| spec.get(key));
    if sent.get("uid").is_blank() || sent.get("uid").text() == live.get("uid").text() {
        return None;
    }
    let path = Path::of("spec").key(key);
    let is_bound = live.get("uid").is_present();
    let keys = if is_bound {
        &["uid", "resourceVersion", "namespace", "name"][..]
    } else {
        &["uid", "resourceVersion"]
    };
    let part = |key: &&str| Pair {
        path: path.clone().key(key),
        live: live.get(key),
        sent: sent.get(key),
    };
    let repair = keys
        .iter()
        .map(part)
        .filter(|part| part.live.text() != part.sent.text())
        .flat_map(|it| undo(context, &it));
    Some(
        Finding::new(&EXPORTED_REFERENCE, part(&"uid"), PROBLEM, REMEDY)
            .repaired_by(repair.collect()),
    )
}

fn owners<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    let [live, sent] = context
        .objects
        .metadata
        .map(|metadata| metadata.get("ownerReferences"));
    if sent.is_blank() || live.text() == sent.text() {
        return None;
    }
    let known: HashSet<_> = live
        .items()
        .map(|owner| owner.get("uid").string())
        .collect();
    let matters = context.write.operation == Operation::Update || context.may_hold_data();
    (matters
        && sent
            .items()
            .any(|owner| !known.contains(&owner.get("uid").string())))
    .then(|| {
        let pair = Pair {
            path: Path::of("metadata.ownerReferences"),
            live,
            sent,
        };
        Finding::at(&EXPORTED_REFERENCE, pair.path.clone(), PROBLEM, REMEDY)
            .repaired_by(undo(context, &pair))
    })
}

fn account<'a>(context: &Context<'a>) -> Option<Finding<'a>> {
    if context.write.kind != Kind::SECRET {
        return None;
    }
    let [live, sent] = context
        .objects
        .metadata
        .map(|metadata| metadata.get("annotations").get(ACCOUNT_UID));
    (!sent.is_blank() && live.text() != sent.text()).then(|| {
        let pair = Pair {
            path: Path::of("metadata.annotations").key(ACCOUNT_UID),
            live: Json::ABSENT,
            sent,
        };
        Finding::at(&EXPORTED_REFERENCE, pair.path.clone(), PROBLEM, REMEDY)
            .repaired_by(undo(context, &pair))
    })
}

/// If the sender went on owning the field, cleaning the manifest would remove the live value.
fn undo<'a>(context: &Context<'a>, pair: &Pair<'a>) -> Vec<Edit<'a>> {
    [Edit::restoring(pair.clone())]
        .into_iter()
        .chain(context.releases(&pair.path, |entry| context.is_author(entry)))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::trial::Trial;

    fn volume(version: &str, claim: &Value) -> Value {
        json!({"metadata": {"resourceVersion": version}, "spec": {"claimRef": claim}})
    }

    fn stored(kind: Kind<'static>, live: &Value, sent: Value) -> Value {
        let trial = Trial {
            field_manager: "helm-controller",
            sent,
            ..Trial::new(kind, live, live)
        };
        trial.repaired(&trial.find(&CHECK))
    }

    #[test]
    fn an_update_keeps_the_live_claim_and_does_not_come_to_own_it() {
        let bound = json!({"name": "a", "uid": "live", "resourceVersion": "8"});
        let mut sent = volume(
            "7",
            &json!({"name": "b", "uid": "old", "resourceVersion": "5"}),
        );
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
        let claim = |sent| stored(Kind::VOLUME, &Value::Null, sent)["spec"]["claimRef"].take();
        assert_eq!(claim(volume("7", &exported)), json!({"name": "a"}));
        assert_eq!(claim(volume("0", &exported)), exported);
        let mut applied = volume("7", &exported);
        applied["metadata"]["managedFields"] =
            json!([{"manager": "helm-controller", "operation": "Apply"}]);
        assert_eq!(claim(applied), exported);
    }

    #[test]
    fn owners_are_distrusted_in_an_export_and_on_a_create_only_where_data_is_at_stake() {
        let owned = |version: &str, uid: &str| json!({"metadata": {"resourceVersion": version, "ownerReferences": [{"uid": uid}]}});
        let owner = |kind, live: &Value, version| {
            stored(kind, live, owned(version, "sent"))["metadata"]["ownerReferences"][0]["uid"]
                .clone()
        };
        assert_eq!(owner(Kind::DEPLOYMENT, &owned("9", "live"), "7"), "live");
        assert_eq!(owner(Kind::DEPLOYMENT, &owned("9", "live"), "9"), "sent");
        assert_eq!(owner(Kind::CLAIM, &owned("9", "live"), "9"), "live");
        assert_eq!(owner(Kind::DEPLOYMENT, &Value::Null, "7"), "sent");
        assert_eq!(owner(Kind::CLAIM, &Value::Null, "7"), Value::Null);
    }

    #[test]
    fn a_token_loses_the_uid_of_its_old_account() {
        let token =
            json!({"metadata": {"resourceVersion": "7", "annotations": {ACCOUNT_UID: "old"}}});
        assert_eq!(
            stored(Kind::SECRET, &Value::Null, token)["metadata"]["annotations"],
            json!({})
        );
    }
}
