//! What the guard learns from the cluster: its version, the namespaces' labels, the CRDs, the other mutators, and
//! the claims and volumes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};

use super::Cluster;
use super::feature_gates::GateWatch;
use super::mirror::{Health, Index, Mirror};
use super::mutators::{Mutator, Webhooks};
use super::slim::{Extract, Slim};
use super::storage::StorageWatch;
use crate::metrics::Metrics;
use crate::model::Release;
use crate::object::Json;
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::rules::data::is_crossplane_managed;
use crate::schema::learned::Learned;

/// A CRD can be over a megabyte, and a whole page is in memory at once.
const CRDS_PER_PAGE: u32 = 5;
const LABELS: [&str; 2] = [MODE_KEY, DELETIONS_KEY];
const VERSION_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Knowledge {
    release: ArcSwapOption<Release>,
    release_health: Health,
    modes: Mirror<Labelled<0>>,
    deletions: Mirror<Labelled<1>>,
    crds: Mirror<Definitions>,
    webhooks: Mirror<Webhooks>,
    policies: ArcSwap<Vec<Mutator>>,
    pub gates: GateWatch,
    pub storage: StorageWatch,
}

impl Knowledge {
    pub fn release(&self) -> Option<Release> {
        self.release.load().as_deref().copied()
    }

    pub fn namespace_mode(&self, namespace: &str) -> Option<Arc<str>> {
        self.modes.read().0.get(namespace).cloned()
    }

    pub fn namespace_deletions(&self, namespace: &str) -> Option<Arc<str>> {
        self.deletions.read().0.get(namespace).cloned()
    }

    pub fn definition(&self, resource: &str, group: &str) -> Option<Arc<Definition>> {
        self.crds.read().0.get(&format!("{resource}.{group}")).cloned()
    }

    pub fn definitions_are_stale(&self) -> bool {
        !self.crds.health.is_current()
    }

    pub fn mutator_may_follow(&self, group: &str, resource: &str) -> bool {
        let gets_it = |mutator: &Mutator| mutator.gets_updates_of(group, resource);
        self.webhooks.read().later().any(gets_it) || self.policies.load().iter().any(gets_it)
    }

    pub fn learned_count(&self) -> usize {
        self.crds.read().0.values().filter(|definition| !definition.learned.is_empty()).count()
    }

    /// Ends when each source has been read, or has failed, once.
    pub async fn attempted(&self) {
        for health in [&self.release_health, &self.modes.health, &self.deletions.health, &self.crds.health] {
            health.attempted().await;
        }
        self.webhooks.health.attempted().await;
        self.storage.attempted().await;
    }

    /// Runs for ever. While the API server is away, what is known stays as it is.
    pub async fn follow(&self, cluster: &Cluster, metrics: &Metrics) {
        let (client, config) = (|| cluster.client.clone(), watcher::Config::default);
        tokio::join!(
            self.follow_release(cluster, metrics),
            self.gates.follow(cluster, || self.release()),
            self.modes.follow(Api::all(client()), config().labels(MODE_KEY), metrics),
            self.deletions.follow(Api::all(client()), config().labels(DELETIONS_KEY), metrics),
            self.webhooks.follow(Api::all(client()), config(), metrics),
            self.storage.follow(cluster, metrics),
            self.crds.follow(Api::all(client()), config().page_size(CRDS_PER_PAGE), metrics),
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
                    self.policies.store(cluster.reinvoked_policies().await.into());
                    self.release_health.succeeded();
                    tokio::time::sleep(VERSION_INTERVAL).await;
                }
                Err(error) => {
                    self.release_health.failed("the Kubernetes version", &format!("{error:#}"), metrics).await;
                }
            }
        }
    }
}

/// The value of one of `LABELS` by namespace. A selector cannot ask for either of two labels, so each has a watch.
#[derive(Default)]
struct Labelled<const LABEL: usize>(HashMap<String, Arc<str>>);

impl<const LABEL: usize> Index for Labelled<LABEL> {
    type Object = PartialObjectMeta<Namespace>;
    const SOURCE: &str = "namespaces";

    fn put(&mut self, namespace: Self::Object) {
        self.remove(&namespace);
        self.0.extend(namespace.labels().get(LABELS[LABEL]).map(|value| (namespace.name_any(), value.as_str().into())));
    }

    fn remove(&mut self, namespace: &Self::Object) {
        self.0.remove(&namespace.name_any());
    }
}

/// What is kept of a CRD.
#[derive(Clone, Debug)]
pub struct Definition {
    pub learned: Learned,
    pub crossplane_managed: bool,
}

impl Extract for Definition {
    type Source = CustomResourceDefinition;

    fn extract(crd: Json<'_>) -> Self {
        let spec = crd.get("spec");
        Self { learned: Learned::from_spec(spec), crossplane_managed: is_crossplane_managed(spec) }
    }
}

/// By the CRD's name.
#[derive(Default)]
struct Definitions(HashMap<String, Arc<Definition>>);

impl Index for Definitions {
    type Object = Slim<Definition>;
    const SOURCE: &str = "CRDs";

    fn put(&mut self, crd: Self::Object) {
        self.remove(&crd);
        if !crd.kept.learned.is_empty() || crd.kept.crossplane_managed {
            self.0.insert(crd.name_any(), crd.kept.into());
        }
    }

    fn remove(&mut self, crd: &Self::Object) {
        self.0.remove(&crd.name_any());
    }
}
