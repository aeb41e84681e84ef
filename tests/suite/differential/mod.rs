//! Proves the first promise. Seeded updates of every kind in the table are dry-run against one real API server, once
//! past the guard and once through it.

mod damage;
mod leftovers;
mod mutation;
mod rows;
mod seed;
mod twins;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fastrand::Rng;
use gitops_guard::unstable::Row;
use mutation::Mutation;
use regex::Regex;
use rows::Recorder;
use seed::Planted;
use serde_json::{Value, json};

use crate::support::kubelet::MUTATING;
use crate::support::{Actor, Answer, Cluster, FLUX, Verb, WARN_PROFILE, repository};

const UNGUARDED: Actor = Actor {
    group: "unguarded",
    ..FLUX
};

/// The API server's many ways of saying that a field is fixed. The seeds' CEL rules say "frozen".
static IMMUTABILITY: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = "immutable|may not change|may not be changed|cannot change|cannot be changed|updates to .* are forbidden|\
                   can not be less|storedVersions|frozen|can not be modified|only deletion is allowed|only additions|\
                   must be less than or equal to previous|must not update from|may not (add|remove)|no new finalizers|\
                   update .*is forbidden|may not be updated";
    Regex::new(phrases).unwrap()
});

#[derive(Debug, Default)]
struct Tally {
    passed_unguarded: usize,
    immutability_failures: usize,
    repaired: usize,
    explained: usize,
    confirmed_rows: BTreeSet<Row>,
    unexplained: BTreeSet<String>,
    harmed: Vec<String>,
    broken_repairs: Vec<String>,
}

/// The further cases that a row gets if the seeded ones have missed it.
const CASES_FOR_A_ROW: usize = 1_000;

#[test]
#[ignore = "needs a control plane"]
fn the_guard_harms_no_write() {
    compare(&[], 3_000, 95);
}

/// What is behind a gate today is the behaviour of a later release.
#[test]
#[ignore = "needs a control plane"]
fn the_guard_harms_no_write_with_every_feature_gate_on() {
    let unconfirmed = compare(
        &[
            "--feature-gates=AllAlpha=true,AllBeta=true",
            "--runtime-config=api/all=true",
        ],
        1_500,
        92,
    );
    assert!(
        unconfirmed.is_empty(),
        "no seed is of these kinds: {unconfirmed:?}"
    );
}

/// Gives the rows that it could not try.
fn compare(gates: &[&str], cases: u64, percent_understood: usize) -> Vec<Row> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (cases, mut rng) = (number("CASES", cases), Rng::with_seed(number("SEED", 1)));
    // Nothing calls a Service here, so the second family need not be on loopback.
    let flags = [
        "--enable-admission-plugins=ServiceAccount",
        "--service-cluster-ip-range=127.96.0.0/16,fd00:96::/112",
    ];
    let cluster = Cluster::start_with(None, &[&flags, gates].concat());
    let guard = cluster.guard(WARN_PROFILE);
    let planted = seed::plant(&cluster);
    assert_missing_versions_are_repaired(&cluster, &planted);

    let (mut tally, recorder) = (Tally::default(), Recorder::register(&cluster));
    let weighted: Vec<_> = planted
        .iter()
        .flat_map(|object| std::iter::repeat_n(object, object.weight))
        .collect();
    for (number, object) in (0..cases).zip(weighted.iter().cycle()) {
        if number == cases / 2 {
            spare_unchanged_objects(&cluster);
        }
        try_one(&cluster, &recorder, object, "", &mut rng, &mut tally);
    }
    let mut further = Tally {
        confirmed_rows: std::mem::take(&mut tally.confirmed_rows),
        ..Tally::default()
    };
    let untried = confirm_every_row(&cluster, &recorder, &planted, &mut rng, &mut further);
    tally.harmed.extend(further.harmed);
    tally.broken_repairs.extend(further.broken_repairs);

    let Tally {
        passed_unguarded,
        immutability_failures,
        repaired,
        explained,
        unexplained,
        harmed,
        broken_repairs,
        ..
    } = tally;
    println!(
        "1.{} {gates:?}: {cases} cases on {} objects, {passed_unguarded} pass unguarded, {} harmed, {} broken repairs; \
         of {immutability_failures} immutability failures {repaired} repaired and {explained} explained; {} rows confirmed",
        cluster.minor,
        planted.len(),
        harmed.len(),
        broken_repairs.len(),
        further.confirmed_rows.len(),
    );
    if std::env::var_os("UNEXPLAINED").is_some() {
        println!("{}", Vec::from_iter(unexplained).join("\n"));
    }
    assert!(
        harmed.is_empty() && broken_repairs.is_empty(),
        "{}\n{}",
        harmed.join("\n"),
        broken_repairs.join("\n")
    );
    assert!(
        passed_unguarded as u64 > cases / 5
            && (repaired + explained) * 100 >= immutability_failures * percent_understood
    );
    assert_eq!(
        guard.count("gitops_guard_errors_total{reason=\"object\""),
        0,
        "{}",
        guard.process.log()
    );
    untried
}

/// Adds the chart's match condition, so that the promise is tried both with it and without.
fn spare_unchanged_objects(cluster: &Cluster) {
    let template =
        std::fs::read_to_string(repository("charts/gitops-guard/templates/webhooks.yaml")).unwrap();
    let expression = &Regex::new(r"name: changes-something\s+expression: (.+)")
        .unwrap()
        .captures(&template)
        .unwrap()[1];
    let condition = json!({"name": "changes-something", "expression": expression});
    let patch = json!([{"op": "add", "path": "/webhooks/0/matchConditions/-", "value": condition}]);
    cluster
        .call(
            UNGUARDED,
            "PATCH",
            MUTATING,
            "application/json-patch+json",
            &patch,
        )
        .ok();
}

fn assert_missing_versions_are_repaired(cluster: &Cluster, planted: &[Planted]) {
    for object in planted {
        let put = |actor| cluster.write(Verb::Put.by(actor).dry(), &object.export);
        if put(UNGUARDED)
            .message()
            .contains("must be specified for an update")
        {
            assert!(
                put(FLUX)
                    .guard_warnings()
                    .contains("resourceVersion is missing"),
                "{}",
                object.name
            );
        }
    }
}

/// The API server must refuse a write that breaks one row and no other, for each row. An older release lacks
/// some of their fields, so only the newest is asked. Gives the rows whose kind has no object.
fn confirm_every_row(
    cluster: &Cluster,
    recorder: &Recorder,
    planted: &[Planted],
    rng: &mut Rng,
    tally: &mut Tally,
) -> Vec<Row> {
    let is_newest = Cluster::versions()
        .last()
        .unwrap()
        .starts_with(&format!("1.{}.", cluster.minor));
    let (mut untried, mut missed) = (Vec::new(), Vec::new());
    for row in Row::all(cluster.minor.try_into().unwrap())
        .into_iter()
        .filter(|_| is_newest)
    {
        let kind = row.kind.unwrap_or("ConfigMap");
        let objects = Vec::from_iter(
            planted
                .iter()
                .filter(|object| object.manifest["kind"] == kind),
        );
        let key = row
            .field
            .rsplit('.')
            .next()
            .unwrap()
            .split('[')
            .next()
            .unwrap();
        for object in objects.iter().cycle().take(CASES_FOR_A_ROW) {
            if !tally.confirmed_rows.contains(&row) {
                try_one(
                    cluster,
                    recorder,
                    object,
                    if rng.bool() { key } else { "" },
                    rng,
                    tally,
                );
            }
        }
        if !tally.confirmed_rows.contains(&row) {
            if objects.is_empty() {
                untried.push(row);
            } else {
                missed.push(row);
            }
        }
    }
    assert!(
        missed.is_empty(),
        "no case breaks only this row; add one to the seeds: {missed:#?}"
    );
    untried
}

/// It prefers mutations that mention `aim`.
fn try_one(
    cluster: &Cluster,
    recorder: &Recorder,
    object: &Planted,
    aim: &str,
    rng: &mut Rng,
    tally: &mut Tally,
) {
    let verb = if rng.bool() { Verb::Put } else { Verb::Apply };
    let mut sent = if rng.u8(..3) == 0 {
        object.export.clone()
    } else {
        object.manifest.clone()
    };
    let count = [0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3][rng.usize(..13)];
    let mutate = |_| {
        let aimed = |mutation: &Option<Mutation>| format!("{mutation:?}").contains(aim);
        (0..50)
            .map(|_| Mutation::pick(rng, &sent, &object.extras))
            .find(aimed)??
            .applied_to(&mut sent)
    };
    let mutations: Vec<_> = (0..count).filter_map(mutate).collect();
    let strips = rng.u8(..8) == 0;
    if strips {
        sent["metadata"]["annotations"]["gitops-guard.io/mode"] = json!("strip");
    }
    if verb == Verb::Put && rng.u8(..4) > 0 {
        sent["metadata"]["resourceVersion"] = object.version.clone();
    }

    let [bare, guarded] = [UNGUARDED, FLUX].map(|actor| cluster.write(verb.by(actor).dry(), &sent));
    let sole_row = recorder.take_sole_row();
    let cut = |text: &str| {
        text.replace('\n', " ")
            .chars()
            .take(300)
            .collect::<String>()
    };
    let case = format!("{} {verb:?} {mutations:?}", object.name);
    let described = || {
        format!(
            "{case}\n  bare: {}\n  guarded: {} {}",
            cut(bare.message()),
            cut(guarded.message()),
            cut(&guarded.guard_warnings())
        )
    };
    let denied = guarded.message().contains("gitops-guard:");
    // Some invalid Jobs make the API server panic and drop the connection. That is a failure like any other.
    assert!(
        (bare.code != 0 || cluster.get("/readyz").is_ok())
            && !guarded
                .message()
                .contains("webhook \"mutate.gitops-guard.io\":"),
        "{}",
        described()
    );

    if bare.is_ok() {
        tally.passed_unguarded += 1;
        // No seed's claim exists, so a binder would destroy such a volume, and a warning of that is no harm.
        let spec = &bare.body["spec"];
        let is_doomed = spec["claimRef"]["uid"].is_string()
            && spec["persistentVolumeReclaimPolicy"] != "Retain";
        let is_true_alarm =
            |warning: &str| is_doomed && warning.contains("would destroy the volume");
        if !guarded.is_ok()
            || !guarded.guard_warnings().lines().all(is_true_alarm)
            || outcome(&bare, object) != outcome(&guarded, object)
        {
            tally.harmed.push(described());
        }
        return;
    }
    tally
        .confirmed_rows
        .extend(sole_row.filter(|_| bare.code == 422));
    let was_patched = !denied && !guarded.guard_warnings().is_empty();
    if was_patched
        && !guarded.is_ok()
        && has_no_other_fault(cluster, object, &mutations, &bare, &guarded)
    {
        tally.broken_repairs.push(described());
    }
    if IMMUTABILITY.is_match(bare.message()) {
        tally.immutability_failures += 1;
        if denied {
            tally.explained += 1;
        } else if !guarded.guard_warnings().is_empty() && !IMMUTABILITY.is_match(guarded.message())
        {
            tally.repaired += 1;
        } else {
            tally.unexplained.insert(described());
        }
    }
}

/// Whether a patched write failed although it had no fault but those that the guard took on.
fn has_no_other_fault(
    cluster: &Cluster,
    object: &Planted,
    mutations: &[Mutation],
    bare: &Answer,
    guarded: &Answer,
) -> bool {
    let faults = other_faults(guarded);
    if !faults.is_empty() && faults.is_subset(&other_faults(bare)) {
        return false;
    }
    // A missing resourceVersion is refused before validation, so that answer does not list the write's other faults.
    let was_only_a_change = IMMUTABILITY.is_match(bare.message()) && other_faults(bare).is_empty();
    let strip_broke_it = guarded.guard_warnings().contains("kept the live value")
        && !faults.is_empty()
        && was_only_a_change;
    let mut whole = object.export.clone();
    whole["metadata"]["resourceVersion"] = object.version.clone();
    let replayed = mutations
        .iter()
        .all(|mutation| mutation.clone().applied_to(&mut whole).is_some());
    strip_broke_it || (replayed && cluster.write(Verb::Put.by(UNGUARDED).dry(), &whole).is_ok())
}

/// The causes of a refusal that have nothing to do with immutability or a missing version.
fn other_faults(answer: &Answer) -> BTreeSet<String> {
    let causes = answer.body["details"]["causes"]
        .as_array()
        .cloned()
        .unwrap_or_else(|| vec![json!(answer.message())]);
    let is_other = |cause: &String| {
        !IMMUTABILITY.is_match(cause) && !cause.contains("must be specified for an update")
    };
    causes
        .iter()
        .map(ToString::to_string)
        .filter(is_other)
        .collect()
}

/// The object that the write would store, less what differs between any two runs: times, and new allocations.
fn outcome(answer: &Answer, object: &Planted) -> Value {
    fn scrub(value: &mut Value, live: &str) {
        if let Value::Object(members) = value {
            let is_allocation = |key: &str| {
                ["nodePort", "healthCheckNodePort", "clusterIP", "clusterIPs"].contains(&key)
            };
            members.retain(|key, value| {
                key != "time" && (!is_allocation(key) || live.contains(&value.to_string()))
            });
            if let Some(Value::Array(entries)) = members.get_mut("managedFields") {
                entries.sort_by_key(|entry| {
                    (
                        entry["manager"].to_string(),
                        entry["operation"].to_string(),
                        entry["subresource"].to_string(),
                    )
                });
            }
            members.values_mut().for_each(|member| scrub(member, live));
        } else if let Value::Array(items) = value {
            items.iter_mut().for_each(|item| scrub(item, live));
        }
    }
    let mut stored = answer.body.clone();
    scrub(&mut stored, &object.export.to_string());
    stored
}
