//! The flags of `gitops-guard check`, and how they become the [`Options`] of a run.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::{ClusterOptions, PolicyOptions};
use crate::check::{self, Base, Options, Outputs};
use crate::model::Release;
use crate::output::Status;
use crate::render;

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Arguments {
    /// Files and folders, or - for standard input, which is the default when it is a pipe
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Leave out the files that match this pattern, which is written as in a .gitignore
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Remove what the server should set. Standard input is written, fixed, to standard output
    #[arg(long)]
    fix: bool,
    /// Predict the failures of applying PATH over these earlier manifests
    #[arg(long, value_name = "EARLIER", group = "baseline")]
    against: Vec<PathBuf>,
    /// Predict the failures of applying PATH over what it held where HEAD branched off this Git revision
    #[arg(long, value_name = "REF", group = "baseline")]
    git_base: Option<String>,
    /// Predict the failures of applying PATH to the cluster; this only reads
    #[arg(long, group = "baseline")]
    cluster: bool,
    /// Leave out the findings that the base has too
    #[arg(long, requires = "baseline", conflicts_with = "cluster")]
    only_new: bool,
    /// The Kubernetes version to predict for; the default is the cluster's, or the newest known
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<Release>,
    /// Send each changed object as a dry run to a throwaway API server, or with --cluster each object to the cluster
    #[arg(long, requires = "baseline")]
    rehearse: bool,
    /// Send the cluster's dry runs as this user, such as the GitOps tool's service account
    #[arg(long = "as", value_name = "USER", requires = "rehearse", conflicts_with_all = ["against", "git_base"])]
    user: Option<String>,
    /// Show what changes in each application's objects
    #[arg(long, requires = "baseline", conflicts_with = "cluster")]
    diff: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    connection: ClusterOptions,
    #[command(flatten)]
    rendering: render::Settings,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let outcome = match options(arguments).await {
        Ok(options) => check::run(options).await,
        Err(error) => Err(error),
    };
    if let Err(error) = &outcome {
        arguments.outputs.write_failure(error);
    }
    outcome
}

async fn options(arguments: &Arguments) -> Result<Options> {
    let policy = arguments.policy.load()?;
    let mut base = base(arguments).await?;
    let mut rendering = arguments.rendering.clone();
    // A rehearsal tests objects against a changed CRD, so the manifests that use that CRD must be rendered too.
    rendering.follows_definitions = arguments.rehearse;
    if rendering.list_roots {
        // `--list-roots` reports whether each root (a folder or chart that is rendered as a unit) renders. It compares
        // nothing, so it needs no base.
        rendering.render = true;
        base = None;
    } else if rendering.render {
        ensure!(
            base.is_some(),
            "--render needs --git-base, --against or --cluster"
        );
    }
    Ok(Options {
        paths: arguments.paths.clone(),
        exclude: arguments.exclude.clone(),
        fix: arguments.fix,
        only_new: arguments.only_new,
        base,
        rehearse: arguments.rehearse,
        user: arguments.user.clone(),
        rendering,
        policy,
        release: arguments.kube_version,
        namespace: arguments.connection.namespace.clone(),
        outputs: arguments.outputs.clone(),
        diff: arguments.diff,
    })
}

async fn base(arguments: &Arguments) -> Result<Option<Base>> {
    if arguments.cluster {
        let cluster = arguments.connection.connect().await?;
        return Ok(Some(Base::Cluster(cluster)));
    }
    if !arguments.against.is_empty() {
        return Ok(Some(Base::Files(arguments.against.clone())));
    }
    Ok(arguments.git_base.clone().map(Base::Revision))
}
