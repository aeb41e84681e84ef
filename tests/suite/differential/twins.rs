//! Proves the third promise in general: a repaired write stores what the same write stores without its fault.
//!
//! Each object has a twin with the same managers and the same commits, but with no fault, which is written past the
//! guard. After every commit the two must be equal. The scenarios show that each fault is a real one.

mod method;

use std::collections::BTreeMap;

use fastrand::Rng;
use method::{LAST_APPLIED, Method, Route, add, key_of, patch, unguarded};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{
    ADMIN, Actor, Answer, Cluster, HUMAN, Verb, repository, yaml, yaml_documents,
};

const COMMITS: usize = 4;
const TERRAFORM: Actor = Actor {
    manager: "Terraform",
    ..ADMIN
};
const SCRIPT: Actor = Actor {
    manager: "OpenAPI-Generator",
    ..ADMIN
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seed {
    needs: Option<Value>,
    manifest: Value,
    #[serde(default)]
    parts: Vec<Value>,
    #[serde(default)]
    switch: [Value; 2],
    operator: Value,
    #[serde(default)]
    fixed: Value,
}

/// Who else wants the side of the switch that Git does not have.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rival {
    Nobody,
    /// Another release applies the first side too.
    Release,
    /// An operator moves to the second side, and Git stays as it is.
    Operator,
}

#[derive(Debug, Default)]
struct Tally {
    writes: u64,
    passed_unguarded: u64,
    repaired: BTreeMap<Method, u64>,
    repaired_with_removals: u64,
    left_to_a_rival: u64,
    refused_otherwise: u64,
    wrong: Vec<String>,
}

#[test]
#[ignore = "needs a control plane"]
fn a_repaired_write_stores_what_it_would_have_stored_without_its_fault() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (writes, mut rng) = (number("CASES", 400), Rng::with_seed(number("SEED", 1)));
    let cluster = Cluster::start();
    let guard = cluster.guard("");
    let seeds: Vec<Seed> =
        yaml_documents(&std::fs::read_to_string(repository("tests/data/commits.yaml")).unwrap());
    seeds
        .iter()
        .filter_map(|seed| seed.needs.as_ref())
        .for_each(|needed| cluster.settle(&cluster.apply(needed)));

    let mut tally = Tally::default();
    for (number, seed) in seeds.iter().cycle().enumerate() {
        if tally.writes >= writes {
            break;
        }
        Story::draw(&cluster, seed, number, &mut rng).play(&mut rng, &mut tally);
    }
    let wrong = std::mem::take(&mut tally.wrong);
    println!(
        "1.{}: {} wrong objects, {tally:?}",
        cluster.minor,
        wrong.len()
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(tally.repaired.len() == Method::ALL.len() && tally.left_to_a_rival > 0);
    assert!(tally.repaired_with_removals > writes / 10 && tally.refused_otherwise < writes / 10);
    assert_eq!(
        guard.count("gitops_guard_errors_total{reason=\"object\""),
        0,
        "{}",
        guard.process.log()
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Twin {
    Faulty,
    Sound,
}

struct Story<'a> {
    cluster: &'a Cluster,
    seed: &'a Seed,
    number: usize,
    method: Method,
    creator: Option<Actor<'static>>,
    rival: Rival,
    /// The side of the switch at first, and the commit that leaves it.
    side: usize,
    switches_at: usize,
    /// Whether only the creator had the first side, and Git has neither until that commit.
    is_inherited: bool,
}

/// What Git holds at one commit.
#[derive(Clone)]
struct Commit {
    number: usize,
    parts: Vec<Value>,
    is_pinned: bool,
}

impl<'a> Story<'a> {
    fn draw(cluster: &'a Cluster, seed: &'a Seed, number: usize, rng: &mut Rng) -> Self {
        let method = rng.choice(Method::ALL).unwrap();
        let has_rival = !seed.switch[0].is_null() && method != Method::Replace && rng.u8(..3) == 0;
        let rival = if has_rival {
            rng.choice([Rival::Release, Rival::Operator]).unwrap()
        } else {
            Rival::Nobody
        };
        // In a replace of what holds data, a creator of an unknown name counts as a controller.
        let holds_data = seed.manifest["kind"] == "PersistentVolumeClaim";
        let script = (method != Method::Replace || !holds_data).then_some(SCRIPT);
        let creator = rng
            .choice([None, Some(HUMAN), Some(TERRAFORM), Some(TERRAFORM), script])
            .unwrap();
        let switches_at = if rival == Rival::Operator {
            COMMITS + 1
        } else {
            rng.usize(1..=COMMITS)
        };
        let may_inherit = creator.is_some() && rival == Rival::Nobody && method != Method::Replace;
        let is_inherited = may_inherit && (method == Method::Patch || rng.bool());
        Self {
            cluster,
            seed,
            number,
            method,
            creator,
            rival,
            side: rng.usize(..2),
            switches_at,
            is_inherited,
        }
    }

    fn play(&self, rng: &mut Rng, tally: &mut Tally) {
        let marks = [
            "metadata: {labels: {tier: gold}}",
            "metadata: {annotations: {note: old}}",
        ]
        .map(yaml);
        let mut earlier = Commit {
            number: 0,
            parts: [&self.seed.parts[..], &marks].concat(),
            is_pinned: false,
        };
        let mut sound =
            [Twin::Faulty, Twin::Sound].map(|twin| self.plant(twin, &earlier))[1].take();
        for number in 1..=COMMITS {
            let parts = Vec::from_iter(earlier.parts.iter().filter(|_| rng.u8(..3) > 0).cloned());
            let can_pin = matches!(self.method, Method::ServerSide | Method::ClientSide);
            let commit = Commit {
                number,
                parts,
                is_pinned: can_pin && rng.bool(),
            };
            let [old, new] = [&earlier, &commit].map(|commit| self.manifest(Twin::Faulty, commit));
            let bare = self
                .method
                .send(self.cluster, Route::DryRunPast, &old, &new);
            // A replace that needs no repair wipes what the later commits are about.
            if bare.is_ok() && self.method == Method::Replace {
                break;
            }
            let guarded = self.method.send(self.cluster, Route::Through, &old, &new);
            tally.writes += 1;
            let fault = if guarded.is_ok() && self.rival_is_overruled(&commit, &bare) {
                Some("it dropped what a live manager owns".to_owned())
            } else if guarded.is_ok() {
                sound = self.write_twin(&earlier, &commit, &sound);
                let [stored, expected] = [(Twin::Faulty, &guarded.body), (Twin::Sound, &sound)]
                    .map(|(twin, object)| self.content(twin, object));
                let is_contested = self.rival == Rival::Operator;
                (stored != expected && !is_contested)
                    .then(|| format!("it stored {stored}\n  and not {expected}"))
            } else {
                bare.is_ok()
                    .then(|| format!("it failed: {}", guarded.message()))
            };
            if let Some(fault) = fault {
                let (method, rival, creator) = (
                    self.method,
                    self.rival,
                    self.creator.map(|actor| actor.manager),
                );
                let case = format!(
                    "{} by {method:?} after {creator:?}, {rival:?}, commit {number}",
                    new["kind"]
                );
                tally
                    .wrong
                    .push(format!("{case}: {fault}\n  {}", guarded.guard_warnings()));
                break;
            }
            match (bare.is_ok(), guarded.is_ok()) {
                (true, _) => tally.passed_unguarded += 1,
                (_, true) => {
                    *tally.repaired.entry(self.method).or_default() += 1;
                    tally.repaired_with_removals +=
                        u64::from(commit.parts.len() < earlier.parts.len());
                }
                _ if self.rival != Rival::Nobody && guarded.code == 422 => {
                    tally.left_to_a_rival += 1;
                }
                _ => tally.refused_otherwise += 1,
            }
            if !guarded.is_ok() {
                break;
            }
            earlier = commit;
        }
        for twin in [Twin::Faulty, Twin::Sound] {
            self.cluster
                .write(Verb::Delete.by(ADMIN), &self.manifest(twin, &earlier))
                .ok();
        }
    }

    /// Whether a write that passed had to drop the rival's side for that. A patch may do so by itself.
    fn rival_is_overruled(&self, commit: &Commit, bare: &Answer) -> bool {
        let is_contested = match self.rival {
            Rival::Nobody => false,
            Rival::Release => {
                commit.number == self.switches_at && self.method == Method::ServerSide
            }
            Rival::Operator => commit.number == 1,
        };
        is_contested && !bare.is_ok()
    }

    /// The object before the commits, as its last writer left it.
    fn plant(&self, twin: Twin, first: &Commit) -> Value {
        let (cluster, manifest) = (self.cluster, self.manifest(twin, first));
        let creator = self.creator.unwrap_or(match self.method {
            Method::ClientSide => crate::support::ARGO,
            _ => Actor::named("flux-helm"),
        });
        if self.creator.is_some() || self.method != Method::ServerSide {
            let mut made = manifest.clone();
            add(&mut made, &self.seed.switch[self.side_at(twin, 0)]);
            cluster
                .write(Verb::Create.by(unguarded(creator)), &made)
                .ok();
        }
        if self.method != Method::Replace {
            let adopted = self
                .method
                .send(cluster, Route::Through, &Value::Null, &manifest);
            assert!(adopted.is_ok(), "{}", adopted.message());
        }
        let side = |side: usize| self.partial(twin, &[&self.seed.switch[side % 2]]);
        let operator = unguarded(Actor::named("operator"));
        match self.rival {
            Rival::Release => {
                let wanted = side(self.side_at(twin, 0));
                cluster
                    .write(Verb::Apply.by(unguarded(Actor::named("fleet"))), &wanted)
                    .ok();
            }
            Rival::Operator if twin == Twin::Faulty => {
                patch(
                    cluster,
                    operator,
                    false,
                    &side(self.side),
                    &side(self.side + 1),
                )
                .ok();
            }
            Rival::Nobody | Rival::Operator => {}
        }
        self.operate(twin)
    }

    fn operate(&self, twin: Twin) -> Value {
        let marks = yaml("metadata: {labels: {role: primary}, annotations: {a.test/seen: 'yes'}}");
        let written = self.partial(twin, &[&marks, &self.seed.operator, &self.seed.fixed]);
        patch(
            self.cluster,
            unguarded(Actor::named("operator")),
            false,
            &Value::Null,
            &written,
        )
        .ok()
    }

    /// A replace with no fault has the live version, and what cannot be left out. The operator then mends what it wiped.
    fn write_twin(&self, earlier: &Commit, commit: &Commit, live: &Value) -> Value {
        let [old, mut new] = [earlier, commit].map(|commit| self.manifest(Twin::Sound, commit));
        if self.method != Method::Replace {
            return self.method.send(self.cluster, Route::Past, &old, &new).ok();
        }
        new["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        add(&mut new, &self.partial(Twin::Sound, &[&self.seed.fixed]));
        self.method.send(self.cluster, Route::Past, &old, &new).ok();
        self.operate(Twin::Sound)
    }

    /// The sound twin is on the last side of the switch from the start, so nothing can be left over in it.
    fn side_at(&self, twin: Twin, commit: usize) -> usize {
        let has_switched = if twin == Twin::Sound { COMMITS } else { commit } >= self.switches_at;
        (self.side + usize::from(has_switched)) % 2
    }

    fn manifest(&self, twin: Twin, commit: &Commit) -> Value {
        let mut manifest = self.seed.manifest.clone();
        let stamp = json!({"metadata": {"labels": {"commit": commit.number.to_string()}, "annotations": {"team": "a"}}});
        let side = &self.seed.switch[self.side_at(twin, commit.number)];
        let side = if self.is_inherited && commit.number < self.switches_at {
            &Value::Null
        } else {
            side
        };
        [side, &stamp]
            .into_iter()
            .chain(&commit.parts)
            .for_each(|part| add(&mut manifest, part));
        if commit.is_pinned && twin == Twin::Faulty {
            manifest["metadata"]["resourceVersion"] = json!("7");
        }
        self.fill_in(twin, &manifest)
    }

    fn partial(&self, twin: Twin, parts: &[&Value]) -> Value {
        let whole = &self.seed.manifest;
        let mut manifest = json!({"apiVersion": whole["apiVersion"], "kind": whole["kind"], "metadata": {"name": "$NAME"}});
        parts.iter().for_each(|part| add(&mut manifest, part));
        self.fill_in(twin, &manifest)
    }

    fn placeholders(&self, twin: Twin) -> [(&'static str, String); 2] {
        let name = if twin == Twin::Faulty {
            "faulty"
        } else {
            "sound"
        };
        let words = if twin == Twin::Faulty && self.method == Method::ClientSide {
            35_000
        } else {
            2
        };
        [
            ("$NAME", format!("{name}-{}", self.number)),
            ("$FILLER", "fill".repeat(words)),
        ]
    }

    fn fill_in(&self, twin: Twin, value: &Value) -> Value {
        let filled = self
            .placeholders(twin)
            .iter()
            .fold(value.to_string(), |text, (key, it)| text.replace(key, it));
        serde_json::from_str(&filled).unwrap()
    }

    /// The object, less what tells any two apart, and less the switch while the twins are on different sides.
    fn content(&self, twin: Twin, object: &Value) -> Value {
        let mut object = object.clone();
        let stamps = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
            "managedFields": null, "annotations": {LAST_APPLIED: null, "deprecated.daemonset.template.generation": null}});
        json_patch::merge(
            &mut object,
            &json!({"metadata": stamps, "spec": {"clusterIP": null, "clusterIPs": null}}),
        );
        let commit = object["metadata"]["labels"]["commit"]
            .as_str()
            .unwrap()
            .parse::<usize>()
            .unwrap();
        if commit < self.switches_at {
            let side = self.side_at(twin, commit);
            take_out(
                &mut object,
                &self.seed.switch[side],
                &self.seed.switch[1 - side],
            );
        }
        sort_lists(&mut object);
        let text = self
            .placeholders(twin)
            .iter()
            .fold(object.to_string(), |text, (key, it)| text.replace(it, key));
        serde_json::from_str(&text).unwrap()
    }
}

/// Removes from `object` what `side` has and `other` lacks.
fn take_out(object: &mut Value, side: &Value, other: &Value) {
    match (object, side) {
        (Value::Object(members), Value::Object(parts)) => {
            for (key, part) in parts {
                match (members.get_mut(key), other.get(key)) {
                    (Some(member), Some(other)) => take_out(member, part, other),
                    _ => drop(members.remove(key)),
                }
            }
        }
        (Value::Array(items), Value::Array(parts)) => {
            let position = items
                .iter()
                .position(|item| key_of(item) == key_of(&parts[0]))
                .unwrap();
            if key_of(&parts[0]) == key_of(&other[0]) {
                take_out(&mut items[position], &parts[0], &other[0]);
            } else {
                items.remove(position);
            }
        }
        _ => {}
    }
}

fn sort_lists(value: &mut Value) {
    match value {
        Value::Object(members) => members.values_mut().for_each(sort_lists),
        Value::Array(items) => {
            items.iter_mut().for_each(sort_lists);
            items.sort_by_cached_key(Value::to_string);
        }
        _ => {}
    }
}
