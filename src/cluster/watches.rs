//! All that `serve` learns from the cluster in the background: its version, the namespaces' labels, the CRDs, the other
//! mutators, and the claims and volumes. A review reads it from memory, and makes no call of its own.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use jiff::Timestamp;
use kube::Api;
use tokio::time::Instant;

use super::connect::Cluster;
use super::feature_gates::GateWatch;
use super::health::Health;
use super::indexes::{DeletionsLabel, Labelled, ModeLabel};
use super::mirror::{Index, Mirror};
use super::mutators::{GroupResource, MutatingWebhooks, Mutator};
use crate::engine::{Definitions, Sources};
use crate::metrics::Metrics;
use crate::model::Release;
use crate::rules::storage::{Claims, Storage, Visibility, Volumes};

const VERSION_INTERVAL: Duration = Duration::from_secs(30);

/// The value of `gitops-guard.io/mode` by namespace.
type ModeLabels = Labelled<ModeLabel>;
/// The value of `gitops-guard.io/deletions` by namespace.
type DeletionLabels = Labelled<DeletionsLabel>;

#[derive(Default)]
pub struct Watches {
    /// False if `serve` runs without a cluster. It then has the same partial knowledge as a command that reads files.
    has_cluster: bool,
    release: ArcSwapOption<Release>,
    release_health: Health,
    mode_labels: Mirror<ModeLabels>,
    deletion_labels: Mirror<DeletionLabels>,
    crds: Mirror<Definitions>,
    mutating_webhooks: Mirror<MutatingWebhooks>,
    reinvoked_policies: ArcSwap<Vec<Mutator>>,
    gates: GateWatch,
    claims: Mirror<Claims>,
    volumes: Mirror<Volumes>,
}

impl Watches {
    pub fn new(cluster: Option<&Cluster>) -> Self {
        Self {
            has_cluster: cluster.is_some(),
            ..Self::default()
        }
    }

    pub fn release(&self) -> Option<Release> {
        self.release.load().as_deref().copied()
    }

    fn visibility(&self, health: &Health) -> Visibility {
        if self.has_cluster {
            health.visibility(Instant::now())
        } else {
            Visibility::Partial
        }
    }

    /// Calls `work` with the claims and volumes. Their watches, which are the busiest, are blocked meanwhile, so only a
    /// review that needs this data should call it.
    pub fn with_storage<T>(&self, work: impl FnOnce(Storage<'_>) -> T) -> T {
        let claims = self.claims.read();
        let volumes = self.volumes.read();
        work(Storage {
            claims: &claims,
            volumes: &volumes,
            claims_visibility: self.visibility(&self.claims.health),
            volumes_visibility: self.visibility(&self.volumes.health),
        })
    }

    /// Calls `work` with everything that the engine needs to decide on a write to `resource`.
    pub fn with_sources<T>(
        &self,
        storage: Storage<'_>,
        resource: GroupResource<'_>,
        work: impl FnOnce(Sources<'_>) -> T,
    ) -> T {
        let mutator_may_follow = self.mutator_may_follow(resource);
        work(Sources {
            modes: &self.mode_labels.read().values,
            deletions: &self.deletion_labels.read().values,
            labels_visibility: self.visibility(&self.deletion_labels.health),
            definitions: &self.crds.read(),
            definitions_visibility: self.visibility(&self.crds.health),
            storage,
            mutator_may_follow,
            feature_gates: self.gates.current().as_deref(),
            now: Some(Timestamp::now()),
        })
    }

    /// Whether another mutator may change an update of this resource after the guard has seen it.
    fn mutator_may_follow(&self, resource: GroupResource<'_>) -> bool {
        let webhooks = self.mutating_webhooks.read();
        let policies = self.reinvoked_policies.load();
        let mut mutators = webhooks.after_the_guard().chain(policies.iter());
        mutators.any(|mutator| mutator.gets_updates_of(resource))
    }

    /// The number of CRDs whose transition rules the guard has learned.
    pub fn learned_count(&self) -> usize {
        self.crds.read().with_transition_rules()
    }

    /// The kinds that are needed to decide on a delete, but have no reliable copy in memory.
    pub fn unseen(&self) -> Vec<&'static str> {
        let needed = [
            (DeletionLabels::SOURCE, &self.deletion_labels.health),
            (Definitions::SOURCE, &self.crds.health),
            (Claims::SOURCE, &self.claims.health),
            (Volumes::SOURCE, &self.volumes.health),
        ];
        let now = Instant::now();
        needed
            .into_iter()
            .filter(|(_, health)| health.visibility(now) == Visibility::Lost)
            .map(|(name, _)| name)
            .collect()
    }

    /// Waits until each kind has been read once, or the API server has forbidden that.
    pub async fn answered(&self) {
        self.mode_labels.health.answered().await;
        self.deletion_labels.health.answered().await;
        self.crds.health.answered().await;
        self.mutating_webhooks.health.answered().await;
        self.claims.health.answered().await;
        self.volumes.health.answered().await;
        self.release_health.answered().await;
    }

    /// Runs all the watches and polls, for ever. While the API server is unreachable, the copies stay as they are.
    pub async fn follow(&self, cluster: &Cluster, metrics: &Metrics) {
        let client = || cluster.client.clone();
        tokio::join!(
            self.follow_release(cluster, metrics),
            self.gates.follow(cluster, || self.release()),
            self.mode_labels.follow(Api::all(client()), metrics),
            self.deletion_labels.follow(Api::all(client()), metrics),
            self.mutating_webhooks.follow(Api::all(client()), metrics),
            self.claims.follow(Api::all(client()), metrics),
            self.volumes.follow(Api::all(client()), metrics),
            self.crds.follow(Api::all(client()), metrics),
        );
    }

    async fn follow_release(&self, cluster: &Cluster, metrics: &Metrics) {
        loop {
            let release = match cluster.release().await {
                Ok(release) => release,
                Err(error) => {
                    // The error is reduced to text, so that `Health` does not treat a 403 as final. Every user may read
                    // the version, so a 403 here is temporary.
                    let error = anyhow::anyhow!("{error:#}");
                    self.release_health
                        .record_failure_and_wait("the Kubernetes version", &error, metrics)
                        .await;
                    continue;
                }
            };
            let previous = self.release.swap(Some(Arc::new(release)));
            if previous.as_deref() != Some(&release) {
                tracing::info!(kubernetes = %release, newest_known = %Release::NEWEST_KNOWN, "learned the version");
            }
            // MutatingAdmissionPolicy is polled here and not watched, since few clusters serve it, and its API version
            // varies. After a failed list, the last known ones stay.
            if let Ok(policies) = cluster.read_reinvoked_policies().await {
                self.reinvoked_policies.store(Arc::new(policies));
            }

            self.release_health.record_success();
            tokio::time::sleep(VERSION_INTERVAL).await;
        }
    }
}
