//! `gitops-guard review`

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::admission::Request;
use crate::engine::{Knowledge, Message, Verdict};
use crate::manifest::{Baseline, Contents, Source, as_applied};
use crate::model::{Phase, Release};
use crate::object::text::printable;
use crate::object::{Document, Kind};
use crate::output::{self, BAD, DOUBTFUL, Format, GOOD, Status};
use crate::policy::Policy;

pub struct Options<'a> {
    pub files: &'a [PathBuf],
    pub delete: bool,
    pub release: Release,
    pub crd: Option<&'a Path>,
    pub namespace_mode: Option<&'a str>,
    pub namespace_deletions: Option<&'a str>,
    pub field_manager: &'a str,
    pub user: &'a str,
    pub output: Format,
}

#[derive(Default, Serialize)]
struct Replay {
    object: String,
    manager: Option<&'static str>,
    allowed: bool,
    code: Option<u16>,
    reason: Option<&'static str>,
    findings: Vec<Entry>,
    patch: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Entry {
    phase: &'static str,
    rule: &'static str,
    action: &'static str,
    field: String,
    message: String,
}

pub fn run(policy: &Policy, options: &Options<'_>) -> Result<Status> {
    let crds = options
        .crd
        .map(|path| documents(path, read(path)?))
        .transpose()?;
    let review = read_review(options, crds.as_deref())?;

    let mut replay = Replay {
        allowed: true,
        ..Replay::default()
    };
    replay.add(options, policy, crds.as_deref(), &review, Phase::Mutate)?;
    if replay.allowed {
        let review = replay
            .patch
            .as_deref()
            .map(|patch| patched(&review, patch))
            .transpose()?
            .unwrap_or(review);
        replay.add(options, policy, crds.as_deref(), &review, Phase::Validate)?;
    }
    match options.output {
        Format::Json => output::json(&replay)?,
        Format::Human => output::print(&replay.text()?)?,
    }
    Ok(Status::of(replay.findings.len(), 0))
}

/// The review as the validating phase gets it.
fn patched(review: &str, patch: &RawValue) -> Result<String> {
    let mut review: Value =
        serde_json::from_str(review).context("cannot apply the patch to the review")?;
    json_patch::patch(
        &mut review["request"]["object"],
        &serde_json::from_str::<json_patch::Patch>(patch.get())?,
    )?;
    Ok(review.to_string())
}

/// The definition of `kind` among the documents that `--crd` gave.
fn definition<'a>(crds: Option<&'a [Value]>, kind: Kind<'_>) -> Result<Option<&'a Value>> {
    let defines = |crd: &&Value| {
        crd["spec"]["group"] == kind.group && crd["spec"]["names"]["kind"] == kind.name
    };
    let missing = || {
        format!(
            "the file given with --crd does not define {}",
            printable(&kind.to_string(), 320)
        )
    };
    crds.map(|crds| crds.iter().find(defines).with_context(missing))
        .transpose()
}

fn read(path: &Path) -> Result<Source> {
    Source::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn documents(path: &Path, source: Source) -> Result<Vec<Value>> {
    match Contents::of(source) {
        Contents::Parsed(file) => Ok(file.values().collect()),
        Contents::Template => bail!("{} is a Helm template; render it first", path.display()),
        Contents::Broken {
            line,
            column,
            problem,
        } => bail!("{}:{line}:{column}: {problem}", path.display()),
    }
}

fn read_review(options: &Options<'_>, crds: Option<&[Value]>) -> Result<String> {
    let mut all = Vec::new();
    for path in options.files {
        let source = read(path)?;
        // A captured review goes to the rules as it is, however deep it nests.
        if options.files.len() == 1
            && Document::parse(&source.text)
                .is_ok_and(|json| json.root().get("request").is_object())
        {
            return Ok(source.text);
        }
        all.extend(documents(path, source)?);
    }
    let is_manifest = |value: &Value| {
        value["apiVersion"].is_string()
            && value["kind"].is_string()
            && value["metadata"].is_object()
    };
    let identity = |manifest: &Value| {
        (
            manifest["kind"].clone(),
            manifest["metadata"]["name"].clone(),
        )
    };
    let (old, new) = match &all[..] {
        [review] if review["kind"] == "AdmissionReview" => return Ok(review.to_string()),
        [object] if options.delete && is_manifest(object) => {
            return Ok(deletion(options, object.clone()));
        }
        _ if options.delete => bail!("expected one manifest to delete"),
        [old, new] if is_manifest(old) && is_manifest(new) && identity(old) == identity(new) => {
            (old.clone(), new)
        }
        _ => bail!(
            "expected one AdmissionReview, or an old and a new manifest of the same object; for a deletion, add --delete"
        ),
    };
    let (kind, version) = Kind::with_version(
        new["apiVersion"].as_str().unwrap_or_default(),
        new["kind"].as_str().unwrap_or_default(),
    );
    let baseline = if old["metadata"]["managedFields"].is_array() {
        Baseline::Live(old)
    } else {
        Baseline::Manifest(old)
    };
    let (live, sent) = as_applied(kind, baseline, new.clone(), definition(crds, kind)?);
    let request = json!({
        "uid": "replay", "operation": "UPDATE", "kind": {"group": kind.group, "version": version, "kind": kind.name},
        "namespace": new["metadata"]["namespace"], "name": new["metadata"]["name"],
        "userInfo": {"username": options.user}, "options": {"fieldManager": options.field_manager},
        "oldObject": live, "object": sent,
    });
    Ok(json!({"request": request}).to_string())
}

/// The review of a delete by the tool that wrote `live`. With no status, a claim or volume counts as bound.
fn deletion(options: &Options<'_>, mut live: Value) -> String {
    let type_of = |key: &str| live[key].as_str().unwrap_or_default().to_owned();
    let (api_version, name) = (type_of("apiVersion"), type_of("kind"));
    let (kind, version) = Kind::with_version(&api_version, &name);
    if kind.is_claim_or_volume() && live["status"]["phase"].is_null() {
        live["status"] = json!({"phase": "Bound"});
    }
    if live["metadata"]["managedFields"].is_null() {
        live["metadata"]["managedFields"] = json!([{"manager": options.field_manager}]);
    }
    let user = if options.user.is_empty() {
        "system:serviceaccount:default:default"
    } else {
        options.user
    };
    let request = json!({
        "uid": "replay", "operation": "DELETE", "kind": {"group": kind.group, "version": version, "kind": kind.name},
        "namespace": live["metadata"][if kind == Kind::NAMESPACE { "name" } else { "namespace" }],
        "userInfo": {"username": user}, "oldObject": live,
    });
    json!({"request": request}).to_string()
}

impl Replay {
    fn add(
        &mut self,
        options: &Options<'_>,
        policy: &Policy,
        crds: Option<&[Value]>,
        review: &str,
        phase: Phase,
    ) -> Result<()> {
        let document = Document::parse(review)?;
        let request = Request::read(document.root())?;
        let crd = definition(crds, request.kind())?
            .unwrap_or(&Value::Null)
            .to_string();
        let mut knowledge = Knowledge::empty();
        knowledge.add(Kind::CRD, Document::parse(&crd)?.root());
        knowledge.label(
            &request.namespace,
            options.namespace_mode,
            options.namespace_deletions,
        );
        let facts = knowledge.facts(request.kind(), &request.version, &request.namespace);
        let decision = request
            .admit(policy, Some(options.release), facts, phase)
            .context("the webhook would allow this write unchecked")?;
        (self.object, self.manager) = (request.object(), decision.tool.map(Into::into));
        self.findings
            .extend(decision.outcomes.iter().map(|outcome| {
                Entry {
                    phase: phase.into(),
                    rule: outcome.finding.rule.id,
                    action: decision.action_name(outcome),
                    field: outcome.finding.path.to_string(),
                    message: Message {
                        kind: request.kind(),
                        outcome,
                    }
                    .to_string(),
                }
            }));
        match decision.verdict {
            Verdict::Allow => {}
            Verdict::Patch(patch) => self.patch = Some(RawValue::from_string(patch)?),
            Verdict::Deny(refusal) => {
                (self.allowed, self.code, self.reason) =
                    (false, Some(refusal.code()), Some(refusal.reason()));
            }
        }
        Ok(())
    }

    fn text(&self) -> Result<String, std::fmt::Error> {
        let verdict = match (self.code.zip(self.reason), &self.patch) {
            (Some((code, reason)), _) => format!("{BAD}denied{BAD:#} with {code} {reason}"),
            (None, Some(_)) => format!("{DOUBTFUL}allowed with a patch{DOUBTFUL:#}"),
            (None, None) => format!("{GOOD}allowed{GOOD:#}"),
        };
        let mut text = format!(
            "{}, sent by {}: {verdict}\n",
            self.object,
            self.manager.unwrap_or("no GitOps manager")
        );
        self.findings
            .iter()
            .try_for_each(|Entry { rule, message, .. }| writeln!(text, "  {rule}: {message}"))?;
        if let Some(patch) = &self.patch {
            writeln!(
                text,
                "patch: {}",
                printable(&patch.get().replace(['\n', '\r', '\t'], " "), usize::MAX)
            )?;
        }
        Ok(text)
    }
}
