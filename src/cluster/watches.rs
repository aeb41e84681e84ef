//! What the guard learns from the cluster: its version, the namespaces' labels, the CRDs, the other mutators, and
//! the claims and volumes.

use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use jiff::Timestamp;
use kube::Api;
use tokio::time::Instant;

use super::Cluster;
use super::feature_gates::GateWatch;
use super::indexes::Labelled;
use super::mirror::{Health, Index, Mirror};
use super::mutators::{Mutator, Webhooks};
use crate::engine::{Definitions, Sources};
use crate::metrics::Metrics;
use crate::model::Release;
use crate::rules::data::{Claims, Sight, Storage, Volumes};

const VERSION_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Watches {
    /// A guard that has no cluster knows as much as a command that reads files.
    has_cluster: bool,
    release: ArcSwapOption<Release>,
    release_health: Health,
    modes: Mirror<Labelled<0>>,
    deletions: Mirror<Labelled<1>>,
    crds: Mirror<Definitions>,
    webhooks: Mirror<Webhooks>,
    policies: ArcSwap<Vec<Mutator>>,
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

    fn sight(&self, health: &Health, now: Instant) -> Sight {
        if self.has_cluster {
            health.sight(now)
        } else {
            Sight::Partial
        }
    }

    /// The watches of claims and volumes wait meanwhile, and they are the busy ones. So most reviews do without.
    pub fn with_storage<T>(&self, work: impl FnOnce(Storage<'_>) -> T) -> T {
        let (claims, volumes, now) = (self.claims.read(), self.volumes.read(), Instant::now());
        let [claims_sight, volumes_sight] =
            [&self.claims.health, &self.volumes.health].map(|it| self.sight(it, now));
        work(Storage {
            claims: &claims,
            volumes: &volumes,
            claims_sight,
            volumes_sight,
        })
    }

    /// For a write to this resource.
    pub fn with_sources<T>(
        &self,
        storage: Storage<'_>,
        [group, resource]: [&str; 2],
        work: impl FnOnce(Sources<'_>) -> T,
    ) -> T {
        let gets_it = |mutator: &Mutator| mutator.gets_updates_of(group, resource);
        let mutator_may_follow =
            self.webhooks.read().later().any(gets_it) || self.policies.load().iter().any(gets_it);
        let now = Instant::now();
        work(Sources {
            modes: &self.modes.read().0,
            deletions: &self.deletions.read().0,
            labels_sight: self.sight(&self.deletions.health, now),
            definitions: &self.crds.read(),
            definitions_sight: self.sight(&self.crds.health, now),
            storage,
            mutator_may_follow,
            feature_gates: self.gates.current().as_deref(),
            now: Some(Timestamp::now()),
        })
    }

    pub fn learned_count(&self) -> usize {
        self.crds.read().with_transition_rules()
    }

    /// What the judge of deletes needs and cannot see.
    pub fn unseen(&self) -> Vec<&'static str> {
        let sources = [
            (Labelled::<1>::SOURCE, &self.deletions.health),
            (Definitions::SOURCE, &self.crds.health),
            (Claims::SOURCE, &self.claims.health),
            (Volumes::SOURCE, &self.volumes.health),
        ];
        let now = Instant::now();
        sources
            .into_iter()
            .filter(|(_, health)| health.sight(now) == Sight::Blind)
            .map(|(name, _)| name)
            .collect()
    }

    /// Ends when each source has been read once, or is forbidden.
    pub async fn answered(&self) {
        let Self {
            modes,
            deletions,
            crds,
            webhooks,
            claims,
            volumes,
            ..
        } = self;
        let watched = [
            &modes.health,
            &deletions.health,
            &crds.health,
            &webhooks.health,
            &claims.health,
            &volumes.health,
        ];
        for health in watched.into_iter().chain([&self.release_health]) {
            health.answered().await;
        }
    }

    /// Runs for ever. While the API server is away, what is known stays as it is.
    pub async fn follow(&self, cluster: &Cluster, metrics: &Metrics) {
        let client = || cluster.client.clone();
        tokio::join!(
            self.follow_release(cluster, metrics),
            self.gates.follow(cluster, || self.release()),
            self.modes.follow(Api::all(client()), metrics),
            self.deletions.follow(Api::all(client()), metrics),
            self.webhooks.follow(Api::all(client()), metrics),
            self.claims.follow(Api::all(client()), metrics),
            self.volumes.follow(Api::all(client()), metrics),
            self.crds.follow(Api::all(client()), metrics),
        );
    }

    async fn follow_release(&self, cluster: &Cluster, metrics: &Metrics) {
        loop {
            match cluster.release().await {
                Ok(release) => {
                    if self.release.swap(Some(release.into())).as_deref() != Some(&release) {
                        tracing::info!(kubernetes = %release, newest_known = %Release::NEWEST_KNOWN, "learned the version");
                    }
                    // Few clusters serve this kind, and in three versions, so it is polled and not watched.
                    self.policies
                        .store(cluster.reinvoked_policies().await.into());
                    self.release_health.succeeded();
                    tokio::time::sleep(VERSION_INTERVAL).await;
                }
                Err(error) => {
                    self.release_health
                        .failed("the Kubernetes version", &error, metrics)
                        .await
                }
            }
        }
    }
}
