//! Writes Kubernetes Events from a bounded queue.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use prometheus::IntCounter;

use super::connect::Cluster;
use super::queue::Queue;
use super::request::with_timeout;

const QUEUE_LENGTH: usize = 2_048;
const PAUSE: Duration = Duration::from_millis(40);
const NOTE_BYTES: usize = 1_024;

pub struct Event {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub reason: &'static str,
    pub rule: &'static str,
    pub note: String,
}

#[derive(Clone)]
pub struct EventQueue {
    queue: Queue<Event>,
    lost: IntCounter,
}

impl EventQueue {
    pub fn new(lost: IntCounter) -> Self {
        Self {
            queue: Queue::new(QUEUE_LENGTH),
            lost,
        }
    }

    /// Runs for ever.
    pub async fn write_to(self, cluster: Cluster) {
        while let Some(event) = self.queue.next().await {
            let home = if event.namespace.is_empty() {
                "default"
            } else {
                &event.namespace
            };
            let events = Api::<api::Event>::namespaced(cluster.client.clone(), home);
            if let Err(error) =
                with_timeout(events.create(&PostParams::default(), &event.into())).await
            {
                self.lost.inc();
                if self.lost.get().is_power_of_two() {
                    tracing::warn!(error = format!("{error:#}"), "cannot write an Event");
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Never waits. When the queue is full, the Event is lost and counted.
    pub fn push(&self, mut event: Event) {
        event
            .note
            .truncate(event.note.floor_char_boundary(NOTE_BYTES));
        if !self.queue.offer(event) {
            self.lost.inc();
        }
    }
}

impl From<Event> for api::Event {
    fn from(event: Event) -> Self {
        Self {
            metadata: ObjectMeta {
                generate_name: Some("gitops-guard-".into()),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some("Warning".into()),
            reason: Some(event.reason.into()),
            action: Some(event.rule.into()),
            note: Some(event.note),
            reporting_controller: Some("gitops-guard.io/webhook".into()),
            reporting_instance: Some(
                std::env::var("HOSTNAME").unwrap_or_else(|_| "gitops-guard".into()),
            ),
            regarding: Some(ObjectReference {
                api_version: Some(event.api_version),
                kind: Some(event.kind),
                namespace: Some(event.namespace),
                name: Some(event.name),
                uid: event.uid,
                ..ObjectReference::default()
            }),
            ..Self::default()
        }
    }
}
