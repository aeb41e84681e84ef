//! Tests of what becomes of a create or an update.

use serde_json::{Value, json};

use crate::engine::*;
use crate::model::Phase;
use crate::object::Kind;
use crate::rules::test_write::TestWrite;
use crate::testing::apply_patch;

impl TestWrite {
    pub(super) fn try_decide(&self, phase: Phase) -> Result<Decision<'static>, MalformedObject> {
        admit(self.policy(), self.write(), self.facts, phase)
    }

    fn verdict(&self, phase: Phase) -> Verdict {
        self.try_decide(phase).unwrap().verdict
    }

    fn actions(&self) -> Vec<Action> {
        self.try_decide(Phase::Mutate)
            .unwrap()
            .outcomes
            .iter()
            .map(|outcome| outcome.action)
            .collect()
    }

    fn patched(&self) -> Value {
        let Verdict::Patch(patch) = self.verdict(Phase::Mutate) else {
            panic!("no patch: {:?}", self.actions())
        };
        apply_patch(&self.sent, &patch)
    }

    fn lines(&self, phase: Phase) -> Vec<String> {
        let decision = self.try_decide(phase).unwrap();
        decision
            .outcomes
            .iter()
            .map(|outcome| {
                Message {
                    kind: self.kind,
                    outcome,
                }
                .to_string()
            })
            .collect()
    }
}

fn claim(edit: &Value) -> TestWrite {
    let spec = json!({"volumeName": "pv", "storageClassName": "fast", "resources": {"requests": {"storage": "2Gi"}}});
    TestWrite::new(Kind::CLAIM, &json!({"metadata": {}, "spec": spec}), edit)
}

fn selector_change() -> TestWrite {
    let live = json!({"spec": {"selector": {"matchLabels": {"app": "old"}}}});
    TestWrite::new(
        Kind::DEPLOYMENT,
        &live,
        &json!({"spec": {"selector": {"matchLabels": {"app": "new"}}}}),
    )
}

#[test]
fn each_mode_treats_omissions_and_changes_as_documented() {
    use Action::{Audited, Denied, Kept, Repaired};
    for (config, omitted, changed) in [
        ("mode: repair", &[Repaired][..], &[Denied][..]),
        ("mode: strip", &[Repaired], &[Kept]),
        ("mode: reject", &[Denied], &[Denied]),
        ("mode: audit", &[Audited], &[Audited]),
        ("mode: off", &[], &[]),
    ] {
        assert_eq!(
            TestWrite {
                config,
                ..claim(&json!({"spec": {"volumeName": null}}))
            }
            .actions(),
            omitted,
            "{config}"
        );
        assert_eq!(
            TestWrite {
                config,
                ..selector_change()
            }
            .actions(),
            changed,
            "{config}"
        );
    }
    let rejected = TestWrite {
        config: "mode: reject",
        ..claim(&json!({"spec": {"volumeName": null}}))
    };
    assert_eq!(
        rejected.verdict(Phase::Mutate),
        Verdict::Deny(Refusal::Policy)
    );
}

#[test]
fn the_narrowest_mode_wins_unless_overrides_are_off() {
    let action = |config, namespace_mode, annotation: Option<&str>| {
        let mut write = TestWrite {
            config,
            ..selector_change()
        };
        write.facts.namespace_mode = namespace_mode;
        write.sent["metadata"] = json!({"annotations": {"gitops-guard.io/mode": annotation}});
        write.actions()
    };
    let by_rule = "{mode: off, rules: {immutable-field: audit}}";
    assert_eq!(action(by_rule, None, None), [Action::Audited]);
    assert_eq!(action(by_rule, Some("strip"), None), [Action::Kept]);
    assert_eq!(
        action(by_rule, Some("strip"), Some("repair")),
        [Action::Denied]
    );
    assert_eq!(
        action("", Some("strip"), Some("of")),
        [Action::Kept, Action::Warned]
    );
    assert_eq!(
        action("overrides: {objectMode: false}", Some("strip"), Some("off")),
        [Action::Kept]
    );
    assert_eq!(
        action("overrides: {namespaceMode: false}", Some("off"), None),
        [Action::Denied]
    );
    assert_eq!(
        action("exclude: {namespaces: ['sh*']}", None, Some("repair")),
        []
    );
}

#[test]
fn a_message_names_the_field_both_values_and_the_next_step() {
    let expected = "spec.selector.matchLabels.app cannot be changed (live \"old\", sent \"new\"). \
                    Revert this in Git, or run `gitops-guard stuck` for the `mend` command that recreates it \
                    and hands its pods over.";
    assert_eq!(selector_change().lines(Phase::Mutate), [expected]);
}

#[test]
fn a_denied_write_claims_no_repair() {
    let write = claim(&json!({"spec": {"volumeName": null, "storageClassName": "slow"}}));
    assert_eq!(write.actions(), [Action::Withheld, Action::Denied]);
}

#[test]
fn data_is_protected_until_its_owner_says_otherwise() {
    let refusal = |config, metadata: Value| {
        TestWrite {
            config,
            ..claim(&json!({"metadata": metadata, "spec": {"storageClassName": "slow"}}))
        }
        .verdict(Phase::Mutate)
    };
    let (protected, invalid) = (
        Verdict::Deny(Refusal::DataProtection),
        Verdict::Deny(Refusal::Invalid),
    );
    let forced = json!({"kustomize.toolkit.fluxcd.io/force": "enabled"});
    let allowed = |value| json!({"gitops-guard.io/allow-recreate": value});
    assert_eq!(refusal("", json!({})), protected);
    assert_eq!(
        refusal("", json!({"annotations": allowed("true")})),
        invalid
    );
    assert_eq!(refusal("", json!({"labels": forced})), protected);
    assert_eq!(
        refusal("", json!({"annotations": allowed("false")})),
        protected
    );
    assert_eq!(
        refusal(
            "overrides: {optIns: false}",
            json!({"annotations": allowed("true")})
        ),
        protected
    );

    let configured = TestWrite {
        config: "dataKinds: [Deployment.apps]",
        ..selector_change()
    };
    assert_eq!(configured.verdict(Phase::Mutate), protected);
    assert!(!configured.lines(Phase::Mutate)[0].contains("recreate"));
}

#[test]
fn on_a_newer_kubernetes_only_data_protections_deny() {
    assert_eq!(selector_change().on(Some(99)).actions(), [Action::Warned]);
    assert_eq!(
        claim(&json!({"spec": {"storageClassName": "slow"}}))
            .on(Some(99))
            .actions(),
        [Action::Denied]
    );
    assert_eq!(
        claim(&json!({"spec": {"volumeName": null}}))
            .on(Some(99))
            .actions(),
        [Action::Repaired]
    );
}

#[test]
fn where_versions_disagree_an_unknown_one_gets_no_answer() {
    let limit = |value: u8| json!({"spec": {"revisionHistoryLimit": value}});
    let actions = |release| {
        TestWrite::new(Kind::STATEFUL_SET, &limit(10), &limit(3))
            .on(release)
            .actions()
    };
    assert_eq!(
        [Some(32), Some(33), None].map(actions),
        [vec![Action::Denied], vec![], vec![]]
    );
    assert_eq!(selector_change().on(None).actions(), [Action::Denied]);
}

#[test]
fn frozen_fields_are_kept_or_denied_whatever_the_annotations_say() {
    let containers = |images: [&str; 2]| json!([{"name": "a", "image": images[0]}, {"name": "b", "image": images[1]}]);
    let live = json!({"spec": {"replicas": 2, "containers": containers(["1", "1"])}});
    let edit = json!({
        "metadata": {"annotations": {"gitops-guard.io/mode": "off"}},
        "spec": {"replicas": 5, "containers": containers(["1", "2"])},
    });
    let config = "frozen:
        - {kind: App, path: spec.replicas, action: keep, appliesTo: everyone}
        - {kind: App, path: 'spec.containers[*].image', message: Use the release pipeline}";
    let write = TestWrite {
        config,
        ..TestWrite::new(Kind::new("example.com", "App"), &live, &edit)
    };
    let write = TestWrite {
        sent: write.patched(),
        ..write
    };
    assert_eq!(write.sent["spec"]["replicas"], 2);
    assert_eq!(
        write.verdict(Phase::Validate),
        Verdict::Deny(Refusal::Policy)
    );
    let line = r#"spec.containers[1].image is frozen by the guard's configuration (live "1", sent "2"). Use the release pipeline."#;
    assert_eq!(write.lines(Phase::Validate), [line]);
    assert_eq!(
        TestWrite {
            user: "jane",
            ..write
        }
        .verdict(Phase::Validate),
        Verdict::Allow
    );
}

#[test]
fn opt_ins_can_come_from_the_configuration() {
    let live = json!({"metadata": {"resourceVersion": "9"}});
    let stale = |config| TestWrite {
        config,
        ..TestWrite::new(
            Kind::SECRET,
            &live,
            &json!({"metadata": {"resourceVersion": "8"}}),
        )
    };
    assert_eq!(
        stale("optIns: [{kinds: [Secret], staleResourceVersion: overwrite}]").patched(),
        live
    );
    assert_eq!(
        stale("optIns: [{namespaces: [other], staleResourceVersion: overwrite}]").actions(),
        []
    );

    let smaller = claim(&json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}}));
    let smaller = TestWrite {
        config: "optIns: [{keep: [claim-size]}]",
        ..smaller
    };
    assert_eq!(
        (smaller.patched(), smaller.actions()),
        (smaller.live.clone(), vec![Action::Repaired])
    );
}

#[test]
fn no_secret_value_reaches_a_message_or_a_patch() {
    let secret = |value| json!({"immutable": true, "metadata": {"annotations": {"copy": value}}, "data": {"a": value, "b": value}});
    let config =
        "{mode: strip, frozen: [{kind: Secret, path: metadata.annotations, action: keep}]}";
    let mut write = TestWrite {
        config,
        ..TestWrite::new(Kind::SECRET, &secret("b2xk"), &secret("bmV3"))
    };
    write.sent["data"].as_object_mut().unwrap().remove("b");
    assert_eq!(
        write.verdict(Phase::Mutate),
        Verdict::Deny(Refusal::Invalid)
    );
    let said = [write.lines(Phase::Mutate), write.lines(Phase::Validate)].concat();
    assert_eq!(said.len(), 3);
    assert!(
        said.iter().all(|line| line.contains("live hidden")
            && !line.contains("b2xk")
            && !line.contains("bmV3")),
        "{said:?}"
    );
}

#[test]
fn an_object_of_the_wrong_shape_is_an_error() {
    let error = claim(&json!({"spec": "text"}))
        .try_decide(Phase::Mutate)
        .unwrap_err();
    assert_eq!(error.to_string(), "the object's spec is not a JSON object");
}

#[test]
fn defusing_leaves_neither_of_fluxs_triggers() {
    assert_eq!(
        defused("this IS immutable field é".into()),
        "this IS_immutable_field é"
    );
}
