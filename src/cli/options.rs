//! Flags that several commands share. A command includes them with `#[command(flatten)]`.

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::object::text::shell_word;
use crate::ops::procedure::Environment;
use crate::policy::Policy;
use crate::server::reload::load_policy;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace to work in
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
}

impl ClusterOptions {
    pub async fn connect(&self) -> Result<Cluster> {
        Cluster::from_kubeconfig(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    pub fn helm_environment(&self) -> Environment {
        let mut environment = Environment::new();
        if let Some(path) = &self.kubeconfig {
            environment.insert("KUBECONFIG", path.into());
        }
        if let Some(context) = &self.context {
            environment.insert("HELM_KUBECONTEXT", context.into());
        }
        environment
    }

    /// The flags with which another command reaches the same cluster, each after a space.
    pub fn as_flags(&self) -> String {
        let mut flags = Vec::new();
        if let Some(path) = &self.kubeconfig {
            flags.push(format!(
                " --kubeconfig {}",
                shell_word(&path.to_string_lossy())
            ));
        }
        if let Some(context) = &self.context {
            flags.push(format!(" --context {}", shell_word(context)));
        }
        flags.concat()
    }
}

#[derive(clap::Args)]
pub struct PolicyOptions {
    /// A file with the guard's configuration, which is what the chart has under `config`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl PolicyOptions {
    /// The policy of `--config`, or else the default one.
    pub fn load(&self) -> Result<Policy> {
        Ok(self.given()?.unwrap_or_default())
    }

    /// The policy of `--config`, if that was passed.
    pub fn given(&self) -> Result<Option<Policy>> {
        self.config.as_deref().map(load_policy).transpose()
    }
}
