//! Reads the kubeconfig for the `connect` module. The kube client does most of the work. This module covers the cases
//! in which it differs from kubectl: missing files, an empty current context, proxies and OIDC.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use kube::Config;
use kube::config::{AuthProviderConfig, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::proxy;

/// The values of `--kubeconfig` and `--context`.
#[derive(Clone, Copy)]
pub(super) struct KubeconfigFlags<'a> {
    pub path: Option<&'a Path>,
    pub context: Option<&'a str>,
}

impl KubeconfigFlags<'_> {
    /// Gives `None` if there is no kubeconfig at all.
    pub async fn load(self) -> Result<Option<Config>> {
        let Some(mut config) = self.read_config().await? else {
            return Ok(None);
        };
        if oidc_provider(&mut config).is_none() {
            return Ok(Some(config));
        }
        self.let_kubectl_refresh_the_token().await;
        self.read_config().await
    }

    async fn read_config(self) -> Result<Option<Config>> {
        let Some(kubeconfig) = self.merge_files()? else {
            return Ok(None);
        };
        let proxy_url = self.proxy_url(&kubeconfig);
        let options = KubeConfigOptions {
            context: self.context.map(str::to_owned),
            ..KubeConfigOptions::default()
        };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .context("cannot use the kubeconfig")?;
        config.proxy_url = proxy::choose(proxy_url, &config)?;
        if let Some(provider) = oidc_provider(&mut config) {
            // A public OIDC client has no secret, but the kube client insists on the key.
            provider.config.entry("client-secret".into()).or_default();
        }
        Ok(Some(config))
    }

    /// Merges the kubeconfig files. The first file that sets a value wins. A missing file is an error only if
    /// `--kubeconfig` names it.
    fn merge_files(self) -> Result<Option<Kubeconfig>> {
        let paths = match self.path {
            Some(path) => vec![path.to_owned()],
            None => default_paths(),
        };
        let mut merged: Option<Kubeconfig> = None;
        for path in paths {
            let Some(mut file) = self.read_file(&path)? else {
                continue;
            };
            // kubectl writes an empty current context into each file that has none. It must not hide a later file's.
            file.current_context.take_if(|context| context.is_empty());
            let earlier = merged.unwrap_or_default();
            merged = Some(earlier.merge(file).map_err(|_| self.invalid_file(&path))?);
        }
        Ok(merged)
    }

    fn read_file(self, path: &Path) -> Result<Option<Kubeconfig>> {
        match Kubeconfig::read_from(path) {
            Ok(file) => Ok(Some(file)),
            Err(KubeconfigError::ReadConfig(cause, _)) => {
                if cause.kind() == ErrorKind::NotFound && self.path.is_none() {
                    return Ok(None);
                }
                bail!("cannot read {}: {cause}", self.describe(path))
            }
            Err(_) => Err(self.invalid_file(path)),
        }
    }

    /// The error for a file that cannot be parsed. It omits the parser's message, which quotes the file and so could
    /// show credentials.
    fn invalid_file(self, path: &Path) -> anyhow::Error {
        anyhow!(
            "cannot read {}: it is not a valid kubeconfig",
            self.describe(path)
        )
    }

    fn describe(self, path: &Path) -> String {
        let origin = if self.path.is_some() {
            "--kubeconfig"
        } else {
            "the kubeconfig"
        };
        format!("{origin} {}", path.display())
    }

    /// The `proxy-url` of the chosen context's cluster.
    fn proxy_url(self, kubeconfig: &Kubeconfig) -> Option<String> {
        let context_name = self.context.or(kubeconfig.current_context.as_deref())?;
        let context = kubeconfig
            .contexts
            .iter()
            .find(|entry| entry.name == context_name)?;
        let cluster_name = &context.context.as_ref()?.cluster;
        let cluster = kubeconfig
            .clusters
            .iter()
            .find(|entry| entry.name == *cluster_name)?;
        let url = cluster.cluster.as_ref()?.proxy_url.clone();
        url.filter(|url| !url.is_empty())
    }

    /// Makes one call with kubectl, so that kubectl refreshes an expired OIDC token and saves the new one. The kube
    /// client would refresh the token without saving it, which logs kubectl out if a refresh token works only once.
    async fn let_kubectl_refresh_the_token(self) {
        let mut kubectl = tokio::process::Command::new("kubectl");
        kubectl.args(["get", "--raw=/version", "--request-timeout=10s"]);
        if let Some(path) = self.path {
            kubectl.arg("--kubeconfig").arg(path);
        }
        if let Some(context) = self.context {
            kubectl.arg(format!("--context={context}"));
        }
        kubectl
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // If kubectl is missing or fails, the kube client refreshes the token itself.
        let _ = kubectl.status().await;
    }
}

fn oidc_provider(config: &mut Config) -> Option<&mut AuthProviderConfig> {
    let provider = config.auth_info.auth_provider.as_mut();
    provider.filter(|provider| provider.name == "oidc")
}

fn default_paths() -> Vec<PathBuf> {
    if let Some(list) = std::env::var_os("KUBECONFIG")
        && !list.is_empty()
    {
        return std::env::split_paths(&list).collect();
    }
    match std::env::home_dir() {
        Some(home) => vec![home.join(".kube/config")],
        None => Vec::new(),
    }
}
