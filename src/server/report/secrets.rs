//! The log line, the Event and the metric of a deleted Secret that the trash should have copied, and has not.

use std::time::Instant;

use super::Reporter;
use super::not_copied::NotCopied;
use super::throttle::Throttled;
use crate::cluster::Event;
use crate::object::Kind;
use crate::object::text::{MAX_NAME_BYTES, printable};

impl Reporter {
    pub fn secret_not_copied(&self, namespace: &str, name: &str, reason: &NotCopied) {
        let fault = reason.fault();
        self.metrics.secrets_not_copied(fault).inc();

        let namespace = &*printable(namespace, MAX_NAME_BYTES);
        let name = &*printable(name, MAX_NAME_BYTES);
        let note = format!(
            "the Secret {namespace}/{name} was not copied to the trash, so `gitops-guard restore` cannot bring it back: {reason}"
        );
        // A namespace that is past its limit can lose any number of Secrets, so the reports are throttled together.
        let subject = (namespace, fault);
        match self.log_throttle.check(subject, Instant::now()) {
            Throttled::Pass { suppressed } => {
                let reason = "SecretNotCopied";
                tracing::error!(reason, namespace, secret = name, suppressed, "{note}");
            }
            Throttled::Suppress => self.metrics.suppressed_logs.inc(),
        }
        if let Some(events) = &self.events
            && self.event_throttle.check(subject, Instant::now()) != Throttled::Suppress
        {
            // The Event is about the Namespace, because nothing can be created inside one that is being deleted.
            events.push(Event {
                api_version: "v1".into(),
                kind: Kind::NAMESPACE.name.into(),
                namespace: String::new(),
                name: namespace.to_owned(),
                uid: None,
                reason: "SecretNotCopied",
                rule: "trash",
                note,
            });
        }
    }
}
