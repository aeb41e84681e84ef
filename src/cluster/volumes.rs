//! The calls with which the webhook's trash reads, changes and removes volumes.

use anyhow::{Context, Result, bail};
use hyper::StatusCode;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use super::request::with_timeout;
use super::{Address, Cluster, Detail, PatchOptions, Patched, Resource, WriteMode};
use crate::object::Json;
use crate::object::text::percent_encoded;
use crate::rules::storage::{Volume, Volumes};

pub struct DatedVolume {
    pub text: String,
    /// The time of the read by the API server's clock, so that a node whose clock is ahead destroys nothing early.
    pub read_at: Timestamp,
}

impl Cluster {
    /// Returns `None` if the volume is gone.
    pub async fn dated_volume(&self, name: &str) -> Result<Option<DatedVolume>> {
        let path = format!("/api/v1/persistentvolumes/{}", percent_encoded(name));
        let request = hyper::Request::get(path).body(kube::client::Body::empty())?;
        let response = with_timeout(self.client.send(request)).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            other => bail!("the API server answered the read with {other}"),
        }

        let date = response.headers().get(hyper::header::DATE);
        let date = date.context("the API server's answer has no date")?;
        let read_at = DateTimeParser::new().parse_timestamp(date.as_bytes())?;
        let body = with_timeout(response.into_body().collect_bytes()).await?;
        let text = String::from_utf8(body.into())?;
        Ok(Some(DatedVolume { text, read_at }))
    }

    /// Lists every volume of the cluster.
    pub async fn volume_index(&self) -> Result<Volumes> {
        let mut volumes = Volumes::default();
        let add = |volume: Json<'_>| {
            let name = volume.at("metadata.name").string();
            volumes.set(name.into(), Some(Volume::of(volume)));
        };
        self.list(&Resource::volumes(), None, Detail::Whole, add)
            .await?;
        Ok(volumes)
    }

    /// Sends a merge patch that has a resourceVersion precondition. Returns false if the volume has changed or is gone.
    pub async fn patch_volume(&self, name: &str, patch: &Value) -> Result<bool> {
        let address = Address {
            resource: &Resource::volumes(),
            namespace: "",
            name,
        };
        let patched = self.patch(address, patch, PatchOptions::default()).await?;
        Ok(patched == Patched::Done)
    }

    /// Deletes the `PersistentVolume`, unless it has changed since it was read.
    pub async fn remove_volume_object(&self, volume: Json<'_>) -> Result<()> {
        let metadata = volume.get("metadata");
        let address = Address {
            resource: &Resource::volumes(),
            namespace: "",
            name: &metadata.get("name").string(),
        };
        let uid = metadata.get("uid").string();
        let resource_version = metadata.get("resourceVersion").string();
        self.delete_exactly(address, &uid, Some(&resource_version), WriteMode::Real)
            .await
    }
}
