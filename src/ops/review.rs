//! `gitops-guard review`

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::admission::Request;
use crate::cli::options::PolicyOptions;
use crate::engine::{Message, Phase, Verdict};
use crate::manifest::{Baseline, Contents, Source, as_applied};
use crate::object::text::printable;
use crate::object::{Document, Kind};
use crate::output::{self, BAD, DOUBTFUL, Format, GOOD, Status};
use crate::policy::Policy;
use crate::rules::learned::Learned;
use crate::rules::{Facts, Release};

#[derive(clap::Args)]
pub struct Arguments {
    /// An admission review; or the old and the new manifest, in two files or one; - is standard input
    #[arg(value_name = "FILE", required = true, num_args = 1..=2)]
    files: Vec<PathBuf>,
    /// The Kubernetes version to decide for
    #[arg(long, value_name = "VERSION", default_value_t = Release::NEWEST_KNOWN)]
    kube_version: Release,
    /// The CRD of a custom resource, to learn its transition rules from
    #[arg(long, value_name = "FILE")]
    crd: Option<PathBuf>,
    /// The value of the namespace's mode label
    #[arg(long, value_name = "MODE")]
    namespace_mode: Option<String>,
    /// The field manager that sends the new manifest
    #[arg(long, value_name = "NAME", default_value = "kustomize-controller")]
    field_manager: String,
    /// The user that sends it
    #[arg(long, value_name = "NAME", default_value = "")]
    user: String,
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    policy: PolicyOptions,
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

pub fn run(arguments: &Arguments) -> Result<Status> {
    let policy = arguments.policy.load()?;
    let crd = arguments
        .crd
        .as_deref()
        .map(|path| documents(path, read(path)?))
        .transpose()?
        .and_then(|all| all.into_iter().next());
    let learned =
        Learned::from_spec(Document::parse(&crd.as_ref().map_or(&Value::Null, |crd| &crd["spec"]).to_string())?.root());
    let mut review = read_review(arguments, crd.as_ref())?;

    let mut replay = Replay { allowed: true, ..Replay::default() };
    replay.add(arguments, &policy, &learned, &review, Phase::Mutate)?;
    // Only frozen fields can be denied after a patch, and only they need the patched object.
    if let Some(patch) = replay.patch.as_ref().filter(|_| !policy.frozen.is_empty()) {
        let mut parsed: Value = serde_json::from_str(&review)?;
        json_patch::patch(&mut parsed["request"]["object"], &serde_json::from_str::<json_patch::Patch>(patch.get())?)?;
        review = parsed.to_string();
    }
    if replay.allowed && (replay.patch.is_none() || !policy.frozen.is_empty()) {
        replay.add(arguments, &policy, &learned, &review, Phase::Validate)?;
    }
    match arguments.output {
        Format::Json => output::json(&replay)?,
        Format::Human => output::print(&replay.text()?)?,
    }
    Ok(Status::of(replay.findings.len(), 0))
}

fn read(path: &Path) -> Result<Source> {
    Source::read_argument(path).with_context(|| format!("cannot read {}", path.display()))
}

fn documents(path: &Path, source: Source) -> Result<Vec<Value>> {
    match Contents::of(source) {
        Contents::Parsed(file) => Ok(file.into_values()),
        Contents::Template => bail!("{} is a Helm template; render it first", path.display()),
        Contents::Broken { line, column, problem } => bail!("{}:{line}:{column}: {problem}", path.display()),
    }
}

fn read_review(arguments: &Arguments, crd: Option<&Value>) -> Result<String> {
    let mut all = Vec::new();
    for path in &arguments.files {
        let source = read(path)?;
        // A captured review goes to the rules as it is, however deep it nests.
        if arguments.files.len() == 1
            && Document::parse(&source.text).is_ok_and(|json| json.root().get("request").is_object())
        {
            return Ok(source.text);
        }
        all.extend(documents(path, source)?);
    }
    let is_manifest =
        |value: &Value| value["apiVersion"].is_string() && value["kind"].is_string() && value["metadata"].is_object();
    let identity = |manifest: &Value| (manifest["kind"].clone(), manifest["metadata"]["name"].clone());
    let (old, new) = match &all[..] {
        [review] if review["kind"] == "AdmissionReview" => return Ok(review.to_string()),
        [old, new] if is_manifest(old) && is_manifest(new) && identity(old) == identity(new) => (old.clone(), new),
        _ => bail!("expected one AdmissionReview, or an old and a new manifest of the same object"),
    };
    let (kind, version) =
        Kind::with_version(new["apiVersion"].as_str().unwrap_or_default(), new["kind"].as_str().unwrap_or_default());
    let baseline =
        if old["metadata"]["managedFields"].is_array() { Baseline::Live(old) } else { Baseline::Manifest(old) };
    let (live, sent) = as_applied(kind, baseline, new.clone(), crd);
    let request = json!({
        "uid": "replay", "operation": "UPDATE", "kind": {"group": kind.group, "version": version, "kind": kind.name},
        "namespace": new["metadata"]["namespace"], "name": new["metadata"]["name"],
        "userInfo": {"username": arguments.user}, "options": {"fieldManager": arguments.field_manager},
        "oldObject": live, "object": sent,
    });
    Ok(json!({"request": request}).to_string())
}

impl Replay {
    fn add(
        &mut self,
        arguments: &Arguments,
        policy: &Policy,
        learned: &Learned,
        review: &str,
        phase: Phase,
    ) -> Result<()> {
        let document = Document::parse(review)?;
        let request = Request::read(document.root())?;
        let facts = Facts {
            release: Some(arguments.kube_version),
            namespace_mode: arguments.namespace_mode.as_deref(),
            learned: learned.rows(&request.version),
        };
        let decision = request.decide(policy, facts, phase).context("the webhook would allow this write unchecked")?;
        (self.object, self.manager) = (request.object(), decision.tool.map(Into::into));
        self.findings.extend(decision.outcomes.iter().map(|outcome| Entry {
            phase: phase.into(),
            rule: outcome.finding.rule.name(),
            action: outcome.action.into(),
            field: outcome.finding.path.to_string(),
            message: Message { kind: request.kind(), outcome }.to_string(),
        }));
        match decision.verdict {
            Verdict::Allow => {}
            Verdict::Patch(patch) => self.patch = Some(RawValue::from_string(patch)?),
            Verdict::Deny(refusal) => {
                (self.allowed, self.code, self.reason) = (false, Some(refusal.code()), Some(refusal.reason()));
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
        let mut text = format!("{}, sent by {}: {verdict}\n", self.object, self.manager.unwrap_or("no GitOps manager"));
        self.findings.iter().try_for_each(|Entry { rule, message, .. }| writeln!(text, "  {rule}: {message}"))?;
        if let Some(patch) = &self.patch {
            writeln!(text, "patch: {}", printable(&patch.get().replace(['\n', '\r', '\t'], " "), usize::MAX))?;
        }
        Ok(text)
    }
}
