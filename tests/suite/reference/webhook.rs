//! Sends the example of each of the webhook's rules to a running guard.
//!
//! The requests do not go through the API server, because its uids and resourceVersions would differ in every run.

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::example::{Example, Section};
use crate::support::{ADMIN, Actor, Cluster, Guard, Verb, holds_within, items};

const CONFIG: &str = "frozen: [{kind: Ingress, path: spec.ingressClassName}]";
/// How long the guard's watches may take to show the objects of an example.
const WATCH_DELAY: std::time::Duration = std::time::Duration::from_secs(30);
/// `$FILLER` stands for this many letters, which is more than an object's annotations may hold.
const FILLER_LETTERS: usize = 300_000;
/// This replaces any time in a message, since that depends on when the test runs.
const FIXED_TIME: &str = "2026-12-08T10:00:00Z";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    #[serde(rename = "as")]
    actor: String,
    /// The objects that the guard has to know of, with their status.
    #[serde(default)]
    cluster: Vec<Value>,
    /// The object before the request. It is null for a create.
    #[serde(default)]
    live: Value,
    /// A merge patch that makes the sent object out of the live one. It is null for a delete.
    #[serde(default)]
    sent: Value,
    /// Whether the sent object gets the last-applied annotation, as in a client-side apply.
    #[serde(default, rename = "clientSide")]
    is_client_side: bool,
}

pub fn sections(cluster: &Cluster) -> Vec<Section> {
    let examples = Example::<Input>::load("webhook.yaml");
    cluster.namespace("shop");
    for object in examples.iter().flat_map(|example| &example.input.cluster) {
        cluster.apply(object);
        cluster.write(Verb::Patch.by(ADMIN).status(), object).ok();
    }
    let kubeconfig = cluster.kubeconfig();
    let guard = Guard::start(CONFIG, &["--kubeconfig", kubeconfig.to_str().unwrap()]);

    let mut sections = Vec::new();
    for example in examples {
        let output = answer(&guard, &example.rule, &example.input.review());
        sections.push(example.with_output(output));
    }
    sections
}

impl Input {
    fn sent_object(&self) -> Value {
        let mut object = self.live.clone();
        json_patch::merge(&mut object, &self.sent);
        if self.is_client_side {
            let manifest = json!(object.to_string());
            object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                manifest;
        }
        object
    }

    fn review(&self) -> String {
        let sent = self.sent_object();
        let (operation, object) = match (&self.live, &sent) {
            (Value::Null, _) => ("CREATE", &sent),
            (_, Value::Null) => ("DELETE", &self.live),
            _ => ("UPDATE", &sent),
        };
        let api_version = object["apiVersion"].as_str().unwrap();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let actor = Actor::named(&self.actor);
        let request = json!({
            "uid": "1",
            "operation": operation,
            "kind": {"group": group, "version": version, "kind": object["kind"]},
            "namespace": object["metadata"]["namespace"],
            "name": object["metadata"]["name"],
            "userInfo": {"username": actor.user},
            "options": {"fieldManager": actor.manager},
            "oldObject": self.live,
            "object": sent,
        });
        let review = json!({"request": request}).to_string();
        review.replace("$FILLER", &"x".repeat(FILLER_LETTERS))
    }
}

/// The refusal or the warnings of the first webhook in which the rule finds something.
fn answer(guard: &Guard, rule: &str, review: &str) -> String {
    let has_finding = |response: &&Value| response["auditAnnotations"][rule].is_string();
    let mut responses = Vec::new();
    holds_within(WATCH_DELAY, || {
        responses = ["/mutate", "/validate"]
            .map(|route| guard.review(route, &review))
            .to_vec();
        responses.iter().any(|response| has_finding(&response))
    });
    let Some(response) = responses.iter().find(has_finding) else {
        panic!("the example of {rule} has no such finding: {responses:?}");
    };

    let lines: Vec<String> = if response["allowed"] == true {
        let warnings = items(&response["warnings"]).iter();
        warnings
            .map(|warning| format!("Warning: {}", warning.as_str().unwrap()))
            .collect()
    } else {
        vec![response["status"]["message"].as_str().unwrap().to_owned()]
    };
    let time = Regex::new(r"\d{4}-\d\d-\d\dT[\d:]+Z").unwrap();
    time.replace_all(&lines.join("\n"), FIXED_TIME).into_owned()
}
