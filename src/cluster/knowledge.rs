//! What the guard learns from the cluster: its version, the namespaces' mode labels and the CRDs' transition rules.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Cluster;
use super::mirror::{Health, Index, Mirror};
use crate::metrics::Metrics;
use crate::model::Release;
use crate::object::Document;
use crate::policy::MODE_KEY;
use crate::schema::learned::Learned;

/// A CRD can be over a megabyte, and a whole page is in memory at once.
const CRDS_PER_PAGE: u32 = 5;
const VERSION_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Knowledge {
    release: ArcSwapOption<Release>,
    release_health: Health,
    namespaces: Mirror<NamespaceModes>,
    crds: Mirror<TransitionRules>,
}

impl Knowledge {
    pub fn release(&self) -> Option<Release> {
        self.release.load().as_deref().copied()
    }

    pub fn namespace_mode(&self, namespace: &str) -> Option<Arc<str>> {
        self.namespaces.read().0.get(namespace).cloned()
    }

    pub fn learned(&self, resource: &str, group: &str) -> Option<Arc<Learned>> {
        self.crds.read().0.get(&format!("{resource}.{group}")).cloned()
    }

    pub fn learned_count(&self) -> usize {
        self.crds.read().0.len()
    }

    /// Ends when each source has been read, or has failed, once.
    pub async fn attempted(&self) {
        for health in [&self.release_health, &self.namespaces.health, &self.crds.health] {
            health.attempted().await;
        }
    }

    /// Runs for ever. While the API server is away, what is known stays as it is.
    pub async fn follow(&self, cluster: &Cluster, metrics: &Metrics) {
        let (client, config) = (|| cluster.client.clone(), watcher::Config::default);
        tokio::join!(
            self.follow_release(cluster, metrics),
            self.namespaces.follow(Api::all(client()), config().labels(MODE_KEY), metrics),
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

#[derive(Default)]
struct NamespaceModes(HashMap<String, Arc<str>>);

impl Index for NamespaceModes {
    type Object = PartialObjectMeta<Namespace>;
    const SOURCE: &str = "namespaces";

    fn put(&mut self, namespace: Self::Object) {
        self.remove(&namespace);
        self.0.extend(namespace.labels().get(MODE_KEY).map(|mode| (namespace.name_any(), mode.as_str().into())));
    }

    fn remove(&mut self, namespace: &Self::Object) {
        self.0.remove(&namespace.name_any());
    }
}

/// By the CRD's name.
#[derive(Default)]
struct TransitionRules(HashMap<String, Arc<Learned>>);

impl Index for TransitionRules {
    type Object = Crd;
    const SOURCE: &str = "CRDs";

    fn put(&mut self, crd: Crd) {
        self.remove(&crd);
        if !crd.learned.is_empty() {
            self.0.insert(crd.name_any(), crd.learned.into());
        }
    }

    fn remove(&mut self, crd: &Crd) {
        self.0.remove(&crd.name_any());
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
