//! `gitops-guard doctor`

mod backend;

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use crate::cli::options::ClusterOptions;
use crate::cluster::{Cluster, Registration, Webhook};
use crate::model::Phase;
use crate::object::text::printable;
use crate::output::{self, Format, Status};
use crate::rules::identity::stamps::SET_ON_CREATE;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Grade {
    Ok,
    /// It could not be checked from here, which the dry run makes up for.
    Skipped,
    Fault,
}

#[derive(Serialize)]
struct Check {
    #[serde(rename = "check")]
    name: &'static str,
    #[serde(rename = "status")]
    grade: Grade,
    detail: String,
    fix: Option<&'static str>,
}

impl Check {
    fn ok(name: &'static str, detail: String) -> Self {
        Self { name, grade: Grade::Ok, detail, fix: None }
    }

    fn skipped(name: &'static str, detail: String) -> Self {
        Self { grade: Grade::Skipped, ..Self::ok(name, detail) }
    }

    fn fault(name: &'static str, detail: String, fix: &'static str) -> Self {
        Self { name, grade: Grade::Fault, detail, fix: Some(fix) }
    }
}

fn is_ours(webhook: &Webhook) -> bool {
    webhook.name.ends_with(".gitops-guard.io")
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let cluster = arguments.connection.connect().await?;
    let (mutating, validating) =
        (cluster.registrations(Phase::Mutate).await?, cluster.registrations(Phase::Validate).await?);
    let mut checks = vec![registration(Phase::Mutate, &mutating), registration(Phase::Validate, &validating)];
    checks.extend(order(&mutating));

    let ours: Vec<_> = mutating
        .iter()
        .chain(&validating)
        .flat_map(|found| found.webhooks.iter().filter(|w| is_ours(w)).map(move |w| (found, w)))
        .collect();
    if !ours.is_empty() {
        let namespace = arguments.connection.namespace.as_deref().unwrap_or("default");
        let (dry_run, mut seen) = (dry_run(&cluster, namespace).await?, HashSet::new());
        for (registration, webhook) in ours {
            if seen.insert((backend::name(webhook), webhook.ca_bundle())) {
                checks.extend(backend::check(&cluster, registration, webhook, dry_run.grade == Grade::Ok).await);
            }
        }
        checks.push(dry_run);
    }
    let faults = checks.iter().filter(|check| check.grade == Grade::Fault).count();
    match arguments.output {
        Format::Json => output::json(&serde_json::json!({"healthy": faults == 0, "checks": checks}))?,
        Format::Human => output::print(&text(&checks)?)?,
    }
    Ok(Status::of(faults, 0))
}

fn registration(phase: Phase, all: &[Registration]) -> Check {
    match all.iter().find(|registration| registration.webhooks.iter().any(is_ours)) {
        Some(found) => Check::ok("registration", format!("{found} exists")),
        None => Check::fault(
            "registration",
            format!("the {} is missing: none has a webhook named *.gitops-guard.io", Registration::kind(phase)),
            "install the chart, or run `helm upgrade` to put it back",
        ),
    }
}

fn order(mutating: &[Registration]) -> Option<Check> {
    let ours = mutating
        .iter()
        .filter(|registration| registration.webhooks.iter().any(is_ours))
        .map(Registration::name)
        .max()?;
    let later: Vec<_> = mutating
        .iter()
        .filter(|other| other.name() > ours && !other.webhooks.is_empty())
        .map(Registration::name)
        .collect();
    Some(if later.is_empty() {
        Check::ok("order", "no other mutating webhook runs after the guard".into())
    } else {
        let detail =
            format!("these mutators run after the guard, so what they set looks like a change: {}", later.join(", "));
        Check::fault("order", detail, "set the chart's webhook.name to a name that sorts after theirs")
    })
}

async fn dry_run(cluster: &Cluster, namespace: &str) -> Result<Check> {
    let answer = cluster.probe(namespace).await?;
    // The validating webhook warns too, in other words, and must not stand in for the mutating one.
    let is_guard = |text: &String| text.contains("gitops-guard: ") && text.contains(SET_ON_CREATE);
    Ok(match answer.error {
        _ if answer.warnings.iter().chain(&answer.error).any(is_guard) => {
            Check::ok("dry run", format!("a write in namespace {namespace} came back with the guard's warning"))
        }
        Some(error) => Check::fault(
            "dry run",
            format!("the API server refused it: {error}"),
            "mend the faults above, or pass -n with a namespace in which you may create ConfigMaps",
        ),
        None => Check::fault(
            "dry run",
            format!("a write in namespace {namespace} came back without the guard's warning"),
            "mend the faults above; if there are none, pass -n with a namespace that is neither excluded nor in mode off, and check that the API server may reach the pods",
        ),
    })
}

fn text(checks: &[Check]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for Check { name, grade, detail, fix } in checks {
        let (style, word) = match grade {
            Grade::Ok => (output::GOOD, "ok"),
            Grade::Skipped => (output::DOUBTFUL, "skip"),
            Grade::Fault => (output::BAD, "FAULT"),
        };
        writeln!(text, "{style}{word:<5}{style:#} {name:<12}  {}", printable(detail, 1_000))?;
        fix.iter().try_for_each(|fix| writeln!(text, "{:<19} fix: {fix}", ""))?;
    }
    Ok(text)
}
