//! The webhook's rule for a CRD that drops a version in which objects may still be stored. `check`
//! predicts its findings.
//!
//! The API server answers 422, a forced sync then deletes the CRD, and every object of that kind goes
//! with it.

use std::collections::HashSet;

use super::definition::{Definition, Version, age_order};
use super::kept_version::Upgrade;
use crate::model::constraint::MAX_DIFFERENCES;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::text::printable;
use crate::object::{Kind, Path};
use crate::rules::{Check, Context, Run};

pub static STORED_VERSION: Rule = Rule {
    id: "stored-version",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::Only(&[Kind::CRD]),
    },
    about: "An update removes a version from a CRD while objects may still be stored in that version. The guard keeps \
            the version in the CRD, with `served: false`. Where that is not safe, it refuses the update with a 403.",
};

pub const CHECK: Check = Check {
    rules: &[&STORED_VERSION],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let live = Definition(context.write.live);
    let sent = Definition(context.write.sent);
    let sent_names: HashSet<_> = sent.versions().map(Version::name).collect();
    let dropped_names: HashSet<_> = live
        .stored_names()
        .filter(|name| !sent_names.contains(name))
        .collect();
    if dropped_names.is_empty() {
        return Vec::new();
    }
    let dropped: Vec<Version<'a>> = live
        .versions()
        .filter(|version| dropped_names.contains(&version.name()))
        .take(MAX_DIFFERENCES)
        .collect();

    let upgrade = Upgrade::new(live, sent);
    // `dropped` is cut off at MAX_DIFFERENCES, and keeping only some of the versions would not make the CRD valid.
    let reason_not_to_keep = if dropped.len() < dropped_names.len() {
        Some("too many versions are dropped at once")
    } else {
        upgrade.reason_not_to_keep(&dropped)
    };
    let newest_sent = sent_names.iter().filter_map(|name| age_order(name)).max();
    let migrate = advice_to_migrate(live);
    let first_free_index = sent.versions().count();

    let mut findings = Vec::new();
    for (offset, version) in dropped.into_iter().enumerate() {
        // Only a former storage version is kept. Dropping the current one skips the migration altogether, since every
        // new write still goes to that version.
        if reason_not_to_keep.is_none() && !version.is_storage() {
            let remedy = format!(
                "The version has to stay in the CRD, unserved, which Argo CD may show as drift. To be rid of it, \
                 {migrate}"
            );
            let repair = upgrade.edits_to_keep(version, first_free_index + offset);
            findings.push(finding(version, remedy).repaired_by(repair));
            continue;
        }
        let is_downgrade = newest_sent.is_some() && age_order(&version.name()) > newest_sent;
        let remedy = if is_downgrade {
            "The manifest is older than the CRD in the cluster. Update the CRD in Git".to_owned()
        } else if let Some(reason) = reason_not_to_keep
            && !version.is_storage()
        {
            format!(
                "The guard cannot keep that version in the CRD, because {reason}. A migration is due: {migrate}, then \
                 sync again"
            )
        } else {
            // `migrate` rewrites objects into the storage version, so that must first become another version.
            format!("A migration is due: first sync a CRD that has both versions, then {migrate}")
        };
        findings.push(finding(version, remedy));
    }
    findings
}

pub fn advice_to_migrate(crd: Definition<'_>) -> String {
    let name = crd.0.at("metadata.name").string();
    format!("run `gitops-guard migrate {}`", printable(&name, 253))
}

fn finding<'a>(dropped: Version<'_>, remedy: String) -> Finding<'a> {
    let problem = format!(
        "drops {}, which is in status.storedVersions, so objects may still be stored in it",
        printable(&dropped.name(), 63)
    );
    Finding::at(&STORED_VERSION, Path::of("spec.versions"), problem, remedy)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::crd::Route;
    use crate::rules::test_write::TestWrite;
    use crate::testing::parse;

    /// A version whose schema and subresources both differ by `field`. v3 is the storage version.
    fn version(name: &str, field: &str) -> Value {
        json!({
            "name": name,
            "served": true,
            "storage": name == "v3",
            "schema": {"openAPIV3Schema": {"properties": {field: {}}}},
            "subresources": {field: {}},
        })
    }

    /// Sends `spec` to a CRD that has stored objects in v1, v2 and v3.
    fn upgrade(spec: &Value) -> TestWrite {
        let live = json!({
            "spec": {"versions": [version("v1", "a"), version("v2", "b"), version("v3", "c")]},
            "status": {"storedVersions": ["v1", "v2", "v3"]},
        });
        TestWrite::new(Kind::CRD, &live, &json!({"spec": spec}))
    }

    /// The versions that the repair appends to the sent ones.
    fn kept(sent_versions: &[Value]) -> Vec<Value> {
        let test_write = upgrade(&json!({"versions": sent_versions}));
        let repaired = test_write.repaired(&test_write.find(&CHECK));
        let versions = repaired["spec"]["versions"].as_array().unwrap();
        versions[sent_versions.len()..].to_vec()
    }

    #[test]
    fn a_kept_version_takes_what_all_the_others_share() {
        let unserved = |name, lost_field| {
            let mut kept = version(name, "c");
            kept["served"] = json!(false);
            kept["deprecated"] = json!(true);
            kept["deprecationWarning"] = json!(format!(
                "gitops-guard: its stored objects may have {lost_field}"
            ));
            kept
        };
        assert_eq!(
            kept(&[version("v3", "c")]),
            [unserved("v1", "a"), unserved("v2", "b")]
        );
    }

    #[test]
    fn a_field_that_only_a_kept_version_had_stays_known_through_later_syncs() {
        let only_v3 = json!({"spec": {"versions": [version("v3", "c")]}});
        let lost_field_after_two_syncs = |old_field| {
            let mut crd = json!({
                "spec": {"versions": [version("v1", old_field), version("v3", "c")]},
                "status": {"storedVersions": ["v1", "v3"]},
            });
            for _ in 0..2 {
                let sync = TestWrite::new(Kind::CRD, &crd, &only_v3);
                crd = sync.repaired(&sync.find(&CHECK));
            }
            let route = Route::of(Definition(parse(crd))).unwrap();
            route.unreadable_field.map(|field| field.to_string())
        };
        assert_eq!(
            lost_field_after_two_syncs("a").unwrap(),
            "objects stored as v1, which is not served, may have a, which v3 lacks"
        );
        assert_eq!(lost_field_after_two_syncs("c"), None);
    }

    #[test]
    fn a_kept_version_has_its_own_schema_where_the_others_differ() {
        let own_schema = &version("v1", "a")["schema"];
        let expected =
            json!({"name": "v1", "served": false, "storage": false, "schema": own_schema});
        assert_eq!(kept(&[version("v2", "b"), version("v3", "c")]), [expected]);
    }

    #[test]
    fn what_cannot_be_kept_has_no_repair_and_says_why() {
        let storage = |name| json!({"name": name, "storage": true});
        for (spec, remedy) in [
            (
                json!({"versions": [version("v3", "c")], "conversion": {"strategy": "Webhook"}}),
                "conversion webhook",
            ),
            (
                json!({"versions": [storage("v2"), storage("v3")]}),
                "exactly one storage version",
            ),
            (
                json!({"versions": [version("v1", "a"), storage("v2")]}),
                "older than the CRD in the cluster",
            ),
            (
                json!({"versions": [version("v1", "a"), version("v2", "b"), storage("v4")]}),
                "has both versions",
            ),
        ] {
            let finding = upgrade(&spec).find(&CHECK).remove(0);
            assert!(finding.repair.is_empty(), "{finding:?}");
            assert!(finding.remedy.contains(remedy), "{finding:?}");
        }
    }
}
