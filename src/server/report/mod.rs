//! Tells people what the server has decided, through metrics, log lines and Events. The reviewer and the trash use it.

mod finding;
mod logging;
mod not_copied;
mod secrets;
mod throttle;
mod trash;

use std::sync::Arc;
use std::time::{Duration, Instant};

use finding::ReviewedFinding;
pub use logging::{LogFormat, start_logging};
pub use not_copied::NotCopied;
use throttle::{Throttle, Throttled};

use crate::admission::Request;
use crate::cluster::EventQueue;
use crate::engine::{Action, Decision, Refusal, Verdict};
use crate::metrics::{Fault, Metrics};
use crate::model::{Operation, Phase};
use crate::object::text::{MAX_NAME_BYTES, printable};

/// The value of the label `manager` for a request that no GitOps tool sent.
const NO_MANAGER: &str = "none";

pub struct Reporter {
    metrics: Arc<Metrics>,
    /// `None` if there is no cluster, or if Events are switched off.
    events: Option<EventQueue>,
    log_throttle: Throttle,
    event_throttle: Throttle,
}

impl Reporter {
    pub fn new(metrics: Arc<Metrics>, events: Option<EventQueue>) -> Self {
        Self {
            metrics,
            events,
            log_throttle: Throttle::new(5, Duration::from_mins(1)),
            event_throttle: Throttle::new(1, Duration::from_mins(10)),
        }
    }

    /// Reports a request that the engine has decided on. One with no findings is only counted.
    pub fn decided(&self, phase: Phase, request: &Request<'_>, decision: &Decision<'_>) {
        let manager = decision.tool.map_or(NO_MANAGER, Into::into);
        self.count_review(phase, request, decision.verdict.name(), manager);
        if is_blocked_to_protect_data(request, decision) {
            self.metrics.data_protections.inc();
        }
        if decision.is_uncovered {
            self.report_uncovered_user(&request.sender.user, manager);
        }
        for outcome in &decision.outcomes {
            let finding = ReviewedFinding {
                request,
                decision,
                outcome,
                manager,
            };
            self.count_finding(&finding);
            self.log_finding(&finding);
            self.write_event(&finding);
        }
    }

    /// Reports a request on which the engine failed or panicked.
    pub fn unjudged(&self, phase: Phase, request: &Request<'_>, fault: Fault, error: &str) {
        self.count_review(phase, request, "error", NO_MANAGER);
        if !self.metrics.count_error(fault).deserves_log_line() {
            return;
        }
        let object = request.object_name();
        if request.may_destroy_data() {
            tracing::error!(object, error, "refused a request that could not be judged");
        } else {
            tracing::error!(object, error, "allowed a write unchecked");
        }
    }

    fn count_review(&self, phase: Phase, request: &Request<'_>, result: &str, manager: &str) {
        let operation = request.operation.into();
        let labels = [
            phase.into(),
            result,
            manager,
            operation,
            dry_run_label(request),
        ];
        self.metrics.reviews.with_label_values(&labels).inc();
    }

    fn count_finding(&self, finding: &ReviewedFinding<'_>) {
        let request = finding.request;
        let labels = [
            finding.outcome.finding.rule.id,
            finding.action(),
            finding.manager,
            request.operation.into(),
            dry_run_label(request),
        ];
        self.metrics.findings.with_label_values(&labels).inc();
        if finding.is_claim_starting_empty() && !request.dry_run {
            self.metrics.empty_starts.inc();
        }
    }

    fn log_finding(&self, finding: &ReviewedFinding<'_>) {
        match self.log_throttle.check(finding.subject(), Instant::now()) {
            Throttled::Pass { suppressed } => finding.log(suppressed),
            Throttled::Suppress => self.metrics.suppressed_logs.inc(),
        }
    }

    fn write_event(&self, finding: &ReviewedFinding<'_>) {
        let Some(events) = &self.events else {
            return;
        };
        // The webhook is registered as having no side effects on a dry run. A withheld repair has not happened, and
        // the denial that withheld it gets an Event of its own.
        if finding.request.dry_run || finding.outcome.action == Action::Withheld {
            return;
        }
        if self.event_throttle.check(finding.subject(), Instant::now()) != Throttled::Suppress {
            events.push(finding.event());
        }
    }

    /// Warns that a GitOps tool runs as a user whose deletes bypass delete protection. Every write by that tool
    /// triggers this, so the log line is throttled like an Event.
    fn report_uncovered_user(&self, user: &str, manager: &str) {
        self.metrics.uncovered_writes.inc();
        if self.event_throttle.check(user, Instant::now()) == Throttled::Suppress {
            return;
        }
        tracing::warn!(
            manager,
            user = &*printable(user, MAX_NAME_BYTES),
            fix = "Set deletions.appliesTo to synced, or add the user to managers.users",
            "a GitOps tool writes as a user whose deletes are not judged"
        );
    }
}

/// Whether a refusal to lose data blocks real work, which raises an alert. A dry run of an update counts, since Flux
/// sends nothing else once that is refused. A dry run of a delete does not, since `doctor` tests the protection that
/// way.
fn is_blocked_to_protect_data(request: &Request<'_>, decision: &Decision<'_>) -> bool {
    let is_trial_delete = request.dry_run && request.operation == Operation::Delete;
    decision.verdict == Verdict::Deny(Refusal::DataProtection) && !is_trial_delete
}

fn dry_run_label(request: &Request<'_>) -> &'static str {
    if request.dry_run { "true" } else { "false" }
}
