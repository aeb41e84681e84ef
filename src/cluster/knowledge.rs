//! What the guard learns from the cluster: its version, the namespaces' mode labels and the CRDs' transition rules.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::StreamExt;
use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::Cluster;
use crate::metrics::{Fault, Metrics};
use crate::object::Document;
use crate::policy::MODE_KEY;
use crate::rules::Release;
use crate::rules::learned::Learned;

/// A CRD can be over a megabyte, and a whole page is in memory at once.
const CRDS_PER_PAGE: u32 = 5;
const VERSION_INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

type Index<V> = RwLock<HashMap<String, V>>;

#[derive(Default)]
pub struct Knowledge {
    release: ArcSwapOption<Release>,
    namespace_modes: Index<Arc<str>>,
    /// By the CRD's name.
    learned: Index<Arc<Learned>>,
    first_attempts: watch::Sender<usize>,
}

impl Knowledge {
    pub fn release(&self) -> Option<Release> {
        self.release.load().as_deref().copied()
    }

    pub fn namespace_mode(&self, namespace: &str) -> Option<Arc<str>> {
        self.namespace_modes.read().unwrap_or_else(PoisonError::into_inner).get(namespace).cloned()
    }

    pub fn learned(&self, resource: &str, group: &str) -> Option<Arc<Learned>> {
        self.learned.read().unwrap_or_else(PoisonError::into_inner).get(&format!("{resource}.{group}")).cloned()
    }

    pub fn learned_count(&self) -> usize {
        self.learned.read().unwrap_or_else(PoisonError::into_inner).len()
    }

    /// Ends when each of the three sources has been read, or has failed, once.
    pub async fn attempted(&self) {
        let _ = self.first_attempts.subscribe().wait_for(|attempts| *attempts >= 3).await;
    }

    /// Runs for ever. While the API server is away, what is known stays as it is.
    pub async fn follow(&self, cluster: &Cluster, metrics: &Metrics) {
        let progress = |source| Progress { source, knowledge: self, metrics, attempted: false, failures: 0 };
        let labelled = watcher::Config::default().labels(MODE_KEY);
        let mode =
            |namespace: PartialObjectMeta<Namespace>| namespace.labels().get(MODE_KEY).map(|mode| (&**mode).into());
        let paged = watcher::Config::default().page_size(CRDS_PER_PAGE);
        let rules = |crd: Crd| (!crd.learned.is_empty()).then(|| crd.learned.into());
        tokio::join!(
            self.follow_release(cluster, progress("the Kubernetes version")),
            mirror(Api::all(cluster.client.clone()), labelled, &self.namespace_modes, mode, progress("namespaces")),
            mirror(Api::all(cluster.client.clone()), paged, &self.learned, rules, progress("CRDs")),
        );
    }

    async fn follow_release(&self, cluster: &Cluster, mut progress: Progress<'_>) {
        loop {
            match cluster.release().await {
                Ok(release) => {
                    if self.release.swap(Some(release.into())).as_deref() != Some(&release) {
                        tracing::info!(kubernetes = %release, newest_known = %Release::NEWEST_KNOWN, "learned the version");
                    }
                    progress.succeeded();
                    tokio::time::sleep(VERSION_INTERVAL).await;
                }
                Err(error) => progress.failed(format!("{error:#}")).await,
            }
        }
    }
}

struct Progress<'a> {
    source: &'static str,
    knowledge: &'a Knowledge,
    metrics: &'a Metrics,
    attempted: bool,
    failures: u32,
}

impl Progress<'_> {
    fn succeeded(&mut self) {
        self.failures = 0;
        self.attempt();
    }

    async fn failed(&mut self, error: String) {
        self.attempt();
        self.failures = self.failures.saturating_add(1);
        self.metrics.errors(Fault::Cluster).inc();
        if self.failures.is_power_of_two() {
            tracing::warn!(error, failures = self.failures, "cannot follow {}; retrying", self.source);
        }
        tokio::time::sleep(LONGEST_RETRY.min(Duration::from_millis(250).saturating_mul(self.failures))).await;
    }

    fn attempt(&mut self) {
        if !std::mem::replace(&mut self.attempted, true) {
            self.knowledge.first_attempts.send_modify(|attempts| *attempts += 1);
        }
    }
}

async fn mirror<K, V>(
    api: Api<K>,
    config: watcher::Config,
    index: &Index<V>,
    keep: fn(K) -> Option<V>,
    mut progress: Progress<'_>,
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let write = || index.write().unwrap_or_else(PoisonError::into_inner);
    let mut events = std::pin::pin!(watcher(api, config));
    let mut listed = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => {
                let name = object.name_any();
                listed.extend(keep(object).map(|value| (name, value)));
            }
            Ok(Event::InitDone) => {
                *write() = std::mem::take(&mut listed);
                progress.succeeded();
            }
            Ok(Event::Apply(object)) => {
                let name = object.name_any();
                match keep(object) {
                    Some(value) => write().insert(name, value),
                    None => write().remove(&name),
                };
                progress.succeeded();
            }
            Ok(Event::Delete(object)) => drop(write().remove(&object.name_any())),
            Err(error) => progress.failed(error.to_string()).await,
        }
    }
}

/// A CRD that shrinks to its transition rules as it is read.
#[derive(Clone, Debug)]
pub(super) struct Crd {
    metadata: ObjectMeta,
    pub learned: Learned,
}

impl<'de> Deserialize<'de> for Crd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let document = Document::parse(text.get()).map_err(D::Error::custom)?;
        let [metadata, spec] = document.root().pick(["metadata", "spec"]);
        let [name, resource_version] = metadata.pick(["name", "resourceVersion"]).map(|v| v.as_str().map(Into::into));
        Ok(Self {
            metadata: ObjectMeta { name, resource_version, ..ObjectMeta::default() },
            learned: Learned::from_spec(spec),
        })
    }
}

impl k8s_openapi::Resource for Crd {
    const API_VERSION: &str = "apiextensions.k8s.io/v1";
    const GROUP: &str = "apiextensions.k8s.io";
    const KIND: &str = "CustomResourceDefinition";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "customresourcedefinitions";
    type Scope = ClusterResourceScope;
}

impl k8s_openapi::Metadata for Crd {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
