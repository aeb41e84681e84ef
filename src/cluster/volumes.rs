//! The two calls of the trash.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::Value;

use super::connect::{Cluster, bounded, unless_conflict};
use crate::object::text::percent_encoded;
use crate::policy::Tool;

pub struct DatedVolume {
    pub text: String,
    /// By the API server's clock, so that a node whose clock is ahead destroys nothing early.
    pub read_at: Timestamp,
}

impl Cluster {
    /// `None` if it is gone.
    pub async fn dated_volume(&self, name: &str) -> Result<Option<DatedVolume>> {
        let request = hyper::Request::get(format!(
            "/api/v1/persistentvolumes/{}",
            percent_encoded(name)
        ));
        let request = request.body(kube::client::Body::empty())?;
        let (head, body) = bounded(self.client.send(request)).await?.into_parts();
        let text = String::from_utf8(bounded(body.collect_bytes()).await?.into())?;
        match head.status.as_u16() {
            200 => {}
            404 => return Ok(None),
            _ => bail!("the API server answered the read with {}", head.status),
        }
        let date = head
            .headers
            .get(hyper::header::DATE)
            .context("the API server's answer has no date")?;
        Ok(Some(DatedVolume {
            text,
            read_at: DateTimeParser::new().parse_timestamp(date.as_bytes())?,
        }))
    }

    /// A merge patch with a lock. Returns whether the lock held.
    pub async fn patch_volume(&self, name: &str, patch: &Value) -> Result<bool> {
        let params = PatchParams {
            field_manager: Some(Tool::COMMANDS_FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let volumes = Api::<PersistentVolume>::all(self.client.clone());
        let patched = bounded(async {
            unless_conflict(volumes.patch(name, &params, &Patch::Merge(patch)).await)
        });
        Ok(patched.await?.is_some())
    }
}
