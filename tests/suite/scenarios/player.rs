//! Sends the steps of scenarios to an API server, and compares what happens with what they expect.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::format::{Scenario, ScenarioStep, Side, is_played_on};
use super::kubectl;
use crate::support::{ADMIN, Answer, Cluster, Verb, Write, await_next_second, holds_within};

/// How long the watches of the guard and of the API server may take to see a write.
const LONGEST_LAG: Duration = Duration::from_secs(15);
/// The number of letters in `$FILLER`.
const FILLER_LENGTH: usize = 150_000;

/// Plays each scenario that is meant for the cluster's version, and then fails with a list of all that did not hold.
pub fn play_all(cluster: &Cluster, scenarios: &[Scenario], side: Side) {
    let minor = cluster.minor;
    let mut played = 0;
    let mut failures = Vec::new();
    for scenario in scenarios {
        if !scenario.holds_on(minor) {
            continue;
        }
        played += 1;
        let mut player = Player::new(cluster, side);
        if let Err(failure) = player.play(scenario) {
            failures.push(format!("{}: {} {failure}", scenario.name, scenario.story));
        }
        player.clean_up();
    }
    assert!(played > 0, "no scenario is meant for 1.{minor}");
    assert!(
        failures.is_empty(),
        "{side:?} on 1.{minor}:\n{}",
        failures.join("\n")
    );
    println!("{played} scenarios hold {side:?} on 1.{minor}");
}

/// Plays one scenario in a namespace of its own, and remembers what its steps leave for the later ones.
struct Player<'a> {
    cluster: &'a Cluster,
    side: Side,
    namespace: String,
    /// The value of `$FIRST_RV` for each object, by its URL path.
    first_versions: HashMap<String, String>,
    /// The value of `$PREVIOUS_UID`.
    previous_uid: String,
    /// The objects that the scenario has created outside its namespace.
    cluster_scoped: Vec<Value>,
    /// Whether an earlier step had a `wait`.
    caches_may_lag: bool,
}

impl<'a> Player<'a> {
    fn new(cluster: &'a Cluster, side: Side) -> Self {
        let namespace = format!("s{:08x}", fastrand::u32(..));
        cluster.namespace(&namespace);
        Self {
            cluster,
            side,
            namespace,
            first_versions: HashMap::new(),
            previous_uid: String::new(),
            cluster_scoped: Vec::new(),
            caches_may_lag: false,
        }
    }

    fn play(&mut self, scenario: &Scenario) -> Result<(), String> {
        for (index, step) in scenario.steps.iter().enumerate() {
            if is_played_on(step, self.side)
                && let Err(failure) = self.play_step(step)
            {
                return Err(format!("Step {} {failure}", index + 1));
            }
        }
        Ok(())
    }

    /// Deletes what could affect later scenarios, such as a default `StorageClass`.
    fn clean_up(&self) {
        for object in &self.cluster_scoped {
            self.cluster.write(Verb::Delete.by(ADMIN), object);
        }
    }

    fn play_step(&mut self, template: &Value) -> Result<(), String> {
        // The other placeholders depend on the live object, and its name can depend on the namespace.
        let template = template.to_string().replace("$NS", &self.namespace);
        let target = self.target_of(&template);
        let before = self.cluster.read(&target);
        let step = self.fill_placeholders(&template, &target, &before.body);
        let expected = step.expectation(self.side);

        if self.caches_may_lag && (before.is_ok() || expected.wants_error_or_warning()) {
            self.await_caches(&step, &target);
        }
        let answer = self.send(&step, &target, step.dry_run);
        if step.wait > 0.0 {
            self.cluster.settle(&target);
            self.caches_may_lag = true;
        }
        if step.wait >= 1.0 {
            await_next_second();
        }
        let after = self.cluster.read(&target);
        self.remember(target, &before, &after.body);

        let describe = |wanted: String| {
            format!(
                "wanted {wanted:.600}, and got {} {:.600} {:?}",
                answer.code,
                answer.message(),
                answer.warnings
            )
        };
        expected.check_answer(&answer).map_err(describe)?;
        expected
            .check_stored(&before.body, &after.body)
            .map_err(describe)
    }

    /// The step's object in the scenario's namespace. It only says where the request goes, and is not what is sent.
    fn target_of(&self, template: &str) -> Value {
        let mut step: Value = serde_json::from_str(template).unwrap();
        let mut target = step["object"].take();
        target["metadata"]["namespace"] = json!(self.namespace);
        target
    }

    fn fill_placeholders(&self, template: &str, target: &Value, live: &Value) -> ScenarioStep {
        let first_version = self.first_versions.get(&self.cluster.path(target));
        let live_version = live["metadata"]["resourceVersion"].as_str();
        let live_uid = live["metadata"]["uid"].as_str();
        let filled = template
            .replace("$FIRST_RV", first_version.map_or("", String::as_str))
            .replace("$PREVIOUS_UID", &self.previous_uid)
            .replace("$RV", live_version.unwrap_or_default())
            .replace("$UID", live_uid.unwrap_or_default())
            .replace("$FILLER", &"x".repeat(FILLER_LENGTH));
        serde_json::from_str(&filled).unwrap()
    }

    fn remember(&mut self, target: Value, before: &Answer, after: &Value) {
        let Some(version) = after["metadata"]["resourceVersion"].as_str() else {
            return;
        };
        let uid = after["metadata"]["uid"].as_str().unwrap();
        uid.clone_into(&mut self.previous_uid);

        let path = self.cluster.path(&target);
        let was_created = !before.is_ok();
        if was_created && !path.contains("/namespaces/") {
            self.cluster_scoped.push(target);
        }
        self.first_versions
            .entry(path)
            .or_insert_with(|| version.to_owned());
    }

    /// No call tells what the watches of the guard and of the API server have seen, but a dry run shows it. So this
    /// repeats the step as a dry run until it gets the expected answer. Only the real call is judged.
    fn await_caches(&self, step: &ScenarioStep, target: &Value) {
        let expected = step.expectation(self.side);
        // A conflict depends on no watch, and kubectl's `--force` has no dry run.
        if expected.wants_conflict() || step.flags.iter().any(|flag| flag == "--force") {
            return;
        }
        holds_within(LONGEST_LAG, || {
            let dry_run = true;
            let answer = self.send(step, target, dry_run);
            expected.check_answer(&answer).is_ok()
        });
    }

    fn send(&self, step: &ScenarioStep, target: &Value, dry_run: bool) -> Answer {
        let actor = step.actor();
        if step.verb == Verb::KubectlApply {
            let mut flags: Vec<&str> = step.flags.iter().map(String::as_str).collect();
            if dry_run {
                flags.push("--dry-run=server");
            }
            return kubectl::apply(self.cluster, actor, &self.namespace, &flags, &step.object);
        }
        let write = Write {
            verb: step.verb,
            actor,
            dry_run,
            subresource: &step.subresource,
            body: step.body(),
        };
        self.cluster.write(write, target)
    }
}
