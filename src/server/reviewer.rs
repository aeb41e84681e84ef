//! Bytes in, bytes out.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::admission::{BadReview, Request, answer};
use crate::cluster::Knowledge;
use crate::metrics::{Fault, Metrics};
use crate::model::{Operation, Phase};
use crate::object::Document;
use crate::policy::Policy;
use crate::rules::Facts;
use crate::rules::data::Storage;
use crate::server::report::Reporter;

pub struct Reviewer {
    pub policy: ArcSwap<Policy>,
    pub knowledge: Arc<Knowledge>,
    pub reporter: Reporter,
    pub metrics: Arc<Metrics>,
}

impl Reviewer {
    pub fn review(&self, phase: Phase, body: &[u8]) -> Result<Vec<u8>, BadReview> {
        if body.is_empty() {
            return Err(BadReview::Empty);
        }
        let document = Document::parse(std::str::from_utf8(body)?)?;
        let request = Request::read(document.root())?;
        // A bug of ours must not fail a write, even under a failure policy of Fail.
        Ok(catch_unwind(AssertUnwindSafe(|| self.judge(phase, &request))).unwrap_or_else(|_| {
            self.metrics.errors(Fault::Panic).inc();
            answer(&request, None)
        }))
    }

    fn judge(&self, phase: Phase, request: &Request<'_>) -> Vec<u8> {
        if request.operation == Operation::Delete || !request.kind().is_built_in() {
            self.knowledge.storage.with(|storage| self.judge_with(phase, request, Some(storage)))
        } else {
            self.judge_with(phase, request, None)
        }
    }

    fn judge_with(&self, phase: Phase, request: &Request<'_>, storage: Option<&Storage<'_>>) -> Vec<u8> {
        let policy = self.policy.load();
        let namespace_mode = self.knowledge.namespace_mode(&request.namespace);
        // A Namespace brings its own label along, which is never behind.
        let namespace_deletions = self.knowledge.namespace_deletions(request.home());
        let is_custom = !request.kind().is_built_in();
        let definition = is_custom.then(|| self.knowledge.definition(&request.resource, &request.group)).flatten();
        let feature_gates = self.knowledge.gates.current();
        let facts = Facts {
            feature_gates: feature_gates.as_deref(),
            namespace_mode: namespace_mode.as_deref(),
            namespace_deletions: namespace_deletions.as_deref(),
            storage,
            crossplane_managed: definition.as_ref().is_some_and(|definition| definition.crossplane_managed),
            learned: definition.as_deref().map_or(&[], |definition| definition.learned.rows(&request.version)),
            learned_is_stale: definition.is_some() && self.knowledge.definitions_are_stale(),
            mutator_may_follow: self.knowledge.mutator_may_follow(&request.group, &request.resource),
        };
        let decision = request.admit(&policy, self.knowledge.release(), facts, phase).inspect_err(|error| {
            let count = self.metrics.errors(Fault::Object);
            count.inc();
            if count.get() <= 16 || count.get().is_power_of_two() {
                tracing::error!(object = request.object(), error = error.to_string(), "allowed a write unchecked");
            }
        });
        self.reporter.record(phase, request, decision.as_ref().ok());
        answer(request, decision.as_ref().ok())
    }
}
