//! Answers one review for the `routes` module: reads the request, gathers the facts, asks the engine and reports its
//! decision.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;

use super::report::{NotCopied, Reporter};
use super::secrets::{Intake, TrustedCallers};
use crate::admission::{BadReview, Request, Response, Route};
use crate::cluster::{GroupResource, Queue, Watches};
use crate::engine::MalformedObject;
use crate::metrics::{Fault, Metrics};
use crate::model::{Operation, Phase};
use crate::object::text::MAX_NAME_BYTES;
use crate::object::{Document, Kind};
use crate::policy::Policy;
use crate::rules::storage::Storage;
use crate::rules::trash::{keeping, secrets};

const MAX_HELD_VOLUMES: usize = 4_096;

pub struct Reviewer {
    pub policy: ArcSwap<Policy>,
    pub watches: Watches,
    /// The names of the volumes whose transition to `Released` was refused until the trash has retained them. A full
    /// queue can safely drop a name, because Kubernetes retries the transition.
    pub held: Queue<String>,
    pub deleted_secrets: Intake,
    pub reporter: Reporter,
    pub metrics: Arc<Metrics>,
}

impl Reviewer {
    pub fn new(
        policy: Policy,
        watches: Watches,
        callers: TrustedCallers,
        reporter: Reporter,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            policy: ArcSwap::from_pointee(policy),
            watches,
            held: Queue::new(MAX_HELD_VOLUMES),
            deleted_secrets: Intake::new(callers),
            reporter,
            metrics,
        }
    }

    pub fn review(&self, route: Route, path: &str, body: &[u8]) -> Result<Response, BadReview> {
        if body.is_empty() {
            return Err(BadReview::Empty);
        }
        let document = Document::parse(std::str::from_utf8(body)?)?;
        let request = Request::read(document.root())?;
        let response = if route == Route::Secrets {
            Response::allowing(&request)
        } else {
            self.answer_even_if_unjudged(route, &request, || self.judge(route, &request))
        };
        if route == self.deleted_secrets.callers.route() && response.is_allowed() {
            self.copy_if_deleted_secret(path, &request);
        }
        Ok(response)
    }

    fn copy_if_deleted_secret(&self, path: &str, request: &Request<'_>) {
        let is_real_delete = request.operation == Operation::Delete && !request.dry_run;
        if !is_real_delete || request.kind() != Kind::SECRET {
            return;
        }
        let policy = self.policy.load();
        let secret = request.live;
        let copy = self.watches.with_storage(|storage| {
            let is_wanted = secrets::is_worth_copying(&policy, storage, secret);
            is_wanted.then(|| secrets::copy_of_deleted(storage, secret, Timestamp::now()))
        });
        let Some(copy) = copy else { return };
        let not_copied = |reason: NotCopied| {
            self.reporter
                .secret_not_copied(&request.namespace, &request.name, &reason);
        };
        if !self.deleted_secrets.callers.trusts_caller_at(path) {
            not_copied(NotCopied::UntrustedCaller);
        } else if !self.deleted_secrets.offer(copy, secret) {
            not_copied(NotCopied::QueueFull);
        }
    }

    /// Gives the answer of `judge`, or the safe answer if that fails or panics.
    fn answer_even_if_unjudged(
        &self,
        route: Route,
        request: &Request<'_>,
        judge: impl FnOnce() -> Result<Response, MalformedObject>,
    ) -> Response {
        let (fault, cause) = match catch_unwind(AssertUnwindSafe(judge)) {
            Ok(Ok(response)) => return response,
            Ok(Err(error)) => (Fault::Object, error.to_string()),
            // A panic's own message is left out, because it can quote a Secret.
            Err(_) => (Fault::Panic, "the review panicked".to_owned()),
        };
        if route.reports() {
            self.reporter
                .unjudged(route.phase(), request, fault, &cause);
        }
        Response::unjudged(request)
    }

    fn judge(&self, route: Route, request: &Request<'_>) -> Result<Response, MalformedObject> {
        if request.kind() == Kind::VOLUME && request.is_subresource {
            request.check_objects()?;
            if self.is_release_to_hold(request) {
                self.queue_for_trash(request);
                return Ok(Response::holding_release(request));
            }
        }
        if needs_storage_facts(route.phase(), request) {
            self.watches
                .with_storage(|storage| self.ask_engine(route, request, storage))
        } else {
            self.ask_engine(route, request, Storage::unconsulted())
        }
    }

    /// Whether this write to a volume's status sets the phase `Released` on a volume that the trash must retain first.
    fn is_release_to_hold(&self, request: &Request<'_>) -> bool {
        let policy = self.policy.load();
        self.watches.with_storage(|storage| {
            keeping::holds_release(&policy, storage.claims, request.live, request.sent)
        })
    }

    fn queue_for_trash(&self, request: &Request<'_>) {
        // Only a forged review has a longer name, and it must not fill the queue's memory.
        if !request.dry_run && request.name.len() <= MAX_NAME_BYTES {
            self.held.offer(request.name.to_string());
        }
    }

    fn ask_engine(
        &self,
        route: Route,
        request: &Request<'_>,
        storage: Storage<'_>,
    ) -> Result<Response, MalformedObject> {
        let policy = self.policy.load();
        let release = self.watches.release();
        let resource = GroupResource {
            group: &request.group,
            resource: &request.resource,
        };
        self.watches.with_sources(storage, resource, |sources| {
            let facts = sources.facts(request.kind(), &request.version, &request.namespace);
            let decision = request.admit(&policy, release, facts, route.phase())?;
            if !route.reports() {
                return Ok(Response::verdict_only(request, &decision));
            }
            self.reporter.decided(route.phase(), request, &decision);
            Ok(Response::with_findings(request, &decision))
        })
    }
}

/// Whether a rule may need the indexes of claims and volumes. Other reviews skip them, because reading the indexes
/// blocks the busy watches that update them.
fn needs_storage_facts(phase: Phase, request: &Request<'_>) -> bool {
    let kind = request.kind();
    // An object of any kind can own a claim.
    let is_delete = request.operation == Operation::Delete;
    let is_write_to_storage = phase == Phase::Validate && kind.is_claim_or_volume();
    // Whether a custom resource may be recreated depends on the data that it holds.
    let is_custom_resource = !kind.is_built_in();
    is_delete || is_write_to_storage || is_custom_resource
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    /// The response to a request whose judgement panics, and how many panics were counted.
    fn after_panic(route: Route, request: &Value) -> (Value, u64) {
        let metrics = Arc::new(Metrics::new().unwrap());
        let reporter = Reporter::new(metrics.clone(), None);
        let reviewer = Reviewer::new(
            Policy::default(),
            Watches::new(None),
            TrustedCallers::AtValidate,
            reporter,
            metrics,
        );
        let request = Request::read(parse(json!({"request": request}))).unwrap();
        let response = reviewer.answer_even_if_unjudged(route, &request, || panic!("a bug"));
        (json!(response), reviewer.metrics.errors(Fault::Panic).get())
    }

    fn request(operation: &str, kind: &str) -> Value {
        json!({"uid": "1", "operation": operation, "kind": {"kind": kind}})
    }

    #[test]
    fn a_panic_refuses_a_delete_and_a_write_to_a_volume() {
        let mut release = request("UPDATE", "PersistentVolume");
        release["subResource"] = json!("status");
        for request in [
            request("DELETE", "PersistentVolumeClaim"),
            request("DELETE", "ConfigMap"),
            request("UPDATE", "PersistentVolume"),
            release,
        ] {
            for route in [Route::Validate, Route::Protect] {
                let (response, panics) = after_panic(route, &request);
                assert_eq!(response["allowed"], false, "{request}");
                assert_eq!(response["status"]["code"], 500);
                assert_eq!(response["status"]["reason"], "InternalError");
                assert_eq!(panics, u64::from(route.reports()));
            }
        }
    }

    #[test]
    fn a_panic_harms_no_other_write() {
        for request in [
            request("CREATE", "PersistentVolumeClaim"),
            request("UPDATE", "PersistentVolumeClaim"),
            request("UPDATE", "Deployment"),
        ] {
            for route in [Route::Mutate, Route::Validate] {
                let (response, panics) = after_panic(route, &request);
                assert_eq!(response, json!({"uid": "1", "allowed": true}), "{request}");
                assert_eq!(panics, 1);
            }
        }
    }
}
