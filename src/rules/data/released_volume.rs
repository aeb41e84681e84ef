//! The webhook's rule for a GitOps write that changes the reclaim policy of a `Released` volume from `Retain` to
//! `Delete`.
//!
//! The trash normally takes a volume by intercepting its transition to the `Released` phase. This volume is past that
//! transition, so the driver would destroy it at once. Unless the write is refused as a loss of data, this rule puts
//! the volume in the trash within the same write.

use serde_json::json;

use super::deletion;
use super::kept_volume::{edits_to_keep, record_path};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::Kind;
use crate::object::patch::Edit;
use crate::rules::storage::record::{self, Record, restore_command};
use crate::rules::storage::{RECLAIM_POLICY, is_released};
use crate::rules::trash::keeping;
use crate::rules::{Check, Context, Run};

pub static RELEASED_VOLUME: Rule = Rule {
    id: "released-volume",
    class: Class::Trash,
    scope: Scope::Writes {
        phases: &[Phase::Mutate, Phase::Validate],
        operations: &[Operation::Update],
        kinds: Kinds::Only(&[Kind::VOLUME]),
    },
    about: "A GitOps tool changes the reclaim policy of a PersistentVolume from `Retain` to `Delete` after its PVC is \
            gone, which would destroy the volume at once. If `data-deletion` does not refuse that update, the guard \
            puts the volume in the trash. The new reclaim policy takes effect when its time there is up.",
};

pub const CHECK: Check = Check {
    rules: &[&RELEASED_VOLUME],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let Some(record) = record_for(context) else {
        return Vec::new();
    };
    let reclaim_policy = context.write.pair(RECLAIM_POLICY);
    let problem = "would have the volume destroyed at once, because its PVC is gone";

    // The mutating phase repairs this write, so the validating phase sees it only if that call has failed.
    if context.phase == Phase::Validate {
        let remedy = "Sync again, so that the guard can put the volume in the trash";
        return vec![Finding::new(
            &RELEASED_VOLUME,
            reclaim_policy,
            problem,
            remedy,
        )];
    }

    let volume_name = context.live_metadata.get("name").string();
    let restore = restore_command(&record.claim.namespace, &record.claim.name, &volume_name);
    let remedy = format!(
        "The volume is in the trash until {}. To use it again, run {restore}",
        record.until
    );
    let mut edits = edits_to_keep(context, reclaim_policy.clone());
    let annotation = json!(record.to_annotation());
    edits.push(Edit::SetNew(record_path(), annotation.to_string()));
    vec![Finding::new(&RELEASED_VOLUME, reclaim_policy, problem, remedy).repaired_by(edits)]
}

/// The record with which the volume enters the trash, if this write would destroy it.
fn record_for(context: &Context<'_>) -> Option<Record> {
    let policy = context.settings.policy;
    let volume = context.write.live;
    if context.tool.is_none() || context.is_own_write() {
        return None;
    }
    let is_destroyed = is_released(volume) && context.loss().is_some();
    let trash_takes_it = keeping::is_covered(policy, volume) && !record::is_kept(volume);
    if !is_destroyed || !trash_takes_it || deletion::is_refused(context) {
        return None;
    }
    let reclaim = keeping::destroying_policy(context.write.sent)?;
    // `facts.now` is `None` only in `check`, which predicts writes and puts nothing in the trash.
    let now = context.facts.now?.round(jiff::Unit::Second).ok()?;
    keeping::new_record(policy, volume, reclaim, now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::test_write::TestWrite;
    use crate::testing::parse;

    fn turned_to_delete(config: &'static str) -> TestWrite {
        let live = json!({
            "metadata": {"name": "disk", "uid": "v"},
            "spec": {
                "persistentVolumeReclaimPolicy": "Retain",
                "claimRef": {"namespace": "shop", "name": "db", "uid": "c"},
            },
            "status": {"phase": "Released"},
        });
        let edit = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
        let mut test_write = TestWrite::new(Kind::VOLUME, &live, &edit);
        test_write.config = config;
        test_write.facts.now = "2026-12-01T00:00:00Z".parse().ok();
        test_write
    }

    #[test]
    fn a_write_that_is_not_refused_puts_the_volume_in_the_trash() {
        for config in [
            "deletions: {mode: warn}",
            "deletions: {mode: allow}",
            "mode: audit",
        ] {
            let test_write = turned_to_delete(config);
            let stored = test_write.repaired(&test_write.find(&CHECK));
            let record = Record::in_force(parse(&stored)).unwrap();
            assert_eq!(record.until.to_string(), "2026-12-08T00:00:00Z", "{config}");
            assert_eq!(record.policy, record::Reclaim::Delete);
        }
    }

    #[test]
    fn a_refusal_and_the_settings_of_the_trash_come_first() {
        for config in [
            "",
            "{deletions: {mode: warn}, trash: {enabled: false}}",
            "{deletions: {mode: warn}, trash: {except: {namespaces: [shop]}}}",
        ] {
            assert!(turned_to_delete(config).find(&CHECK).is_empty(), "{config}");
        }
    }
}
