//! Proves the third promise: a write that passes only thanks to a repair takes nothing from a controller.
//!
//! Each object is applied or created by Flux, and then an operator writes to it. Flux sends a manifest, an export or
//! another set of CRD versions, for real, several times in a row.

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{
    Actor, Answer, Cluster, FLUX, Verb, Write, fields, repository, yaml_documents,
};

const UNGUARDED: Actor = Actor {
    group: "unguarded",
    ..FLUX
};
const DEAD_UID: &str = "11111111-2222-3333-4444-555555555555";
const ROUNDS: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seed {
    needs: Option<Value>,
    manifest: Value,
    /// A merge patch by an operator, besides its metadata.
    operator: Value,
    /// Merge patches that Git may come to have.
    #[serde(default)]
    changes: Vec<Value>,
}

#[derive(Debug, Default)]
struct Tally {
    writes: usize,
    passed_unguarded: usize,
    repaired_exports: usize,
    repaired_replaces: usize,
    kept_versions: usize,
    denied: usize,
    /// Applies in the same second as a replace by their sender.
    taken_for_locks: usize,
    faults: Vec<String>,
}

#[test]
#[ignore = "needs a control plane"]
fn no_repair_drops_or_changes_what_a_controller_owns() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (objects, mut rng) = (
        number("CASES", 3_000) / 25,
        Rng::with_seed(number("SEED", 1)),
    );
    let cluster = Cluster::start();
    let guard = cluster.guard("");
    let seeds: Vec<Seed> =
        yaml_documents(&std::fs::read_to_string(repository("tests/data/operated.yaml")).unwrap());
    seeds
        .iter()
        .filter_map(|seed| seed.needs.as_ref())
        .for_each(|needed| cluster.settle(&cluster.apply(needed)));

    let mut tally = Tally::default();
    for (number, seed) in (0..objects).zip(seeds.iter().cycle()) {
        let numbered = |value: &Value| {
            serde_json::from_str(&value.to_string().replace("$N", &number.to_string())).unwrap()
        };
        let changes = seed.changes.iter().map(numbered).collect();
        let seed = Seed {
            needs: None,
            manifest: numbered(&seed.manifest),
            operator: numbered(&seed.operator),
            changes,
        };
        play(&cluster, &seed, &mut rng, &mut tally);
    }
    let faults = std::mem::take(&mut tally.faults);
    println!("1.{}: {tally:?}, {} faults", cluster.minor, faults.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(
        [
            tally.passed_unguarded,
            tally.repaired_exports,
            tally.repaired_replaces,
            tally.kept_versions
        ]
        .iter()
        .all(|n| *n > 0)
    );
    assert_eq!(
        guard.count("gitops_guard_errors_total{reason=\"object\""),
        0,
        "{}",
        guard.process.log()
    );
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn play(cluster: &Cluster, seed: &Seed, rng: &mut Rng, tally: &mut Tally) {
    let first = merged(
        seed.manifest.clone(),
        &json!({"metadata": {"labels": {"dropped": "later"}}}),
    );
    let created = cluster
        .write(
            [Verb::Create, Verb::Apply][rng.usize(..2)].by(UNGUARDED),
            &first,
        )
        .ok();
    cluster.settle(&created);
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "live-owner"});
    let marks = json!({"labels": {"role": "primary"}, "annotations": {"a.test/seen": "yes"}, "ownerReferences": [owner]});
    let written = merged(json!({"metadata": marks}), &seed.operator);
    cluster
        .write(
            Write {
                body: Some(&written),
                ..Verb::Patch.by(Actor::named("operator"))
            },
            &first,
        )
        .ok();

    let mut manifest = seed.manifest.clone();
    for round in 0..ROUNDS {
        manifest = seed
            .changes
            .get(round)
            .map_or(manifest.clone(), |change| merged(manifest, change));
        cluster.settle(&first);
        let live = cluster.read(&first).ok();
        let (verb, is_export) = [
            (Verb::Put, false),
            (Verb::Put, false),
            (Verb::Apply, true),
            (Verb::Apply, false),
        ][rng.usize(..4)];
        let mut sent = merged(
            manifest.clone(),
            &json!({"metadata": {"labels": {format!("round-{round}"): "a"}}}),
        );
        if is_export {
            sent = exported(sent, &live);
        } else if verb == Verb::Put && rng.bool() {
            sent["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        }
        let bare = cluster.write(verb.by(UNGUARDED).dry(), &sent);
        // A replace that the API server accepts wipes what it wipes, and would leave the later rounds nothing to keep.
        let guarded = cluster.write(
            Write {
                dry_run: bare.is_ok() && verb == Verb::Put,
                ..verb.by(FLUX)
            },
            &sent,
        );
        let fault = judge(&bare, &guarded, &live, &written, &sent, tally);
        let case = format!(
            "{} {verb:?} in round {round}, export: {is_export}",
            sent["kind"]
        );
        tally.faults.extend(fault.map(|fault| {
            format!(
                "{case}: {fault}\n  {}\n  {}",
                bare.message(),
                guarded.guard_warnings()
            )
        }));
    }
}

/// As another cluster would have exported it.
fn exported(mut manifest: Value, live: &Value) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": DEAD_UID});
    json_patch::merge(
        &mut manifest["metadata"],
        &json!({"resourceVersion": "7", "uid": DEAD_UID, "ownerReferences": [owner]}),
    );
    if live["spec"]["claimRef"].is_object() {
        manifest["spec"]["claimRef"] =
            merged(live["spec"]["claimRef"].clone(), &json!({"uid": DEAD_UID}));
    }
    manifest
}

fn judge(
    bare: &Answer,
    guarded: &Answer,
    live: &Value,
    written: &Value,
    sent: &Value,
    tally: &mut Tally,
) -> Option<String> {
    let said = guarded.guard_warnings();
    tally.writes += 1;
    if bare.is_ok() {
        tally.passed_unguarded += 1;
        return (!guarded.is_ok() || !said.is_empty())
            .then(|| format!("harmed: {}", guarded.message()));
    }
    if guarded.code == 403 && guarded.message().contains("gitops-guard: ") {
        tally.denied += 1;
        return None;
    }
    if guarded.code == 409 && said.is_empty() {
        tally.taken_for_locks += 1;
        return None;
    }
    if !guarded.is_ok() {
        return Some(format!("not cured, or broken: {}", guarded.message()));
    }
    tally.repaired_exports += usize::from(said.contains("copied from a live object"));
    tally.repaired_replaces += usize::from(said.contains("what controllers have written there"));
    tally.kept_versions += usize::from(said.contains("storedVersions"));

    let stored = &guarded.body;
    let leaves = fields(written, "")
        .into_iter()
        .filter(|(_, value)| !value.is_object() && !value.is_array());
    let is_overridden =
        |pointer: &str| sent.pointer(pointer).is_some_and(|value| value != DEAD_UID);
    let lost = leaves.filter(|(pointer, _)| {
        stored.pointer(pointer) != live.pointer(pointer) && !is_overridden(pointer)
    });
    let lost = Vec::from_iter(lost.map(|(pointer, _)| pointer));
    let claims = stored["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["manager"] == "manager");
    let was_replaced = said.contains("what controllers have written there");
    [
        (!lost.is_empty(), format!("lost {lost:?}")),
        (
            merged(
                stored.clone(),
                &json!({"metadata": {"managedFields": null}}),
            )
            .to_string()
            .contains(DEAD_UID),
            "stored a dead uid".into(),
        ),
        (
            !claims.is_some_and(|entry| entry.to_string().contains("f:role")),
            "the operator no longer owns its label".into(),
        ),
        (
            was_replaced && !stored["metadata"]["labels"]["dropped"].is_null(),
            "kept a label that Git dropped".into(),
        ),
    ]
    .into_iter()
    .find_map(|(is_fault, fault)| is_fault.then_some(fault))
}
