//! The flags of `gitops-guard check`, and how they become the [`Options`] of a run.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::{ClusterOptions, PolicyOptions};
use crate::check::{self, Base, Options, Outputs};
use crate::model::Release;
use crate::output::Status;
use crate::render;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("baseline").multiple(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Arguments {
    /// The files and folders to check, or - for standard input, which is the default when it is a pipe
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Leave out the files that match this pattern, which is written as in a .gitignore
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Remove the fields that only the API server should set. Standard input is written, fixed, to standard output
    #[arg(long)]
    fix: bool,
    /// Compare PATH with these earlier files or folders
    #[arg(long, value_name = "EARLIER", groups = ["baseline", "earlier"])]
    against: Vec<PathBuf>,
    /// Compare PATH with the commit at which HEAD branched off this Git revision, such as origin/main
    #[arg(long, value_name = "REF", groups = ["baseline", "earlier"])]
    git_base: Option<String>,
    /// Compare PATH with the live objects, which this only reads. With --git-base as well, deletions come from Git, and
    /// the revert of a change that the cluster refused is no finding
    #[arg(long, group = "baseline")]
    cluster: bool,
    /// Leave out the findings that the base has too
    #[arg(long, requires = "earlier")]
    only_new: bool,
    /// The Kubernetes version to check for. The default is the cluster's, or else the newest that is known
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<Release>,
    /// Also send each changed object as a dry run to a throwaway API server, or with --cluster to the cluster
    #[arg(long, requires = "baseline")]
    rehearse: bool,
    /// Send the cluster's dry runs as this user, such as the GitOps tool's service account
    #[arg(long = "as", value_name = "USER", requires_all = ["rehearse", "cluster"])]
    user: Option<String>,
    /// Show what changes in each application's objects
    #[arg(long, requires = "earlier")]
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
    let mut base = base(arguments);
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
    let cluster = if arguments.cluster {
        Some(arguments.connection.connect().await?)
    } else {
        None
    };
    Ok(Options {
        paths: arguments.paths.clone(),
        exclude: arguments.exclude.clone(),
        fix: arguments.fix,
        only_new: arguments.only_new,
        base,
        cluster,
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

fn base(arguments: &Arguments) -> Option<Base> {
    if !arguments.against.is_empty() {
        return Some(Base::Files(arguments.against.clone()));
    }
    if let Some(revision) = &arguments.git_base {
        return Some(Base::Revision(revision.clone()));
    }
    arguments.cluster.then_some(Base::Cluster)
}
