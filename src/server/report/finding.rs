//! One finding of a review, as a log line and as an Event. The reporter decides when to write each.

use std::borrow::Cow;
use std::hash::Hash;

use crate::admission::Request;
use crate::cluster::Event;
use crate::engine::{Action, Decision, Message, Outcome};
use crate::gitops::synced_by;
use crate::model::{Class, Operation};
use crate::object::text::{MAX_NAME_BYTES, printable};
use crate::rules::data::CLAIM_STARTS_EMPTY;

/// A finding, with the request and the decision that it belongs to.
pub struct ReviewedFinding<'a> {
    pub request: &'a Request<'a>,
    pub decision: &'a Decision<'a>,
    pub outcome: &'a Outcome<'a>,
    /// The GitOps tool that sent the request, or `none`.
    pub manager: &'static str,
}

impl ReviewedFinding<'_> {
    /// The key by which the throttles recognise a repeat of this finding.
    pub fn subject(&self) -> impl Hash {
        let request = self.request;
        let finding = &self.outcome.finding;
        let object = (request.kind(), &request.namespace, &request.name);
        let write = (object, request.dry_run, self.manager);
        (write, finding.rule.id, &finding.path, self.action())
    }

    pub fn action(&self) -> &'static str {
        self.decision.action_name(self.outcome)
    }

    pub fn is_claim_starting_empty(&self) -> bool {
        *self.outcome.finding.rule == CLAIM_STARTS_EMPTY
    }

    /// Writes the log line. `suppressed` is how many lines about the same subject were suppressed before this one.
    pub fn log(&self, suppressed: u32) {
        let request = self.request;
        let finding = &self.outcome.finding;
        let message = self.message();
        tracing::warn!(
            rule = finding.rule.id,
            action = self.action(),
            dry_run = request.dry_run,
            operation = <&str>::from(request.operation),
            kind = &*printable_name(&request.kind_name),
            group = &*printable_name(&request.group),
            namespace = &*printable_name(request.object_namespace()),
            name = &*printable_name(&request.name),
            field = finding.path.to_string(),
            live = &*message.live(),
            sent = &*message.sent(),
            manager = self.manager,
            user = &*printable_name(&request.sender.user),
            field_manager = &*printable_name(&request.sender.field_manager),
            owner = self.synced_by(),
            fix = &*message.remedy(),
            // A field that is `None` is left out of the line.
            suppressed = std::num::NonZero::new(suppressed),
            "{}",
            message.fault()
        );
    }

    pub fn event(&self) -> Event {
        let request = self.request;
        let object = match request.operation {
            Operation::Delete => request.live,
            _ => request.sent,
        };
        let uid = request.live.at("metadata.uid").as_str();
        Event {
            api_version: bounded(&object.get("apiVersion").string()),
            kind: bounded(&request.kind_name),
            namespace: bounded(request.object_namespace()),
            name: bounded(&request.name),
            uid: uid.as_deref().map(bounded),
            reason: self.event_reason(),
            rule: self.outcome.finding.rule.id,
            note: self.event_note(),
        }
    }

    fn event_reason(&self) -> &'static str {
        if self.is_claim_starting_empty() {
            return "ClaimStartsEmpty";
        }
        let is_about_loss = self.outcome.finding.rule.class == Class::Loss;
        match self.outcome.action {
            Action::Repaired | Action::Kept => "GitOpsWriteRepaired",
            Action::Denied if !self.decision.allows_recreate() => "GitOpsWriteDenied",
            Action::Withheld | Action::Warned | Action::Audited if !is_about_loss => {
                "GitOpsWriteFlagged"
            }
            // What is left is a loss that was not refused, or a denial after which a forced sync deletes the object.
            Action::Denied
            | Action::Withheld
            | Action::Warned
            | Action::Audited
            | Action::Allowed => "GitOpsDataLossAllowed",
        }
    }

    fn event_note(&self) -> String {
        let message = self.message();
        let user = printable(&self.request.sender.user, 120);
        let manager = self.manager;
        match self.synced_by() {
            Some(sync) => format!("{message} Sent by {user} ({manager}) for {sync}."),
            None => format!("{message} Sent by {user} ({manager})."),
        }
    }

    fn message(&self) -> Message<'_> {
        Message {
            kind: self.request.kind(),
            outcome: self.outcome,
        }
    }

    /// The Kustomization, Helm release or Application that syncs the object. The live object is checked too, because a
    /// replace may lack the labels that say so.
    fn synced_by(&self) -> Option<String> {
        let in_sent = synced_by(self.request.sent.get("metadata"));
        in_sent.or_else(|| synced_by(self.request.live.get("metadata")))
    }
}

fn printable_name(name: &str) -> Cow<'_, str> {
    printable(name, MAX_NAME_BYTES)
}

/// Truncates a name, so that forged reviews with long names cannot bloat the queue of Events.
fn bounded(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}
