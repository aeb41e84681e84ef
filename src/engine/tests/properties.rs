//! What must hold for every decision, on seeded edits of the objects that the differential test starts from.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::engine::*;
use crate::model::Phase;
use crate::object::diff::Comparison;
use crate::object::{Kind, Pair, Path, PathStep};
use crate::rules::test_write::TestWrite;
use crate::testing::{any_json, apply_patch, fields, parse, seeded};

const CONFIGS: [&str; 4] = [
    "",
    "mode: strip",
    "optIns: [{keep: [claim-size, claim-template-metadata], staleResourceVersion: overwrite}]",
    "frozen: [{kind: '*', path: spec.template.metadata, action: keep}, {kind: '*', path: 'spec.ports[*].port', action: keep}]",
];

/// Each object of the differential test, in each of its states.
static LIVE: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let text = include_str!("../../../tests/data/seeds.yaml");
    let mut objects = Vec::new();
    for seed in serde_saphyr::from_multiple::<Value>(text).unwrap() {
        let states = seed["states"]
            .as_array()
            .cloned()
            .unwrap_or(vec![json!({})]);
        for state in states {
            objects.push(object_in_state(&seed["manifest"], &state));
        }
    }
    objects
});

fn object_in_state(manifest: &Value, state: &Value) -> Value {
    let default_status = json!({"storedVersions": ["v1"]});
    let set_by_api_server = json!({
        "metadata": {"resourceVersion": "9", "finalizers": ["a", "b"]},
        "status": state.get("status").unwrap_or(&default_status),
    });
    let mut object = manifest.clone();
    for patch in [&state["with"], &state["patch"], &set_by_api_server] {
        if patch.is_object() {
            json_patch::merge(&mut object, patch);
        }
    }
    object
}

#[derive(Debug)]
struct RandomEdit {
    field: Index,
    /// `None` removes the field.
    new_value: Option<Value>,
}

#[derive(Debug)]
struct RandomWrite {
    object: Index,
    config: Index,
    minor_version: u16,
    edits: Vec<RandomEdit>,
}

fn writes(values: impl Strategy<Value = Value>) -> impl Strategy<Value = RandomWrite> {
    let edit = (any::<Index>(), prop::option::of(values))
        .prop_map(|(field, new_value)| RandomEdit { field, new_value });
    let edits = prop::collection::vec(edit, 1..5);
    (any::<Index>(), any::<Index>(), 29..38_u16, edits).prop_map(
        |(object, config, minor_version, edits)| RandomWrite {
            object,
            config,
            minor_version,
            edits,
        },
    )
}

fn write(random: RandomWrite) -> TestWrite {
    let live = random.object.get(&LIVE);
    let mut sent = live.clone();
    for edit in random.edits {
        let path = edit.field.get(&fields(&sent, "")).0.clone();
        let operation = match edit.new_value {
            Some(value) => json!({"op": "replace", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        };
        sent = apply_patch(&sent, &serde_json::from_value(json!([operation])).unwrap());
    }
    let api_version = live["apiVersion"].as_str().unwrap();
    let (kind, _) = Kind::with_version(api_version, live["kind"].as_str().unwrap());
    TestWrite {
        config: CONFIGS[random.config.index(CONFIGS.len())],
        user: "system:serviceaccount:a:flux",
        sent,
        ..TestWrite::new(kind, live, &json!({})).on(Some(random.minor_version))
    }
}

/// Positions shift when items come and go, so paths are compared by their keys.
fn overlap(a: &Path, b: &Path) -> bool {
    a.steps()
        .iter()
        .map(PathStep::as_key)
        .zip(b.steps().iter().map(PathStep::as_key))
        .all(|(a, b)| a == b)
}

/// What a restored field takes along to keep the object valid.
fn is_related(changed: &Path, reported: &Path) -> bool {
    let pairs = [
        ("spec.template.metadata.labels", "spec.selector"),
        ("spec.clusterIPs", "spec.clusterIP"),
        ("spec.podReplacementPolicy", "spec.podFailurePolicy"),
    ];
    pairs.iter().any(|(related, field)| {
        overlap(changed, &Path::of(related)) && overlap(reported, &Path::of(field))
    })
}

#[test]
fn a_patch_applies_touches_only_what_was_reported_and_leaves_nothing_to_do() {
    let patches = std::cell::Cell::new(0);
    let values = prop::sample::select(vec![json!(""), json!("other"), json!("1Gi"), json!(7)]);
    let checked =
        proptest::test_runner::TestRunner::new(seeded(6_000)).run(&writes(values), |parts| {
            let write = write(parts);
            let Ok(Decision {
                verdict: Verdict::Patch(patch),
                outcomes,
                ..
            }) = write.try_decide(Phase::Mutate)
            else {
                return Ok(());
            };
            patches.set(patches.get() + 1);
            let patched = apply_patch(&write.sent, &patch);

            let reported: Vec<_> = outcomes
                .iter()
                .filter(|o| o.action.edits())
                .map(|outcome| &outcome.finding.path)
                .collect();
            let whole = Pair {
                path: Path::default(),
                live: parse(&write.sent),
                sent: parse(&patched),
            };
            Comparison::default().visit_differences(whole, &mut |Pair { path, .. }| {
                assert!(
                    reported
                        .iter()
                        .any(|reported| overlap(&path, reported) || is_related(&path, reported)),
                    "{path} in {patch}"
                );
            });

            let again = TestWrite {
                sent: patched,
                ..write
            };
            prop_assert_eq!(
                again.try_decide(Phase::Mutate).unwrap().verdict,
                Verdict::Allow,
                "after {} on {}",
                patch,
                again.sent
            );
            Ok(())
        });
    checked.unwrap();
    assert!(
        patches.get() > 1_000,
        "only {} patches were tried",
        patches.get()
    );
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn any_shape_gets_an_error_or_a_patch_that_applies_and_one_line_messages(parts in writes(any_json())) {
        let write = write(parts);
        for decision in [Phase::Mutate, Phase::Validate].map(|phase| write.try_decide(phase)).into_iter().flatten() {
            if let Verdict::Patch(patch) = &decision.verdict {
                apply_patch(&write.sent, patch);
            }
            for outcome in &decision.outcomes {
                let line = Message { kind: write.kind, outcome }.to_string();
                prop_assert!(!line.contains(char::is_control), "{}", line);
            }
        }
    }
}
