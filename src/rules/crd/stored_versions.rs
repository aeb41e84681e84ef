//! A CRD that drops a version in which objects may still be stored.
//!
//! The API server answers 422, a forced sync then deletes the CRD, and every object of that kind goes with it.

use std::collections::HashSet;

use super::definition::{Definition, Version, age_order};
use super::kept_version::Keeper;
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
    about: "A CRD drops a version in which objects may still be stored. The guard keeps that version, unserved, or \
            else denies the update with a 403.",
};

pub const CHECK: Check = Check {
    rules: &[&STORED_VERSION],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let (live, sent) = (
        Definition(context.write.live),
        Definition(context.write.sent),
    );
    let sent_names: HashSet<_> = sent.versions().map(Version::name).collect();
    let missing: HashSet<_> = live
        .stored_names()
        .filter(|name| !sent_names.contains(name))
        .collect();
    if missing.is_empty() {
        return Vec::new();
    }
    let dropped = Vec::from_iter(
        live.versions()
            .filter(|it| missing.contains(&it.name()))
            .take(MAX_DIFFERENCES),
    );

    let keeper = Keeper::new(live, sent);
    let obstacle = if dropped.len() < missing.len() {
        Some("too many are dropped")
    } else {
        keeper.obstacle(&dropped)
    };
    let newest_sent = sent_names.iter().filter_map(|name| age_order(name)).max();
    let migrate = format!(
        "run `gitops-guard migrate {}`",
        printable(&context.live_metadata.get("name").string(), 253)
    );

    let finding = |(position, version): (usize, Version<'a>)| {
        let problem = format!(
            "drops {}, which is in status.storedVersions",
            printable(&version.name(), 63)
        );
        let finding =
            |remedy| Finding::at(&STORED_VERSION, Path::of("spec.versions"), problem, remedy);
        let is_downgrade = newest_sent.is_some() && age_order(&version.name()) > newest_sent;
        match obstacle {
            None if !version.is_storage() => finding(format!(
                "A version that is kept unserved is a stopgap, which Argo CD may show as drift; {migrate}"
            ))
            .repaired_by(keeper.edits(version, position)),
            _ if is_downgrade => finding("The manifest is older than the cluster; update the CRD in Git".to_owned()),
            Some(why) if !version.is_storage() => {
                finding(format!("It cannot be kept, since {why}. A migration is due: {migrate}, then sync again"))
            }
            _ => finding(format!("A migration is due: first sync a CRD that has both versions, then {migrate}")),
        }
    };
    (sent.versions().count()..)
        .zip(dropped)
        .map(finding)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::trial::Trial;

    fn version(name: &str, field: &str) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {field: {}}}});
        json!({"name": name, "served": true, "storage": name == "v3", "schema": schema, "subresources": {field: {}}})
    }

    fn upgrade(spec: &Value) -> Trial {
        let versions = [version("v1", "a"), version("v2", "b"), version("v3", "c")];
        let live = json!({"spec": {"versions": versions}, "status": {"storedVersions": ["v1", "v2", "v3"]}});
        Trial::new(Kind::CRD, &live, &json!({"spec": spec}))
    }

    fn kept(versions: &Value) -> Vec<Value> {
        let trial = upgrade(&json!({"versions": versions}));
        let repaired = trial.repaired(&check(&trial.context(Phase::Mutate)));
        repaired["spec"]["versions"].as_array().unwrap()[versions.as_array().unwrap().len()..]
            .to_vec()
    }

    #[test]
    fn a_kept_version_takes_what_all_the_others_share() {
        let unserved = |name| {
            let mut kept = version(name, "c");
            kept["served"] = json!(false);
            kept
        };
        assert_eq!(
            kept(&json!([version("v3", "c")])),
            [unserved("v1"), unserved("v2")]
        );
    }

    #[test]
    fn a_kept_version_has_its_own_schema_where_the_others_differ() {
        let own = json!({"name": "v1", "served": false, "storage": false, "schema": version("v1", "a")["schema"]});
        assert_eq!(
            kept(&json!([version("v2", "b"), version("v3", "c")])),
            [own]
        );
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
                "older than the cluster",
            ),
            (
                json!({"versions": [version("v1", "a"), version("v2", "b"), storage("v4")]}),
                "has both versions",
            ),
        ] {
            let findings = check(&upgrade(&spec).context(Phase::Mutate));
            assert!(
                findings[0].repair.is_empty() && findings[0].remedy.contains(remedy),
                "{findings:?}"
            );
        }
    }
}
