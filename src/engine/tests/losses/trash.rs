//! Tests of the deletes and updates whose verdict depends on the trash.

use super::*;
use crate::rules::data::CLAIM_STARTS_EMPTY;

#[test]
fn a_new_claim_is_left_to_the_trash_if_that_takes_it() {
    use Action::{Denied, Warned};
    let new = |name, edit: Value| {
        merged(
            claim(
                "shop",
                name,
                &json!({"creationTimestamp": HALF_AN_HOUR_AGO}),
            ),
            &edit,
        )
    };
    let new_set = merged(
        set("starting", 1, "Delete"),
        &json!({"metadata": {"creationTimestamp": HALF_AN_HOUR_AGO}}),
    );
    for (config, kind, object, expected) in [
        (WITH_TRASH, Kind::CLAIM, new("a", json!({})), Warned),
        (WITH_TRASH, Kind::NAMESPACE, named("new"), Warned),
        (WITH_TRASH, Kind::STATEFUL_SET, new_set, Warned),
        (WITH_TRASH, Kind::NAMESPACE, named("shop"), Denied),
        (PROTECT, Kind::CLAIM, new("a", json!({})), Denied),
        (
            WITH_TRASH,
            Kind::CLAIM,
            new(
                "a",
                json!({"metadata": {"creationTimestamp": "2026-12-01T11:00:00Z"}}),
            ),
            Denied,
        ),
        (
            WITH_TRASH,
            Kind::CLAIM,
            new(
                "a",
                json!({"metadata": {"annotations": {DELETIONS_KEY: "protect"}}}),
            ),
            Denied,
        ),
        (
            WITH_TRASH,
            Kind::CLAIM,
            new("a", json!({"spec": {"storageClassName": "local"}})),
            Denied,
        ),
        (WITH_TRASH, Kind::CLAIM, new("pruned", json!({})), Denied),
        (WITH_TRASH, Kind::CLAIM, new("restored", json!({})), Denied),
        (WITH_TRASH, Kind::CLAIM, new("unseen", json!({})), Denied),
    ] {
        assert_eq!(
            action(&delete(config, kind, &object)),
            Some(expected),
            "{config} {object}"
        );
    }
}

#[test]
fn an_update_that_has_the_binder_destroy_a_volume_is_a_delete() {
    let policy = |name: &str| json!({"spec": {"persistentVolumeReclaimPolicy": name}});
    let reference = |edit: Value| json!({"spec": {"claimRef": edit}});
    let update = |live: &Value, edit: &Value| {
        within(cluster(), PROTECT, TestWrite::new(Kind::VOLUME, live, edit))
    };
    for (live, edit, is_refused) in [
        (volume("gone", "Retain", "Released"), policy("Delete"), true),
        (
            volume("gone", "Retain", "Released"),
            policy("Recycle"),
            true,
        ),
        (volume("going", "Retain", "Bound"), policy("Delete"), true),
        (
            volume("a", "Delete", "Bound"),
            reference(json!({"name": "b"})),
            true,
        ),
        (
            volume("a", "Delete", "Bound"),
            reference(json!({"namespace": "other"})),
            true,
        ),
        (
            volume("kept", "Retain", "Bound"),
            merged(policy("Delete"), &reference(json!({"name": "b"}))),
            true,
        ),
        (volume("kept", "Retain", "Bound"), policy("Delete"), false),
        (
            volume("kept", "Retain", "Bound"),
            reference(json!({"name": "b"})),
            false,
        ),
        (
            volume("a", "Delete", "Bound"),
            merged(policy("Retain"), &reference(json!({"name": "b"}))),
            false,
        ),
        (
            volume("gone", "Delete", "Released"),
            policy("Retain"),
            false,
        ),
        (
            volume("gone", "Delete", "Released"),
            json!({"metadata": {"labels": {"a": "b"}}}),
            false,
        ),
        (
            volume("gone", "Retain", "Released"),
            merged(reference(json!({"uid": null})), &policy("Delete")),
            false,
        ),
    ] {
        assert_eq!(
            action(&update(&live, &edit)),
            is_refused.then_some(Action::Denied),
            "{live} {edit}"
        );
    }
    let doomed = update(&volume("gone", "Retain", "Released"), &policy("Delete"));
    assert!(
        said(&doomed)
            .unwrap()
            .1
            .starts_with("this change to PersistentVolume pv-gone would destroy the volume")
    );
    assert_eq!(
        action(&TestWrite {
            user: "jane",
            ..doomed.clone()
        }),
        None
    );
    assert_eq!(
        action(&TestWrite {
            field_manager: Tool::COMMANDS_FIELD_MANAGER,
            ..doomed
        }),
        None
    );
}

#[test]
fn anyones_new_claim_is_told_of_the_data_under_its_name() {
    let warning = |config, name: &str| {
        let mut knowledge = cluster();
        knowledge.add(
            Kind::VOLUME,
            parse(include_str!(
                "../../../../tests/data/released/kept-volume.json"
            )),
        );
        let create = TestWrite {
            user: "jane",
            ..TestWrite::new(Kind::CLAIM, &Value::Null, &named(name))
        };
        let decision = within(knowledge, config, create)
            .try_decide(Phase::Validate)
            .unwrap();
        let outcome = decision.outcomes.first()?;
        assert_eq!(
            (outcome.finding.rule, outcome.action),
            (&CLAIM_STARTS_EMPTY, Action::Warned)
        );
        Some(outcome.finding.remedy.to_string())
    };
    let restore =
        "To bring that data back, run `gitops-guard restore db -n shop --volume pvc-81f2`";
    assert_eq!(warning(WITH_TRASH, "db").unwrap(), restore);
    assert!(
        warning(WITH_TRASH, "going")
            .unwrap()
            .contains("--volume pv-going")
    );
    assert_eq!(
        [
            warning(WARN, "going"),
            warning(WITH_TRASH, "a"),
            warning(WITH_TRASH, "pruned")
        ],
        [None, None, None]
    );
}

#[test]
fn a_claim_that_will_have_data_is_not_told_that_it_starts_empty() {
    let kept: Value = serde_json::from_str(include_str!(
        "../../../../tests/data/released/kept-volume.json"
    ))
    .unwrap();
    let is_warned = |volume_edit: &Value, spec: &Value| {
        let mut knowledge = cluster();
        knowledge.add(Kind::VOLUME, parse(merged(kept.clone(), volume_edit)));
        let claim = json!({"metadata": {"name": "db"}, "spec": spec});
        let create = TestWrite::new(Kind::CLAIM, &Value::Null, &claim);
        action(&within(knowledge, "", create)).is_some()
    };
    let in_folder = |path: &str| {
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "rancher.io/local-path"}},
            "spec": {"csi": null, "hostPath": {"path": path}},
        })
    };
    let of_its_class = json!({"storageClassName": "fast"});

    assert!(is_warned(
        &in_folder("/data/pvc-81f2_shop_db"),
        &of_its_class
    ));
    assert!(!is_warned(&in_folder("/data/shop/db"), &of_its_class));
    assert!(is_warned(
        &in_folder("/data/shop/db"),
        &json!({"storageClassName": "slow"})
    ));
    assert!(!is_warned(
        &json!({}),
        &json!({"dataSource": {"name": "snapshot"}})
    ));
    assert!(!is_warned(
        &json!({}),
        &json!({"dataSourceRef": {"name": "backup"}})
    ));
}

#[test]
fn nobody_deletes_a_volume_past_the_trash() {
    use Action::{Allowed, Denied};
    const WARN_WITH_TRASH: &str = "deletions: {mode: warn, appliesTo: gitops}";
    let kept: Value = serde_json::from_str(include_str!(
        "../../../../tests/data/released/kept-volume.json"
    ))
    .unwrap();
    let bound = volume("a", "Delete", "Bound");
    let allow = json!({"metadata": {"annotations": {DELETIONS_KEY: "allow"}}});
    let by_jane = |config, volume: &Value| {
        let mut test_write = delete(config, Kind::VOLUME, volume);
        test_write.user = "jane";
        test_write
    };
    for volume in [&kept, &bound] {
        for (config, edit, expected) in [
            ("", &json!({}), Some(Denied)),
            (WARN_WITH_TRASH, &json!({}), Some(Denied)),
            ("", &allow, Some(Allowed)),
            (PROTECT, &json!({}), None),
            ("trash: {except: {namespaces: [shop]}}", &json!({}), None),
            ("exclude: {namespaces: [shop]}", &json!({}), None),
        ] {
            let test_write = by_jane(config, &merged(volume.clone(), edit));
            assert_eq!(action(&test_write), expected, "{config} {edit} {volume}");
        }
    }
    assert_eq!(action(&by_jane("", &volume("a", "Retain", "Bound"))), None);

    let (_, message) = said(&by_jane("", &kept)).unwrap();
    assert!(
        message.contains("`gitops-guard trash --empty pvc-81f2`"),
        "{message}"
    );
}
