//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::object::Kind;
use crate::ops::{Consent, Manner};
use crate::output::Format;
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
}

#[derive(clap::Args)]
pub struct PlanOptions {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Check and show the plan, without changing anything
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[arg(short, long, default_value = "human")]
    output: Format,
}

impl PlanOptions {
    pub fn manner(&self) -> Manner {
        Manner {
            consent: Consent::from_flags(self.yes, self.dry_run),
            format: self.output,
        }
    }
}

/// Reads an object's name as kubectl does: alone, or behind its kind and a slash.
pub fn named(kind: Kind<'static>) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| match text.split_once('/').unwrap_or((kind.name, text)) {
        (called, _) if !kind.is_called(called) => {
            Err(format!("{called} does not stand for {}", kind.name))
        }
        (_, "") => Err("the name is missing".to_owned()),
        (_, name) => Ok(name.to_owned()),
    }
}

#[derive(clap::Args)]
pub struct PolicyOptions {
    /// The guard's configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl PolicyOptions {
    pub fn load(&self) -> Result<Policy> {
        Ok(self.given()?.unwrap_or_default())
    }

    pub fn given(&self) -> Result<Option<Policy>> {
        self.config.as_deref().map(load_policy).transpose()
    }
}
