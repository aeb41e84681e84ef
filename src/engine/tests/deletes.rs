//! Tests of what becomes of a delete.

use serde_json::{Value, json};

use crate::engine::{Action, Refusal, Verdict};
use crate::model::Phase;
use crate::object::Kind;
use crate::rules::test_write::TestWrite;

const PROTECT: &str = "deletions: {mode: protect}";
const WARN: &str = "deletions: {mode: warn}";

fn claim(config: &'static str, metadata: &Value) -> TestWrite {
    let live =
        json!({"metadata": metadata, "spec": {"volumeName": "pv"}, "status": {"phase": "Bound"}});
    TestWrite {
        config,
        ..TestWrite::delete(Kind::CLAIM, &live)
    }
}

fn action(test_write: &TestWrite) -> Option<Action> {
    let decision = test_write.try_decide(Phase::Validate).unwrap();
    let action = decision.outcomes.first().map(|outcome| outcome.action);
    let expected = if action == Some(Action::Denied) {
        Verdict::Deny(Refusal::DataProtection)
    } else {
        Verdict::Allow
    };
    assert_eq!(decision.verdict, expected);
    action
}

#[test]
fn only_protect_refuses_and_only_audit_off_and_exclude_lift_it() {
    use Action::{Allowed, Audited, Denied, Warned};
    for (config, expected) in [
        ("", Some(Denied)),
        (WARN, Some(Warned)),
        ("{mode: reject, deletions: {mode: warn}}", Some(Warned)),
        (
            "{mode: strip, rules: {data-deletion: reject}, deletions: {mode: warn}}",
            Some(Warned),
        ),
        ("deletions: {mode: allow}", Some(Allowed)),
        (PROTECT, Some(Denied)),
        ("{mode: strip, deletions: {mode: protect}}", Some(Denied)),
        ("{mode: audit, deletions: {mode: protect}}", Some(Audited)),
        (
            "{mode: audit, rules: {data-deletion: repair}, deletions: {mode: protect}}",
            Some(Denied),
        ),
        ("{mode: off, deletions: {mode: protect}}", None),
        (
            "{exclude: {namespaces: [shop]}, deletions: {mode: protect}}",
            None,
        ),
    ] {
        assert_eq!(action(&claim(config, &json!({}))), expected, "{config}");
    }
}

#[test]
fn the_narrowest_setting_wins() {
    use Action::{Allowed, Denied, Warned};
    let deletions = |mode: &str| json!({"gitops-guard.io/deletions": mode});
    let force = json!({"kustomize.toolkit.fluxcd.io/force": "Enabled"});
    let strict = "{deletions: {mode: protect}, overrides: {namespaceMode: false, objectMode: false, optIns: false}}";
    for (config, label, annotations, expected) in [
        (WARN, Some("protect"), json!({}), Denied),
        (PROTECT, Some("warn"), json!({}), Warned),
        (PROTECT, Some("allow"), deletions("protect"), Denied),
        (PROTECT, Some("protect"), deletions("allow"), Allowed),
        (PROTECT, Some("alow"), deletions("true"), Denied),
        (
            PROTECT,
            None,
            json!({"gitops-guard.io/allow-recreate": "true"}),
            Allowed,
        ),
        (PROTECT, None, force.clone(), Denied),
        (
            PROTECT,
            None,
            json!({"fluxcd.controlplane.io/force": "enabled"}),
            Denied,
        ),
        (
            PROTECT,
            None,
            json!({"argocd.argoproj.io/sync-options": "Force=true"}),
            Denied,
        ),
        (
            WARN,
            None,
            json!({"gitops-guard.io/allow-recreate": "true", "gitops-guard.io/deletions": "protect"}),
            Denied,
        ),
        (strict, Some("allow"), deletions("allow"), Denied),
        (strict, None, force, Denied),
    ] {
        let mut test_write = claim(config, &json!({"annotations": annotations}));
        test_write.facts.namespace_deletions = label;
        assert_eq!(
            action(&test_write),
            Some(expected),
            "{config} {label:?} {annotations}"
        );
    }
    let namespace = json!({"metadata": {"name": "shop", "labels": deletions("protect")}});
    let mut test_write = TestWrite::delete(Kind::NAMESPACE, &namespace);
    test_write.config = WARN;
    assert_eq!(action(&test_write), Some(Denied));
}

#[test]
fn a_person_is_refused_a_claim_that_is_not_synced_only_under_everyone() {
    let by_jane = |config| {
        action(&TestWrite {
            user: "jane",
            ..claim(config, &json!({}))
        })
    };
    assert_eq!(by_jane(PROTECT), None);
    assert_eq!(
        by_jane(
            "{deletions: {mode: protect}, frozen: [{kind: Pod, path: a, appliesTo: everyone}]}"
        ),
        None
    );
    assert_eq!(
        by_jane("deletions: {mode: protect, appliesTo: everyone}"),
        Some(Action::Denied)
    );
}

#[test]
fn options_and_earlier_deletes_decide_whether_dependents_go() {
    let (begun, orphan) = ("2026-01-01T00:00:00Z", json!(["orphan"]));
    for (metadata, options, is_refused) in [
        (json!({}), json!({}), true),
        (json!({}), json!({"propagationPolicy": "Foreground"}), true),
        (json!({}), json!({"propagationPolicy": "Orphan"}), false),
        (json!({}), json!({"orphanDependents": true}), false),
        (json!({"finalizers": orphan}), json!({}), false),
        (
            json!({"finalizers": orphan}),
            json!({"orphanDependents": false}),
            true,
        ),
        (json!({"deletionTimestamp": begun}), json!({}), false),
        (
            json!({"deletionTimestamp": begun, "finalizers": orphan}),
            json!({}),
            false,
        ),
        (
            json!({"deletionTimestamp": begun, "finalizers": orphan}),
            json!({"propagationPolicy": "Background"}),
            true,
        ),
    ] {
        let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}, "volumeClaimTemplates": [{}]});
        let live = json!({"metadata": metadata, "spec": spec});
        let mut test_write = TestWrite {
            config: PROTECT,
            ..TestWrite::delete(Kind::STATEFUL_SET, &live)
        };
        json_patch::merge(&mut test_write.sent, &options);
        assert_eq!(
            action(&test_write),
            is_refused.then_some(Action::Denied),
            "{metadata} {options}"
        );
    }
}

#[test]
fn a_recreate_that_was_allowed_is_not_recorded_as_a_denial() {
    let name = |annotations: Value| {
        let edit =
            json!({"metadata": {"annotations": annotations}, "spec": {"storageClassName": "b"}});
        let test_write = TestWrite::new(
            Kind::CLAIM,
            &json!({"spec": {"storageClassName": "a"}}),
            &edit,
        );
        let decision = test_write.try_decide(Phase::Mutate).unwrap();
        decision.action_name(&decision.outcomes[0])
    };
    assert_eq!(name(json!({})), "denied");
    assert_eq!(
        name(json!({"gitops-guard.io/allow-recreate": "true"})),
        "recreate-allowed"
    );
}
