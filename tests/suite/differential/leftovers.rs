//! Switches every union from each member to the next, past the guard and through it, after each history that can
//! leave the old member behind.

mod cases;

use std::collections::{BTreeMap, BTreeSet};

use cases::{Host, State};
use serde_json::{Value, json};

use crate::support::{ADMIN, ARGO, Actor, Answer, Cluster, FLUX, HUMAN, Verb, WARN_PROFILE, Write};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    /// A person created the object, and Flux applies it.
    Adopted,
    /// Flux and a person have both applied the old manifest.
    Shared,
    /// Only Flux has, so only defaults can stay.
    Alone,
    /// A person created the object, and Argo CD applies it on the client.
    ClientSide,
}

#[derive(Default)]
struct Tally {
    writes: usize,
    accepted: usize,
    repaired: usize,
    harmed: Vec<String>,
    broken: Vec<String>,
    missed: Vec<String>,
}

#[test]
#[ignore = "needs a control plane"]
fn every_leftover_is_dropped_and_no_write_is_harmed() {
    let mut rng =
        fastrand::Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let cluster = Cluster::start();
    let _guard = cluster.guard(WARN_PROFILE);
    let mut tally = Tally::default();
    let (mut by_row, mut by_kind) = (BTreeMap::new(), BTreeMap::new());
    for (index, union) in cases::load()
        .iter()
        .enumerate()
        .filter(|(_, union)| union.since <= cluster.minor)
    {
        let (switches, mut hosts) = (union.switches(), union.hosts());
        rng.shuffle(&mut hosts);
        let stories = [
            Story::Adopted,
            Story::Shared,
            Story::Alone,
            Story::ClientSide,
        ];
        let plays: Vec<_> = switches
            .iter()
            .flat_map(|switch| stories.map(|story| (switch, story)))
            .collect();
        for number in 0..plays.len().max(hosts.len()) {
            let ((from, to), story) = plays[number % plays.len()];
            let host = hosts[number % hosts.len()].named(&format!("u{index}-{number}"));
            let before = tally.repaired;
            Play {
                cluster: &cluster,
                host: &host,
                story,
                from,
                to,
            }
            .run(union.removable, &mut tally);
            let repairs = tally.repaired - before;
            if union.leftovers.is_none() {
                *by_row.entry((index, host.at)).or_insert(0) += repairs;
                *by_kind.entry(host.kind).or_insert(0) += repairs;
            } else {
                assert_eq!(repairs, 0, "{} of a {} has leftovers", host.at, host.kind);
            }
        }
    }

    let Tally {
        writes,
        accepted,
        repaired,
        harmed,
        broken,
        missed,
    } = tally;
    println!(
        "1.{}: {writes} writes at {} places, {accepted} pass unguarded, {repaired} repaired, {} harmed, \
         {} broken repairs, {} missed",
        cluster.minor,
        by_row.len(),
        harmed.len(),
        broken.len(),
        missed.len(),
    );
    let faults = [harmed, broken, missed].concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(
        by_row
            .values()
            .chain(by_kind.values())
            .all(|&repairs| repairs > 0),
        "{by_row:?} {by_kind:?}"
    );
}

struct Play<'a> {
    cluster: &'a Cluster,
    host: &'a Host,
    story: Story,
    from: &'a State,
    to: &'a State,
}

/// What a write that the API server refuses must come to.
#[derive(Clone, Copy, PartialEq)]
enum Cure {
    Repair,
    Silence,
}

/// Past the guard, or through it.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Past,
    Through,
}

impl Play<'_> {
    fn run(&self, removable: bool, tally: &mut Tally) {
        let is_gated = |state: &State| state.gated_until > self.cluster.minor;
        let old = self.host.with(&[self.from]);
        let planted = self.plant(&old);
        if is_gated(self.from) && !(planted.is_ok() && contains(&planted.body, &old)) {
            return;
        }
        assert!(
            planted.is_ok(),
            "{}",
            self.describe(&old, &planted, &planted)
        );

        let both = self.host.with(&[self.from, self.to]);
        let new = self.host.with(&[self.to]);
        if self.from.value.is_object() && both != new && !both.to_string().contains("null") {
            self.judge(&both, Cure::Silence, tally);
        }
        let mounts_a_claim = ["persistentVolumeClaim", "ephemeral"]
            .iter()
            .any(|source| self.from.value.get(source).is_some());
        let cure = if is_gated(self.to) || mounts_a_claim {
            Cure::Silence
        } else {
            Cure::Repair
        };
        if self.judge(&new, cure, tally) && removable && self.story != Story::ClientSide {
            self.judge(&self.host.manifest, Cure::Repair, tally);
        }
        if !self.cluster.path(&old).contains("/namespaces/") {
            self.cluster.write(Verb::Delete.by(ADMIN), &old).ok();
        }
    }

    fn plant(&self, manifest: &Value) -> Answer {
        let write = |verb: Verb, actor| self.cluster.write(verb.by(unguarded(actor)), manifest);
        match self.story {
            Story::Adopted | Story::ClientSide => write(Verb::Create, HUMAN),
            Story::Alone => write(Verb::Apply, FLUX),
            Story::Shared => {
                write(Verb::Apply, HUMAN);
                write(Verb::Apply, FLUX)
            }
        }
    }

    /// Whether the write was repaired, and so stored.
    fn judge(&self, manifest: &Value, cure: Cure, tally: &mut Tally) -> bool {
        tally.writes += 1;
        let bare = self.send(manifest, Route::Past, true);
        let is_for_real = !bare.is_ok() && cure == Cure::Repair;
        let guarded = self.send(manifest, Route::Through, !is_for_real);
        let (spoke, described) = (
            !guarded.guard_warnings().is_empty(),
            self.describe(manifest, &bare, &guarded),
        );
        if !is_for_real {
            tally.accepted += usize::from(bare.is_ok());
            if spoke
                || bare.code != guarded.code
                || (bare.is_ok() && content(&bare.body) != content(&guarded.body))
            {
                tally.harmed.push(described);
            }
        } else if !spoke {
            tally.missed.push(described);
        } else if let Some(fault) = self.fault_of_repair(manifest, &guarded) {
            tally.broken.push(format!("{fault}: {described}"));
        } else {
            tally.repaired += 1;
            return true;
        }
        false
    }

    fn fault_of_repair(&self, manifest: &Value, repaired: &Answer) -> Option<String> {
        if !repaired.is_ok() || !contains(&repaired.body, manifest) {
            return Some("it did not store the manifest".into());
        }
        let entries = repaired.body["metadata"]["managedFields"]
            .as_array()
            .unwrap();
        let earlier = entries
            .iter()
            .filter(|entry| entry["manager"] == HUMAN.manager);
        let mut claims: BTreeSet<_> = earlier
            .flat_map(|entry| idle_claims(&entry["fieldsV1"], &repaired.body))
            .collect();
        // The API server leaves such claims itself, on the fields of a Service that it clears.
        let said = repaired.guard_warnings();
        claims.retain(|claim| {
            claim.starts_with("k:") || said.contains(&format!("{} is left over", &claim[2..]))
        });
        if !claims.is_empty() {
            return Some(format!("managedFields still lists {claims:?}"));
        }
        let next = self.send(manifest, Route::Past, true);
        (!next.is_ok() || content(&next.body) != content(&repaired.body))
            .then(|| format!("the next apply changes it or fails ({})", next.message()))
    }

    fn send(&self, manifest: &Value, route: Route, dry_run: bool) -> Answer {
        let as_who = |actor| {
            if route == Route::Past {
                unguarded(actor)
            } else {
                actor
            }
        };
        if self.story != Story::ClientSide {
            return self.cluster.write(
                Write {
                    dry_run,
                    ..Verb::Apply.by(as_who(FLUX))
                },
                manifest,
            );
        }
        // What kubectl sends when it has no earlier manifest to find deletions by. The scenarios run kubectl itself.
        let mut patch = manifest.clone();
        patch["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            json!(manifest.to_string());
        let option = if dry_run { "&dryRun=All" } else { "" };
        let path = format!(
            "{}?fieldManager={}{option}",
            self.cluster.path(manifest),
            ARGO.manager
        );
        self.cluster.call(
            as_who(ARGO),
            "PATCH",
            &path,
            "application/strategic-merge-patch+json",
            &patch,
        )
    }

    fn describe(&self, manifest: &Value, bare: &Answer, guarded: &Answer) -> String {
        let Self {
            host, story, from, ..
        } = self;
        let (bare, warnings) = (bare.message(), guarded.guard_warnings());
        let switch = format!("{} to {}", from.value, host.value_in(manifest));
        format!(
            "{} {} {story:?} {switch}\n  bare: {bare}\n  guarded: {} {warnings}",
            host.kind,
            host.at,
            guarded.message()
        )
    }
}

fn unguarded(actor: Actor<'static>) -> Actor<'static> {
    Actor {
        group: "unguarded",
        ..actor
    }
}

/// Whether `stored` has every value of the manifest, and none where that has a null.
fn contains(stored: &Value, manifest: &Value) -> bool {
    match (stored, manifest) {
        (_, Value::Object(members)) => {
            stored.is_object()
                && members
                    .iter()
                    .all(|(key, part)| contains(&stored[key], part))
        }
        (Value::Array(items), Value::Array(wanted)) => wanted
            .iter()
            .all(|part| items.iter().any(|item| contains(item, part))),
        _ => stored == manifest,
    }
}

/// The object, less its bookkeeping and what a dry run allocates anew.
fn content(object: &Value) -> Value {
    const VARYING: [&str; 6] = [
        "managedFields",
        "resourceVersion",
        "status",
        "nodePort",
        "healthCheckNodePort",
        "clusterIP",
    ];
    match object {
        Value::Object(members) => {
            let is_steady =
                |(key, _): &(&String, _)| !VARYING.iter().any(|varying| key.starts_with(varying));
            members
                .iter()
                .filter(is_steady)
                .map(|(key, member)| (key.clone(), content(member)))
                .collect()
        }
        Value::Array(items) => items.iter().map(content).collect(),
        scalar => scalar.clone(),
    }
}

/// The keys of a set of fields that name something which `value` does not have.
fn idle_claims(fields: &Value, value: &Value) -> Vec<String> {
    let mut idle = Vec::new();
    for (key, inside) in fields.as_object().unwrap() {
        let named = match key.split_at_checked(2) {
            Some(("f:", name)) => value.get(name),
            Some(("k:", keys)) => {
                let keys = serde_json::from_str(keys).unwrap();
                value
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|item| contains(item, &keys))
            }
            _ => continue,
        };
        idle.extend(named.map_or_else(|| vec![key.clone()], |named| idle_claims(inside, named)));
    }
    idle
}
