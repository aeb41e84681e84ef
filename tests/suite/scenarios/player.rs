//! The format is in `tests/scenarios/README.md`.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::expectation::Expectation;
use super::kubectl;
use crate::support::{
    ADMIN, Actor, Answer, Cluster, Verb, Write, await_next_second, holds_within, repository,
    yaml_documents,
};

const LONGEST_LAG: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Bare,
    Guarded,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    story: String,
    since: Option<u32>,
    until: Option<u32>,
    pub steps: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Step {
    r#do: Verb,
    r#as: Option<String>,
    manager: Option<String>,
    object: Value,
    ops: Option<Value>,
    options: Option<Value>,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    subresource: String,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    wait: f64,
    #[serde(rename = "only")]
    _only: Option<Side>,
    bare: Option<Expectation>,
    guarded: Option<Expectation>,
    both: Option<Expectation>,
}

impl Scenario {
    pub fn holds_on(&self, minor: u32) -> bool {
        (self.since.unwrap_or(0)..=self.until.unwrap_or(minor)).contains(&minor)
    }
}

pub fn load(folder: &str) -> Vec<Scenario> {
    let files = ignore::WalkBuilder::new(repository("tests/scenarios").join(folder))
        .sort_by_file_name(Ord::cmp)
        .build();
    let files = files
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|e| e == "yaml"));
    files
        .flat_map(|path| yaml_documents(&std::fs::read_to_string(path).unwrap()))
        .collect()
}

pub fn play_all(cluster: &Cluster, scenarios: &[Scenario], side: Side) {
    let playable: Vec<_> = scenarios
        .iter()
        .filter(|scenario| scenario.holds_on(cluster.minor))
        .collect();
    let failure = |scenario: &&Scenario| {
        play(cluster, scenario, side)
            .err()
            .map(|error| format!("{}: {} {error}", scenario.name, scenario.story))
    };
    let failures: Vec<_> = playable.iter().filter_map(failure).collect();
    assert!(
        !playable.is_empty() && failures.is_empty(),
        "{side:?} on 1.{}:\n{}",
        cluster.minor,
        failures.join("\n")
    );
    println!(
        "{} scenarios hold {side:?} on 1.{}",
        playable.len(),
        cluster.minor
    );
}

fn play(cluster: &Cluster, scenario: &Scenario, side: Side) -> Result<(), String> {
    let mut story = Story::begin(cluster, side);
    let mut steps = (1..).zip(&scenario.steps);
    let result = steps.try_for_each(|(number, step)| {
        story
            .play(step)
            .map_err(|fault| format!("Step {number} {fault}"))
    });
    for object in &story.cluster_scoped {
        cluster.write(Verb::Delete.by(ADMIN), object);
    }
    result
}

/// What a scenario's steps leave for the later ones.
struct Story<'a> {
    cluster: &'a Cluster,
    side: Side,
    namespace: String,
    first_versions: HashMap<String, String>,
    previous_uid: String,
    cluster_scoped: Vec<Value>,
    caches_may_lag: bool,
}

impl<'a> Story<'a> {
    fn begin(cluster: &'a Cluster, side: Side) -> Self {
        let namespace = format!("s{:08x}", fastrand::u32(..));
        cluster.namespace(&namespace);
        let (first_versions, previous_uid, cluster_scoped) = Default::default();
        Self {
            cluster,
            side,
            namespace,
            first_versions,
            previous_uid,
            cluster_scoped,
            caches_may_lag: false,
        }
    }

    fn play(&mut self, step: &Value) -> Result<(), String> {
        if Option::<Side>::deserialize(&step["only"])
            .unwrap()
            .is_some_and(|only| only != self.side)
        {
            return Ok(());
        }
        let text = step.to_string().replace("$NS", &self.namespace);
        let mut address = serde_json::from_str::<Value>(&text).unwrap()["object"].take();
        address["metadata"]["namespace"] = json!(self.namespace);
        let (path, before) = (self.cluster.path(&address), self.cluster.read(&address));
        let mut step = self.fill(text, &path, &before.body);
        let expected = if self.side == Side::Bare {
            step.bare.take()
        } else {
            step.guarded.take()
        };
        let expected = expected.or(step.both.take()).unwrap_or_default();

        if self.caches_may_lag && (before.is_ok() || expected.is_remark()) {
            self.rehearse(&step, &address, &expected);
        }
        let answer = self.send(&step, &address, step.dry_run);
        if step.wait > 0.0 {
            self.cluster.settle(&address);
            self.caches_may_lag = true;
        }
        if step.wait >= 1.0 {
            await_next_second();
        }
        let after = self.cluster.read(&address);
        if let Some(version) = after.body["metadata"]["resourceVersion"].as_str() {
            after.body["metadata"]["uid"]
                .as_str()
                .unwrap()
                .clone_into(&mut self.previous_uid);
            self.cluster_scoped
                .extend((!before.is_ok() && !path.contains("/namespaces/")).then_some(address));
            self.first_versions
                .entry(path)
                .or_insert_with(|| version.to_owned());
        }
        let checked = expected
            .check_answer(&answer)
            .and_then(|()| expected.check_stored(&before.body, &after.body));
        checked.map_err(|wanted| {
            format!(
                "wanted {wanted:.600}, and got {} {:.600} {:?}",
                answer.code,
                answer.message(),
                answer.warnings
            )
        })
    }

    fn fill(&self, step: String, path: &str, live: &Value) -> Step {
        let live = |key: &str| live["metadata"][key].as_str().unwrap_or_default();
        let values = [
            (
                "$FIRST_RV",
                self.first_versions.get(path).map_or("", String::as_str),
            ),
            ("$PREVIOUS_UID", &self.previous_uid),
            ("$RV", live("resourceVersion")),
            ("$UID", live("uid")),
            ("$FILLER", &"x".repeat(150_000)),
        ];
        serde_json::from_str(
            &values
                .into_iter()
                .fold(step, |text, (name, value)| text.replace(name, value)),
        )
        .unwrap()
    }

    /// No call tells what the watches of the guard and of the API server have seen, but a dry run shows it. Only the
    /// real call is judged. A conflict depends on no watch, and `--force` has no dry run.
    fn rehearse(&self, step: &Step, address: &Value, expected: &Expectation) {
        if !expected.is_conflict() && !step.flags.iter().any(|flag| flag == "--force") {
            holds_within(LONGEST_LAG, || {
                expected
                    .check_answer(&self.send(step, address, true))
                    .is_ok()
            });
        }
    }

    fn send(&self, step: &Step, address: &Value, dry_run: bool) -> Answer {
        let actor = Actor::named(step.r#as.as_deref().unwrap_or("admin"));
        let actor = Actor {
            manager: step.manager.as_deref().unwrap_or(actor.manager),
            ..actor
        };
        let body = match step.r#do {
            Verb::KubectlApply => {
                let flags = step
                    .flags
                    .iter()
                    .map(String::as_str)
                    .chain(dry_run.then_some("--dry-run=server"));
                return kubectl::apply(self.cluster, actor, &self.namespace, flags, &step.object);
            }
            Verb::Delete => step.options.as_ref(),
            _ => step.ops.as_ref().or(Some(&step.object)),
        };
        self.cluster.write(
            Write {
                verb: step.r#do,
                actor,
                dry_run,
                subresource: &step.subresource,
                body,
            },
            address,
        )
    }
}
