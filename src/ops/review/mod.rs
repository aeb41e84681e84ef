//! `gitops-guard review` shows what the webhook would answer to one write, without a cluster.
//!
//! The `input` module turns the user's files into an `AdmissionReview`. That review goes through the mutating and then
//! the validating phase, as it would in the API server.

mod input;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::input::{Crds, Subject};
use crate::admission::Request;
use crate::engine::{Knowledge, Message, Verdict};
use crate::model::{Phase, Release};
use crate::object::text::printable;
use crate::object::{Document, Kind};
use crate::output::{self, BAD, DOUBTFUL, Format, GOOD, Status};
use crate::policy::Policy;

pub struct Options<'a> {
    pub files: &'a [PathBuf],
    /// Whether to review a delete of the single manifest in `files`, and not an update.
    pub delete: bool,
    pub release: Release,
    pub crd: Option<&'a Path>,
    /// The values of the guard's mode and deletions labels on the object's namespace.
    pub namespace_mode: Option<&'a str>,
    pub namespace_deletions: Option<&'a str>,
    pub field_manager: &'a str,
    pub user: &'a str,
    pub output: Format,
}

/// The webhook's answer, over both phases.
#[derive(Default, Serialize)]
struct Answer {
    object: String,
    manager: Option<&'static str>,
    allowed: bool,
    code: Option<u16>,
    reason: Option<&'static str>,
    findings: Vec<ReportedFinding>,
    patch: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct ReportedFinding {
    phase: &'static str,
    rule: &'static str,
    action: &'static str,
    field: String,
    message: String,
}

/// What the webhook would know, apart from the review.
struct Webhook<'a> {
    policy: &'a Policy,
    options: &'a Options<'a>,
    crds: &'a Crds,
}

pub fn run(policy: &Policy, options: &Options<'_>) -> Result<Status> {
    let crds = Crds::read(options.crd)?;
    let subject = Subject {
        files: options.files,
        is_delete: options.delete,
        user: options.user,
        field_manager: options.field_manager,
    };
    let mut review = subject.into_review(&crds)?;

    let webhook = Webhook {
        policy,
        options,
        crds: &crds,
    };
    let mut answer = Answer {
        allowed: true,
        ..Answer::default()
    };
    webhook.judge(&review, Phase::Mutate, &mut answer)?;
    if answer.allowed {
        if let Some(patch) = &answer.patch {
            review = with_patched_object(&review, patch)?;
        }
        webhook.judge(&review, Phase::Validate, &mut answer)?;
    }

    match options.output {
        Format::Json => output::print_json(&answer)?,
        Format::Human => output::print(&answer.to_string())?,
    }
    Ok(Status::of(answer.findings.len(), 0))
}

/// The review as the validating phase gets it.
fn with_patched_object(review: &str, patch: &RawValue) -> Result<String> {
    let mut review: Value =
        serde_json::from_str(review).context("cannot apply the patch to the review")?;
    let patch: json_patch::Patch = serde_json::from_str(patch.get())?;
    json_patch::patch(&mut review["request"]["object"], &patch)?;
    Ok(review.to_string())
}

impl Webhook<'_> {
    /// Runs the review through one phase, and adds the result to `answer`.
    fn judge(&self, review: &str, phase: Phase, answer: &mut Answer) -> Result<()> {
        let document = Document::parse(review)?;
        let request = Request::read(document.root())?;
        let kind = request.kind();
        let knowledge = self.knowledge_for(&request)?;
        let facts = knowledge.facts(kind, &request.version, &request.namespace);
        let if_unjudged = if request.may_destroy_data() {
            "the webhook would refuse this request, because it cannot check it and data may be at stake"
        } else {
            "the webhook would allow this write unchecked"
        };
        let decision = request
            .admit(self.policy, Some(self.options.release), facts, phase)
            .context(if_unjudged)?;

        answer.object = request.object_name();
        answer.manager = decision.tool.map(Into::into);
        for outcome in &decision.outcomes {
            answer.findings.push(ReportedFinding {
                phase: phase.into(),
                rule: outcome.finding.rule.id,
                action: decision.action_name(outcome),
                field: outcome.finding.path.to_string(),
                message: Message { kind, outcome }.to_string(),
            });
        }
        match decision.verdict {
            Verdict::Allow => {}
            Verdict::Patch(patch) => answer.patch = Some(RawValue::from_string(patch.to_string())?),
            Verdict::Deny(refusal) => {
                answer.allowed = false;
                answer.code = Some(refusal.code());
                answer.reason = Some(refusal.reason());
            }
        }
        Ok(())
    }

    /// Builds from the flags what a running webhook would learn from its watches.
    fn knowledge_for(&self, request: &Request<'_>) -> Result<Knowledge> {
        let mut knowledge = Knowledge::empty();
        if let Some(crd) = self.crds.definition_of(request.kind())? {
            let text = crd.to_string();
            knowledge.add(Kind::CRD, Document::parse(&text)?.root());
        }
        knowledge.label(
            &request.namespace,
            self.options.namespace_mode,
            self.options.namespace_deletions,
        );
        Ok(knowledge)
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manager = self.manager.unwrap_or("no known GitOps tool");
        write!(f, "{}, sent by {manager}: ", self.object)?;
        if let (Some(code), Some(reason)) = (self.code, self.reason) {
            writeln!(f, "{BAD}denied{BAD:#} with {code} {reason}")?;
        } else if self.patch.is_some() {
            writeln!(f, "{DOUBTFUL}allowed with a patch{DOUBTFUL:#}")?;
        } else {
            writeln!(f, "{GOOD}allowed{GOOD:#}")?;
        }
        for finding in &self.findings {
            writeln!(f, "  {}: {}", finding.rule, finding.message)?;
        }
        if let Some(patch) = &self.patch {
            let on_one_line = patch.get().replace(['\n', '\r', '\t'], " ");
            writeln!(f, "patch: {}", printable(&on_one_line, usize::MAX))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn says_what_becomes_of_a_request_that_cannot_be_judged() {
        let options = Options {
            files: &[],
            delete: false,
            release: Release::NEWEST_KNOWN,
            crd: None,
            namespace_mode: None,
            namespace_deletions: None,
            field_manager: "",
            user: "",
            output: Format::Human,
        };
        let webhook = Webhook {
            policy: &Policy::default(),
            options: &options,
            crds: &Crds::read(None).unwrap(),
        };
        for (operation, expected) in [
            (
                "DELETE",
                "the webhook would refuse this request, because it cannot check it and data may be at stake",
            ),
            ("UPDATE", "the webhook would allow this write unchecked"),
        ] {
            let kind = json!({"group": "", "version": "v1", "kind": "Secret"});
            let without_objects =
                json!({"request": {"uid": "a", "operation": operation, "kind": kind}});
            let judged = webhook.judge(
                &without_objects.to_string(),
                Phase::Validate,
                &mut Answer::default(),
            );
            assert_eq!(judged.unwrap_err().to_string(), expected);
        }
    }
}
