//! Tests of what a delete is found to destroy.

mod trash;

use serde_json::{Value, json};

use crate::engine::{Action, Knowledge};
use crate::model::Phase;
use crate::object::Kind;
use crate::policy::{DELETIONS_KEY, Tool};
use crate::rules::loss::Loss;
use crate::rules::storage::Visibility;
use crate::rules::test_write::TestWrite;
use crate::testing::parse;

const WIDGET: Kind<'static> = Kind::new("example.com", "Widget");
const PROTECT: &str = "{deletions: {mode: protect}, trash: {enabled: false}}";
const WARN: &str = "{deletions: {mode: warn, appliesTo: gitops}, trash: {enabled: false}}";
const WITH_TRASH: &str =
    "{deletions: {mode: protect}, trash: {enabled: true, except: {storageClasses: [local]}}}";
const HALF_AN_HOUR_AGO: &str = "2026-12-01T11:30:00Z";

fn merged(mut object: Value, edit: &Value) -> Value {
    json_patch::merge(&mut object, edit);
    object
}

fn claim(namespace: &str, name: &str, metadata: &Value) -> Value {
    json!({
        "metadata": merged(json!({"namespace": namespace, "name": name, "uid": name}), metadata),
        "spec": {"volumeName": format!("pv-{name}"), "resources": {"requests": {"storage": "1Gi"}}},
        "status": {"phase": "Bound", "capacity": {"storage": "2Gi"}},
    })
}

fn volume(claim: &str, policy: &str, phase: &str) -> Value {
    let reference = json!({"namespace": "shop", "name": claim, "uid": claim});
    let spec = json!({"persistentVolumeReclaimPolicy": policy, "claimRef": reference});
    json!({"metadata": {"name": format!("pv-{claim}")}, "spec": spec, "status": {"phase": phase}})
}

fn set(name: &str, replicas: u32, when_deleted: &str) -> Value {
    json!({"metadata": {"namespace": "sets", "name": name}, "spec": {
        "replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
    }})
}

fn cluster() -> Knowledge {
    let owned = json!({"ownerReferences": [{"apiVersion": "example.com/v1", "kind": "Widget", "uid": "u1"}]});
    let mut knowledge = Knowledge::empty();
    knowledge.claims_visibility = Visibility::Complete;
    knowledge.now = "2026-12-01T12:00:00Z".parse().ok();
    for claim in [
        claim("shop", "a", &owned),
        claim("shop", "kept", &owned),
        claim(
            "shop",
            "going",
            &json!({"deletionTimestamp": HALF_AN_HOUR_AGO}),
        ),
        claim(
            "allowed",
            "b",
            &json!({"annotations": {DELETIONS_KEY: "allow"}}),
        ),
        claim(
            "insisting",
            "c",
            &json!({"annotations": {DELETIONS_KEY: "protect"}}),
        ),
        claim("new", "d", &json!({"creationTimestamp": HALF_AN_HOUR_AGO})),
        claim("sets", "data-db-3", &json!({})),
        claim("sets", "data-safe-0", &json!({})),
    ] {
        knowledge.add(Kind::CLAIM, parse(claim));
    }
    let new_volume = |claim: &str| {
        merged(
            volume(claim, "Delete", "Bound"),
            &json!({"metadata": {"creationTimestamp": HALF_AN_HOUR_AGO}}),
        )
    };
    let pruned = merged(
        new_volume("pruned"),
        &json!({"metadata": {"deletionTimestamp": HALF_AN_HOUR_AGO}}),
    );
    let [kept, safe] = ["kept", "data-safe-0"].map(|claim| volume(claim, "Retain", "Bound"));
    for volume in [
        new_volume("a"),
        new_volume("d"),
        volume("going", "Delete", "Bound"),
        volume("restored", "Delete", "Bound"),
        kept,
        safe,
        pruned,
    ] {
        knowledge.add(Kind::VOLUME, parse(volume));
    }
    knowledge
}

fn within(knowledge: Knowledge, config: &'static str, test_write: TestWrite) -> TestWrite {
    TestWrite {
        config,
        facts: Box::leak(Box::new(knowledge)).facts(test_write.kind, "v1", "shop"),
        ..test_write
    }
}

fn delete(config: &'static str, kind: Kind<'static>, object: &Value) -> TestWrite {
    within(cluster(), config, TestWrite::delete(kind, object))
}

fn lost(test_write: &TestWrite) -> String {
    test_write
        .context(Phase::Validate)
        .loss()
        .map(Loss::text)
        .unwrap_or_default()
}

fn said(test_write: &TestWrite) -> Option<(Action, String)> {
    let decision = test_write.try_decide(Phase::Validate).unwrap();
    decision.outcomes.first().map(|outcome| {
        (
            outcome.action,
            format!("{}. {}", outcome.finding.problem, outcome.finding.remedy),
        )
    })
}

fn action(test_write: &TestWrite) -> Option<Action> {
    said(test_write).map(|(action, _)| action)
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

#[test]
fn each_kind_loses_what_goes_with_it() {
    let owner =
        |namespace: &str, uid: &str| json!({"metadata": {"namespace": namespace, "uid": uid}});
    let the_claim = "the PVC shop/a (volume pv-a, 2Gi)";
    let marked = json!({"metadata": {"annotations": {DELETIONS_KEY: "protect"}}});
    for (kind, object, expected) in [
        (
            Kind::CLAIM,
            claim("shop", "a", &json!({})),
            "the volume pv-a (2Gi)",
        ),
        (
            Kind::CLAIM,
            claim("shop", "unseen", &json!({})),
            "the volume pv-unseen (2Gi)",
        ),
        (Kind::CLAIM, claim("shop", "kept", &json!({})), ""),
        (Kind::CLAIM, json!({"status": {"phase": "Pending"}}), ""),
        (
            Kind::VOLUME,
            volume("a", "Delete", "Released"),
            "the volume pv-a of the PVC shop/a",
        ),
        (Kind::VOLUME, volume("a", "Delete", "Available"), ""),
        (Kind::VOLUME, volume("a", "Retain", "Bound"), ""),
        (
            Kind::CRD,
            json!({"spec": {"names": {"kind": "Widget"}}}),
            "every Widget in the cluster",
        ),
        (Kind::NAMESPACE, named("shop"), the_claim),
        (Kind::NAMESPACE, named("sho"), ""),
        (
            Kind::STATEFUL_SET,
            set("db", 0, "Delete"),
            "the PVC sets/data-db-3 (volume pv-data-db-3, 2Gi)",
        ),
        (Kind::STATEFUL_SET, set("db", 4, "Retain"), ""),
        (Kind::STATEFUL_SET, set("b", 0, "Delete"), ""),
        (Kind::STATEFUL_SET, set("safe", 1, "Delete"), ""),
        (
            Kind::STATEFUL_SET,
            set("starting", 1, "Delete"),
            "its pods' volumes",
        ),
        (WIDGET, owner("shop", "u1"), the_claim),
        (WIDGET, owner("", "u1"), the_claim),
        (Kind::JOB, owner("shop", "u1"), the_claim),
        (WIDGET, owner("shop", "u2"), ""),
        (
            WIDGET,
            json!({"spec": {"forProvider": {}}}),
            "the cloud resource that it manages",
        ),
        (Kind::POD, owner("shop", "u1"), ""),
        (
            Kind::SECRET,
            marked,
            "an object that has the annotation gitops-guard.io/deletions=protect",
        ),
        (
            Kind::new("a.io", "Ledger"),
            named("a"),
            "the data that it holds",
        ),
        (
            Kind::new("postgresql.cnpg.io", "Cluster"),
            owner("shop", "u1"),
            &format!("its databases, with {the_claim}"),
        ),
    ] {
        assert_eq!(
            lost(&delete("dataKinds: [Ledger]", kind, &object)),
            expected,
            "{kind} {object}"
        );
    }
}

#[test]
fn a_crd_outranks_the_fields_that_look_like_crossplanes() {
    let lost = |categories: &[&str], object: Value| {
        let mut knowledge = cluster();
        let spec =
            json!({"group": "example.com", "names": {"kind": "Widget", "categories": categories}});
        knowledge.add(Kind::CRD, parse(json!({"spec": spec})));
        lost(&within(knowledge, "", TestWrite::delete(WIDGET, &object)))
    };
    assert_eq!(lost(&[], json!({"spec": {"forProvider": {}}})), "");
    assert_eq!(
        lost(&["composite"], named("a")),
        "the resources that it composes"
    );
}

#[test]
fn an_orphaning_delete_spares_only_dependents() {
    let object = merged(
        set("db", 1, "Delete"),
        &json!({"metadata": {"namespace": "shop", "name": "shop", "uid": "u1"}}),
    );
    let loses = |kind| {
        let mut test_write = delete("", kind, &object);
        test_write.sent["propagationPolicy"] = json!("Orphan");
        !lost(&test_write).is_empty()
    };
    assert!(!loses(WIDGET) && !loses(Kind::STATEFUL_SET));
    assert!(
        loses(Kind::NAMESPACE) && loses(Kind::CRD) && loses(Kind::new("longhorn.io", "Volume"))
    );
}

#[test]
fn a_long_list_of_claims_is_cut() {
    let mut knowledge = cluster();
    (0..500).for_each(|n| {
        knowledge.add(
            Kind::CLAIM,
            parse(claim("big", &format!("c{n}"), &json!({}))),
        );
    });
    let text = lost(&within(
        knowledge,
        "",
        TestWrite::delete(Kind::NAMESPACE, &named("big")),
    ));
    assert!(
        text.starts_with("the PVCs big/c0 (volume pv-c0, 2Gi), big/c1 ")
            && text.ends_with(" and 497 more")
    );
}

#[test]
fn a_claims_own_annotation_counts_inside_a_namespace() {
    let of = |config, name| said(&delete(config, Kind::NAMESPACE, &named(name))).unwrap();
    assert_eq!(of(PROTECT, "allowed").0, Action::Allowed);
    assert_eq!(
        of(
            "{deletions: {mode: protect}, overrides: {objectMode: false}}",
            "allowed"
        )
        .0,
        Action::Denied
    );
    let (action, text) = of(WARN, "insisting");
    assert!(
        action == Action::Denied
            && text.contains("`kubectl annotate persistentvolumeclaim c -n insisting"),
        "{text}"
    );
}

#[test]
#[expect(clippy::too_many_lines, reason = "its cases share one setup")]
fn what_a_replica_cannot_see_is_not_let_go() {
    use Action::{Denied, Warned};
    let kept = claim("shop", "kept", &json!({}));
    let allowed = claim(
        "shop",
        "a",
        &json!({"annotations": {DELETIONS_KEY: "allow"}}),
    );
    for (config, visibility, label, kind, object, expected) in [
        (
            PROTECT,
            Visibility::Stale,
            None,
            Kind::CLAIM,
            &kept,
            Some(Denied),
        ),
        (
            PROTECT,
            Visibility::Stale,
            None,
            Kind::NAMESPACE,
            &named("empty"),
            Some(Denied),
        ),
        (
            PROTECT,
            Visibility::Stale,
            None,
            Kind::STATEFUL_SET,
            &set("b", 0, "Delete"),
            Some(Denied),
        ),
        (PROTECT, Visibility::Stale, None, WIDGET, &named("a"), None),
        (
            PROTECT,
            Visibility::Lost,
            None,
            WIDGET,
            &named("a"),
            Some(Denied),
        ),
        (
            PROTECT,
            Visibility::Lost,
            None,
            Kind::SECRET,
            &named("a"),
            None,
        ),
        (
            PROTECT,
            Visibility::Lost,
            Some("allow"),
            Kind::CLAIM,
            &kept,
            Some(Denied),
        ),
        (
            WARN,
            Visibility::Stale,
            None,
            Kind::CLAIM,
            &kept,
            Some(Warned),
        ),
        (
            WARN,
            Visibility::Lost,
            None,
            Kind::CLAIM,
            &kept,
            Some(Denied),
        ),
        (
            WARN,
            Visibility::Lost,
            None,
            Kind::CLAIM,
            &allowed,
            Some(Action::Allowed),
        ),
        (
            "{deletions: {mode: warn}, overrides: {namespaceMode: false}}",
            Visibility::Lost,
            None,
            Kind::CLAIM,
            &kept,
            Some(Warned),
        ),
        (
            WARN,
            Visibility::Lost,
            Some("protect"),
            WIDGET,
            &named("a"),
            Some(Denied),
        ),
        (
            WARN,
            Visibility::Lost,
            None,
            WIDGET,
            &named("a"),
            Some(Warned),
        ),
    ] {
        let mut test_write = delete(config, kind, object);
        let facts = &mut test_write.facts;
        (
            facts.labels_visibility,
            facts.storage.claims_visibility,
            facts.storage.volumes_visibility,
        ) = (visibility, visibility, visibility);
        facts.namespace_deletions = label;
        assert_eq!(
            action(&test_write),
            expected,
            "{config} {visibility:?} {label:?} {kind} {object}"
        );
    }
}

#[test]
fn the_namespace_controller_is_refused_only_what_no_trash_brings_back() {
    let synced =
        json!({"metadata": {"uid": "u1", "managedFields": [{"manager": "argocd-controller"}]}});
    let marked = merged(
        synced.clone(),
        &json!({"metadata": {"annotations": {DELETIONS_KEY: "protect"}}}),
    );
    for (kind, object, is_refused) in [
        (
            Kind::new("rds.services.k8s.aws", "DBInstance"),
            synced.clone(),
            true,
        ),
        (
            Kind::new("rds.services.k8s.aws", "DBInstance"),
            named("a"),
            false,
        ),
        (Kind::SECRET, marked.clone(), true),
        (WIDGET, synced.clone(), false),
        (
            Kind::CLAIM,
            merged(claim("shop", "a", &json!({})), &marked),
            false,
        ),
        (
            Kind::CLAIM,
            merged(claim("shop", "kept", &json!({})), &marked),
            false,
        ),
        (
            Kind::VOLUME,
            merged(volume("a", "Delete", "Bound"), &synced),
            false,
        ),
    ] {
        let test_write = delete(
            "deletions: {mode: protect, appliesTo: synced}",
            kind,
            &object,
        );
        let test_write = TestWrite {
            user: "system:serviceaccount:kube-system:namespace-controller",
            ..test_write
        };
        assert_eq!(
            action(&test_write),
            is_refused.then_some(Action::Denied),
            "{kind} {object}"
        );
    }
}

#[test]
fn a_marked_claim_holds_its_namespace_against_anyone() {
    let by_jane = |namespace: &str| {
        let mut test_write = delete("", Kind::NAMESPACE, &named(namespace));
        test_write.user = "jane";
        action(&test_write)
    };
    assert_eq!(by_jane("insisting"), Some(Action::Denied));
    assert_eq!(by_jane("shop"), None);
}
