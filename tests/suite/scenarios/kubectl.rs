//! A scenario's client-side apply, which the real kubectl sends.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Actor, Answer, Cluster, run};

/// Runs `kubectl apply`, and gives its outcome the form of an API server's answer.
pub fn apply(
    cluster: &Cluster,
    actor: Actor,
    namespace: &str,
    flags: &[&str],
    object: &Value,
) -> Answer {
    let mut kubectl = cluster.client("kubectl");
    kubectl
        .args(["apply", "-f-", "--validate=false"])
        .args(["-n", namespace])
        .args(["--field-manager", actor.manager])
        .args(["--as", actor.user])
        .args(["--as-group", actor.group])
        // kubectl does not print the HTTP code of a failure, so it is made to log its requests.
        .arg("--vmodule=round_trippers=6")
        .args(flags);
    let outcome = run(&mut kubectl, object.to_string());

    let mut requests = Vec::new();
    let mut messages = Vec::new();
    let mut warnings = Vec::new();
    for line in outcome.stderr.lines() {
        if line.contains("round_trippers.go") {
            requests.push(line);
            continue;
        }
        messages.push(line);
        if line.starts_with("Warning:") {
            warnings.push(line.to_owned());
        }
    }
    let code = if outcome.code == 0 {
        200
    } else {
        // No write was refused if kubectl gave up by itself.
        code_of_last_refused_write(&requests).unwrap_or(0)
    };
    Answer {
        code,
        body: json!({"message": messages.join("\n")}),
        warnings,
    }
}

fn code_of_last_refused_write(logged_requests: &[&str]) -> Option<u16> {
    let refused_write =
        Regex::new(r#"\b(?:POST|PUT|PATCH|DELETE)\b.*[ "](?<code>[45]\d\d) [A-Z]"#).unwrap();
    let last = logged_requests
        .iter()
        .rev()
        .find_map(|line| refused_write.captures(line))?;
    last["code"].parse().ok()
}
