//! Predicts which immutable fields an apply of a manifest would fail on.

use anyhow::Result;
use serde_json::{Value, json};

use super::defaults::normalise_built_in;
use super::leftover::StayingBlock;
use crate::engine::{Action, Knowledge, Message, Outcome, admit};
use crate::model::{Class, Finding, LAST_APPLIED, Operation, Phase, Release, Sender, Write};
use crate::object::{Document, Json, Kind, Path, Side, managed};
use crate::policy::{Policy, Tool};
use crate::rules::PREDICTED;
use crate::rules::fields::immutable::{IMMUTABLE_FIELD, OMITTED_FIELD};
use crate::rules::merge::leftover::LEFTOVER_FIELD;
use crate::schema::{Schema, prune_and_default};

/// What a manifest would be applied over.
pub enum Baseline {
    /// An earlier manifest, taken to have been applied and to have settled.
    Manifest(Value),
    Live(Value),
}

pub struct Prediction {
    /// Its problem has the values that are fit to show.
    pub finding: Finding<'static>,
    /// Whether a forced sync would answer the failure by deleting data.
    pub loses_data: bool,
    pub guard_repairs: bool,
}

/// The live and the sent object, much as a webhook would see them. `crd` is the kind's definition, if it is known.
pub fn as_applied(
    kind: Kind<'_>,
    baseline: Baseline,
    mut sent: Value,
    crd: Option<&Value>,
) -> (Value, Value) {
    let is_manifest = matches!(baseline, Baseline::Manifest(_));
    let (Baseline::Manifest(mut live) | Baseline::Live(mut live)) = baseline;
    let version = sent["apiVersion"]
        .as_str()
        .and_then(|version| version.rsplit('/').next())
        .unwrap_or_default();
    let versions = crd
        .and_then(|crd| crd["spec"]["versions"].as_array())
        .into_iter()
        .flatten();
    let schema = versions
        .into_iter()
        .find(|entry| entry["name"] == version)
        .map(|entry| &entry["schema"]["openAPIV3Schema"]);
    let schema = schema.map(Value::to_string);
    let schema = schema
        .as_deref()
        .and_then(|schema| Document::parse(schema).ok());
    for object in [&mut live, &mut sent] {
        match &schema {
            Some(schema) => prune_and_default(object, Schema::root(schema.root())),
            None if kind.is_built_in() && kind != Kind::CRD => normalise_built_in(object, kind),
            None => {}
        }
    }
    if kind == Kind::JOB {
        default_completions(&mut live, &mut sent, is_manifest);
    }
    if is_manifest {
        settle(kind, &mut live, &sent);
    }
    (live, sent)
}

/// A Job with neither count gets one completion, which a later apply leaves in place.
fn default_completions(live: &mut Value, sent: &mut Value, live_is_manifest: bool) {
    let has_no_counts =
        |job: &Value| job["spec"]["completions"].is_null() && job["spec"]["parallelism"].is_null();
    let one = json!({"spec": {"completions": 1}});
    if live_is_manifest && has_no_counts(live) {
        json_patch::merge(live, &one);
    }
    if sent["spec"]["completions"].is_null()
        && (has_no_counts(sent)
            || live["spec"]["completions"] == 1
                && live["spec"]["parallelism"].as_u64().unwrap_or(1) == 1)
    {
        json_patch::merge(sent, &one);
    }
}

/// Adds what a cluster would have added.
fn settle(kind: Kind<'_>, live: &mut Value, sent: &Value) {
    let spec = &live["spec"];
    let added = match kind {
        Kind::CLAIM => {
            json!({"status": {"phase": "Bound", "capacity": spec["resources"]["requests"]}})
        }
        Kind::VOLUME if spec["claimRef"].is_object() => json!({"status": {"phase": "Bound"}}),
        Kind::CRD => {
            let storage = spec["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|version| version["storage"] == true);
            let stored: Vec<_> = storage.map(|version| &version["name"]).collect();
            json!({"status": {"storedVersions": stored, "conditions": [{"type": "Established", "status": "True"}]}})
        }
        // Any other address in the new manifest may be the very one that the cluster gave it.
        Kind::SERVICE if spec["clusterIP"].is_null() && sent["spec"]["clusterIP"] == "None" => {
            json!({"spec": {"clusterIP": "(assigned)"}})
        }
        _ => json!({}),
    };
    // The annotation shows the rules that Git set every field.
    let metadata = json!({"metadata": {"managedFields": null, "annotations": {LAST_APPLIED: live.to_string()}}});
    json_patch::merge(live, &added);
    json_patch::merge(live, &metadata);
}

pub fn predict(
    policy: &Policy,
    release: Release,
    baseline: Baseline,
    sent: Value,
    crd: Option<&Value>,
) -> Result<Vec<Prediction>> {
    let text = |key: &str| sent[key].as_str().unwrap_or_default().to_owned();
    let (api_version, kind_name) = (text("apiVersion"), text("kind"));
    let (kind, version) = Kind::with_version(&api_version, &kind_name);
    let (Baseline::Manifest(earlier) | Baseline::Live(earlier)) = &baseline;
    let staying = StayingBlock::of(
        kind,
        earlier,
        matches!(baseline, Baseline::Manifest(_)),
        &sent,
    );
    let (mut live, mut sent) = as_applied(kind, baseline, sent, crd);
    staying.inspect(|block| block.put_into(&mut live, &mut sent));
    // An apply keeps the live stamps. `check` reports those in a manifest by themselves.
    let [stamp, created] =
        ["resourceVersion", "creationTimestamp"].map(|key| &live["metadata"][key]);
    let stamps =
        json!({"metadata": {"resourceVersion": stamp, "creationTimestamp": created, "uid": null}});
    json_patch::merge(&mut sent, &stamps);

    let texts = [
        live,
        sent,
        crd.map_or(Value::Null, |crd| json!({"spec": crd["spec"]})),
    ]
    .map(|value| value.to_string());
    let (live, sent, crd) = (
        Document::parse(&texts[0])?,
        Document::parse(&texts[1])?,
        Document::parse(&texts[2])?,
    );
    let (live, sent, mut knowledge) = (live.root(), sent.root(), Knowledge::empty());
    knowledge.add(Kind::CRD, crd.root());
    let sender = Sender {
        field_manager: Tool::OWN_FIELD_MANAGER.into(),
        ..Sender::default()
    };
    let namespace = sent.at("metadata.namespace").string();
    let facts = knowledge.facts(kind, version, &namespace);
    let (operation, release) = (Operation::Update, Some(release));
    let write = Write {
        operation,
        dry_run: false,
        kind,
        namespace: &namespace,
        sender: &sender,
        live,
        sent,
        release,
    };
    let mut decision = admit(policy, write, facts, Phase::Mutate)?;
    if kind == Kind::VOLUME {
        let later = admit(policy, write, facts, Phase::Validate)?
            .outcomes
            .into_iter();
        let losses: Vec<_> = later
            .filter(|it| it.finding.rule.class == Class::Loss && it.action != Action::Allowed)
            .collect();
        decision.holds_data |= !losses.is_empty();
        decision.outcomes.extend(losses);
    }

    let entries = managed::entries(live.get("metadata"));
    let by_git = || {
        entries
            .iter()
            .filter(|entry| policy.managers.is_field_manager(&entry.manager))
    };
    let git_set = |path: &Path| {
        entries.is_empty() || by_git().any(|entry| entry.owns(live, Side::Live, path))
    };
    // An update's entry also lists the defaults, and its sender's next patch clears them.
    let git_removes = |path: &Path| by_git().any(|entry| entry.owns(live, Side::Live, path));
    let is_failure = |Outcome { finding, .. }: &&Outcome| match finding.rule {
        // An apply removes only what Git had set.
        rule if *rule == OMITTED_FIELD => finding.sent.is_present() || git_set(&finding.path),
        rule if *rule == LEFTOVER_FIELD => !git_removes(&finding.path),
        rule => PREDICTED.contains(&rule),
    };
    let failures: Vec<_> = decision
        .outcomes
        .iter()
        .filter(is_failure)
        .filter(|it| !may_pass(kind, it))
        .collect();
    let in_one_selector =
        |a: &&Outcome, b: &&Outcome| selector_of(a).is_some() && selector_of(a) == selector_of(b);
    let prediction = |group: &[&Outcome]| {
        let mut finding = group[0].finding.clone();
        if let Some(path) = selector_of(group[0]).filter(|_| group.len() > 1) {
            let [live, sent] = [live, sent].map(|object| path.keys().fold(object, Json::get));
            finding = Finding {
                rule: &IMMUTABLE_FIELD,
                path,
                live,
                sent,
                problem: "cannot be changed".into(),
                ..finding
            };
        }
        let outcome = &Outcome {
            finding,
            action: group[0].action,
        };
        let (message, finding) = (Message { kind, outcome }, &outcome.finding);
        let (live, sent) = (message.live(), message.sent());
        let (problem, remedy) = match finding.live.is_present() || finding.sent.is_present() {
            _ if *finding.rule == OMITTED_FIELD => (
                format!("cannot be removed (live {live})"),
                "Put it back".into(),
            ),
            true => (
                format!("{} (live {live}, sent {sent})", finding.problem),
                message.remedy().into_owned(),
            ),
            false => (finding.problem.to_string(), message.remedy().into_owned()),
        };
        Prediction {
            finding: Finding::at(finding.rule, finding.path.clone(), problem, remedy),
            loses_data: decision.holds_data,
            guard_repairs: group
                .iter()
                .all(|it| matches!(it.action, Action::Repaired | Action::Withheld)),
        }
    };
    Ok(failures.chunk_by(in_one_selector).map(prediction).collect())
}

/// Changes to one selector are one problem, with one remedy.
fn selector_of(outcome: &Outcome<'_>) -> Option<Path> {
    Some(Path::of("spec.selector")).filter(|selector| outcome.finding.path.starts_with(selector))
}

/// Differences between manifests that an apply can get past.
fn may_pass(kind: Kind<'_>, outcome: &Outcome<'_>) -> bool {
    let (added, removed) = (
        outcome.finding.live.is_absent(),
        outcome.finding.sent.is_absent(),
    );
    match outcome
        .finding
        .path
        .keys()
        .last()
        .filter(|_| kind.is_built_in())
    {
        // The API server keeps a copy of these, and fills them in again from it.
        Some("dataSource" | "dataSourceRef" | "podCIDR" | "podCIDRs" | "serviceAccountName") => {
            removed
        }
        // The cluster may have given the Pod that very value.
        Some("nodeName" | "priority" | "priorityClassName" | "imagePullPolicy") => {
            kind == Kind::POD && (added || removed)
        }
        Some("selector") => {
            kind == Kind::JOB && added && outcome.finding.sent.text().contains("controller-uid")
        }
        _ => false,
    }
}

pub struct AppliedObjects {
    pub live: Value,
    pub sent: Value,
}
pub fn objects_as_applied(
    kind: Kind<'_>,
    baseline: Baseline,
    sent: Value,
    crd: Option<&Value>,
) -> AppliedObjects {
    let (live, sent) = as_applied(kind, baseline, sent, crd);
    AppliedObjects { live, sent }
}
