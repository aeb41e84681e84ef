//! The watches of claims and volumes.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};

use super::Cluster;
use super::mirror::{Index, Mirror};
use super::slim::{Extract, Slim};
use crate::metrics::Metrics;
use crate::object::Json;
use crate::rules::data::{Claim, ClaimKey, Claims, Storage, Volumes, is_retained};

#[derive(Default)]
pub struct StorageWatch {
    claims: Mirror<Claims>,
    retained: Mirror<Volumes>,
}

impl StorageWatch {
    /// While a watch is broken, the claims that were seen still count, and no volume is trusted to be retained.
    pub fn with<T>(&self, work: impl FnOnce(&Storage<'_>) -> T) -> T {
        let (claims, retained) = (self.claims.read(), self.retained.read());
        work(&Storage {
            claims: Cow::Borrowed(&claims),
            retained: if self.retained.health.is_current() { Cow::Borrowed(&retained) } else { Cow::default() },
            may_lack_claims: !self.claims.health.is_current(),
        })
    }

    pub async fn attempted(&self) {
        self.claims.health.attempted().await;
        self.retained.health.attempted().await;
    }

    pub async fn follow(&self, cluster: &Cluster, metrics: &Metrics) {
        let (client, config) = (|| cluster.client.clone(), watcher::Config::default);
        tokio::join!(
            self.claims.follow(Api::all(client()), config(), metrics),
            self.retained.follow(Api::all(client()), config(), metrics),
        );
    }
}

impl Extract for Option<Claim> {
    type Source = PersistentVolumeClaim;

    fn extract(claim: Json<'_>) -> Self {
        Claim::if_bound(claim)
    }
}

impl Index for Claims {
    type Object = Slim<Option<Claim>>;
    const SOURCE: &str = "claims";

    fn put(&mut self, claim: Self::Object) {
        let key = key(&claim);
        match claim.kept {
            Some(bound) => self.insert(key, bound),
            None => self.remove(&key),
        };
    }

    fn remove(&mut self, claim: &Self::Object) {
        self.remove(&key(claim));
    }
}

fn key(claim: &Slim<Option<Claim>>) -> ClaimKey {
    (claim.namespace().unwrap_or_default().into(), claim.name_any().into())
}

#[derive(Clone, Debug)]
pub struct IsRetained(bool);

impl Extract for IsRetained {
    type Source = PersistentVolume;

    fn extract(volume: Json<'_>) -> Self {
        Self(is_retained(volume))
    }
}

impl Index for Volumes {
    type Object = Slim<IsRetained>;
    const SOURCE: &str = "volumes";

    fn put(&mut self, volume: Self::Object) {
        if volume.kept.0 {
            self.insert(volume.name_any().into());
        } else {
            Index::remove(self, &volume);
        }
    }

    fn remove(&mut self, volume: &Self::Object) {
        self.remove(volume.name_any().as_str());
    }
}
