//! A step that the real kubectl sends.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Actor, Answer, Cluster, run};

/// kubectl does not print the HTTP code, so it is made to log its requests. The code of a failure is that of the last
/// refused write, or 0 if kubectl gave up by itself.
pub fn apply<'a>(
    cluster: &Cluster,
    actor: Actor,
    namespace: &str,
    flags: impl Iterator<Item = &'a str>,
    object: &Value,
) -> Answer {
    let mut kubectl = cluster.client("kubectl");
    kubectl.args([
        "apply",
        "-f-",
        "--validate=false",
        "-n",
        namespace,
        "--field-manager",
        actor.manager,
    ]);
    kubectl.args([
        "--as",
        actor.user,
        "--as-group",
        actor.group,
        "--vmodule=round_trippers=6",
    ]);
    let outcome = run(kubectl.args(flags), object.to_string());

    let (requests, said): (Vec<_>, Vec<_>) = outcome
        .stderr
        .lines()
        .partition(|line| line.contains("round_trippers.go"));
    let refused_write =
        Regex::new(r#"\b(?:POST|PUT|PATCH|DELETE)\b.*[ "]([45]\d\d) [A-Z]"#).unwrap();
    let refusal = requests
        .iter()
        .rev()
        .find_map(|line| refused_write.captures(line)?[1].parse().ok());
    Answer {
        code: if outcome.code == 0 {
            200
        } else {
            refusal.unwrap_or(0)
        },
        body: json!({"message": said.join("\n")}),
        warnings: said
            .into_iter()
            .filter(|line| line.starts_with("Warning:"))
            .map(str::to_owned)
            .collect(),
    }
}
