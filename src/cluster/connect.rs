//! The [`Cluster`] handle, and how `serve` and the commands get one. The other files add their calls to it as methods.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::{Client, Config};

use super::kubeconfig::KubeconfigFlags;
use super::pinned;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client of one API server. Its clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
}

impl Cluster {
    /// Finds the cluster as kubectl does.
    pub async fn from_kubeconfig(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let flags = KubeconfigFlags { path, context };
        match flags.load().await? {
            Some(config) => Self::new(config),
            None if Self::is_in_pod() && context.is_none() => Self::from_pod(),
            None => bail!("no kubeconfig exists; set KUBECONFIG or pass --kubeconfig"),
        }
    }

    pub fn is_in_pod() -> bool {
        std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    }

    pub fn from_pod() -> Result<Self> {
        let config = Config::incluster().context("cannot use the pod's service account")?;
        Self::new(config)
    }

    fn new(mut config: Config) -> Result<Self> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let client = client_for(config).context("cannot set up a client for the cluster")?;
        Ok(Self { client })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

fn client_for(config: Config) -> Result<Client> {
    match pinned::client(&config)? {
        Some(client) => Ok(client),
        None => Ok(Client::try_from(config)?),
    }
}
