//! Polls the API server's feature gates, which only its `/metrics` show. `Watches` hands them to the rules for fields
//! that a gate makes mutable.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use futures_util::{AsyncBufReadExt, TryStreamExt};

use super::connect::Cluster;
use super::error::from_kube;
use super::request::{NO_ANSWER, SHORT_TIMEOUT};
use crate::model::{FeatureGates, Gate, Release};

/// Polls are rare, since the metrics are megabytes in size, and a feature gate changes only when the API server
/// restarts.
const POLL_INTERVAL: Duration = Duration::from_mins(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
const VERSION_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct GateWatch(ArcSwapOption<FeatureGates>);

impl GateWatch {
    pub fn current(&self) -> Option<Arc<FeatureGates>> {
        self.0.load_full()
    }

    /// Polls for ever. `release` gives the cluster's Kubernetes version, once that is known.
    pub(super) async fn follow(&self, cluster: &Cluster, release: impl Fn() -> Option<Release>) {
        let mut is_failing = false;
        loop {
            // An older Kubernetes version has none of the gates that matter, so its metrics are not worth fetching.
            while release().is_none_or(|release| release < Gate::OLDEST) {
                tokio::time::sleep(VERSION_CHECK_INTERVAL).await;
            }
            match cluster.feature_gates().await {
                Ok(gates) => {
                    is_failing = false;
                    self.0.store(Some(Arc::new(gates)));
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                Err(error) => {
                    if !is_failing {
                        tracing::warn!(
                            error = format!("{error:#}"),
                            "cannot read the feature gates, so a change that a feature gate may allow only gets a \
                                 warning"
                        );
                    }
                    is_failing = true;
                    // The gates may have changed, so they are forgotten, and no write is denied because of them.
                    self.0.store(None);
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }
}

impl Cluster {
    async fn feature_gates(&self) -> Result<FeatureGates> {
        tokio::time::timeout(SHORT_TIMEOUT, self.read_gates_from_metrics())
            .await
            .context(NO_ANSWER)?
    }

    async fn read_gates_from_metrics(&self) -> Result<FeatureGates> {
        let request = hyper::Request::get("/metrics").body(Vec::new())?;
        let metrics = self
            .client
            .request_stream(request)
            .await
            .map_err(from_kube)?;
        let gates = metrics
            .lines()
            .try_filter_map(|line| std::future::ready(Ok(parse_gate(&line))));
        Ok(gates.try_collect().await?)
    }
}

/// Reads a gate's name and whether it is on, from a line such as `kubernetes_feature_enabled{name="A",stage=""} 1`.
fn parse_gate(line: &str) -> Option<(String, bool)> {
    let from_name = line.strip_prefix("kubernetes_feature_enabled{name=\"")?;
    let (name, after_name) = from_name.split_once('"')?;
    let (_labels, value) = after_name.rsplit_once("} ")?;
    Some((name.to_owned(), value != "0"))
}
