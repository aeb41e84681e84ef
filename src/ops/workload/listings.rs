//! The listings that all workloads of a namespace share. One `Listings` serves one reading of the cluster.

use std::rc::Rc;

use anyhow::Result;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Pod, Service};

use crate::cluster::{AnyObject, Cluster, Detail, Resource};
use crate::ops::procedure::Memo;

pub struct Listings<'a> {
    pub cluster: &'a Cluster,
    pods: Memo<Vec<AnyObject>>,
    replica_sets: Memo<Vec<AnyObject>>,
    services: Memo<Vec<AnyObject>>,
}

impl<'a> Listings<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            pods: Memo::default(),
            replica_sets: Memo::default(),
            services: Memo::default(),
        }
    }

    pub async fn pods(&self, namespace: &str) -> Result<Rc<Vec<AnyObject>>> {
        let listing = self.list(Resource::of::<Pod>(), namespace);
        self.pods.get(namespace, listing).await
    }

    pub async fn replica_sets(&self, namespace: &str) -> Result<Rc<Vec<AnyObject>>> {
        let listing = self.list(Resource::of::<ReplicaSet>(), namespace);
        self.replica_sets.get(namespace, listing).await
    }

    pub async fn services(&self, namespace: &str) -> Result<Rc<Vec<AnyObject>>> {
        let listing = self.list(Resource::of::<Service>(), namespace);
        self.services.get(namespace, listing).await
    }

    async fn list(&self, resource: Resource, namespace: &str) -> Result<Vec<AnyObject>> {
        let listing = self
            .cluster
            .list_any(&resource, namespace, "", Detail::Whole);
        listing.await
    }
}
