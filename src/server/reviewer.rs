//! Bytes in, bytes out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::admission::{BadReview, Request, Response};
use crate::cluster::{Queue, Watches};
use crate::metrics::{Fault, Metrics};
use crate::model::{Operation, Phase};
use crate::object::{Document, Kind};
use crate::policy::Policy;
use crate::rules::data::Storage;
use crate::rules::data::trash::keeping;
use crate::server::report::Reporter;

/// The longest name of an object.
const NAME_BYTES: usize = 253;

pub struct Reviewer {
    pub policy: ArcSwap<Policy>,
    pub watches: Watches,
    /// The volumes whose release waits for the trash. The binder asks again for any that finds no room.
    pub held: Queue<String>,
    pub reporter: Reporter,
    pub metrics: Arc<Metrics>,
}

impl Reviewer {
    pub fn new(
        policy: Policy,
        watches: Watches,
        reporter: Reporter,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            policy: ArcSwap::from_pointee(policy),
            watches,
            held: Queue::new(4_096),
            reporter,
            metrics,
        }
    }

    pub fn review(&self, phase: Phase, body: &[u8]) -> Result<Response, BadReview> {
        if body.is_empty() {
            return Err(BadReview::Empty);
        }
        let document = Document::parse(std::str::from_utf8(body)?)?;
        let request = Request::read(document.root())?;
        // A bug of ours must not fail a write, even under a failure policy of Fail.
        Ok(
            catch_unwind(AssertUnwindSafe(|| self.judge(phase, &request))).unwrap_or_else(|_| {
                self.metrics.errors(Fault::Panic).inc();
                Response::allowing(&request)
            }),
        )
    }

    fn judge(&self, phase: Phase, request: &Request<'_>) -> Response {
        let kind = request.kind();
        if kind == Kind::VOLUME && request.is_subresource && self.holds_release(request) {
            return Response::holding_release(request);
        }
        let concerns_storage = phase == Phase::Validate && kind.is_claim_or_volume();
        if request.operation == Operation::Delete || concerns_storage || !kind.is_built_in() {
            self.watches
                .with_storage(|storage| self.judge_with(phase, request, storage))
        } else {
            self.judge_with(phase, request, Storage::unconsulted())
        }
    }

    fn holds_release(&self, request: &Request<'_>) -> bool {
        let holds = |storage: Storage<'_>| {
            keeping::holds_release(
                &self.policy.load(),
                storage.claims,
                request.live,
                request.sent,
            )
        };
        let is_held = self.watches.with_storage(holds);
        if is_held && !request.dry_run && request.name.len() <= NAME_BYTES {
            self.held.offer(request.name.to_string());
        }
        is_held
    }

    fn judge_with(&self, phase: Phase, request: &Request<'_>, storage: Storage<'_>) -> Response {
        let policy = self.policy.load();
        self.watches
            .with_sources(storage, [&request.group, &request.resource], |sources| {
                let facts = sources.facts(request.kind(), &request.version, &request.namespace);
                let decision = request
                    .admit(&policy, self.watches.release(), facts, phase)
                    .inspect_err(|error| {
                        let count = self.metrics.errors(Fault::Object);
                        count.inc();
                        if count.get() <= 16 || count.get().is_power_of_two() {
                            tracing::error!(
                                object = request.object_name(),
                                error = error.to_string(),
                                "allowed a write unchecked"
                            );
                        }
                    });
                self.reporter.record(phase, request, decision.as_ref().ok());
                match decision {
                    Ok(decision) => Response::with_findings(request, &decision),
                    Err(_) => Response::allowing(request),
                }
            })
    }
}
