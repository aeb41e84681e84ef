//! The API server's feature gates, which only its metrics show.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use futures_util::{AsyncBufRead, AsyncBufReadExt, TryStreamExt};

use super::connect::Cluster;
use super::error::from_kube;
use super::request::SHORT_TIMEOUT;
use crate::model::{FeatureGates, Gate, Release};

/// The metrics are megabytes, and a gate changes only with a restart of the API server.
const INTERVAL: Duration = Duration::from_mins(5);
const RETRY: Duration = Duration::from_secs(30);
const VERSION_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct GateWatch(ArcSwapOption<FeatureGates>);

impl GateWatch {
    pub fn current(&self) -> Option<Arc<FeatureGates>> {
        self.0.load_full()
    }

    /// Runs for ever. Gates that cannot be read again are forgotten, so that they deny nothing.
    pub(super) async fn follow(&self, cluster: &Cluster, release: impl Fn() -> Option<Release>) {
        let mut has_warned = false;
        loop {
            while release() < Some(Gate::OLDEST) {
                tokio::time::sleep(VERSION_WAIT).await;
            }
            let gates = cluster.feature_gates().await;
            if let (Err(error), false) = (&gates, has_warned) {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "cannot read the feature gates; what hangs on one only warns"
                );
            }
            has_warned = gates.is_err();
            self.0.store(gates.ok().map(Arc::new));
            tokio::time::sleep(if has_warned { RETRY } else { INTERVAL }).await;
        }
    }
}

impl Cluster {
    async fn feature_gates(&self) -> Result<FeatureGates> {
        let request = hyper::Request::get("/metrics").body(Vec::new())?;
        let call = async {
            read(
                self.client
                    .request_stream(request)
                    .await
                    .map_err(from_kube)?,
            )
            .await
        };
        tokio::time::timeout(SHORT_TIMEOUT, call)
            .await
            .context("the API server did not answer in time")?
    }
}

async fn read(metrics: impl AsyncBufRead) -> Result<FeatureGates> {
    let gates = metrics
        .lines()
        .try_filter_map(|line| std::future::ready(Ok(gate(&line))));
    Ok(gates.try_collect().await?)
}

fn gate(line: &str) -> Option<(String, bool)> {
    let (name, rest) = line
        .strip_prefix("kubernetes_feature_enabled{name=\"")?
        .split_once('"')?;
    Some((name.to_owned(), rest.rsplit_once("} ")?.1 != "0"))
}
