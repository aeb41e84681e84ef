//! The format is in `tests/scenarios/README.md`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{ADMIN, Actor, Answer, Cluster, Verb, Write, repository, run, yaml_documents};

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
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    subresource: String,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    wait: f64,
    only: Option<Side>,
    bare: Option<Expectation>,
    guarded: Option<Expectation>,
    both: Option<Expectation>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Expectation {
    error: Value,
    error_not: Option<String>,
    code: Option<u16>,
    warning: Option<String>,
    quiet: bool,
    stored: BTreeMap<String, Value>,
    unchanged: Vec<String>,
    absent: Vec<String>,
}

/// kubectl does not show the HTTP code.
const KUBECTL_FAILED: u16 = 999;

impl Scenario {
    pub fn holds_on(&self, minor: u32) -> bool {
        (self.since.unwrap_or(0)..=self.until.unwrap_or(minor)).contains(&minor)
    }
}

pub fn load(folder: &str) -> Vec<Scenario> {
    let files =
        ignore::WalkBuilder::new(repository("tests/scenarios").join(folder)).sort_by_file_name(Ord::cmp).build();
    let files =
        files.map(|entry| entry.unwrap().into_path()).filter(|path| path.extension().is_some_and(|e| e == "yaml"));
    files.flat_map(|path| yaml_documents(&std::fs::read_to_string(path).unwrap())).collect()
}

pub fn play_all(cluster: &Cluster, scenarios: &[Scenario], side: Side) {
    let playable: Vec<_> = scenarios.iter().filter(|scenario| scenario.holds_on(cluster.minor)).collect();
    let failure = |scenario: &&Scenario| {
        play(cluster, scenario, side).err().map(|error| format!("{}: {} {error}", scenario.name, scenario.story))
    };
    let failures: Vec<_> = playable.iter().filter_map(failure).collect();
    assert!(!playable.is_empty() && failures.is_empty(), "{side:?} on 1.{}:\n{}", cluster.minor, failures.join("\n"));
    println!("{} scenarios hold {side:?} on 1.{}", playable.len(), cluster.minor);
}

fn play(cluster: &Cluster, scenario: &Scenario, side: Side) -> Result<(), String> {
    let namespace = format!("s{:08x}", fastrand::u32(..));
    cluster.namespace(&namespace);
    let (mut first_versions, mut cluster_scoped) = (HashMap::new(), Vec::new());
    let result = (1..).zip(&scenario.steps).try_for_each(|(number, step)| {
        let text = step.to_string().replace("$NS", &namespace);
        let mut address = serde_json::from_str::<Value>(&text).unwrap()["object"].take();
        address["metadata"]["namespace"] = json!(namespace);
        let (path, before) = (cluster.path(&address), cluster.read(&address));
        let live = |key: &str| before.body["metadata"][key].as_str().unwrap_or_default();
        let text = text.replace("$FIRST_RV", first_versions.get(&path).map_or("", String::as_str));
        let step: Step =
            serde_json::from_str(&text.replace("$RV", live("resourceVersion")).replace("$UID", live("uid"))).unwrap();
        if step.only.is_some_and(|only| only != side) {
            return Ok(());
        }

        let answer = send(cluster, &step, &address, &namespace);
        std::thread::sleep(Duration::from_secs_f64(step.wait));
        let after = cluster.read(&address);
        if let Some(version) = after.body["metadata"]["resourceVersion"].as_str() {
            first_versions.entry(path.clone()).or_insert_with(|| version.to_owned());
            cluster_scoped.extend((!before.is_ok() && !path.contains("/namespaces/")).then_some(address));
        }
        let expected = if side == Side::Bare { step.bare } else { step.guarded }.or(step.both).unwrap_or_default();
        let checked = expected.check_answer(&answer).and_then(|()| expected.check_stored(&before.body, &after.body));
        checked.map_err(|wanted| {
            format!("Step {number} wanted {wanted}, and got {} {} {:?}", answer.code, answer.message(), answer.warnings)
        })
    });
    for object in cluster_scoped {
        cluster.write(Verb::Delete.by(ADMIN), &object);
    }
    result
}

fn send(cluster: &Cluster, step: &Step, address: &Value, namespace: &str) -> Answer {
    let actor = Actor::named(step.r#as.as_deref().unwrap_or("admin"));
    let actor = Actor { manager: step.manager.as_deref().unwrap_or(actor.manager), ..actor };
    if step.r#do != Verb::KubectlApply {
        let body = Some(step.ops.as_ref().unwrap_or(&step.object));
        return cluster.write(
            Write { verb: step.r#do, actor, dry_run: step.dry_run, subresource: &step.subresource, body },
            address,
        );
    }
    let mut kubectl = cluster.client("kubectl");
    kubectl.args(["apply", "-f-", "--validate=false", "-n", namespace, "--field-manager", actor.manager]);
    let outcome =
        run(kubectl.args(["--as", actor.user, "--as-group", actor.group]).args(&step.flags), step.object.to_string());
    let warnings = outcome.stderr.lines().filter(|line| line.starts_with("Warning:")).map(str::to_owned).collect();
    Answer {
        code: if outcome.code == 0 { 200 } else { KUBECTL_FAILED },
        body: json!({"message": outcome.stderr}),
        warnings,
    }
}

fn require(holds: bool, wanted: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(wanted()) }
}

impl Expectation {
    fn check_answer(&self, answer: &Answer) -> Result<(), String> {
        let matches = |pattern: &str, text: &str| Regex::new(&format!("(?s){pattern}")).unwrap().is_match(text);
        require(answer.is_ok() == self.error.is_null(), || format!("the error {}", self.error))?;
        let patterns = self.error.as_array().map_or(std::slice::from_ref(&self.error), Vec::as_slice);
        for pattern in patterns.iter().filter_map(Value::as_str) {
            require(matches(pattern, answer.message()), || format!("an error like {pattern}"))?;
        }
        if let Some(pattern) = &self.error_not {
            require(!matches(pattern, answer.message()), || format!("no error like {pattern}"))?;
        }
        if let Some(code) = self.code {
            require([code, KUBECTL_FAILED].contains(&answer.code), || format!("code {code}"))?;
        }
        if let Some(pattern) = &self.warning {
            require(matches(pattern, &answer.guard_warnings()), || format!("a warning like {pattern}"))?;
        }
        let is_quiet = answer.guard_warnings().is_empty() && !answer.message().contains("gitops-guard");
        require(is_quiet || !self.quiet, || "no word from the guard".to_owned())
    }

    fn check_stored(&self, before: &Value, after: &Value) -> Result<(), String> {
        let stored = self.stored.iter().map(|(pointer, value)| (pointer, Some(value)));
        let unchanged =
            self.unchanged.iter().map(|pointer| (pointer, Some(before.pointer(pointer).unwrap_or(&Value::Null))));
        stored.chain(unchanged).chain(self.absent.iter().map(|pointer| (pointer, None))).try_for_each(
            |(pointer, wanted)| {
                require(after.pointer(pointer) == wanted, || {
                    format!("{wanted:?} at {pointer}, not {:?}", after.pointer(pointer))
                })
            },
        )
    }
}
