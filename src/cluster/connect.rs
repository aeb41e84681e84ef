use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::{Client, Config};

use super::kubeconfig::Selection;
use super::pinned;
use crate::model::Release;

/// For calls that a loop repeats anyway.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
}

impl Cluster {
    /// Finds the cluster as kubectl does.
    pub async fn from_kubeconfig(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        match (Selection { path, context }).load().await? {
            Some(config) => Self::new(config),
            None if Self::is_in_pod() && context.is_none() => Self::from_pod(),
            None => bail!("no kubeconfig exists; set KUBECONFIG or pass --kubeconfig"),
        }
    }

    pub fn is_in_pod() -> bool {
        std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    }

    pub fn from_pod() -> Result<Self> {
        Self::new(Config::incluster().context("cannot use the pod's service account")?)
    }

    fn new(mut config: Config) -> Result<Self> {
        config.connect_timeout = Some(CALL_TIMEOUT);
        let client = pinned::client(&config)
            .transpose()
            .unwrap_or_else(|| Ok(Client::try_from(config)?));
        Ok(Self {
            client: client.context("cannot set up a client for the cluster")?,
        })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The release whose behaviour the API server has, which may be an emulated one.
    pub async fn release(&self) -> Result<Release> {
        let info = bounded(self.client.apiserver_version())
            .await
            .context("cannot reach the API server")?;
        let minor = info
            .emulation_minor
            .filter(|minor| !minor.is_empty())
            .unwrap_or(info.minor);
        let release = format!("{}.{minor}", info.major)
            .parse()
            .or_else(|_| info.git_version.parse());
        release.with_context(|| format!("the API server reports version {}", info.git_version))
    }
}

pub(super) async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .context("the API server did not answer in time")?
        .map_err(plain)
}

/// The API server's own words, without the client's dump of the whole status.
pub(super) fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        // rustls keeps this one of webpki's errors behind no type of its own.
        other if format!("{other:?}").contains("CaUsedAsEndEntity") => anyhow!(
            "the API server's certificate is marked as a CA's. That is accepted only if the kubeconfig trusts this very \
             certificate, it names the server, and no proxy is used. Issue it with basicConstraints=CA:FALSE"
        ),
        other => other.into(),
    }
}

/// Turns a lost race into `None`.
pub(super) fn unless_conflict<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
        other => other.map(Some),
    }
}
