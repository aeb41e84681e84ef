//! Tells people what was decided: metrics, log lines and Events.

mod logging;
mod throttle;
mod trash;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
pub use logging::{LogFormat, start_logging};
use throttle::Throttle;

use crate::admission::Request;
use crate::cluster::{Event, EventQueue};
use crate::engine::{Action, Decision, Message, Outcome, Refusal, Verdict};
use crate::gitops::owner;
use crate::metrics::{Fault, Metrics};
use crate::model::{Class, Operation, Phase};
use crate::object::text::printable;
use crate::rules::data::trash::CLAIM_STARTS_EMPTY;

pub struct Reporter {
    metrics: Arc<Metrics>,
    events: Option<EventQueue>,
    hasher: RandomState,
    log_throttle: Throttle,
    event_throttle: Throttle,
}

impl Reporter {
    pub fn new(metrics: Arc<Metrics>, events: Option<EventQueue>) -> Self {
        Self {
            metrics,
            events,
            hasher: RandomState::default(),
            log_throttle: Throttle::new(5, Duration::from_mins(1)),
            event_throttle: Throttle::new(1, Duration::from_mins(10)),
        }
    }

    pub fn record(&self, phase: Phase, request: &Request<'_>, decision: Option<&Decision<'_>>) {
        let manager = decision
            .and_then(|decision| decision.tool)
            .map_or("none", Into::into);
        let (operation, dry_run) = (
            request.operation.into(),
            if request.dry_run { "true" } else { "false" },
        );
        let result = decision.map_or("error", |decision| decision.verdict.name());
        self.metrics
            .reviews
            .with_label_values(&[phase.into(), result, manager, operation, dry_run])
            .inc();

        if decision.is_some_and(|decision| decision.is_uncovered) {
            self.uncovered(&request.sender.user, manager);
        }
        let Some(decision) = decision.filter(|decision| !decision.outcomes.is_empty()) else {
            return;
        };
        if decision.verdict == Verdict::Deny(Refusal::DataProtection) {
            self.metrics.data_protections.inc();
        }
        let now = Instant::now();
        let write = self.hasher.hash_one((
            request.kind(),
            &request.namespace,
            &request.name,
            request.dry_run,
            manager,
        ));
        let labels = |outcome: &Outcome<'_>| {
            [
                outcome.finding.rule.id,
                decision.action_name(outcome),
                manager,
                operation,
                dry_run,
            ]
        };
        for alike in decision
            .outcomes
            .chunk_by(|a, b| (a.finding.rule, a.action) == (b.finding.rule, b.action))
        {
            self.metrics
                .findings
                .with_label_values(&labels(&alike[0]))
                .inc_by(alike.len() as u64);
        }
        let mut suppressed = 0;
        for outcome in &decision.outcomes {
            let (rule, action) = (outcome.finding.rule, decision.action_name(outcome));
            let message = Message {
                kind: request.kind(),
                outcome,
            };
            let finding = self
                .hasher
                .hash_one((write, rule, action, &outcome.finding.path));
            if *rule == CLAIM_STARTS_EMPTY && !request.dry_run {
                self.metrics.empty_starts.inc();
            }
            match self.log_throttle.admit(finding, now) {
                Some(repeats) => log(request, message, action, manager, repeats),
                None => suppressed += 1,
            }
            if let Some(events) = self
                .events
                .as_ref()
                .filter(|_| !request.dry_run && outcome.action != Action::Withheld)
                && self.event_throttle.admit(finding, now).is_some()
            {
                events.push(event(request, message, reason(decision, outcome), manager));
            }
        }
        self.metrics.suppressed_logs.inc_by(suppressed);
    }

    /// Reports a request that the guard has failed to judge.
    pub fn unjudged(&self, phase: Phase, request: &Request<'_>, fault: Fault, cause: &str) {
        self.record(phase, request, None);
        let count = self.metrics.errors(fault);
        count.inc();
        if count.get() > 16 && !count.get().is_power_of_two() {
            return;
        }
        let object = request.object_name();
        if request.may_destroy_data() {
            tracing::error!(
                object,
                error = cause,
                "refused a request that could not be judged"
            );
        } else {
            tracing::error!(object, error = cause, "allowed a write unchecked");
        }
    }

    fn uncovered(&self, user: &str, manager: &str) {
        self.metrics.uncovered_writes.inc();
        if self
            .event_throttle
            .admit(self.hasher.hash_one(user), Instant::now())
            .is_some()
        {
            let fix = "Set deletions.appliesTo to synced, or add the user to managers.users";
            let user = &*printable(user, 253);
            tracing::warn!(
                manager,
                user,
                fix,
                "a GitOps tool writes as a user whose deletes are not judged"
            );
        }
    }
}

fn log(request: &Request<'_>, message: Message<'_>, action: &str, manager: &str, repeats: u32) {
    let text = |text| printable(text, 253);
    let finding = &message.outcome.finding;
    tracing::warn!(
        rule = finding.rule.id,
        action,
        dry_run = request.dry_run,
        operation = <&str>::from(request.operation),
        kind = &*text(&request.kind_name),
        group = &*text(&request.group),
        namespace = &*text(request.object_namespace()),
        name = &*text(&request.name),
        field = finding.path.to_string(),
        live = &*message.live(),
        sent = &*message.sent(),
        manager,
        user = &*text(&request.sender.user),
        field_manager = &*text(&request.sender.field_manager),
        owner = owner_of(request),
        fix = &*message.remedy(),
        suppressed = (repeats > 0).then_some(repeats),
        "{}",
        message.fault()
    );
}

fn reason(decision: &Decision<'_>, outcome: &Outcome<'_>) -> &'static str {
    match outcome.action {
        _ if *outcome.finding.rule == CLAIM_STARTS_EMPTY => "ClaimStartsEmpty",
        Action::Repaired | Action::Kept => "GitOpsWriteRepaired",
        Action::Denied if !decision.allows_recreate() => "GitOpsWriteDenied",
        Action::Withheld | Action::Warned | Action::Audited
            if outcome.finding.rule.class != Class::Loss =>
        {
            "GitOpsWriteFlagged"
        }
        Action::Denied | Action::Withheld | Action::Warned | Action::Audited | Action::Allowed => {
            "GitOpsDataLossAllowed"
        }
    }
}

fn event(
    request: &Request<'_>,
    message: Message<'_>,
    reason: &'static str,
    manager: &str,
) -> Event {
    let user = printable(&request.sender.user, 120);
    let owner = owner_of(request)
        .map(|owner| format!(" for {owner}"))
        .unwrap_or_default();
    let text = |text: &str| text[..text.floor_char_boundary(253)].to_owned();
    let object = if request.operation == Operation::Delete {
        request.live
    } else {
        request.sent
    };
    Event {
        api_version: text(&object.get("apiVersion").string()),
        kind: text(&request.kind_name),
        namespace: text(request.object_namespace()),
        name: text(&request.name),
        uid: request
            .live
            .at("metadata.uid")
            .as_str()
            .as_deref()
            .map(text),
        reason,
        rule: message.outcome.finding.rule.id,
        note: format!("{message} Sent by {user} ({manager}){owner}."),
    }
}

/// A replace may lack the labels that the live object has.
fn owner_of(request: &Request<'_>) -> Option<String> {
    owner(request.sent.get("metadata")).or_else(|| owner(request.live.get("metadata")))
}
