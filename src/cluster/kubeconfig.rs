//! Reads the kubeconfig as kubectl does, where the kube client does otherwise.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::proxy;

/// `--kubeconfig` and `--context`.
#[derive(Clone, Copy)]
pub(super) struct KubeconfigFlags<'a> {
    pub path: Option<&'a Path>,
    pub context: Option<&'a str>,
}

impl KubeconfigFlags<'_> {
    /// `None` if there is no kubeconfig at all.
    pub async fn load(self) -> Result<Option<Config>> {
        let Some(config) = self.configure().await? else {
            return Ok(None);
        };
        if config
            .auth_info
            .auth_provider
            .as_ref()
            .is_some_and(|provider| provider.name == "oidc")
        {
            self.let_kubectl_refresh().await;
            return self.configure().await;
        }
        Ok(Some(config))
    }

    async fn configure(self) -> Result<Option<Config>> {
        let Some(file) = self.read()? else {
            return Ok(None);
        };
        let proxy_url = self.proxy_url(&file);
        let options = KubeConfigOptions {
            context: self.context.map(str::to_owned),
            ..KubeConfigOptions::default()
        };
        let mut config = Config::from_custom_kubeconfig(file, &options)
            .await
            .context("cannot use the kubeconfig")?;
        config.proxy_url = proxy::choose(proxy_url, &config)?;
        if let Some(provider) = config
            .auth_info
            .auth_provider
            .as_mut()
            .filter(|provider| provider.name == "oidc")
        {
            // A public client has none, and the kube client insists on the key.
            provider.config.entry("client-secret".into()).or_default();
        }
        Ok(Some(config))
    }

    /// The first file that sets a value wins. Only a file that `--kubeconfig` names must exist.
    fn read(self) -> Result<Option<Kubeconfig>> {
        let mut merged: Option<Kubeconfig> = None;
        for path in self
            .path
            .map_or_else(default_paths, |path| vec![path.into()])
        {
            let name = format!(
                "{}kubeconfig {}",
                if self.path.is_some() { "--" } else { "the " },
                path.display()
            );
            // A parse error quotes the file, which holds credentials.
            let invalid = |_| anyhow!("cannot read {name}: it is no valid kubeconfig");
            let mut file = match Kubeconfig::read_from(&path) {
                Err(KubeconfigError::ReadConfig(cause, _)) => match cause.kind() {
                    ErrorKind::NotFound if self.path.is_none() => continue,
                    _ => bail!("cannot read {name}: {cause}"),
                },
                read => read.map_err(invalid)?,
            };
            // kubectl writes an empty one into each file that has none.
            file.current_context.take_if(|context| context.is_empty());
            merged = Some(merged.unwrap_or_default().merge(file).map_err(invalid)?);
        }
        Ok(merged)
    }

    fn proxy_url(self, file: &Kubeconfig) -> Option<String> {
        let name = self.context.or(file.current_context.as_deref())?;
        let context = file
            .contexts
            .iter()
            .find(|context| context.name == name)?
            .context
            .as_ref()?;
        let cluster = file
            .clusters
            .iter()
            .find(|cluster| cluster.name == context.cluster)?
            .cluster
            .as_ref()?;
        cluster.proxy_url.clone().filter(|url| !url.is_empty())
    }

    /// The kube client refreshes an expired token but does not save the result. Where a refresh token works only once,
    /// that would log kubectl out. So kubectl, which does save it, goes first if it is installed.
    async fn let_kubectl_refresh(self) {
        let mut kubectl = tokio::process::Command::new("kubectl");
        kubectl.args(["get", "--raw=/version", "--request-timeout=10s"]);
        kubectl.args(
            self.path
                .iter()
                .flat_map(|path| ["--kubeconfig".as_ref(), path.as_os_str()]),
        );
        kubectl.args(self.context.map(|context| format!("--context={context}")));
        let _ = kubectl
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .await;
    }
}

fn default_paths() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    }
}
