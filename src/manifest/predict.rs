//! Predicts, for `check`, which immutable fields an apply of a manifest would fail on.
//!
//! The engine reviews the apply as it would in the webhook. This file builds that write, drops the findings that would
//! not fail a real apply, and words the rest for a report.

use anyhow::Result;
use serde_json::{Value, json};

use super::applied::{AppliedObjects, Baseline, objects_as_applied};
use super::leftover::LeftoverRollingUpdate;
use crate::engine::{Action, Decision, Knowledge, Message, Outcome, admit};
use crate::model::{Class, Finding, Operation, Phase, Release, Sender, Write};
use crate::object::{Document, Kind, Path, Side, managed};
use crate::policy::{Policy, Tool};
use crate::rules::fields::immutable::{IMMUTABLE_FIELD, OMITTED_FIELD};
use crate::rules::merge::leftover::LEFTOVER_FIELD;
use crate::rules::{Facts, PREDICTED};

const SELECTOR: &str = "spec.selector";

/// One reason why an apply would fail.
pub struct Prediction {
    /// The finding holds no values. Those that are safe to print are in the text of its problem.
    pub finding: Finding<'static>,
    /// Whether a forced sync would react to the failure by deleting data.
    pub loses_data: bool,
    /// Whether the webhook would repair the write, where it is installed.
    pub guard_repairs: bool,
}

/// The failures of applying `sent` over `baseline`. `crd` is the definition of their kind, if it is known.
pub fn predict(
    policy: &Policy,
    release: Release,
    baseline: Baseline,
    sent: Value,
    crd: Option<&Value>,
) -> Result<Vec<Prediction>> {
    let api_version = sent["apiVersion"].as_str().unwrap_or_default().to_owned();
    let kind_name = sent["kind"].as_str().unwrap_or_default().to_owned();
    let (kind, version) = Kind::with_version(&api_version, &kind_name);

    let objects = objects_for_review(kind, baseline, sent, crd);
    let live_text = objects.live.to_string();
    let sent_text = objects.sent.to_string();
    let live = Document::parse(&live_text)?;
    let sent = Document::parse(&sent_text)?;

    let namespace = sent.root().at("metadata.namespace").string();
    let sender = Sender {
        field_manager: Tool::OWN_FIELD_MANAGER.into(),
        ..Sender::default()
    };
    let write = Write {
        operation: Operation::Update,
        dry_run: false,
        kind,
        namespace: &namespace,
        sender: &sender,
        live: live.root(),
        sent: sent.root(),
        release: Some(release),
    };
    let knowledge = knowledge_of(crd)?;
    let decision = decide(policy, write, knowledge.facts(kind, version, &namespace))?;

    let failures = failures_among(&decision.outcomes, policy, &write);
    let mut predictions = Vec::new();
    // All the changes to one selector are one problem, with one remedy.
    for group in failures.chunk_by(|one, next| is_in_selector(one) && is_in_selector(next)) {
        predictions.push(Prediction {
            finding: worded_for_report(kind, &as_one_outcome(group, &write)),
            loses_data: decision.holds_data,
            guard_repairs: group.iter().all(|outcome| is_repairable(outcome)),
        });
    }
    Ok(predictions)
}

fn objects_for_review(
    kind: Kind<'_>,
    baseline: Baseline,
    sent: Value,
    crd: Option<&Value>,
) -> AppliedObjects {
    let leftover = LeftoverRollingUpdate::of(kind, &baseline, &sent);
    let mut objects = objects_as_applied(kind, baseline, sent, crd);
    if let Some(leftover) = leftover {
        leftover.add_to(&mut objects);
    }
    // A resourceVersion or uid in a manifest is reported by `exported_fields`, so it must not be reported here too.
    let live_metadata = &objects.live["metadata"];
    let server_set_metadata = json!({"metadata": {
        "resourceVersion": live_metadata["resourceVersion"],
        "creationTimestamp": live_metadata["creationTimestamp"],
        "uid": null,
    }});
    json_patch::merge(&mut objects.sent, &server_set_metadata);
    objects
}

/// What the engine would know of a cluster that has only this CRD.
fn knowledge_of(crd: Option<&Value>) -> Result<Knowledge> {
    let definition = crd.map_or(Value::Null, |crd| json!({"spec": crd["spec"]}));
    let text = definition.to_string();
    let mut knowledge = Knowledge::empty();
    knowledge.add(Kind::CRD, Document::parse(&text)?.root());
    Ok(knowledge)
}

fn decide<'a>(policy: &'a Policy, write: Write<'a>, facts: Facts<'a>) -> Result<Decision<'a>> {
    let mut decision = admit(policy, write, facts, Phase::Mutate)?;
    // A valid update of a PersistentVolume can still destroy its data, and only the validating phase checks for that.
    if write.kind == Kind::VOLUME {
        for outcome in admit(policy, write, facts, Phase::Validate)?.outcomes {
            if outcome.finding.rule.class == Class::Loss && outcome.action != Action::Allowed {
                decision.holds_data = true;
                decision.outcomes.push(outcome);
            }
        }
    }
    Ok(decision)
}

/// The outcomes on which a real apply would fail. The engine has seen the manifest as the whole object, whereas an
/// apply merges it into the live one.
fn failures_among<'o, 'a>(
    outcomes: &'o [Outcome<'a>],
    policy: &Policy,
    write: &Write<'_>,
) -> Vec<&'o Outcome<'a>> {
    let entries = managed::entries(write.live.get("metadata"));
    let git_owns = |path: &Path| {
        entries.iter().any(|entry| {
            policy.managers.is_field_manager(&entry.manager)
                && entry.owns(write.live, Side::Live, path)
        })
    };

    let mut failures = Vec::new();
    for outcome in outcomes {
        let finding = &outcome.finding;
        let fails = if *finding.rule == OMITTED_FIELD {
            // An apply removes only what Git had set. With no managedFields, Git is taken to have set everything.
            finding.sent.is_present() || entries.is_empty() || git_owns(&finding.path)
        } else if *finding.rule == LEFTOVER_FIELD {
            // If a GitOps manager owns the field, it wrote with an Update operation, whose managedFields entry also
            // lists the defaults. That manager's next patch clears them.
            !git_owns(&finding.path)
        } else {
            PREDICTED.contains(&finding.rule)
        };
        if fails && !may_pass_anyway(write.kind, finding) {
            failures.push(outcome);
        }
    }
    failures
}

/// Whether two manifests differ in a field that the cluster may fill in, so that the apply can pass all the same.
fn may_pass_anyway(kind: Kind<'_>, finding: &Finding<'_>) -> bool {
    if !kind.is_built_in() {
        return false;
    }
    let is_added = finding.live.is_absent();
    let is_removed = finding.sent.is_absent();
    match finding.path.keys().next_back() {
        // The API server has a copy of each of these in another field, and restores a removed one from that copy.
        Some("dataSource" | "dataSourceRef" | "podCIDR" | "podCIDRs" | "serviceAccountName") => {
            is_removed
        }
        // The cluster may have given the Pod that very value.
        Some("nodeName" | "priority" | "priorityClassName" | "imagePullPolicy") => {
            kind == Kind::POD && (is_added || is_removed)
        }
        // An exported Job has the selector that the cluster generated for it.
        Some("selector") => {
            kind == Kind::JOB && is_added && finding.sent.text().contains("controller-uid")
        }
        _ => false,
    }
}

fn is_in_selector(outcome: &Outcome<'_>) -> bool {
    outcome.finding.path.starts_with(&Path::of(SELECTOR))
}

/// Whether the webhook would repair the finding. `Withheld` counts, since that repair is made once the write's other
/// faults are fixed.
fn is_repairable(outcome: &Outcome<'_>) -> bool {
    matches!(outcome.action, Action::Repaired | Action::Withheld)
}

/// Merges a group into one outcome. The group is a single outcome, or several inside the selector, which become one
/// change of the whole selector.
fn as_one_outcome<'a>(group: &[&Outcome<'a>], write: &Write<'a>) -> Outcome<'a> {
    let mut finding = group[0].finding.clone();
    if group.len() > 1 {
        finding.rule = &IMMUTABLE_FIELD;
        finding.path = Path::of(SELECTOR);
        finding.live = write.live.at(SELECTOR);
        finding.sent = write.sent.at(SELECTOR);
        finding.problem = "cannot be changed".into();
    }
    Outcome {
        finding,
        action: group[0].action,
    }
}

/// The finding for a report, with its values moved into the text of the problem. They are formatted as in the webhook's
/// message, which hides the values of a Secret.
fn worded_for_report(kind: Kind<'_>, outcome: &Outcome<'_>) -> Finding<'static> {
    let finding = &outcome.finding;
    let message = Message { kind, outcome };
    let live = message.live();
    let sent = message.sent();
    if *finding.rule == OMITTED_FIELD {
        let problem = format!("cannot be removed (live {live})");
        return Finding::at(finding.rule, finding.path.clone(), problem, "Put it back");
    }
    let problem = if finding.live.is_present() || finding.sent.is_present() {
        format!("{} (live {live}, sent {sent})", finding.problem)
    } else {
        finding.problem.to_string()
    };
    Finding::at(
        finding.rule,
        finding.path.clone(),
        problem,
        message.remedy().into_owned(),
    )
}
