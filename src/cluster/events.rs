//! Writes the Kubernetes Events with which `serve` reports its findings. A review only puts them in a bounded queue, so
//! it never waits for the API server.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as events;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use prometheus::IntCounter;

use super::connect::Cluster;
use super::queue::Queue;
use super::request::with_timeout;

const QUEUE_LENGTH: usize = 2_048;
/// The pause after each Event keeps a burst of findings from loading the API server.
const PAUSE: Duration = Duration::from_millis(40);
/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1_024;

/// A warning about one object.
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
    /// Counts the Events that did not fit in the queue, or could not be written.
    lost: IntCounter,
}

impl EventQueue {
    pub fn new(lost: IntCounter) -> Self {
        Self {
            queue: Queue::new(QUEUE_LENGTH),
            lost,
        }
    }

    /// Queues the Event without waiting. If the queue is full, the Event is dropped and counted as lost.
    pub fn push(&self, mut event: Event) {
        let note_length = event.note.floor_char_boundary(MAX_NOTE_BYTES);
        event.note.truncate(note_length);
        if !self.queue.offer(event) {
            self.lost.inc();
        }
    }

    /// Writes the queued Events, for ever.
    pub async fn write_to(self, cluster: Cluster) {
        while let Some(event) = self.queue.next().await {
            if let Err(error) = create(&cluster, event).await {
                self.lost.inc();
                if self.lost.get().is_power_of_two() {
                    tracing::warn!(error = format!("{error:#}"), "cannot write an Event");
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

async fn create(cluster: &Cluster, event: Event) -> Result<events::Event> {
    // Kubernetes keeps the Events of cluster-scoped objects in `default`.
    let namespace = if event.namespace.is_empty() {
        "default"
    } else {
        &event.namespace
    };
    let api = Api::<events::Event>::namespaced(cluster.client.clone(), namespace);
    with_timeout(api.create(&PostParams::default(), &event.into())).await
}

impl From<Event> for events::Event {
    fn from(event: Event) -> Self {
        let pod_name = std::env::var("HOSTNAME").unwrap_or_else(|_| "gitops-guard".into());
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
            reporting_instance: Some(pod_name),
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
